from itertools import permutations

import numpy as np
import pytest

from samesight import Detections, compare

WRITTEN = {
    "xyxy": lambda low, size: [low, low + size],
    "xywh": lambda low, size: [low, size],
    "cxcywh": lambda low, size: [low + size / 2, size],
}
READ = {
    "xyxy": lambda first, second: [first, second],
    "xywh": lambda first, second: [first, first + second],
    "cxcywh": lambda first, second: [first - second / 2, first + second / 2],
}


@pytest.mark.parametrize(("written", "read"), list(permutations(WRITTEN, 2)))
def test_each_format_taken_for_each_other(written, read):
    random = np.random.default_rng(0)
    reference, port = [], []
    for _ in range(8):
        low, size = random.uniform(0, 200, (5, 2)), random.uniform(40, 300, (5, 2))
        rest = random.uniform(0.6, 1, 5), random.integers(0, 3, 5)
        reference.append(Detections(np.hstack([low, low + size]), *rest))
        port.append(Detections(np.hstack(READ[read](*WRITTEN[written](low, size))), *rest))
    assert [(cause.id, cause.complete) for cause in compare(reference, port).causes] == [("box_format", True)]
