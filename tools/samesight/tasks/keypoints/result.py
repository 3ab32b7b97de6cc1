"""The keypoints of one object in one image."""

import numpy as np
from numpy.typing import ArrayLike

from samesight.base.arrays import Floats, as_array
from samesight.base.errors import SamesightError, explained
from samesight.core.results import Result
from samesight.tasks.detections.pose.points import with_scores


class Keypoints(Result):
    """The keypoints of one object in one image.

    points: (K, 3) x and y in the original image's pixels, and a score; or (K, 2), whose scores are taken for 1.
    As in COCO, a point at (0, 0) is one that was not placed.
    """

    kind = "keypoints"
    __slots__ = ("points",)

    def __init__(self, points: ArrayLike) -> None:
        with explained("keypoints must be numbers"):
            values = as_array(points, np.float64)
        if values.ndim != 2 or values.shape[1] not in (2, 3) or not len(values):
            raise SamesightError(f"keypoints must be (K, 3) or (K, 2), not {values.shape}.")
        self.points: Floats = with_scores(values)

    def __repr__(self) -> str:
        return f"Keypoints(points={self.points!r})"
