"""The Triton kernels against the references: on the GPU, and without one in Triton's interpreter."""

import math

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st

from detectors.fixtures import references
from detectors.fixtures.interpreter import interpreted_operators
from detectors.operators.interface import operators_for
from detectors.operators.triton_nms import find_rivals, keep_survivors
from detectors.operators.triton_roi_align import pool_bins
from testkit.gpu_code import compiled

SEEDS = st.integers(0, 2**31)
SCALES = [1 / 4, 1 / 8, 1 / 16, 1 / 32]
TOLERANCES = {torch.float32: 2e-5, torch.float16: 2e-3, torch.bfloat16: 2e-2}


@pytest.fixture(scope="module")
def operators(device):
    if device == "cuda":
        yield operators_for(torch.device(device))
    else:
        with interpreted_operators() as interpreted:
            yield interpreted


def whole_boxes(*shape, spread, longest):
    """Their areas are exact, so the GPU's fused multiply-adds round as the reference does."""
    corners = torch.randint(spread, (*shape, 2))
    return torch.cat([corners, corners + torch.randint(longest, (*shape, 2))], -1).float()


def kept_rows(operators, device, boxes, scores, threshold, limit=1000):
    boxes, scores = (torch.tensor([values], dtype=torch.float32, device=device) for values in (boxes, scores))
    return operators.nms(boxes, scores, threshold, limit)[0].isfinite().nonzero()[:, 0].tolist()


@settings(max_examples=25)
@given(
    seed=SEEDS,
    groups=st.integers(0, 3),
    count=st.sampled_from([0, 1, 2, 63, 64, 65, 128, 200]),
    absent=st.sampled_from([0, 0.3, 0.95, 1]),
    threshold=st.sampled_from([0.0, 0.3, 0.5, 0.7, 1.0]),
    limit=st.sampled_from([1, 20, 1000]),
)
@example(seed=1, groups=1, count=1000, absent=0, threshold=0.7, limit=1000)
@example(seed=2, groups=3, count=200, absent=0.3, threshold=0.5, limit=70)
def test_nms_keeps_what_the_reference_keeps(operators, device, seed, groups, count, absent, threshold, limit):
    torch.manual_seed(seed)
    boxes = whole_boxes(count, groups, spread=12, longest=24).transpose(0, 1)
    tied = torch.randint(-20, 20, (count, groups)).T / 4
    scores = tied.masked_fill(torch.rand(groups, count) < absent, -math.inf)
    kept = operators.nms(boxes.to(device), scores.to(device), threshold, limit)
    assert torch.equal(kept.cpu(), references.nms(boxes, scores, threshold, limit))


def test_nms_settles_a_chain_in_which_each_box_frees_the_next_but_one(operators, device):
    boxes = [[2 * index, 0, 2 * index + 10, 10] for index in range(150)]
    assert kept_rows(operators, device, boxes, range(150, 0, -1), 0.5) == list(range(0, 150, 2))


@pytest.mark.parametrize(("threshold", "rows"), [(0.7, [0, 1]), (0.6999999, [0])])
def test_nms_suppresses_only_above_the_threshold(operators, device, threshold, rows):
    assert kept_rows(operators, device, [[0, 0, 10, 10], [0, 0, 10, 7]], [1, 1], threshold) == rows


def pyramid(count, channels, dtype=torch.float32):
    sides = [(8, 24), (4, 12), (2, 6), (1, 3)]
    return [torch.randn(2, *side, channels).to(dtype).permute(0, 3, 1, 2) for side in sides[:count]]


def pooled(operators, device, levels, boxes, places, *options):
    on_device = [level.to(device) for level in levels]
    return operators.roi_align(
        on_device, boxes.to(device), places.to(device), SCALES[: len(levels)], *options
    ).cpu()


