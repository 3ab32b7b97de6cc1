import itertools
import math
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import npu_ops
from npu_ops import RoIAlignRotated, RoIAlignRotatedFunction, roi_align_rotated
from npu_ops.fixtures import samples
from npu_ops.fixtures.paths import EVERY, FAST, KERNELS, NPU, taking
from npu_ops.testing import golden_data_cache, reference_roi_align, reference_roi_align_backward

SHAPES = [(8, 32, 64, 64), (8, 128, 64, 64), (8, 3, 64, 64), (1, 32, 64, 64), (3, 13, 64, 64), (3, 7, 18, 19)]
OPTIONS = list(itertools.product((0, 2), (1, 7, 9), (True, False), (True, False)))
GRID = list(itertools.product(SHAPES, OPTIONS))
FEATURES, ROIS = samples.noise(2, 19, 17, 21), samples.rois(6, 2, spread=40, sides=(1, 30))
ARGUMENTS = (0.5, 0, 3, 6, True, False)


@golden_data_cache
def expected(features, rois, grad, arguments):
    return (
        reference_roi_align(features, rois, *arguments),
        reference_roi_align_backward(grad, rois, features.shape, *arguments),
    )


def both_ways(features, rois, grad, arguments, device="cpu"):
    features = features.detach().to(device).requires_grad_()
    pooled = roi_align_rotated(features, rois.to(device), *arguments)
    return pooled.detach().cpu(), torch.autograd.grad(pooled, features, grad.to(pooled))[0].cpu()


def assert_right(path, features, rois, arguments, tolerance=1e-4):
    grad = samples.noise(len(rois), features.shape[1], *arguments[2:4], seed=1).to(features.dtype)
    with taking(path) as device:
        found = both_ways(features, rois, grad, arguments, device)
    for values, wanted in zip(found, expected(features, rois, grad, arguments), strict=True):
        assert (values.dtype, values.is_contiguous()) == (features.dtype, True)
        torch.testing.assert_close(values.double(), wanted, atol=tolerance, rtol=0)


@pytest.mark.parametrize("path", [*FAST, NPU])
@pytest.mark.parametrize(
    "case",
    [case if case % 25 == 3 else pytest.param(case, marks=pytest.mark.manual) for case in range(len(GRID))],
)
def test_it_is_the_reference_on_real_shapes(path, case):
    shape, (ratio, side, aligned, clockwise) = GRID[case]
    rois = samples.rois(16 + case % 33, shape[0], case, spread=2 * shape[3], sides=(0, shape[2]))
    assert_right(path, samples.noise(*shape), rois, (0.5, ratio, side, side, aligned, clockwise))


@pytest.mark.parametrize("path", EVERY)
@settings(max_examples=12)
@given(
    seed=st.integers(0, 2**31),
    shape=st.tuples(
        st.integers(1, 2), st.sampled_from([1, 16, 35]), st.integers(1, 9), st.sampled_from([1, 5, 18])
    ),
    arguments=st.tuples(
        st.sampled_from([0.25, 1.0]),
        st.integers(0, 2),
        st.integers(1, 5),
        st.integers(1, 5),
        st.booleans(),
        st.booleans(),
    ),
)
def test_it_is_the_reference_on_odd_shapes(path, seed, shape, arguments):
    rois = samples.rois(3, shape[0], seed, spread=12, sides=(0, 9))
    assert_right(path, samples.noise(*shape, seed=seed), rois, arguments)


def test_the_width_turns_towards_minus_y_unless_clockwise():
    rows = torch.arange(9.0)[:, None].expand(1, 1, 9, 9)
    roi = torch.tensor([[0, 4.5, 4.5, 4, 2, math.pi / 2]])
    assert roi_align_rotated(rows, roi, 1, 1, 1, 2).flatten().tolist() == pytest.approx([5, 3])
    assert roi_align_rotated(rows, roi, 1, 1, 1, 2, False, True).flatten().tolist() == pytest.approx(
        [3.5, 5.5]
    )


@pytest.mark.parametrize("path", EVERY)
@pytest.mark.parametrize(("ratio", "aligned"), [(0, True), (2, True), (0, False)])
def test_strange_boxes_are_the_reference_too(path, ratio, aligned):
    sound = [0, 4, 3, 5, 4, 0.3]
    rois = [[index, *sound[1:]] for index in (-1, -0.5, 1.9, 2, 1e30)]
    rois += [[*sound[:at], bad, *sound[at + 1 :]] for at in range(6) for bad in (math.nan, -math.inf)]
    rois += [
        [1, 4, 3, 0, 0, 1],
        [1, 4, 3, -5, 4, 1],
        [1, 4, 3, 0.2, 0.3, 1],
        [0, 1e30, -1e30, 3, 3, 1],
        [0, 9, 2, 41, 53, 2],
    ]
    assert_right(path, samples.noise(2, 3, 6, 7), torch.tensor(rois), (1.0, ratio, 2, 3, aligned, False))


@pytest.mark.parametrize("path", EVERY)
def test_an_enormous_box_takes_only_the_samples_on_the_map(path):
    sides = torch.tensor([1e3, 1e5, 1e9, 1e20, 3e38])
    rois = torch.stack([0 * sides, 0 * sides + 2, 0 * sides + 3, sides, sides, 0 * sides], 1)
    with taking(path) as device:
        pooled, spread = both_ways(
            torch.ones(1, 1, 5, 7), rois, torch.ones(5, 1, 1, 1), (1.0, 0, 1, 1, False, False), device
        )
    # Samples are a pixel apart, and 6 by 8 of them are within [-1, size].
    torch.testing.assert_close(pooled.flatten()[:2], 48 / sides[:2] ** 2, atol=0, rtol=1e-4)
    assert pooled.flatten()[2:].abs().max() < 1e-12
    assert float(spread.sum()) == pytest.approx(float(pooled.sum()), rel=1e-4)


