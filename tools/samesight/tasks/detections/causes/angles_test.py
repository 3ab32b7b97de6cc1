import numpy as np
import pytest

from samesight import Detections, Results, compare
from samesight.benchmarks.faults import boxes


def ids(reference, candidate):
    return [cause.id for cause in compare(reference, candidate).causes]


def rotated(angles):
    random = np.random.default_rng(0)
    by_image = {}
    for key in range(8):
        shapes = np.hstack([random.uniform(50, 900, (5, 2)), random.uniform((50, 10), (90, 30), (5, 2))])
        turned = np.column_stack([shapes, angles(random.uniform(-1.5, 1.5, 5))])
        by_image[key] = Detections(turned, random.uniform(0.6, 1, 5), random.integers(0, 3, 5))
    return Results(by_image=by_image)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (np.positive, np.degrees, {"angle_unit"}),
        (np.degrees, np.positive, {"angle_unit"}),
        (np.positive, np.negative, {"angle_direction"}),
        (np.degrees, lambda x: -np.degrees(x), {"angle_direction"}),
        (np.positive, lambda x: -np.degrees(x), {"angle_unit", "angle_direction"}),
        (np.positive, lambda x: x + np.pi / 2, {"angle_offset"}),
    ],
)
def test_angles(first, second, expected):
    assert set(ids(rotated(first), rotated(second))) == expected


def test_rotated_boxes_in_another_frame():
    port = boxes(lambda x: x * [2, 2, 2, 2, 1])(rotated(np.positive))
    assert ids(rotated(np.positive), port) == ["box_scale"]


def test_the_direction_is_found_where_most_boxes_are_upright():
    turned = np.array([0, 0, 0, 1, 1])
    assert ids(rotated(lambda x: x * turned), rotated(lambda x: -x * turned)) == ["angle_direction"]