@settings(max_examples=15)
@given(
    seed=SEEDS,
    count=st.integers(0, 3),
    level_count=st.integers(1, 4),
    channels=st.sampled_from([1, 24, 300]),
    dtype=st.sampled_from(list(TOLERANCES)),
    options=st.tuples(st.integers(1, 3), st.sampled_from([0, 2]), st.booleans()),
)
@example(seed=1, count=2, level_count=4, channels=256, dtype=torch.float16, options=(7, 0, True))
@example(seed=2, count=8, level_count=4, channels=8, dtype=torch.float32, options=(2, 0, False))
def test_roi_align_pools_as_the_reference_does(
    operators, device, seed, count, level_count, channels, dtype, options
):
    torch.manual_seed(seed)
    levels = pyramid(level_count, channels, dtype)
    corners = torch.rand(count, 2) * torch.tensor([100, 40]) - 12
    boxes = torch.cat([corners, corners + 50 * torch.rand(count, 2)], 1)
    places = torch.stack([torch.randint(2, (count,)), torch.randint(level_count, (count,))], 1)
    expected = references.roi_align(levels, boxes, places, SCALES, *options)
    found = pooled(operators, device, levels, boxes, places, *options)
    torch.testing.assert_close(found, expected, rtol=0, atol=TOLERANCES[dtype])


@pytest.mark.parametrize("aligned", [True, False])
def test_roi_align_takes_empty_boxes_whole_bins_and_plain_strides(operators, device, aligned):
    torch.manual_seed(0)
    levels = [level.contiguous() for level in pyramid(1, 4)]
    boxes = torch.tensor(
        [[0.0, 0, 0, 0], [5, 5, 5, 20], [4, 4, 40, 16], [4, 4, 40.001, 16], [90, 20, 140, 50]]
    )
    places = torch.zeros(len(boxes), 2, dtype=torch.long)
    expected = references.roi_align(levels, boxes, places, SCALES, 3, 0, aligned)
    found = pooled(operators, device, levels, boxes, places, 3, 0, aligned)
    torch.testing.assert_close(found, expected, rtol=0, atol=TOLERANCES[torch.float32])


@pytest.mark.parametrize("options", [(2, 0, True), (2, 2, False)])
def test_roi_align_gives_zeros_for_what_is_no_box_or_has_no_place(operators, device, options):
    sound = [0, 0, 20, 20]
    boxes = torch.tensor([[math.nan] * 4, [0, 0, math.inf, 9], [0, 0, 1e12, 1e12], *[sound] * 4])
    places = torch.tensor([[0, 0]] * 3 + [[2, 0], [-1, 0], [0, 2], [0, -(2**63)]])
    assert not pooled(operators, device, pyramid(2, 4), boxes, places, *options).any()


def test_tensors_that_do_not_fit_are_refused(operators, device):
    boxes, places = torch.zeros(1, 4), torch.zeros(1, 2, dtype=torch.long)
    with pytest.raises(ValueError, match="nms takes"):
        operators.nms(torch.zeros(1, 2, 4, device=device), torch.zeros(1, 3, device=device), 0.5, 1)
    with pytest.raises(ValueError, match="alike"):
        pooled(operators, device, pyramid(1, 4) + pyramid(1, 8), boxes, places, 2, 0, True)
    with pytest.raises(ValueError, match=r"\(N, 2\)"):
        pooled(operators, device, pyramid(1, 4), boxes, places[:0], 2, 0, True)


def test_the_kernels_compile_for_an_h100():
    assert compiled(find_rivals, ["*fp32", "*fp32", "*i64", "*i64"], [1000, 16, 0.7])
    assert compiled(keep_survivors, ["*fp32", "*i64", "*i64", "*fp32"], [1000, 16, 16, 100])
    pointers = ["*fp16"] * 4 + ["*fp32", "*i64", "*fp16"]
    assert compiled(pool_bins, pointers + ["i32"] * 9, [*SCALES, 4, 256, 7, 0, True, 256])
