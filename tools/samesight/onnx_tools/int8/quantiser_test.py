"""The int8 graph, on the plain runtimes."""

from collections import Counter

import numpy as np
import onnx
import onnxruntime
import openvino
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import helper, numpy_helper

import samesight
from samesight import SamesightError
from samesight.base import hardware
from samesight.onnx_tools.files import stored_precision
from samesight.onnx_tools.int8.calibration import Calibration
from samesight.onnx_tools.int8.network import Network
from samesight.onnx_tools.int8.quantiser import Quantiser
from samesight.onnx_tools.int8.rounding import rounded_together
from samesight.onnx_tools.sessions import cpu_session
from samesight.runners.onnx_based import OnnxBased
from samesight.runners.onnx_runtime import OnnxRuntime
from samesight.runners.open_vino import OpenVino

KERNELS = {
    "onnxruntime": OnnxRuntime.int8_kernels,
    "openvino": OpenVino.int8_kernels,
    "tensorrt": OnnxBased.int8_kernels,
}
CONVOLUTIONS = 8
# `wide` has channels of very different sizes, which go through every kind of move. The layers after it undo that.
GRAPH = """
<ir_version: 8, opset_import: ["" : 13], metadata_props: ["author" : "someone"]>
g (float[1, 3, 16, 16] x) => (float[1, 8, 32, 32] map, float[1, 8, 8, 8] level, float[1, 5] joined) {
    stem = Conv<pads = [1, 1, 1, 1]>(x, w_stem)
    normed = BatchNormalization(stem, ones, b, b, ones)
    gate = Sigmoid(normed)
    silu = Mul(normed, gate)
    wide = Conv(silu, w_wide)
    rectified = Relu(wide)
    first, second = Split<axis = 1>(rectified, sizes)
    pooled = MaxPool<kernel_shape = [2, 2], strides = [2, 2]>(second)
    grown = Resize<mode = "nearest">(pooled, , twice)
    sliced = Slice(first, start, end, axis)
    moved = Concat<axis = 1>(grown, sliced, first)
    narrow = Conv(moved, w_narrow, b)
    depthwise = Conv<group = 8, pads = [1, 1, 1, 1]>(narrow, w_depthwise, b)
    capped = Clip(depthwise, zero, six)
    grouped = Conv<group = 2>(capped, w_grouped)
    block = Add(grouped, narrow)
    small = Conv<strides = [2, 2]>(block, w_small)
    head = Conv(block, w_shared)
    level = Conv(small, w_shared)
    map = ConvTranspose<strides = [2, 2]>(head, w_up)
    mean = GlobalAveragePool(capped)
    flat = Flatten(mean)
    hidden = Gemm<transB = 1>(flat, w_hidden, b)
    scores = MatMul(hidden, w_scores)
    boxes = ReduceMax<axes = [1]>(hidden)
    pixels = Mul(boxes, side)
    joined = Concat<axis = 1>(scores, pixels)
}
"""


def with_weights(text, weights):
    model = onnx.parser.parse_model(text)
    for name, values in weights.items():
        values = np.asarray(values)
        stored = values.astype(np.float32) if values.dtype.kind == "f" else values
        model.graph.initializer.append(numpy_helper.from_array(stored, name))
    return model


def uneven_model():
    random = np.random.default_rng(0)
    shapes = {
        "stem": (8, 3, 3, 3),
        "wide": (8, 8, 1, 1),
        "narrow": (8, 10, 1, 1),
        "depthwise": (8, 1, 3, 3),
        "grouped": (8, 4, 1, 1),
        "small": (8, 8, 2, 2),
        "shared": (8, 8, 1, 1),
        "up": (8, 8, 2, 2),
        "hidden": (8, 8),
        "scores": (8, 4),
    }
    weights = {f"w_{name}": random.normal(0, np.prod(x[1:]) ** -0.5, x) for name, x in shapes.items()}
    gains = np.array([1, 20, 4, 400, 1, 30, 2, 100])
    weights["w_wide"] *= gains[:, None, None, None]
    weights["w_narrow"] /= gains[[3, 4, 5, 6, 7, 1, 2, 0, 1, 2], None, None]
    others = {"ones": np.ones(8), "b": random.normal(0, 0.2, 8), "zero": 0.0, "six": 6.0, "side": 640.0}
    others |= {"sizes": [3, 5], "twice": [1.0, 1, 2, 2], "start": [1], "end": [99], "axis": [1]}
    return with_weights(GRAPH, weights | others)


