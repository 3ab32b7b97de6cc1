"""Padding that was left on boxes which were then clipped."""

import numpy as np
import pytest

from samesight import Detections, compare


def sides(gain):
    random, reference, candidate = np.random.default_rng(0), [], []
    for key in range(16):
        size = np.array([640, 300 + 16 * key])
        corners = random.uniform(0, 0.5, (3, 2)) * size
        boxes = np.hstack([corners, corners + random.uniform(0.3, 0.6, (3, 2)) * size])
        moved = boxes * gain + np.tile((640 - size) / 2, 2)
        for side, own in ((reference, boxes), (candidate, moved)):
            side.append(Detections(own.clip(0, np.tile(size, 2)), [0.9, 0.8, 0.7], [0, 1, 2]))
    return reference, candidate


@pytest.mark.parametrize("way", [1, -1])
def test_it_is_a_shift_and_no_scale(way):
    [cause] = compare(*sides(1)[::way]).causes
    assert (cause.id, cause.complete) == ("box_shift", True)


def test_a_scale_is_not_taken_for_it():
    assert "box_shift" not in [cause.id for cause in compare(*sides(0.7)).causes]
