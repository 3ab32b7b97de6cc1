import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

from detectors.fixtures.instructions import RUNNABLE, limited_to
from detectors.kernels.binding import TYPES
from detectors.operators.group_norm import group_norm


@pytest.mark.parametrize("instructions", RUNNABLE)
@settings(max_examples=25)
@given(
    shape=st.tuples(
        st.integers(0, 3), st.integers(1, 12), st.integers(1, 12), st.sampled_from([32, 96, 256])
    ),
    mean=st.sampled_from([0, 1000]),
    dtype=st.sampled_from(list(TYPES)),
    shift=st.sampled_from([None, 0, 1]),
    relu=st.booleans(),
)
def test_it_is_torchs_in_doubles_also_far_from_zero(instructions, shape, mean, dtype, shift, relu):
    torch.manual_seed(0)
    batch, height, width, channels = shape
    x = torch.randn(batch, 2 * height, 2 * width, channels) + mean
    weight, bias = torch.randn(2, channels)
    expected = F.group_norm(x.double().permute(0, 3, 1, 2), 32, weight.double(), bias.double()).permute(
        0, 2, 3, 1
    )
    residual = None
    if shift is not None:
        residual = torch.randn(batch, 2 * height >> shift, 2 * width >> shift, channels).to(dtype)
        expected += residual.repeat_interleave(1 << shift, 1).repeat_interleave(1 << shift, 2)
    with limited_to(instructions):
        found = group_norm(x, weight, bias, 32, 1e-5, residual, shift or 0, relu, TYPES[dtype])
    # A float holds a mean of 1,000 to 3e-5.
    allowed = {"atol": 1e-3 if mean else 1e-5, "rtol": torch.finfo(dtype).eps}
    torch.testing.assert_close(found.double(), expected.relu() if relu else expected, **allowed)


@pytest.mark.parametrize(
    ("channels", "weights", "groups"), [(32, 16, 4), (24, 24, 4), (32, 32, 5), (32, 32, 0)]
)
def test_what_does_not_fit_never_reaches_the_kernel(channels, weights, groups):
    with pytest.raises(ValueError, match="not fit"):
        group_norm(torch.ones(1, 2, 2, channels), *torch.ones(2, weights), groups, 1e-5, None, 0, False, 0)
