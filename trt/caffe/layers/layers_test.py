"""Each layer against NumPy."""

import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from samesight import SamesightError
from trt.caffe.importer import import_caffe
from trt.caffe.layers.table import LAYERS
from trt.fixtures import caffe_reference as reference
from trt.fixtures.caffe_files import CaffeWriter
from trt.fixtures.imported import noise, run, signature

X = noise(2, 4, 5, 6)
OTHER = X[::-1, ::-1] + 1
A, B = noise(4), noise(2, 4)[0]


def channels(terms):
    return np.reshape(terms, (-1, 1, 1))


def one_layer(folder, type_name, fields, inputs=(X,), blobs=(), tops=None):
    shapes = {f"x{index}": x.shape for index, x in enumerate(inputs)}
    net = CaffeWriter(**shapes)
    block = LAYERS[type_name][0]
    net.add(type_name, "y", list(shapes), f"{block} {{ {fields} }}" if block else "", blobs, tops)
    return import_caffe(*net.write(folder, "net"))


def case(type_name, fields, expected, blobs=(), inputs=(X,)):
    return pytest.param(type_name, fields, inputs, blobs, expected, id=f"{type_name} {fields}")


def standardised(axes, epsilon):
    return (X - X.mean(axes, keepdims=True)) / (X.std(axes, keepdims=True) + epsilon)


def softmax(axis):
    return np.exp(X) / np.exp(X).sum(axis, keepdims=True)