def batches(count, seed=1, shape=(1, 3, 16, 16)):
    random = np.random.default_rng(seed)
    return [{"x": random.normal(size=shape).astype(np.float32)} for _ in range(count)]


def session(model, optimised=None):
    """Without a path for the optimised graph, each node is computed as the standard defines it."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    levels = onnxruntime.GraphOptimizationLevel
    options.graph_optimization_level = levels.ORT_ENABLE_EXTENDED if optimised else levels.ORT_DISABLE_ALL
    options.optimized_model_filepath = str(optimised or "")
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def error(run):
    """The largest of the outputs' relative errors on other inputs. The scores beside the boxes count as one."""
    exact, found = session(uneven_model()), []
    for batch in batches(6, seed=2):
        sides = [[*outputs, outputs[2][:, :4]] for outputs in (exact.run(None, batch), run(batch))]
        found.append([np.linalg.norm(b - a) / np.linalg.norm(a) for a, b in zip(*sides, strict=True)])
    return np.mean(found, axis=0).max()


def standard_error(model):
    run = session(model).run
    return error(lambda batch: run(None, batch))


@pytest.fixture(scope="module")
def quantisers():
    bits = OpenVino.weight_bits()
    return {name: Quantiser(uneven_model(), batches(20), dict, own, bits, 1) for name, own in KERNELS.items()}


@pytest.mark.parametrize("runtime", KERNELS)
def test_channels_of_unlike_sizes_survive_and_the_ends_are_the_sources(quantisers, runtime):
    model, source = quantisers[runtime].model(), uneven_model()
    onnx.checker.check_model(model, full_check=True)
    assert standard_error(model) < 0.06
    assert standard_error(quantisers[runtime].model(equalised=False)) > 0.2
    for part in ("input", "output"):
        assert getattr(model.graph, part) == getattr(source.graph, part)
    assert model.metadata_props == source.metadata_props


@settings(max_examples=15, deadline=None, derandomize=True)
@given(data=st.data(), runtime=st.sampled_from(list(KERNELS)))
def test_any_mix_is_right_and_stores_every_weight_once_in_int8(quantisers, data, runtime):
    quantiser = quantisers[runtime]
    layers = list(quantiser.work)
    in_float = data.draw(st.sets(st.sampled_from(layers)) | st.just(set(layers)))
    model = quantiser.model(in_float)
    assert standard_error(model) < 0.06
    assert standard_error(quantiser.with_only(in_float)) < 0.06
    assert stored_precision(model) == "int8"
    stored = map(numpy_helper.to_array, model.graph.initializer)
    weights = sum(np.prod(x.dims) for x in uneven_model().graph.initializer if x.name.startswith("w_"))
    assert sum(x.size for x in stored if x.dtype == np.int8 and x.ndim > 1) == weights


@pytest.mark.parametrize("equalised", [False, True])
def test_onnx_runtime_computes_every_layer_in_int8(quantisers, tmp_path, equalised):
    model = quantisers["onnxruntime"].model(equalised=equalised)
    run = session(model, tmp_path / "optimised.onnx").run
    operators = Counter(node.op_type for node in onnx.load(tmp_path / "optimised.onnx").graph.node)
    assert operators["QLinearConv"] == CONVOLUTIONS
    assert not operators.keys() & {"Conv", "FusedConv", "MatMul", "Relu", "Clip"}
    # It does not fuse a product that a QuantizeLinear and another node both read.
    assert operators["QGemm"] == equalised
    assert error(lambda batch: run(None, batch)) == pytest.approx(standard_error(model), abs=0.01)


@pytest.mark.parametrize(("bits", "in_float"), [(7, []), (8, ["level"])])
def test_onnx_runtime_loads_it_with_its_option_against_saturation(bits, in_float):
    """That option fails on 8-bit weights that two int8 layers share, as `head` and `level` do."""
    quantiser = Quantiser(uneven_model(), batches(20), dict, KERNELS["onnxruntime"], bits)
    run = cpu_session(quantiser.model(in_float), 1).run
    assert error(lambda batch: run(None, batch)) < 0.06


