import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from samesight.tasks.detections.boxes import centres, from_centres, iou, sizes

BOXES = st.tuples(*[st.integers(0, 6)] * 4)


def cells(box):
    return {(x, y) for x in range(box[0], box[2]) for y in range(box[1], box[3])}


@given(BOXES, BOXES)
def test_iou_counts_cells_even_of_empty_and_inverted_boxes(first, second):
    expected = len(cells(first) & cells(second)) / max(len(cells(first) | cells(second)), 1)
    assert iou(np.array(first), np.array(second)) == expected


def test_centres_and_corners():
    corners = from_centres(np.array([[10, 20, 4, 6]]))
    assert corners.tolist() == [[8, 17, 12, 23]]
    assert (centres(corners).tolist(), sizes(corners).tolist()) == ([[10, 20]], [[4, 6]])
