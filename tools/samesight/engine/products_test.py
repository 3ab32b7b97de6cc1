import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from samesight.engine import packing
from samesight.engine.binding import instruction_sets
from samesight.engine.model import CompiledModel
from samesight.engine.operations import Kind
from samesight.testing.engine_checks import (
    SECOND_FACTORS,
    assert_computes,
    matrix_product,
    of_rounded_factors,
)
from samesight.testing.onnx_sketch import Sketch

SIDES, CHANNELS = st.integers(1, 23), st.integers(1, 70)


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


def channels_last(sketch):
    """The kernels read an input's few planes as they lie, and this the usual way."""
    return sketch("MaxPool", "x", kernel_shape=[1, 1])


def fits(sides, size, dilations, pads):
    return all(sides[a] + pads[a] + pads[a + 2] > (size[a] - 1) * dilations[a] for a in (0, 1))


@settings(max_examples=60)
@given(
    st.integers(1, 2),
    st.integers(1, 3),
    st.integers(1, 20),
    CHANNELS,
    st.tuples(SIDES, SIDES),
    pairs(1, 5),
    pairs(1, 3),
    pairs(1, 2),
    pairs(0, 3),
    pairs(0, 3),
)
def test_a_convolution(images, groups, channels, outputs, sides, size, strides, dilations, before, after):
    assume(fits(sides, size, dilations, (*before, *after)))
    sketch = Sketch((images, groups * channels, *sides))
    shape = {"strides": strides, "dilations": dilations, "pads": [*before, *after]}
    assert_computes(sketch, sketch.conv("x", groups * outputs, size, groups, **shape))


@settings(max_examples=60)
@given(
    st.integers(1, 2),
    st.integers(2, 150),
    st.tuples(SIDES, SIDES),
    pairs(1, 7),
    pairs(1, 3),
    pairs(1, 2),
    pairs(0, 3),
    pairs(0, 3),
)
def test_a_depthwise_convolution(images, channels, sides, size, strides, dilations, before, after):
    assume(fits(sides, size, dilations, (*before, *after)))
    sketch = Sketch((images, channels, *sides))
    shape = {"strides": strides, "dilations": dilations, "pads": [*before, *after]}
    assert "DEPTHWISE" in assert_computes(sketch, sketch.conv("x", channels, size, channels, **shape))


@pytest.mark.parametrize("kind", [Kind.WINOGRAD_2, Kind.WINOGRAD_4])
@settings(max_examples=20)
@given(st.integers(1, 2), st.integers(5, 70), CHANNELS, pairs(3, 40), pairs(0, 2), st.booleans())
def test_winograds_method(kind, images, channels, outputs, sides, pads, adds):
    sketch = Sketch((images, channels, *sides))
    result = sketch("Relu", sketch.conv("x", outputs, pads=[*pads, *pads[::-1]]))
    result = sketch("Add", result, sketch.normal(*sketch.shape(result))) if adds else result
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(packing, "method_for", lambda *_: kind)
        assert kind.name in assert_computes(sketch, result)


def test_winograds_method_is_chosen_where_its_weights_pay():
    methods = [packing.method_for(1, side, side, 512, 512, 8) for side in (2, 7, 56)]
    assert methods == [Kind.DIRECT, Kind.WINOGRAD_2, Kind.WINOGRAD_4]


@pytest.mark.parametrize("mode", ["SAME_UPPER", "SAME_LOWER", "VALID"])
@pytest.mark.parametrize("size", [(2, 2), (3, 3), (4, 5)])
def test_padding_by_name(mode, size):
    sketch = Sketch((1, 3, 12, 9))
    assert_computes(sketch, sketch.conv("x", 8, size, auto_pad=mode, strides=(2, 1)))


@settings(max_examples=30)
@given(
    st.integers(1, 20), st.integers(1, 20), pairs(4, 9), pairs(1, 3), pairs(0, 2), pairs(0, 1), st.booleans()
)
def test_a_transposed_convolution(channels, outputs, sides, strides, overlap, pads, adds):
    sketch, size = Sketch((2, channels, *sides)), np.add(strides, overlap)
    shape = {"strides": strides, "pads": [*pads, 0, 1], "output_padding": [strides[0] - 1, 0]}
    result = sketch(
        "ConvTranspose", "x", sketch.normal(channels, outputs, *size), sketch.normal(outputs), **shape
    )
    assume(all(np.greater_equal(sketch.shape(result)[2:], strides)))
    assert_computes(sketch, sketch("Add", result, sketch.normal(*sketch.shape(result))) if adds else result)