@pytest.mark.parametrize("path", [*FAST, "triton"])
@pytest.mark.parametrize(
    ("dtype", "tolerance"), [(torch.float64, 1e-12), (torch.float16, 4e-3), (torch.bfloat16, 3e-2)]
)
def test_each_type(path, dtype, tolerance):
    assert_right(path, FEATURES.to(dtype), ROIS[:3], ARGUMENTS, tolerance)


@pytest.mark.parametrize("path", FAST)
@pytest.mark.parametrize(
    "features",
    [
        FEATURES.contiguous(memory_format=torch.channels_last),
        samples.noise(3, 40, 21, 40)[1:, ::2, 2:, 1::2],
        FEATURES.transpose(2, 3),
        FEATURES[:1, :1].expand(2, 19, -1, -1),
    ],
)
def test_each_layout(path, features):
    assert_right(path, features, ROIS.T.contiguous().T, ARGUMENTS)


@pytest.mark.parametrize("shape", [(2, 3, 4, 5), (0, 3, 4, 5), (2, 0, 4, 5), (2, 3, 0, 5)])
@pytest.mark.parametrize("count", [0, 6])
def test_empty_inputs(shape, count, device):
    pooled, spread = both_ways(
        torch.zeros(shape), ROIS[:count], torch.zeros(count, shape[1], 3, 6), ARGUMENTS, device
    )
    assert (pooled.shape, spread.shape, pooled.any(), spread.any()) == (
        (count, shape[1], 3, 6),
        shape,
        False,
        False,
    )


@pytest.mark.parametrize("path", KERNELS)
def test_any_number_of_threads_gives_the_same_bits(path):
    # Enough samples for several runs of boxes.
    features, rois = samples.noise(2, 20, 30, 30), samples.rois(900, 2, spread=30, sides=(2, 30))
    grad, arguments, found, before = (
        samples.noise(900, 20, 7, 7),
        (1.0, 8, 7, 7, True, False),
        [],
        torch.get_num_threads(),
    )
    try:
        for threads in (1, 2, 7):
            torch.set_num_threads(threads)
            with taking(path):
                found.append(both_ways(features, rois, grad, arguments))
    finally:
        torch.set_num_threads(before)
    assert all(map(torch.equal, found[0] * 2, found[1] + found[2]))
    pooled, spread = found[0]
    assert float((pooled.double() * grad).sum()) == pytest.approx(
        float((spread.double() * features).sum()), rel=1e-4
    )


def test_gradcheck(device):
    features = samples.noise(2, 2, 5, 4, dtype=torch.float64).to(device).requires_grad_()
    rois = samples.rois(3, 2, spread=8, sides=(1, 8), dtype=torch.float64).to(device)
    for check in (torch.autograd.gradcheck, torch.autograd.gradgradcheck):
        assert check(lambda x: roi_align_rotated(x, rois, 0.5, 0, 2, 2), features, nondet_tol=1e-12)


def test_the_module_and_the_function_class_are_the_operator():
    grad = samples.noise(6, 19, 3, 6)
    pooled, spread = both_ways(FEATURES, ROIS, grad, ARGUMENTS)
    assert torch.equal(RoIAlignRotated(*ARGUMENTS)(FEATURES, ROIS), pooled)
    assert torch.equal(npu_ops.detection.roi_align_rotated(FEATURES, ROIS, *ARGUMENTS[:4]), pooled)
    features = FEATURES.clone().requires_grad_()
    RoIAlignRotatedFunction.apply(features, ROIS, *ARGUMENTS[:4]).backward(grad)
    names = ("spatial_scale", "sampling_ratio", "pooled_height", "pooled_width", "aligned", "clockwise")
    context = SimpleNamespace(
        saved_tensors=(FEATURES, ROIS),
        feature_size=FEATURES.shape,
        **dict(zip(names, ARGUMENTS, strict=True)),
    )
    direct, *others = RoIAlignRotatedFunction.backward(context, grad)
    assert (torch.equal(direct, spread), torch.equal(features.grad, spread), others) == (
        True,
        True,
        [None] * 7,
    )


def test_a_pooled_size_of_zero_is_refused_before_anything_is_read():
    for call in (
        lambda: roi_align_rotated(None, None, None, None, 0, 7),
        lambda: RoIAlignRotatedFunction.apply(None, None, None, None, 7, 0),
        lambda: RoIAlignRotatedFunction.backward(SimpleNamespace(pooled_height=0, pooled_width=0), None),
    ):
        with pytest.raises(ValueError, match="can not be zero"):
            call()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((FEATURES[0], ROIS, *ARGUMENTS), "features is"),
        ((FEATURES.long(), ROIS, *ARGUMENTS), "Give floats"),
        ((FEATURES, ROIS[:, 1:], *ARGUMENTS), "batch index"),
        ((FEATURES, ROIS.to("meta"), *ARGUMENTS), "several devices"),
        ((FEATURES, ROIS, math.nan, 2, 7, 7), "spatial_scale"),
        ((FEATURES, ROIS, 1.0, -1, 7, 7), "sampling_ratio"),
        ((FEATURES, ROIS, 1.0, 10**6, 7, 7), "sampling_ratio"),
        ((FEATURES, ROIS, 1.0, 2, -7, 7), "pooled size"),
    ],
)
def test_wrong_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        roi_align_rotated(*arguments)


def test_a_gradient_of_another_shape_never_reaches_the_kernel():
    with pytest.raises(ValueError, match="the gradient is"):
        torch.ops.npu_ops.roi_align_rotated_backward(
            torch.ones(6, 19, 3, 5), ROIS, FEATURES.shape, *ARGUMENTS
        )
