import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from samesight import SamesightError
from samesight.onnx_tools.precision import Recipe, in_precision
from samesight.onnx_tools.sensitivity import sensitivity_of
from samesight.onnx_tools.sessions import cpu_session
from testkit.toy_onnx import write_onnx


def model_of(graph, opset=18):
    return onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["" : {opset}]> toy {graph}')


def halved(model):
    """The operators that compute in fp16."""
    typed = onnx.shape_inference.infer_shapes(in_precision(model, Recipe("fp16")), strict_mode=True).graph
    halves = {
        value.name
        for value in typed.value_info
        if value.type.tensor_type.elem_type == onnx.TensorProto.FLOAT16
    }
    return [node.op_type for node in typed.node if node.output[0] in halves and node.op_type != "Cast"]


def test_what_lies_between_products_is_halved_and_decoding_is_not():
    model = model_of("""(float[1, 1] x) => (float[1, 1] box) <float[1, 1] w = {1}, float anchor = {1000.25}> {
        a = MatMul(x, w) b = Relu(a) c = Add(b, a) d = Softmax(c) e = MatMul(d, w) f = MatMul(c, e) box = Add(f, anchor)
    }""")
    assert halved(model) == ["MatMul", "Relu", "Add", "MatMul", "MatMul"]
    assert cpu_session(in_precision(model, Recipe("fp16"))).run(None, {"x": np.float32([[1]])})[0] == 1002.25


def test_weights_that_fp16_cannot_hold_stay_in_fp32():
    graph = """(float[1, 1] x) => (float[1, 1] y) <float[1, 1] w = {1e6}, float[1, 1] v = {1}> {
        a = Gemm(x, v) y = MatMul(a, w)
    }"""
    assert halved(model_of(graph)) == ["Gemm"]


@given(
    st.lists(
        st.tuples(
            st.sampled_from(["MatMul", "Add", "Mul", "Relu", "Softmax", "Sin"]),
            st.integers(0, 9),
            st.integers(0, 9),
        ),
        min_size=1,
        max_size=9,
    )
)
def test_any_graph_stays_valid_with_its_names_types_and_values(steps):
    names, lines = ["x", "w"], []
    for index, (operator, first, second) in enumerate(steps):
        operands = [names[-1 - first % len(names)], names[second % len(names)]][
            : 2 if operator in ("MatMul", "Add", "Mul") else 1
        ]
        lines.append(f"t{index} = {operator}({', '.join(operands)})")
        names.append(f"t{index}")
    outputs = ", ".join(f"float[2, 2] {name}" for name in dict.fromkeys([names[2], names[-1]]))
    model = model_of(
        f"(float[2, 2] x) => ({outputs}) <float[2, 2] w = {{0.1, 0.2, -0.3, 0.4}}> {{ {' '.join(lines)} }}"
    )
    inputs = {"x": np.float32([[0.3, -0.1], [0.2, 0.25]])}
    half = in_precision(model, Recipe("fp16"))
    onnx.checker.check_model(half, full_check=True)
    assert list(half.graph.output) == list(model.graph.output)
    np.testing.assert_allclose(
        cpu_session(half).run(None, inputs), cpu_session(model).run(None, inputs), 0.02, 0.005
    )


@pytest.mark.parametrize("opset", [9, 18])
def test_int8_scales_come_from_the_largest_value_seen_and_from_each_channel(opset):
    model = model_of(
        "(float[N, 2] x) => (float[N, 2] y) <float[2, 2] w = {1.27, 0, 0.5, 127}> { y = MatMul(x, w) }", opset
    )
    batches = [{"x": np.float32([[1, -12.7]])}, {"x": np.float32([[2, 3]])}]
    graph = in_precision(model, Recipe("int8", batches)).graph
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in graph.initializer}
    scales = [constants[node.input[1]] for node in graph.node if node.op_type == "QuantizeLinear"]
    assert sorted(np.concatenate([np.ravel(each) for each in scales])) == pytest.approx([0.01, 0.1, 1])
    with pytest.raises(SamesightError, match="x is not finite"):
        in_precision(model, Recipe("int8", [{"x": np.float32([[np.inf, 0]])}]))


@pytest.mark.parametrize(("shape", "result"), [("4", "2, 3"), ("2, 4, 2", "2, 3, 2")])
def test_int8_runs_with_weights_that_are_no_single_matrix(shape, result):
    weights = np.linspace(-1, 2, np.prod(lengths := [*map(int, shape.split(","))])).reshape(lengths)
    listed = ", ".join(map(str, weights.ravel()))
    model = model_of(
        f"(float[2, 3, 4] x) => (float[{result}] y) <float[{shape}] w = {{{listed}}}> {{ y = MatMul(x, w) }}"
    )
    batch = {"x": np.linspace(-1, 1, 24, dtype=np.float32).reshape(2, 3, 4)}
    [found] = cpu_session(in_precision(model, Recipe("int8", [batch]))).run(None, batch)
    np.testing.assert_allclose(found, batch["x"] @ weights, atol=0.05)


def test_sensitivity_analysis_gives_each_products_arithmetic_error_and_range(tmp_path):
    graph = """(float[1, 2] x) => (float[1, 1] y) <float[2, 2] w = {127, 0, 0, 127}> {
        a = MatMul(x, w) y = Gemm<transB = 1>(a, a)
    }"""
    path, batch = write_onnx(tmp_path / "m.onnx", graph), {"x": np.float32([[127, 0.25]])}
    first, second = sensitivity_of(path, "int8", [batch], 1)
    assert (first.name, first.arithmetic, first.ranges, second.arithmetic, second.lowers) == (
        "a",
        4,
        127,
        2,
        False,
    )
    assert first.error == pytest.approx(0.25**2 / (127**2 + 0.25**2))
    first, _ = sensitivity_of(path, "bf16", [{"x": np.float32([[257, 0]])}], 1)
    assert (first.largest, first.error) == pytest.approx((257 * 127, 1 / 257**2))