@settings(max_examples=40)
@given(
    st.lists(st.integers(1, 3), max_size=2),
    st.integers(1, 30),
    CHANNELS,
    CHANNELS,
    st.sampled_from(SECOND_FACTORS),
)
def test_a_matrix_product(batch, rows, depth, outputs, second):
    sketch = Sketch((*batch, rows, depth))
    result = matrix_product(sketch, outputs, second)
    assert_computes(sketch, sketch("Add", result, sketch.normal(sketch.shape(result)[-1])))


@settings(max_examples=25)
@given(
    st.integers(32, 300),
    st.sampled_from([32, 64, 96, 128, 160, 384]),
    pairs(5, 14),
    st.sampled_from([1, 2]),
    st.sampled_from([-9, -1, 0, 1]),
    st.sampled_from(["Identity", "Sigmoid", "Add"]),
)
def test_passing_over_zeros_changes_no_bit(channels, outputs, sides, side, shift, then):
    sketch = Sketch((1, channels, *sides))
    positive, weights = (
        sketch("Relu", sketch("Add", "x", shift)),
        sketch.normal(outputs, channels, side, side),
    )
    sparse, dense = (
        sketch("Conv", given, weights, np.arange(outputs, dtype=np.float32), pads=[side - 1] * 4)
        for given in (positive, sketch("Mul", positive, 1))
    )
    assert_computes(sketch, sketch("Tanh", sketch("Div", sparse, 100)))
    residual = [sketch.normal(*sketch.shape(sparse))] * (then == "Add")
    sparse, dense = (sketch("Relu", sketch(then, each, *residual)) for each in (sparse, dense))
    assert_computes(sketch, sketch("Sub", sparse, dense), tolerance=0)


@pytest.mark.parametrize("layer", ["3x3", "depthwise", "ConvTranspose", "Gemm", "MatMul"])
def test_emulated_bf16_rounds_both_factors_and_nothing_else(layer, tmp_path):
    sketch = Sketch((9, 20) if layer == "Gemm" else (1, 40, 24, 24))
    result = {
        "3x3": lambda: sketch.conv("x", 40),
        "depthwise": lambda: sketch.conv("x", 40, group=40),
        "ConvTranspose": lambda: sketch(layer, "x", sketch.normal(40, 5, 2, 2), strides=[2, 2]),
        "Gemm": lambda: sketch(layer, "x", sketch.normal(20, 7), sketch.normal(7)),
        "MatMul": lambda: sketch(layer, "x", "x"),
    }[layer]()
    x, path = sketch.values["x"], sketch.save(tmp_path / "model.onnx", [result])
    x.ravel()[:2] = 1 + 2**-8, 1 + 3 * 2**-8
    for instructions in (each for each in instruction_sets() if not each.has_pairs):
        found = CompiledModel(path, 2, instructions=instructions, in_bf16=True)({"x": x})
        np.testing.assert_allclose(found[result], of_rounded_factors(sketch, result), atol=2e-5)


def test_a_long_product():
    sketch = Sketch((1, 131, 1500))
    assert_computes(sketch, sketch("Gelu", sketch("MatMul", "x", sketch.normal(1500, 70, scale=0.03))))


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("second", [0, 1])
@pytest.mark.parametrize(
    ("bias", "lacking"), [((), []), ((1, 9), []), ((9, 1), ["Gemm"]), ((9, 9), ["Gemm"])]
)
def test_gemm(first, second, bias, lacking):
    sketch = Sketch((9, 9))
    attributes = {"transA": first, "transB": second, "alpha": 0.5, "beta": 3.0}
    result = sketch("Gemm", "x", sketch.normal(9, 9), sketch.normal(*bias), **attributes)
    assert_computes(sketch, sketch("Relu", result), lacking=lacking)


def test_what_follows_a_convolution_is_done_in_it():
    sketch = Sketch((1, 12, 6, 5))
    x = channels_last(sketch)
    statistics = [sketch.normal(12), sketch.normal(12), sketch.normal(12), sketch.normal(12) ** 2 + 0.1]
    y = sketch("BatchNormalization", sketch.conv(x, 12, (1, 1)), *statistics, epsilon=0.01)
    y = sketch("Sub", sketch("Div", sketch("Mul", sketch.normal(12, 1, 1), y), 3), sketch.normal(1, 12, 1, 1))
    y = sketch("Relu", sketch("Add", x, sketch("Mul", y, sketch("Sigmoid", y))))
    assert assert_computes(sketch, y) == ["COPY", "MAXIMUM_POOL", "DIRECT", "COPY"]


def test_a_constant_along_another_axis_is_not_taken_for_a_bias():
    sketch = Sketch((1, 6, 6, 6))
    assert "ADD" in assert_computes(sketch, sketch("Add", sketch.conv("x", 6), sketch.normal(6)))
