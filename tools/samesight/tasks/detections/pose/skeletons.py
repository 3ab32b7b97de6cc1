"""What is known of a set of keypoints from their number."""

from functools import cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from samesight.base.arrays import Floats, Indices

DEFAULT_SIGMA = 0.05
"""Between those of COCO's face and of its limbs."""
_COCO_SIGMAS = (26, 25, 25, 35, 35, 79, 79, 72, 72, 62, 62, 107, 107, 87, 87, 89, 89)
_COCO_PARTS = ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
_COCO_NAMES = ("the nose", *(f"the {side} {part}" for part in _COCO_PARTS for side in ("left", "right")))
# Runs of joined points: of MediaPipe's hand, of COCO's body, and of BlazePose's.
_CHAINS = {
    21: [(0, *range(base, base + 4)) for base in range(1, 21, 4)],
    17: [(3, 1, 0, 2, 4), (9, 7, 5, 6, 8, 10), (5, 11, 13, 15), (6, 12, 14, 16), (11, 12)],
    33: [
        (7, 2, 0, 5, 8),
        (19, 15, 13, 11, 12, 14, 16, 20),
        (11, 23, 25, 27, 31),
        (12, 24, 26, 28, 32),
        (23, 24),
    ],
}
# Points and their twins on the other side: of a face's five, of COCO's body, and of BlazePose's.
_TWINS = {
    5: [(0, 1), (3, 4)],
    17: [(left, left + 1) for left in range(1, 17, 2)],
    33: [(1, 4), (2, 5), (3, 6), *((left, left + 1) for left in range(7, 33, 2))],
}


class Skeleton(NamedTuple):
    sigmas: Floats
    """For OKS: how far people's labels of each point scatter, as a part of the object's size."""
    limbs: list[tuple[int, int]]
    mirror: Indices
    """Each point's twin on the other side, or itself."""

    @property
    def is_coco(self) -> bool:
        return len(self.sigmas) == len(_COCO_SIGMAS)

    def name(self, point: int) -> str:
        return _COCO_NAMES[point] if self.is_coco else f"keypoint {point}"


@cache
def skeleton_of(count: int) -> Skeleton:
    sigmas = np.array(_COCO_SIGMAS) / 1000 if count == len(_COCO_SIGMAS) else np.full(count, DEFAULT_SIGMA)
    mirror = np.arange(count)
    for left, right in _TWINS.get(count, ()):
        mirror[[left, right]] = right, left
    return Skeleton(sigmas, [limb for chain in _CHAINS.get(count, ()) for limb in pairwise(chain)], mirror)
