import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from torch.nn import functional as F

from detectors.compiler.quantisation import quantised
from detectors.fixtures.instructions import RUNNABLE, limited_to
from detectors.kernels.binding import TYPES, Method
from detectors.operators.convolution import NEEDS, convolve, pack

types = st.sampled_from(list(TYPES))
ROUNDING = {torch.float32: 0, torch.bfloat16: 2**-8, torch.float16: 2**-11}
ABLE = [
    (each, method)
    for each in RUNNABLE
    for method in Method
    if each >= NEEDS.get(method, 0) and method != Method.GROUPED
]


def nhwc(x):
    return None if x is None else x.permute(0, 2, 3, 1)


def run(
    method, x, weight, bias, stride=1, tables=None, residual=None, shift=0, relu=False, dtype=torch.float32
):
    filter = [method, *weight.shape[:3], stride, weight.shape[2] // 2]
    result = convolve(
        nhwc(x), pack(filter, weight), bias, tables, nhwc(residual), filter, shift, relu, TYPES[dtype]
    )
    return result.permute(0, 3, 1, 2)


@pytest.mark.parametrize(("instructions", "method"), [pair for pair in ABLE if pair[1] != Method.BYTES])
@settings(max_examples=40)
@given(data=st.data(), source=types, dtype=types, relu=st.booleans(), shift=st.sampled_from([None, 0, 1]))
def test_it_is_torchs_convolution(instructions, method, data, source, dtype, relu, shift):
    winograd = method == Method.WINOGRAD
    size, stride = (3, 1) if winograd else data.draw(st.tuples(st.sampled_from([1, 3, 7]), st.integers(1, 2)))
    channels = data.draw(st.sampled_from([16, 48, 80] if winograd else [1, 3, 17, 64, 130]))
    outputs = data.draw(st.sampled_from([1, 15, 17, 64, 150]))
    batch, height, width = data.draw(st.tuples(st.integers(0, 3), st.integers(1, 22), st.integers(1, 22)))
    torch.manual_seed(0)
    x, bias = torch.randn(batch, channels, height, width).to(source), torch.randn(outputs)
    weight = torch.randn(outputs, channels, size, size) / size / channels**0.5
    exact = [value.bfloat16() if method == Method.BFLOAT16 else value for value in (x, weight)]
    expected = F.conv2d(*(value.double() for value in (*exact, bias)), stride, size // 2)
    residual = None
    if shift is not None:
        assume(not shift or expected.shape[2] % 2 == expected.shape[3] % 2 == 0)
        residual = torch.randn(batch, outputs, *(side >> shift for side in expected.shape[2:])).to(dtype)
        expected += residual.repeat_interleave(1 << shift, 2).repeat_interleave(1 << shift, 3)
    with limited_to(instructions):
        result = run(method, x, weight, bias, stride, None, residual, shift or 0, relu, dtype)
    assert result.dtype == dtype
    torch.testing.assert_close(
        result.double(), expected.relu() if relu else expected, atol=5e-5, rtol=ROUNDING[dtype]
    )


@settings(max_examples=25)
@given(
    st.sampled_from([8, 64, 200, 1096]),
    st.sampled_from([64, 192]),
    st.sampled_from([1, 3]),
    st.integers(1, 2),
    st.integers(1, 15),
)
def test_passing_over_zeros_changes_no_bit(channels, outputs, size, stride, side):
    torch.manual_seed(0)
    x, bias = (torch.randn(2, channels, side, 9) - 0.5).relu(), torch.randn(outputs + 1)
    weight = torch.randn(outputs + 1, channels, size, size)
    # One more output rules the sparse product out.
    dense = run(Method.FLOAT, x, weight, bias, stride)
    assert torch.equal(run(Method.FLOAT, x, weight[:-1], bias[:-1], stride), dense[:, :-1])


@pytest.mark.parametrize(
    ("instructions", "method"), [pair for pair in ABLE if pair[1] in (Method.FLOAT, Method.BYTES)]
)
@pytest.mark.parametrize(("channels", "size", "least"), [(5, 3, -9), (300, 3, 0), (33, 1, -1)])
def test_int8_is_within_two_percent_with_channels_of_many_sizes(instructions, method, channels, size, least):
    torch.manual_seed(0)
    x = torch.randn(2, channels, 9, 11).clamp(min=least) * torch.logspace(-1, 1, channels)[:, None, None]
    weight, bias = torch.randn(70, channels, size, size), torch.randn(70)
    ranges = torch.stack([x.amin((0, 2, 3)), x.amax((0, 2, 3)), x.mean((0, 2, 3))])
    x[1] *= 5  # Louder than anything that it was calibrated on.
    whole, own_bias, tables = quantised(weight, bias, ranges)
    with limited_to(instructions):
        result = run(method, x, whole, own_bias, tables=tables)
    expected = F.conv2d(x, weight, bias, 1, size // 2)
    assert 1e-3 < (result - expected).norm() / expected.norm() < 0.02


@pytest.mark.parametrize("instructions", RUNNABLE)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_every_half_is_read_and_rounded_as_torch_does(instructions, dtype):
    halves = torch.arange(-(2**15), 2**15).short().view(dtype)
    floats = torch.cat(
        [halves.float(), halves.float() * 1.001, (halves[1:].float() + halves[:-1].float()) / 2]
    )
    for source, target in ((halves, torch.float32), (floats, dtype)):
        with limited_to(instructions):
            result = run(
                Method.FLOAT, source.view(1, 1, 1, -1), torch.ones(1, 1, 1, 1), torch.zeros(1), dtype=target
            )
        torch.testing.assert_close(result.flatten(), source.to(target), atol=0, rtol=0, equal_nan=True)


def test_a_relu_does_not_hide_nan():
    x = torch.full((1, 1, 1, 1), torch.nan)
    assert run(Method.FLOAT, x, torch.ones(1, 1, 1, 1), torch.zeros(1), relu=True).isnan().all()


@pytest.mark.parametrize("method", [Method.FLOAT, Method.WINOGRAD])
def test_the_threads_change_no_bit(method):
    torch.manual_seed(0)
    operands = (torch.randn(1, 80, 30, 37), torch.randn(200, 80, 3, 3), torch.randn(200))
    before, results = torch.get_num_threads(), []
    for threads in (1, 3, 16):
        torch.set_num_threads(threads)
        results.append(run(method, *operands))
    torch.set_num_threads(before)
    assert all(torch.equal(result, results[0]) for result in results)


@pytest.mark.parametrize(
    "wrong",
    [
        {"x": torch.ones(1, 5, 4, 4)},
        {"bias": torch.ones(3)},
        {"residual": torch.ones(1, 2, 4, 3)},
        {"method": 1},
        {"method": 9},
    ],
)
def test_operands_that_do_not_fit_never_reach_the_kernel(wrong):
    right = {
        "method": 0,
        "x": torch.ones(1, 4, 4, 4),
        "weight": torch.ones(2, 4, 1, 1),
        "bias": torch.ones(2),
    }
    assert (run(**right) == 5).all()
    with pytest.raises(ValueError, match=r"fit|suit|Method"):
        run(**right | wrong)


@pytest.mark.parametrize("instructions", RUNNABLE)
@settings(max_examples=20)
@given(
    shape=st.tuples(st.integers(0, 2), st.sampled_from([64, 192]), st.integers(1, 22), st.integers(1, 22)),
    width=st.sampled_from([16, 32, 64]),
    stride=st.integers(1, 2),
    source=types,
)
def test_with_groups_it_is_torchs_convolution(instructions, shape, width, stride, source):
    torch.manual_seed(0)
    x, bias = torch.randn(shape).to(source), torch.randn(shape[1])
    weight = torch.randn(shape[1], width, 3, 3) / 3 / width**0.5
    expected = F.conv2d(x.float(), weight, bias, stride, 1, groups=shape[1] // width).relu()
    with limited_to(instructions):
        found = run(Method.GROUPED, x, weight, bias, stride, relu=True)
    torch.testing.assert_close(found, expected, atol=5e-5, rtol=0)
