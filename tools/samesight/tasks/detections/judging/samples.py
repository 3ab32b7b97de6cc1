"""Which detections are independent samples, and the groups to which a fault may be confined."""

from collections.abc import Mapping, Sequence
from itertools import islice

import numpy as np

from samesight.base.arrays import Array, Floats, Indices
from samesight.core import statistics
from samesight.core.ids import ImageId
from samesight.core.results import ImageInfo
from samesight.core.scenes import scenes_of, weights_of
from samesight.core.statistics import Grouping
from samesight.tasks.detections.boxes import bounds, sizes
from samesight.tasks.detections.judging.outcomes import Outcomes
from samesight.tasks.detections.judging.pairing import Side

NAMED_GROUPS = 3
SIZE_GROUPS = ("small objects", "medium objects", "large objects")
# Objects in one image come from the same rounded features, so however many there are, they count as this many.
# Large noise is shared more.
_MOST_IN_AN_IMAGE, _MOST_IN_A_NOISY_IMAGE = 10, 5
# Boxes that lie within about this many pixels, in images that have the same ones, are of one scene.
_SAME_PLACE, _ALIKE = 25, 0.3
_FEATURES, _LEAST_SCORE = 24, 0.2


def scenes_of_detections(
    keys: Sequence[ImageId], infos: Mapping[ImageId, ImageInfo], sides: Sequence[Side], pixel: float
) -> Indices:
    """An image's signature is a sum of random Fourier features of its boxes, which no order or flicker changes much."""
    waves = np.random.default_rng(0).normal(size=(5, _FEATURES)).astype(np.float32)
    signatures = []
    for side in sides:
        rows = np.flatnonzero(side.finite & (side.scores > _LEAST_SCORE))
        places = np.column_stack([bounds(side.boxes[rows]) / pixel / _SAME_PLACE, side.classes[rows] + 1])
        features = (
            np.cos((places.clip(-1e6, 1e6).astype(np.float32) @ waves).T) * side.scores[rows].clip(0, 1) ** 2
        )
        signatures += [np.bincount(side.image[rows], feature, len(keys)) for feature in features]
    return scenes_of(keys, infos, np.column_stack(signatures), _ALIKE)


def size_groups(boxes: Floats, pixel: float) -> Indices:
    """COCO's."""
    with np.errstate(invalid="ignore", over="ignore"):
        return np.asarray(np.digitize(np.sqrt(np.abs(sizes(boxes).prod(axis=1))) / pixel, (32, 96)))


class Samples:
    """Its arrays have a row for each of the outcomes, but for those named after images."""

    def __init__(
        self, outcomes: Outcomes, scenes: Indices, groupings: Sequence[Grouping], noisy: bool
    ) -> None:
        self.scenes, self.groupings = scenes, groupings
        self.image_shares = weights_of(scenes)
        self.scene, self.share = scenes[outcomes.image], self.image_shares[outcomes.image]
        most = _MOST_IN_A_NOISY_IMAGE if noisy else _MOST_IN_AN_IMAGE
        crowding = np.minimum(most / np.bincount(outcomes.image)[outcomes.image], 1)
        self.weights: Floats = self.share * crowding

    def outlying(
        self, values: Floats, units: Floats | float, floor: float, rows: Array
    ) -> list[tuple[str, float]]:
        """The groups that stand out, from the first way of grouping in which any does."""
        for grouping in self.groupings if (values > floor).any() else ():
            groups = statistics.outlying_groups(
                values, units, floor, grouping.take(rows), self.scene[rows], self.weights[rows]
            )
            if found := list(islice(groups, NAMED_GROUPS)):
                return found
        return []
