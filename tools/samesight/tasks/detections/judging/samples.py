"""Which detections are independent samples, and the groups to which a fault may be confined."""

from collections.abc import Mapping
from itertools import islice

import numpy as np

from samesight.base.arrays import Array, Floats, Indices
from samesight.core import statistics
from samesight.core.statistics import Grouping
from samesight.tasks.detections.boxes import centres
from samesight.tasks.detections.judging.census import SIZE_GROUPS, Census, narrowed
from samesight.tasks.detections.judging.outcomes import Outcomes
from samesight.tasks.detections.judging.survey import SHAPE_GROUPS, Survey

NAMED_GROUPS = 3
# Objects in one image come from the same rounded features, and so count as no more than this many. Large noise is
# shared more. A crowd spreads over many features: it counts as another image for each so many of its objects.
_MOST_IN_AN_IMAGE, _MOST_IN_A_NOISY_IMAGE, _CROWD = 10, 5, 100


class Samples:
    """Its arrays have a row for each of the census's detections, but for those named after images."""

    def __init__(self, census: Census, survey: Survey, labels: Mapping[int, str], noisy: bool) -> None:
        scenes = survey.scenes
        self.image_copies: Indices = np.bincount(scenes[census.places], minlength=len(scenes))[scenes]
        self.scene: Array = narrowed(scenes)[census.image]
        self.copies: Array = narrowed(self.image_copies)[census.image]
        if len(census.objects):
            # What moves through a fixed scene is another object in each frame.
            copied = survey.is_copied[census.image]
            objects, copies = np.unique(census.objects, return_counts=True)
            copies = narrowed(copies)[np.searchsorted(objects, census.objects)]
            self.copies[copied] = np.minimum(self.copies[copied], copies)
        self.weights: Floats = np.divide(1, self.copies, dtype=np.float64)
        most = _MOST_IN_A_NOISY_IMAGE if noisy else _MOST_IN_AN_IMAGE
        distinct = np.maximum(np.bincount(self.scene, self.weights), 1)
        self.weights *= np.minimum(most * np.maximum(distinct / _CROWD, 1) / distinct, 1)[self.scene]
        self.groupings = [
            Grouping(
                census.classes.min(axis=0),
                lambda label: f"the class {labels[label]}" if label in labels else f"class {label}",
            ),
            Grouping(survey.shape_groups[census.image], SHAPE_GROUPS.__getitem__),
            Grouping(census.size, SIZE_GROUPS.__getitem__),
            Grouping(self.scene, lambda image: f"image {survey.keys[image]}"),
        ]

    def patches(self, outcomes: Outcomes) -> Indices:
        """Each row's scene, or in a crowd a band of it. outcomes: those of which the census was taken."""
        patch = self.scene.astype(np.int64)
        crowded = np.flatnonzero(np.bincount(outcomes.image)[outcomes.image] >= 2 * _CROWD)
        if not len(crowded):
            return patch
        order = crowded[np.lexsort((centres(outcomes.boxes[crowded])[:, 1], outcomes.image[crowded]))]
        ranks = np.arange(len(order)) - np.searchsorted(outcomes.image[order], outcomes.image[order])
        patch[order] += len(self.image_copies) * (ranks // _CROWD)
        return np.unique(patch, return_inverse=True)[1]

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
