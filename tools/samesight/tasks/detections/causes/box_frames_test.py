"""A move that fits some boxes exactly is no cause unless nearly all follow it."""

import numpy as np
import pytest

from samesight import Detections, compare


def causes(shifts):
    """shifts: (images, boxes). One more fault, of no known kind, keeps any fix from being complete."""
    random, reference, candidate = np.random.default_rng(0), [], []
    for own in shifts:
        corners = np.arange(len(own))[:, None] * 300 + random.uniform(50, 90, (len(own), 2))
        boxes = np.hstack([corners, corners + random.uniform(150, 200, corners.shape)])
        scores, classes = random.uniform(0.7, 0.95, len(own)), np.arange(len(own))
        reference.append(Detections(boxes, scores, classes))
        wrong = np.where(random.random(len(own)) < 0.2, random.integers(10, 80, len(own)), classes)
        candidate.append(Detections(boxes - own[:, None], scores, wrong))
    verdict = compare(reference, candidate)
    assert verdict.status == "different"
    return [cause.id for cause in verdict.causes]


@pytest.mark.parametrize(
    "gains", [np.ones(16), np.linspace(0.6, 1.6, 16)], ids=["common", "of each image's own"]
)
@pytest.mark.parametrize(
    ("shifts", "expected"), [([16] * 5, ["box_shift"]), ([8, 16, 16, 16, 32], [])], ids=["even", "by stride"]
)
def test_a_shift_is_named_only_if_the_boxes_share_it(gains, shifts, expected):
    assert causes(np.outer(gains, shifts)) == expected
