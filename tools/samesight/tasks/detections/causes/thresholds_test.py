import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from samesight.tasks.detections.causes.thresholds import _Nms
from samesight.tasks.detections.result import Detections
from samesight.testing.scenes import overlap


@given(st.integers(0, 1000), st.integers(0, 40), st.sampled_from([0.1, 0.3, 0.6]), st.booleans())
def test_suppression_is_greedy(seed, count, threshold, across):
    random = np.random.default_rng(seed)
    corners = random.uniform(0, 40, (count, 2))
    found = Detections(np.hstack([corners, corners + 20]), random.random(count), random.integers(0, 2, count))
    kept = []
    for row in np.argsort(-found.scores):
        rivals = [other for other in kept if across or found.classes[other] == found.classes[row]]
        if all(overlap(found.boxes[row], found.boxes[other]) <= threshold for other in rivals):
            kept.append(row)
    assert np.flatnonzero(~_Nms(found, 0).drops(threshold, across)).tolist() == sorted(kept)