FLAT = X.reshape(2, -1)
CASES = [
    case("AbsVal", "", abs(X)),
    case("ArgMax", "axis: 1", X.argmax(1)[:, None]),
    case("ArgMax", "axis: -1 top_k: 2 out_max_val: true", np.sort(X)[..., :-3:-1]),
    case("ArgMax", "out_max_val: true", np.stack([FLAT.argmax(1), FLAT.max(1)], 1).reshape(2, 2, 1, 1)),
    case("Axpy", "", X[:, :, :1, :1] * X + OTHER, inputs=(X[:, :, :1, :1], X, OTHER)),
    case("BatchNorm", "eps: 0.1", (X - channels(A / 4)) / np.sqrt(channels(B**2 / 4) + 0.1), [A, B**2, [4]]),
    case("BatchNorm", "eps: 0.25", X * 2, [A, B**2, [0]]),
    case("Bias", "", X + channels(A), [A]),
    case("Bias", "axis: 0", X + OTHER, inputs=(X, OTHER)),
    case("BNLL", "", np.log1p(np.exp(X))),
    case("Clip", "min: -0.5 max: 1", X.clip(-0.5, 1)),
    case("Concat", "", np.concatenate([X, OTHER], 1), inputs=(X, OTHER)),
    case("Concat", "concat_dim: 3", np.concatenate([X, OTHER], 3), inputs=(X, OTHER)),
    case(
        "Convolution",
        "num_output: 4 group: 2 kernel_h: 2 kernel_w: 3 stride: 2 stride: 1 pad_w: 2 dilation: 2",
        reference.convolution(X, noise(4, 2, 2, 3), (2, 1), (0, 2), (2, 2), 2) + channels(A),
        [noise(4, 2, 2, 3), A],
    ),
    case(
        "ConvolutionDepthwise",
        "num_output: 4 kernel_size: 3 bias_term: false",
        reference.convolution(X, noise(4, 1, 3, 3), groups=4),
        [noise(4, 1, 3, 3)],
    ),
    case("Crop", "offset: 1", X[:, :, 1:4, 1:3], inputs=(X, X[:, :1, :3, :2])),
    case("Crop", "axis: 1 offset: [3, 0, 2]", X[:, 3:, :3, 2:4], inputs=(X, X[:, :1, :3, :2])),
    case(
        "Deconvolution",
        "num_output: 4 group: 2 kernel_size: 4 stride: 2 pad: 1",
        reference.deconvolution(X, noise(4, 2, 4, 4), 2, 1, 2) + channels(A),
        [noise(4, 2, 4, 4), A],
    ),
    case(
        "Deconvolution",
        "num_output: 4 group: 4 kernel_size: 4 stride: 2 bias_term: false weight_filler { type: 'bilinear' }",
        reference.deconvolution(X, np.tile(np.outer([1, 3, 3, 1], [1, 3, 3, 1]) / 16, (4, 1, 1, 1)), 2, 0, 4),
    ),
    case("Dropout", "dropout_ratio: 0.25", X),
    case("Dropout", "dropout_ratio: 0.25 scale_train: false", X * 0.75),
    case("Eltwise", "coeff: 1 coeff: -2 coeff: 0.5", 1.5 * X - 2 * OTHER, inputs=(X, OTHER, X)),
    case("Eltwise", "operation: PROD", X * OTHER, inputs=(X, OTHER)),
    case("Eltwise", "operation: 2", np.maximum(X, OTHER), inputs=(X, OTHER)),
    case("ELU", "alpha: 2", np.where(X > 0, X, 2 * np.expm1(X))),
    case("Exp", "base: 2 scale: 0.5 shift: 1", 2 ** (X / 2 + 1)),
    case("Flatten", "end_axis: 2", X.reshape(2, 20, 6)),
    case("InnerProduct", "num_output: 4", FLAT @ noise(4, 120).T + A, [noise(4, 120), A]),
    case("InnerProduct", "num_output: 4 axis: -1 transpose: true", X @ noise(6, 4) + A, [noise(6, 4), A]),
    case("Log", "base: 10 shift: 9", np.log10(X + 9)),
    case("LRN", "local_size: 3 alpha: 0.5 k: 2", reference.lrn_across_channels(X, 3, 0.5, 0.75, 2)),
    case(
        "LRN",
        "local_size: 3 alpha: 0.5 k: 2 norm_region: WITHIN_CHANNEL",
        X * (1 + 0.5 * reference.pooling(X**2, (3, 3), (1, 1), (1, 1), "AVE")) ** -0.75,
    ),
    case("MVN", "eps: 0.1", standardised((2, 3), 0.1)),
    case("MVN", "across_channels: true", standardised((1, 2, 3), 0)),
    case("MVN", "normalize_variance: false", X - X.mean((2, 3), keepdims=True)),
    case("Normalize", "", 3 * X / np.linalg.norm(FLAT, axis=1).reshape(2, 1, 1, 1), [np.array(3)]),
    case(
        "Normalize",
        "across_spatial: false channel_shared: false eps: 0.5",
        channels(A) * X / np.sqrt((X**2).sum(1, keepdims=True) + 0.5),
        [A],
    ),
    case("Permute", "order: 0 order: 3", X.transpose(0, 3, 1, 2)),
    case("Pooling", "global_pooling: true", X.max((2, 3), keepdims=True)),
    case("Pooling", "global_pooling: true pool: AVE", X.mean((2, 3), keepdims=True)),
    case("Power", "power: 2 scale: 3 shift: -1", (3 * X - 1) ** 2),
    case("PReLU", "", np.where(X > 0, X, channels(A) * X), [A]),
    case("PReLU", "channel_shared: true", np.maximum(FLAT, FLAT / 4), [[0.25]], (FLAT,)),
    case("Reduction", "operation: SUMSQ axis: 2 coeff: 2", 2 * (X**2).sum((2, 3))),
    case("Reduction", "operation: ASUM axis: 1", abs(FLAT).sum(1)),
    case("ReLU", "negative_slope: 0.1", np.maximum(X, X / 10)),
    case("ReLU6", "", (5 * X).clip(0, 6), inputs=(5 * X,)),
    case("Reshape", "shape { dim: 0 dim: -1 dim: 0 }", X.reshape(2, 24, 5)),
    case("Reshape", "shape { dim: -1 dim: 120 }", FLAT),
    case("Reshape", "shape { dim: 1 } axis: -2 num_axes: 0", X.reshape(2, 4, 5, 1, 6)),
    case("Scale", "bias_term: true", X * channels(A) + channels(B), [A, B]),
    case("Scale", "axis: 2 num_axes: -1", X * noise(5, 6), [noise(5, 6)]),
    case("Scale", "num_axes: 0", X * 3, [np.array(3)]),
    case("Scale", "axis: 0", X * noise(2, 4, 1, 1), inputs=(X, noise(2, 4, 1, 1)[:, :, 0, 0])),
    case("ShuffleChannel", "group: 2", X[:, [0, 2, 1, 3]]),
    case("Sigmoid", "", 1 / (1 + np.exp(-X))),
    case("Softmax", "", softmax(1)),
    case("Softmax", "axis: 2", softmax(2)),
    case("Swish", "beta: 2", X / (1 + np.exp(-2 * X))),
    case("TanH", "", np.tanh(X)),
    case("Threshold", "threshold: 0.5", X > 0.5),
    case("Tile", "tiles: 2", np.concatenate([X, X], 1)),
]
TIED_CASES = [
    case("BatchNorm", "use_global_stats: false eps: 0", standardised((0, 2, 3), 0), [A, B, [1]]),
    case("Concat", "axis: 0", np.concatenate([X, OTHER]), inputs=(X, OTHER)),
    case("Flatten", "axis: 0 end_axis: 1", X.reshape(8, 5, 6)),
    case("Permute", "order: 1", X.transpose(1, 0, 2, 3)),
    case("Reshape", "shape { dim: 2 dim: -1 }", FLAT),
    case("Softmax", "axis: 0", softmax(0)),
]


