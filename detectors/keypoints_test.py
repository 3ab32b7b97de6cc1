import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

from detectors.keypoints import find_keypoints
from samesight import SamesightError

SIDES = st.floats(0, 150, width=32)


@settings(max_examples=40)
@given(size=st.sampled_from([1, 2, 7, 56]), width=SIDES, height=SIDES, seed=st.integers(0, 99))
def test_a_keypoint_is_the_highest_pixel_of_its_stretched_map(size, width, height, seed):
    maps = 3 * torch.randn(1, 4, size, size, generator=torch.Generator().manual_seed(seed))
    [found] = find_keypoints(maps, torch.tensor([[0, 0, width, height]]))
    width, height = max(width, 1), max(height, 1)
    [stretched] = F.interpolate(maps, (math.ceil(height), math.ceil(width)), mode="bicubic")
    for (x, y, score), own, plane in zip(found.tolist(), maps[0], stretched, strict=True):
        column, row = x / width * plane.shape[1] - 0.5, y / height * plane.shape[0] - 0.5
        assert (column, row) == pytest.approx((round(column), round(row)), abs=1e-3)
        assert plane[round(row), round(column)] >= plane.max() - 1e-4
        assert score == pytest.approx(float(1 / (own - plane.max()).exp().sum()), rel=1e-3)


def test_no_boxes_and_wild_ones_give_their_rows():
    assert find_keypoints(torch.zeros(0, 17, 8, 8), torch.zeros(0, 4)).shape == (0, 17, 3)
    wild = torch.tensor([[0, 0, math.nan, 5], [0, 0, math.inf, 2], [9, 9, 0, 0]])
    found = find_keypoints(torch.zeros(3, 1, 8, 8), wild)
    assert (found[:, 0, 0].isfinite().tolist(), found[2, 0].tolist()) == (
        [False, False, True],
        [9.5, 9.5, 1 / 64],
    )
    with pytest.raises(SamesightError, match="do not fit"):
        find_keypoints(torch.zeros(3, 1, 8, 7), wild)
