import numpy as np
import pytest

from samesight.base.errors import SamesightError
from samesight.tasks.classes.result import Classes
from samesight.tasks.detections.result import Detections
from samesight.tasks.segmentation.result import SegmentationMap
from samesight.tasks.tensors.result import Tensors

BOX = [[0, 0, 2, 2]]


@pytest.mark.parametrize(
    ("kind", "arguments", "cause"),
    [
        (Detections, (BOX, [3], [0.9]), "Check the order"),
        (Detections, (BOX, [0.9], ["cat"]), "must be numbers"),
        (Detections, (BOX, [0.9, 0.8], [1, 2]), r"must be \(N, 4\)"),
        (Detections, (BOX, [0.9], [1], np.ones((2, 3, 3))), "1 boxes came with 2 masks"),
        (Classes, ([-2.0, 5.0],), "Apply softmax"),
        (Classes, ([[0.5, 0.5]],), "one row"),
        (SegmentationMap, (np.zeros((2, 2)),), "not float64"),
        (SegmentationMap, ([[-5]],), "Use class ids"),
        (SegmentationMap, ([[0]], 20), "a share from 0 to 1"),
        (Tensors, ({"words": ["a"]},), "Only real numbers"),
    ],
)
def test_a_misshapen_result_says_what_is_wanted(kind, arguments, cause):
    with pytest.raises(SamesightError, match=cause):
        kind(*arguments)


def test_tied_classes_rank_by_index():
    assert Classes([0.25, 0.5, 0.25]).top(2) == [(1, 0.5), (0, 0.25)]
