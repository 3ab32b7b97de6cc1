import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from npu_ops import box_iou_rotated, boxes_to_polygons, convert_boxes, polygons_to_boxes
from npu_ops.fixtures import samples

RANGES = {"oc": (0, 90), "le90": (-90, 90), "le135": (-45, 135)}


def assert_same_boxes(first, second, **options):
    assert box_iou_rotated(first, second, aligned=True, **options).min() > 1 - 1e-4


@given(
    convention=st.sampled_from(list(RANGES)),
    degrees=st.integers(-16, 16).map(lambda eighths: 45 * eighths) | st.floats(-720, 720, width=32),
    sides=st.sampled_from([(2, 5), (5, 2), (3, 3)]),
    to_degrees=st.booleans(),
)
def test_a_convention_keeps_the_box_and_holds_its_range(convention, degrees, sides, to_degrees):
    box = torch.tensor([[1, 2, *sides, math.radians(degrees)]])
    found = convert_boxes(box, convention, to_degrees=to_degrees)
    assert_same_boxes(convert_boxes(found, from_degrees=to_degrees), box)
    (low, high), angle = (end if to_degrees else math.radians(end) for end in RANGES[convention]), found[0, 4]
    assert low < angle <= high if convention == "oc" else low <= angle < high and found[0, 2] >= found[0, 3]
    assert torch.equal(
        convert_boxes(found, convention, from_degrees=to_degrees, to_degrees=to_degrees), found
    )


def test_known_values():
    assert convert_boxes(torch.tensor([0, 0, 4, 2, 0]), "oc", to_degrees=True).tolist() == [0, 0, 2, 4, 90]
    detectron2 = convert_boxes(torch.tensor([0, 0, 4, 2, 30]), from_degrees=True, flip=True)
    assert float(detectron2[4]) == pytest.approx(-math.pi / 6)
    corners = boxes_to_polygons(torch.tensor([10, 20, 4, 2, math.pi / 2]))
    torch.testing.assert_close(corners, torch.tensor([[11.0, 18], [11, 22], [9, 22], [9, 18]]))


@pytest.mark.parametrize("clockwise", [True, False])
@pytest.mark.parametrize("order", [[0, 1, 2, 3], [3, 2, 1, 0], [0, 2, 1, 3]])
def test_corners_in_any_order_give_their_box(clockwise, order):
    boxes = samples.boxes(60)
    polygons = boxes_to_polygons(boxes.view(3, 20, 5), clockwise)[..., order, :]
    for given_as in (polygons, polygons.flatten(2)):
        assert_same_boxes(
            polygons_to_boxes(given_as, "le135", clockwise).view(60, 5), boxes, clockwise=clockwise
        )


def test_other_quadrilaterals_get_their_least_box():
    assert polygons_to_boxes(torch.tensor([0, 0, 10, 0, 7, 2, 2, 2])).tolist() == pytest.approx(
        [5, 1, 10, 2, 0], abs=1e-6
    )
    assert polygons_to_boxes(torch.ones(8)).tolist() == [1, 1, 0, 0, 0]
    assert polygons_to_boxes(torch.ones(0, 4, 2)).shape == (0, 5)
    with pytest.raises(ValueError, match="le135"):
        polygons_to_boxes(torch.ones(8), "le180")