@pytest.mark.skipif("avx2" not in hardware.cpu_flags(), reason="OpenVINO chooses other kernels")
@pytest.mark.parametrize("runtime", ["onnxruntime", "openvino"])
def test_openvino_computes_every_convolution_in_int8(quantisers, runtime):
    core = openvino.Core()
    model = core.read_model(quantisers[runtime].model().SerializeToString())
    compiled = core.compile_model(model, "CPU", {"INFERENCE_PRECISION_HINT": "f32"})
    kernels = [node.get_rt_info() for node in compiled.get_runtime_model().get_ops()]
    types = [
        x["runtimePrecision"].astype(str) for x in kernels if x["layerType"].astype(str) == "Convolution"
    ]
    assert types == ["u8"] * CONVOLUTIONS
    assert error(lambda batch: compiled(batch).to_tuple()) < 0.06


def test_tensorrt_gets_symmetric_int8_only(quantisers):
    graph = quantisers["tensorrt"].model().graph
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    zeros = [
        stored[x] for node in graph.node if node.op_type.endswith("uantizeLinear") for x in node.input[2:]
    ]
    assert zeros
    assert all(zero.dtype == np.int8 and not zero.any() for zero in zeros)


def one_convolution(weights, bias, **attributes):
    text = '<ir_version: 8, opset_import: ["" : 13]> g (float[1, 4, h, w] x) => (float[1, c, a, b] y)'
    model = with_weights(text + "{ y = Conv(x, weights, bias) }", {"weights": weights, "bias": bias})
    model.graph.node[0].attribute.extend(helper.make_attribute(*entry) for entry in attributes.items())
    return model