@pytest.mark.parametrize(("type_name", "fields", "inputs", "blobs", "expected"), CASES)
def test_a_layer_with_a_free_batch(tmp_path, type_name, fields, inputs, blobs, expected):
    model = one_layer(tmp_path, type_name, fields, inputs, blobs)
    assert signature(model)[1] == {"y": ["batch", *expected.shape[1:]]}
    np.testing.assert_allclose(run(model, *inputs)["y"], expected, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize(("type_name", "fields", "inputs", "blobs", "expected"), TIED_CASES)
def test_a_layer_that_ties_the_batch(tmp_path, type_name, fields, inputs, blobs, expected):
    model = one_layer(tmp_path, type_name, fields, inputs, blobs)
    assert signature(model)[0]["x0"] == [2, 4, 5, 6]
    np.testing.assert_allclose(run(model, *inputs)["y"], expected, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ("", np.split(X, 2, 1)),
        ("axis: 3 slice_point: 1", np.split(X, [1], 3)),
        ("slice_dim: 0", np.split(X, 2)),
    ],
)
def test_slice(tmp_path, fields, expected):
    results = run(one_layer(tmp_path, "Slice", fields, tops=["a", "b"]), X)
    for result, part in zip(results.values(), expected, strict=True):
        np.testing.assert_array_equal(result, part)


@st.composite
def pooling_axis(draw):
    kernel = draw(st.integers(1, 5))
    return draw(st.integers(1, 9)), kernel, draw(st.integers(1, 4)), draw(st.integers(0, kernel - 1))


@settings(max_examples=300)
@given(pooling_axis(), pooling_axis(), st.sampled_from(["MAX", "AVE"]), st.sampled_from(["CEIL", "FLOOR"]))
def test_pooling_geometry(tmp_path_factory, rows, columns, method, rounding):
    size, kernel, stride, pad = zip(rows, columns, strict=True)
    x = noise(1, 16, *size)
    pairs = {"kernel": kernel, "stride": stride, "pad": pad}
    fields = " ".join(f"{name}_h: {h} {name}_w: {w}" for name, (h, w) in pairs.items())
    arguments = (
        tmp_path_factory.getbasetemp(),
        "Pooling",
        f"{fields} pool: {method} round_mode: {rounding}",
        [x],
    )
    expected = reference.pooling(x, kernel, stride, pad, method, getattr(math, rounding.lower()))
    if expected is None:
        with pytest.raises(SamesightError, match="window"):
            one_layer(*arguments)
    else:
        np.testing.assert_allclose(run(one_layer(*arguments), x)["y"], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("type_name", "fields", "message"),
    [
        ("Convolution", "num_output: 4", "0 values of kernel_size"),
        ("Convolution", "num_output: 4 kernel_size: 1 kernel_h: 1", "both kernel_size and kernel_h"),
        ("Convolution", "num_output: 3 kernel_size: 1 group: 2", "do not make 2 groups"),
        ("Convolution", "num_output: 4 kernel_size: 1 stride: 0", "too small"),
        ("Convolution", "num_output: 4 kernel_size: 7", "does not fit in shape .2, 4, 5, 6."),
        ("Crop", "", "1 bottoms. Give it 2"),
        ("Eltwise", "coeff: 1 coeff: 2", "one for each bottom"),
        ("LRN", "local_size: 4", "Make it odd"),
        ("Pooling", "kernel_size: 2 pool: STOCHASTIC", "MAX or AVE, not 'STOCHASTIC'"),
        ("Pooling", "kernel_size: 2 torch_pooling: true", "pooling_param.torch_pooling is not supported"),
        ("Reshape", "shape { dim: 7 dim: -1 }", "cannot become"),
        ("Softmax", "axis: 4", "no axis 4"),
        ("Tile", "tiles: 2000000000", "over the limit"),
    ],
)
def test_a_faulty_layer_is_named(tmp_path, type_name, fields, message):
    with pytest.raises(SamesightError, match=rf"net.prototxt: layer 'y' \({type_name}\): .*{message}"):
        one_layer(tmp_path, type_name, fields)
