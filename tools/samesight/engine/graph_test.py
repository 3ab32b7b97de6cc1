"""Graphs that are unusual, deep or wide, which ONNX Runtime runs."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime
import pytest

from samesight.engine.model import CompiledModel
from samesight.testing.engine_checks import assert_computes
from samesight.testing.onnx_sketch import Sketch

X = np.random.default_rng(0).normal(size=(1, 4, 3, 5)).astype(np.float32)
# A product takes the work back to the kernels, however small it is.
BETWEEN = "a = Abs(x) b = MatMul(a, w)"
GRAPHS = {
    "unsorted": "y = Add(a, b) b = Abs(a) a = Relu(x)",
    "bf16 between kernels": f"h = Cast<to = 16>(x) {BETWEEN} f = Cast<to = 1>(h) y = Add(b, f)",
    "fp8 between kernels": f"h = Cast<to = 17>(x) {BETWEEN} f = Cast<to = 1>(h) y = Add(b, f)",
    "a bf16 constant": "h = Cast<to = 16>(w) f = Cast<to = 1>(h) y = MatMul(x, f)",
    "int4 weights": "q = Constant<value = int4[2] {33}>() s = Constant<value = float {0.5}>() "
    "f = DequantizeLinear(q, s) m = ReduceSum(f) y = Mul(x, m)",
    "an empty sequence": f"s = SequenceEmpty<dtype = 7>() {BETWEEN} i = Cast<to = 7>(b) "
    "t = SequenceInsert(s, i) j = ConcatFromSequence<axis = 0>(t) y = Cast<to = 1>(j)",
    "an empty optional": f"o = Optional<type = float[1]>() {BETWEEN} h = OptionalHasElement(o) y = Where(h, x, b)",
    "a full optional": f"o = Optional(x) {BETWEEN} f = OptionalGetElement(o) y = Add(f, b)",
    "a first output left out": "s = Constant<value_ints = [3, 4, 5]>() r = Reshape(x, s) "
    "z = Constant<value_ints = [0]>() u = Unsqueeze(w, z) "
    '"", h = RNN<hidden_size = 5>(r, u, u) '
    "g = Relu(h) y = Unsqueeze(g, z)",
}


def parsed(body, more=""):
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 21, "own": 1]> '
        f"graph (float[1, 4, H, 5] x) => (float[?, ?, ?, ?] y) {{ {body} }} {more}"
    )
    weights = np.random.default_rng(1).normal(size=(5, 5)).astype(np.float32)
    model.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    return model


def assert_runs(model, folder):
    onnx.save(model, path := folder / "model.onnx")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    [wanted] = onnxruntime.InferenceSession(path, options).run(None, {"x": X})
    np.testing.assert_allclose(
        CompiledModel(path, 1)({"x": X})["y"], wanted, rtol=1e-4, atol=1e-5, strict=True
    )


@pytest.mark.parametrize("name", GRAPHS)
def test_an_unusual_graph(name, tmp_path):
    assert_runs(parsed(GRAPHS[name]), tmp_path)


@pytest.mark.parametrize("opset", [21, 20])
@pytest.mark.parametrize("call", ["Leak", "Leak<slope = 0.3>", "Plain", "Outer"])
def test_the_files_own_functions(opset, call, tmp_path):
    functions = (
        "Plain (p) => (q) { q = Neg(p) }",
        "Leak <slope: float = 0.5> (p) => (q) { r = LeakyRelu<alpha: float = @slope>(p) q = own.Plain(r) }",
        "Outer (p) => (q) { q = own.Leak(p) }",
    )
    header = f'<domain: "own", opset_import: ["": {opset}, "own": 1]> '
    assert_runs(parsed(f"y = own.{call}(x)", " ".join(header + each for each in functions)), tmp_path)


@pytest.mark.parametrize("indices", [[1, 7], [[0, 1], [1, 2]]], ids=["flat", "by axis"])
@pytest.mark.parametrize("is_node", [False, True])
def test_sparse_weights(indices, is_node, tmp_path):
    model = parsed("y = MatMul(x, s)")
    parts = (
        onnx.numpy_helper.from_array(np.float32([2, 3]), "s"),
        onnx.numpy_helper.from_array(np.int64(indices)),
    )
    sparse = onnx.helper.make_sparse_tensor(*parts, [5, 5])
    if is_node:
        model.graph.node.insert(0, onnx.helper.make_node("Constant", [], ["s"], sparse_value=sparse))
    else:
        model.graph.sparse_initializer.append(sparse)
    assert_runs(model, tmp_path)


def repeated(step, count=600):
    return " ".join(step.format(before=f"t{at}", after=f"t{at + 1}") for at in range(count))


DEEP = {
    "concatenations": f"t0 = Relu(x) {repeated('{after} = Concat<axis = 1>({before}, x)')} y = Neg(t600)",
    "reshapes": f"t0 = Relu(x) {repeated('{after} = Identity({before})')} y = Identity(t600)",
    "constants": "s = Constant<value_ints = [20, 1, 5, 5]>() t0 = Expand(w, s) "
    f"{repeated('{after} = Neg({before})')} y = MatMul(x, t600)",
}


@pytest.mark.parametrize("name", DEEP)
def test_a_deep_graph(name, tmp_path):
    assert_runs(parsed(DEEP[name]), tmp_path)


SAME = {"auto_pad": "SAME_UPPER", "kernel_shape": [3, 2], "strides": [2, 2]}
DISPUTED = {
    "an endless slice backwards": (20, lambda s: s("Slice", "x", [3], [2**63 - 1], [2], [-1])),
    "no axes to squeeze": (20, lambda s: s("Squeeze", "x", [])),
    "an axis from the end": (10, lambda s: s("Squeeze", "x", axes=[-4])),
    "a dilated pool": (20, lambda s: s("MaxPool", "x", dilations=[2, 2], **SAME)),
    "output padding": (
        20,
        lambda s: s("ConvTranspose", "x", s.normal(6, 2, 3, 2), output_padding=[1, 1], **SAME),
    ),
    "a window over the map": (
        7,
        lambda s: s(
            "AveragePool", "x", kernel_shape=[7, 3], strides=[3, 2], pads=[0, 0, 0, 2], count_include_pad=1
        ),
    ),
    "scaled channels": (20, lambda s: s("Resize", "x", "", np.float32([1, 1.15, 2, 2]))),
    "scaled channels, of old": (7, lambda s: s("Upsample", "x", scales=[1.0, 1.15, 2.0, 2.0])),
}


@pytest.mark.parametrize("name", DISPUTED)
def test_a_shape_that_does_not_tell_all(name):
    opset, make = DISPUTED[name]
    sketch = Sketch((1, 6, 5, 6), opset=opset)
    result = make(sketch)
    assert_computes(
        sketch, sketch("Add", result, sketch("Relu", result)), sketch("Shape", result), lacking=None
    )


def test_sizes_share_the_weights_that_onnx_runtime_holds(tmp_path):
    sketch = Sketch((1, 20, 9))
    features = sketch("Conv", "x", sketch.normal(20, 20, 1))
    result = sketch("Reshape", sketch("Abs", features), sketch("Shape", "x"))
    path = sketch.save(tmp_path / "model.onnx", [result], free=(2,))
    model, session, fallbacks = CompiledModel(path, 1), onnxruntime.InferenceSession(path), set()
    for length in (9, 12):
        given = {"x": sketch.normal(1, 20, length)}
        np.testing.assert_allclose(model(given)[result], *session.run(None, given), atol=1e-4)
        fallbacks.update(step.fallback for step in model.prepare(given).steps)
    [shared] = fallbacks
    assert not any(isinstance(each, bytes) for each in vars(shared._session).values())


def test_more_streams_than_threads(tmp_path):
    sketch = Sketch((1, 3, 8, 8))
    result = sketch.conv("x", 4)
    model = CompiledModel(sketch.save(tmp_path / "model.onnx", [result]), 1, streams=2)
    np.testing.assert_allclose(model({"x": sketch.values["x"]})[result], sketch.values[result], atol=1e-5)
