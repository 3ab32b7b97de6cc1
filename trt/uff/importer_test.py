"""UFF's operators against NumPy, by TensorFlow's rules, and faulty files."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from samesight import SamesightError
from trt.caffe.importer import import_caffe
from trt.fixtures import caffe_reference as reference
from trt.fixtures import small
from trt.fixtures.imported import noise, operators, run, session, signature
from trt.fixtures.uff_files import UffWriter
from trt.uff.importer import import_uff

X = noise(2, 5, 6, 4)
GAMMA, BETA, MEAN, VARIANCE = abs(noise(4, 4))
KERNEL = noise(3, 3, 4, 2)
NORMALISED = (X - MEAN) / np.sqrt(VARIANCE + 0.1) * GAMMA + BETA


def first(x):
    return x.transpose(0, 3, 1, 2)


def last(x):
    return x.transpose(0, 2, 3, 1)


def ints(*numbers):
    return np.array(numbers, np.int32)


def padded(x, rows, columns, fill=0.0):
    return np.pad(x, [(0, 0), rows, columns, (0, 0)], constant_values=fill)


def convolved(x, kernel, **options):
    return last(reference.convolution(first(x), kernel.transpose(3, 2, 0, 1), **options))


def pooled(x, function):
    return function(np.lib.stride_tricks.sliding_window_view(x, (3, 3), (1, 2))[:, ::2, ::2], axis=(4, 5))


def case(operation, expected, *constants, **fields):
    return pytest.param(operation, constants, fields, expected, id=f"{operation} {fields}")


SAME = {"strides": [2, 2], "implicit_padding": "same"}
SPREAD = last(reference.deconvolution(first(X), KERNEL.transpose(2, 3, 0, 1), 2, 0))
CASES = [
    case("Activation", X.clip(0, 6), func="relu6"),
    case("Activation", np.where(X > 0, X, np.expm1(X)), func="elu"),
    case("Activation", 1.050701 * np.where(X > 0, X, 1.673263 * np.expm1(X)), func="selu"),
    case("Activation", X / (1 + abs(X)), func="softsign"),
    case("ArgMax", X.argmax(3), axis=-1),
    case("BatchNorm", NORMALISED, GAMMA, BETA, MEAN, VARIANCE, orders="N+C", epsilon=0.1),
    case("_FusedBatchNormV3", NORMALISED, GAMMA, BETA, MEAN, VARIANCE, data_format="b'NHWC'", epsilon=0.1),
    case("Binary", X - BETA, BETA, func="sub"),
    case("Binary", X / 4, np.float16(4), func="div"),
    case("Binary", np.maximum(X, noise(6, 1)), noise(6, 1), func="max"),
    case("_AddV2", X + BETA, BETA),
    case("Concat", np.concatenate([X, X], 3), "x", axis=-1),
    case("Concat", np.concatenate([X, X], 1), "x", axis=1),
    case(
        "Conv", convolved(padded(X, (1, 1), (0, 1)), KERNEL, stride=(2, 2)), KERNEL, orders="N+C_+CK", **SAME
    ),
    case(
        "Conv",
        convolved(X, KERNEL, pad=(2, 1), dilation=(2, 1)),
        KERNEL.transpose(3, 2, 0, 1),
        orders="N+C_KC+",
        padding=[2, 1],
        dilation=[2, 1],
    ),
    case(
        "Conv", convolved(X, KERNEL.reshape(3, 3, 1, 8), groups=4), KERNEL, orders="N+C_+CK", number_groups=4
    ),
    case(
        "ConvTranspose",
        SPREAD[:, 1:10, :12],
        KERNEL.swapaxes(2, 3),
        ints(1, 9, 12, 2),
        orders="N+C_+KC",
        **SAME,
    ),
    case(
        "ConvTranspose",
        padded(SPREAD, (0, 0), (0, 1)),
        KERNEL.swapaxes(2, 3),
        ints(1, 11, 14, 2),
        orders="N+C_+KC",
        strides=[2, 2],
    ),
    case("ExpandDims", X[..., None], axis=-1),
    case("Flatten", X.reshape(2, -1)),
    case("FullyConnected", X.reshape(2, -1) @ noise(3, 120).T, noise(3, 120), orders="NC_KC"),
    case("Identity", X),
    case("LeakyRelu", np.maximum(X, X / 5), alpha=0.2),
    case(
        "LRN",
        last(reference.lrn_across_channels(first(X), 3, 3 * 0.25, 0.5, 2)),
        orders="NC+",
        window_size=1,
        alpha=0.25,
        beta=0.5,
        k=2.0,
    ),
    case("Pad", padded(X, (0, 1), (2, 3)), ints([0, 0], [0, 1], [2, 3], [0, 0])),
    case(
        "Pool",
        pooled(padded(X, (1, 1), (0, 1), np.nan), np.nanmax),
        orders="N+C",
        func="max",
        kernel=[3, 3],
        **SAME,
    ),
    case(
        "Pool",
        pooled(padded(X, (1, 1), (0, 1), np.nan), np.nanmean),
        orders="N+C",
        func="avg",
        kernel=[3, 3],
        **SAME,
    ),
    *(
        case("Pool", pooled(padded(X, (2, 2), (1, 1)), function), orders="N+C", func=name, **geometry)
        for name, function in (("max", np.max), ("avg", np.mean))
        for geometry in [{"kernel": [3, 3], "strides": [2, 2], "padding": [2, 1]}]
    ),
    case("Reduce", X.mean((1, 2)), func="mean", axes=[1, 2], keepdims=False),
    case("Reduce", X.sum(1), func="sum", axes=[1], keepdims=False),
    case("Reduce", X.max(3, keepdims=True), func="max", axes=[-1], keepdims=True),
    case("Reshape", X.reshape(2, 30, 4), ints(-1, 30, 4)),
    case("Reshape", X.reshape(2, 30, 4), ints(1, -1, 4)),
    case("Reshape", X.reshape(2, 120), ints(32, 120)),
    case("Softmax", np.exp(X) / np.exp(X).sum(3, keepdims=True), orders="NC+", axis=0),
    case("Stack", np.stack([X, X], 1), "x", axis=1),
    case(
        "StridedSlice",
        X[:, 1:, -1, ::-1],
        *(ints(0, 1, -1, 0), ints(0, 2**31 - 1, 0, 0), ints(1, 1, 1, -1)),
        begin_mask=9,
        end_mask=9,
        shrink_axis_mask=4,
    ),
    case("Transpose", X.transpose(0, 2, 1, 3), permutation=[0, 2, 1, 3]),
    case("Unary", X**2, func="square"),
    case("Unary", np.sin(X), func="sin"),
]


@pytest.mark.parametrize("after_a_convolution", [False, True])
@pytest.mark.parametrize(("operation", "constants", "fields", "expected"), CASES)
def test_an_operator(tmp_path, after_a_convolution, operation, constants, fields, expected):
    net = UffWriter(data=(-1, 5, 6, 4))
    if after_a_convolution:
        net.add("Conv", "x", ["data", np.eye(4, dtype=np.float32)[None, None]], "N+C_+CK")
    else:
        net.add("Identity", "x", ["data"])
    model = import_uff(net.write(tmp_path / "net.uff", net.add(operation, "y", ["x", *constants], **fields)))
    assert signature(model)[1] == {"y": ["batch", *expected.shape[1:]]}
    np.testing.assert_allclose(run(model, X)["y"], expected, atol=1e-5, rtol=1e-5)


def test_channels_first(tmp_path):
    net = UffWriter(data=(1, 4, 5, 6))
    net.add("Conv", "conv", ["data", KERNEL], "NC+_+CK")
    net.add("Binary", "biased", ["conv", BETA[:2, None, None]], func="add")
    net.add("Pool", "pool", ["biased"], "NC+", func="avg", kernel=[3, 4])
    model = import_uff(net.write(tmp_path / "net.uff", net.add("Squeeze", "y", ["pool"], axes=[])))
    assert operators(model) == ["Conv", "AveragePool", "Reshape"]
    np.testing.assert_allclose(
        run(model, first(X))["y"], convolved(X, KERNEL).mean((1, 2)) + BETA[:2], atol=1e-5
    )


def test_keras_arithmetic_on_shapes_and_statistics_is_done_at_import(tmp_path):
    net = UffWriter(data=(-1, 5, 6, 4))
    net.add("Conv", "conv", ["data", KERNEL], "N+C_+CK")
    net.add(
        "Unary",
        "rsqrt",
        [net.add("Binary", "add", [VARIANCE[:2], np.float32(0.1)], func="add")],
        func="rsqrt",
    )
    net.add("Binary", "scaled", ["conv", "rsqrt"], func="mul")
    net.add("Shape", "shape", ["scaled"])
    net.add("StridedSlice", "batch", ["shape", ints(0), ints(1), ints(1)], shrink_axis_mask=1)
    net.add("StridedSlice", "rest", ["shape", ints(1), ints(0), ints(1)], end_mask=1)
    net.add("Stack", "target", ["batch", net.add("Reduce", "size", ["rest"], func="prod", axes=[0])], axis=0)
    model = import_uff(net.write(tmp_path / "net.uff", net.add("Reshape", "y", ["scaled", "target"])))
    assert operators(model) == ["Transpose", "Conv", "Transpose", "Reshape"]
    expected = convolved(X, KERNEL) / np.sqrt(VARIANCE[:2] + 0.1)
    np.testing.assert_allclose(run(model, X)["y"], expected.reshape(2, 24), atol=1e-5)


def test_both_formats_of_the_small_classifier_agree(tmp_path):
    images = noise(3, 16, 16, 3)
    from_caffe = run(import_caffe(*small.write_caffe(tmp_path)), first(images))["prob"]
    np.testing.assert_allclose(
        run(import_uff(small.write_uff(tmp_path)), images)["prob"], from_caffe, atol=1e-5
    )


def test_another_size_and_an_inner_output(tmp_path):
    model = import_uff(small.write_uff(tmp_path), {"data": (4, 20, 40, 3)}, ["pool2"])
    assert signature(model) == ({"data": ["batch", 20, 40, 3]}, {"pool2": ["batch", 5, 10, 16]})


def test_a_deep_graph(tmp_path):
    net = UffWriter(n0=(-1, 2))
    for depth in range(1500):
        net.add("Unary", f"n{depth + 1}", [f"n{depth}"], func="neg")
    assert len(operators(import_uff(net.write(tmp_path / "net.uff", "n1500")))) == 1500


@pytest.mark.parametrize(
    ("outputs", "message"),
    [
        (None, "marks no output"),
        (
            ["plugins"],
            r"not supported: _GridAnchor_TRT \('anchors'\); Unary erf \('erf'\); _NMS_TRT \('plugins'\)",
        ),
        (["plugin"], "no node named 'plugin'. The nearest are 'plugins'"),
        (["loop"], "'loop' depends on itself"),
        (["conv"], r"node 'conv' \(Conv\): its weights are for 4 channels, and it gets 3"),
        (["lonely"], "cannot have 1 inputs"),
        (["of_unknown"], "input 'unknown': the shape .* has unknown sizes"),
    ],
)
def test_faults_are_explained(tmp_path, outputs, message):
    net = UffWriter(data=(-1, 5, 6, 3), unknown=(-1, -1, -1, 3))
    sources = [net.add("_GridAnchor_TRT", "anchors", []), net.add("Unary", "erf", ["data"], func="erf")]
    net.add("_NMS_TRT", "plugins", sources)
    net.add("Identity", "loop", ["loop"])
    net.add("Conv", "conv", ["data", KERNEL], "N+C_+CK")
    net.add("Binary", "lonely", ["data"], func="add")
    net.add("Identity", "of_unknown", ["unknown"])
    with pytest.raises(SamesightError, match=f"net.uff: .*{message}"):
        import_uff(net.write(tmp_path / "net.uff"), outputs=outputs)


def test_other_kinds_of_file(tmp_path):
    prototxt, weights = small.write_caffe(tmp_path)
    for path, message in ((prototxt, "is text"), (weights, "no UFF graph")):
        with pytest.raises(SamesightError, match=message):
            import_uff(path)


@settings(max_examples=60)
@given(st.data())
def test_a_truncated_file_is_refused(tmp_path_factory, data):
    path = small.write_uff(tmp_path_factory.getbasetemp())
    content = path.read_bytes()
    path.write_bytes(content[: data.draw(st.integers(0, len(content) - 1))])
    with pytest.raises(SamesightError, match=r"small\.uff"):
        import_uff(path)


@settings(max_examples=300)
@given(st.integers(0, 2000), st.integers(0, 255))
def test_a_damaged_file_is_refused_or_still_a_model(tmp_path_factory, place, byte):
    path = small.write_uff(tmp_path_factory.getbasetemp())
    content = bytearray(path.read_bytes())
    content[place] = byte
    path.write_bytes(content)
    with suppress(SamesightError):
        session(import_uff(path))