@pytest.mark.parametrize(
    "attributes",
    [
        {},
        {"pads": [2, 0, 1, 1], "strides": [2, 1], "dilations": [1, 2]},
        {"auto_pad": "SAME_UPPER", "strides": [2, 2]},
        {"auto_pad": "SAME_LOWER", "strides": [2, 2], "group": 2},
        {"auto_pad": "VALID", "strides": [3, 3], "group": 4},
    ],
)
def test_the_moments_are_those_of_what_the_layer_multiplies(attributes):
    groups = attributes.get("group", 1)
    weights = np.random.default_rng(0).normal(size=(4, 4 // groups, 3, 2))
    model, [batch] = one_convolution(weights, np.zeros(4), **attributes), batches(1, shape=(1, 4, 8, 9))
    [moments] = Calibration(Network(model), {"x": 1}, [batch], 1).moments.values()
    outputs, rows = (
        session(model).run(None, batch)[0].reshape(4, -1),
        weights.reshape(groups, 4 // groups, -1),
    )
    np.testing.assert_allclose(
        np.einsum("goi,gi->go", rows, moments.first).ravel(), outputs.sum(1), atol=1e-3
    )
    squares = np.einsum("goi,gij,goj->go", rows, moments.second, rows).ravel()
    np.testing.assert_allclose(squares, np.square(outputs).sum(1), rtol=1e-4)


def test_rounding_together_beats_rounding_to_the_nearest_on_inputs_that_go_together():
    random = np.random.default_rng(0)
    inputs = random.normal(size=(150, 10)) @ random.normal(size=(10, 900)) + random.normal(0, 0.1, (150, 900))
    exact = random.uniform(-127, 127, (1, 6, 150))
    codes = rounded_together(exact, np.cov(inputs[:, :600])[None], 127)
    assert np.abs(codes).max() <= 127
    ours, nearest = (np.square((x - exact)[0] @ inputs[:, 600:]).mean() for x in (codes, exact.round()))
    assert ours < nearest / 4


def test_the_bias_makes_up_for_the_mean_error_of_the_weights():
    weights = np.array([[127, 0.4, 0.4, 0.4]] * 2).reshape(2, 4, 1, 1)
    white = {"x": np.ones((1, 4, 4, 4), np.float32)}
    quantiser = Quantiser(one_convolution(weights, np.zeros(2)), [white], dict, KERNELS["openvino"])
    np.testing.assert_allclose(session(quantiser.model()).run(None, white)[0], weights[0].sum(), atol=0.01)


def test_the_bias_makes_up_for_values_that_all_round_one_way():
    image = np.full((1, 4, 64, 64), 0.4, np.float32)
    image[..., 0, 0] = 255
    model = one_convolution(np.ones((2, 4, 1, 1)), np.zeros(2))
    quantiser = Quantiser(model, [{"x": image}], dict, KERNELS["openvino"])
    for in_float in ((), ["y"]):
        [outputs] = session(quantiser.model(in_float)).run(None, {"x": image})
        assert np.median(outputs) == pytest.approx(1.6, abs=0.05)


@pytest.mark.parametrize("runtime", KERNELS)
def test_a_class_that_no_calibration_image_shows_can_still_be_found(runtime):
    """All classes but the first need channel 1 without channel 0, and these images have both or neither."""
    weights = np.array([[12.0, 0, 0, 0], *[[-12, 12, 0, 0]] * 9])
    model = one_convolution(weights[..., None, None], np.full(10, -8.0))
    random = np.random.default_rng(0)
    seen = [{"x": random.random((1, 1, 16, 16), np.float32).repeat(4, axis=1)} for _ in range(8)]
    new = {"x": seen[0]["x"] * np.float32([0, 1, 1, 1])[:, None, None]}
    [logits] = session(Quantiser(model, seen, dict, KERNELS[runtime]).model()).run(None, new)
    assert logits[0, 1].max() == pytest.approx(4, abs=0.3)


def test_hard_swish_stays_one_operator_and_a_gate_on_another_tensor_two():
    text = """<ir_version: 8, opset_import: ["" : 14]> g (float[1, 4, 4, 4] x) => (float[1, 4, 4, 4] y) {
        first = Conv(x, w)  swished = HardSwish(first)  second = Conv(swished, v)
        gate = HardSigmoid<alpha = 0.16666667>(second)  y = Mul(swished, gate) }"""
    weights = dict(zip("wv", np.random.default_rng(0).normal(size=(2, 4, 4, 1, 1)), strict=True))
    source, some = with_weights(text, weights), batches(4, shape=(1, 4, 4, 4))
    model = Quantiser(source, some, dict, KERNELS["openvino"]).model()
    assert [x.op_type for x in model.graph.node if "Hard" in x.op_type] == ["HardSwish", "HardSigmoid"]
    np.testing.assert_allclose(*(session(x).run(None, some[0]) for x in (model, source)), atol=0.15)


def test_a_weighted_sum_stays_exact_and_so_does_a_small_layer_in_float():
    text = """<ir_version: 8, opset_import: ["" : 13]> g (float[1, 4, 4, 4] x) => (float[1, 1, 4, 4] y) {
        small = Conv(x, w_small)  large = Conv(small, w_large)  y = Conv(large, w_sum) }"""
    shapes = {"w_small": (4, 4, 1, 1), "w_large": (256, 4, 1, 1), "w_sum": (1, 256, 1, 1)}
    model = with_weights(text, {name: np.random.default_rng(0).normal(size=x) for name, x in shapes.items()})
    quantiser = Quantiser(model, batches(2, shape=(1, 4, 4, 4)), dict, KERNELS["openvino"])
    for in_float, exact in (([], {"w_sum"}), (["small", "large"], {"w_small", "w_sum"})):
        assert {x.name for x in quantiser.model(in_float).graph.initializer} & shapes.keys() == exact


@pytest.mark.manual
@pytest.mark.parametrize("in_float", [slice(0), slice(1, None, 2), slice(None)])
def test_tensorrt_itself_builds_it(quantisers, tmp_path, in_float):
    quantiser = quantisers["tensorrt"]
    onnx.save(quantiser.model(list(quantiser.work)[in_float]), tmp_path / "m.onnx")
    samesight.convert(tmp_path / "m.onnx", out=tmp_path / "m.engine", device="cpu")
    assert (tmp_path / "m.engine").read_bytes()[1:4] == b"trt"


@pytest.mark.parametrize("size", [0.0, 1e-12])
def test_a_dead_filter_keeps_its_bias(size):
    model = one_convolution(np.full((2, 4, 1, 1), size), np.array([5.0, -3]))
    some = batches(3, shape=(1, 4, 4, 4))
    [outputs] = session(Quantiser(model, some, dict, KERNELS["onnxruntime"]).model()).run(None, some[0])
    np.testing.assert_allclose(outputs[0, :, 0, 0], [5, -3], rtol=0.01)


def test_an_input_that_is_not_finite_is_named():
    with pytest.raises(SamesightError, match="is not finite on the calibration images"):
        Quantiser(
            uneven_model(), [{"x": np.full((1, 3, 16, 16), np.nan, np.float32)}], dict, KERNELS["openvino"]
        )
