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
from samesight.tasks.detections.boxes import bounds, centres, sizes
from samesight.tasks.detections.judging.outcomes import Outcomes
from samesight.tasks.detections.judging.pairing import Side

NAMED_GROUPS = 3
SIZE_GROUPS = ("small objects", "medium objects", "large objects")
# Objects in one image come from the same rounded features, and so count as no more than this many. Large noise is
# shared more. A crowd spreads over many features: it counts as another image for each so many of its objects.
_MOST_IN_AN_IMAGE, _MOST_IN_A_NOISY_IMAGE, _CROWD = 10, 5, 100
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
        features = np.cos(places.clip(-1e6, 1e6).astype(np.float32) @ waves)
        features *= side.scores[rows, None].clip(0, 1).astype(np.float32) ** 2
        images, starts = np.unique(side.image[rows], return_index=True)
        signatures.append(np.zeros((len(keys), _FEATURES), np.float32))
        signatures[-1][images] = np.add.reduceat(features, starts)
    return scenes_of(keys, infos, np.hstack(signatures), _ALIKE)


def size_groups(boxes: Floats, pixel: float) -> Indices:
    """COCO's."""
    with np.errstate(invalid="ignore", over="ignore"):
        return np.asarray(np.digitize(np.sqrt(np.abs(sizes(boxes).prod(axis=1))) / pixel, (32, 96)))


class Samples:
    """Its arrays have a row for each of the outcomes, but for those named after images."""

    def __init__(
        self, outcomes: Outcomes, scenes: Indices, groupings: Sequence[Grouping], pixel: float, noisy: bool
    ) -> None:
        self.scenes, self.groupings = scenes, groupings
        self.image_shares = weights_of(scenes)
        self.scene, self.share = scenes[outcomes.image], self.image_shares[outcomes.image]
        if len(copied := np.flatnonzero(self.share < 1)):
            # What moves through a fixed scene is another object in each frame.
            cells = np.nan_to_num(centres(outcomes.boxes[copied])) // (2 * _SAME_PLACE * pixel)
            objects = np.column_stack([self.scene[copied], groupings[0].keys[copied], cells])
            _, which, copies = np.unique(objects, axis=0, return_inverse=True, return_counts=True)
            self.share[copied] = np.maximum(self.share[copied], 1 / copies[which.ravel()])
        most = _MOST_IN_A_NOISY_IMAGE if noisy else _MOST_IN_AN_IMAGE
        counts, distinct = (
            np.bincount(outcomes.image)[outcomes.image],
            np.bincount(self.scene, self.share)[self.scene],
        )
        self.weights: Floats = self.share * np.minimum(most * np.maximum(distinct / _CROWD, 1) / distinct, 1)
        self.patch = self.scene.copy()
        """The scene, or in a crowd a band of it."""
        if len(crowded := np.flatnonzero(counts >= 2 * _CROWD)):
            order = crowded[np.lexsort((centres(outcomes.boxes[crowded])[:, 1], outcomes.image[crowded]))]
            bands = (
                np.arange(len(order)) - np.searchsorted(outcomes.image[order], outcomes.image[order])
            ) // _CROWD
            self.patch[order] += len(scenes) * bands
            self.patch = np.unique(self.patch, return_inverse=True)[1]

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
