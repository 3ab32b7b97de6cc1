import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from detectors.fixtures import references
from detectors.fixtures.instructions import RUNNABLE, limited_to
from detectors.operators.cpu import OPERATORS

# On a coarse grid, so that ties, equal boxes, flat boxes and overlaps at the threshold are common.
grid_row = st.tuples(*[st.integers(0, 4)] * 4, st.sampled_from([-torch.inf, -1.0, 0.25, 0.5, 0.75]))


@given(st.lists(grid_row, max_size=60), st.sampled_from([0.0, 0.25, 0.5, 1.0]), st.integers(1, 40))
def test_nms_is_the_greedy_one(rows, threshold, limit):
    table = torch.tensor(rows[: len(rows) // 2 * 2], dtype=torch.float32).view(2, len(rows) // 2, 5)
    boxes = torch.cat([table[..., :2], table[..., :2] + table[..., 2:4]], 2)
    arguments = (boxes, table[..., 4], threshold, limit)
    assert torch.equal(OPERATORS.nms(*arguments), references.nms(*arguments))


place = st.floats(-20, 70, width=32)
roi = st.tuples(
    place, place, st.floats(0, 90, width=32), st.floats(0, 90, width=32), st.integers(0, 1), st.integers(0, 1)
)


@pytest.mark.parametrize("instructions", RUNNABLE[:3])
@settings(max_examples=25)
@given(
    rois=st.lists(roi, max_size=6),
    channels=st.sampled_from([1, 19, 133]),
    options=st.tuples(st.integers(1, 3), st.sampled_from([0, 2]), st.booleans()),
    dtype=st.sampled_from([torch.float32, torch.bfloat16, torch.float16]),
)
def test_roi_align_is_the_mean_of_bilinear_samples(instructions, rois, channels, options, dtype):
    torch.manual_seed(0)
    levels = [torch.randn(2, channels, 9, 13).to(dtype), torch.randn(2, channels, 1, 7).to(dtype)]
    table = torch.tensor(rois, dtype=torch.float32).view(-1, 6)
    # A sample on the map's edge counts or not by its last bit.
    corners = table[:, :2] + 0.0137
    arguments = (
        torch.cat([corners, corners + table[:, 2:4].round() * 1.0071], 1),
        table[:, 4:].long(),
        [0.25, 0.125],
        *options,
    )
    with limited_to(instructions):
        pooled = OPERATORS.roi_align(levels, *arguments)
    expected = references.roi_align([level.float() for level in levels], *arguments)
    assert pooled.dtype == dtype
    torch.testing.assert_close(pooled.float(), expected, atol=1e-4, rtol=torch.finfo(dtype).eps)


def test_the_operators_are_well_formed():
    boxes, places = torch.tensor([[1.0, 1, 9, 9]]), torch.zeros(1, 2, dtype=torch.int64)
    torch.library.opcheck(torch.ops.detectors.nms.default, (boxes[None], torch.ones(1, 1), 0.5, 1))
    torch.library.opcheck(
        torch.ops.detectors.roi_align.default, ([torch.ones(1, 4, 5, 6)], boxes, places, [1.0], 2, 0, True)
    )


def test_shapes_that_do_not_fit_never_reach_a_kernel():
    with pytest.raises(ValueError, match="nms takes"):
        OPERATORS.nms(torch.ones(1, 2, 4), torch.ones(1, 3), 0.5, 1)
    with pytest.raises(ValueError, match="alike"):
        OPERATORS.roi_align(
            [torch.ones(1, 2, 3, 3), torch.ones(1, 1, 3, 3)],
            torch.ones(1, 4),
            torch.ones(1, 2),
            [1, 1],
            2,
            0,
            True,
        )
