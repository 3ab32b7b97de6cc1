import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from samesight.testing.engine_checks import assert_computes
from samesight.testing.onnx_sketch import Sketch

SHAPES = st.lists(st.integers(1, 9), min_size=1, max_size=4)
MAPS = st.tuples(st.integers(1, 2), st.integers(1, 40), st.integers(4, 13), st.integers(4, 13))
ROOT_2 = 2**0.5
WRITTEN_OUT = {
    "silu": lambda s, x: s("Mul", x, s("Sigmoid", x)),
    "quick gelu": lambda s, x: s("Mul", s("Sigmoid", s("Mul", 1.702, x)), x),
    "gelu": lambda s, x: s("Mul", s("Mul", x, s("Add", s("Erf", s("Div", x, ROOT_2)), 1)), 0.5),
    "gelu, halved first": lambda s, x: s("Mul", s("Mul", x, 0.5), s("Add", 1, s("Erf", s("Div", x, ROOT_2)))),
    "gelu, gate halved": lambda s, x: s(
        "Mul", x, s("Mul", 0.5, s("Add", s("Erf", s("Mul", x, 1 / ROOT_2)), 1))
    ),
    "hard swish": lambda s, x: s("Div", s("Mul", x, s("Clip", s("Add", x, 3), 0, 6)), 6),
    "hard swish, gated": lambda s, x: s("Mul", x, s("HardSigmoid", x, alpha=0.3)),
    "mish": lambda s, x: s("Mul", x, s("Tanh", s("Softplus", x))),
    "gelu by tanh": lambda s, x: s("Gelu", x, approximate="tanh"),
    "clip": lambda s, x: s("Clip", x, "", 2),
    "zero for nan": lambda s, x: s("Where", s("IsNaN", x), 0, x),
}
NEAR_MISSES = {
    "another number": lambda s, x: s("Div", s("Mul", x, s("Clip", s("Add", x, 2), 0, 6)), 6),
    "another gate": lambda s, x: s("Mul", x, s("Sigmoid", s("Neg", x))),
    "scaled": lambda s, x: s("Mul", s("Mul", x, s("Sigmoid", x)), 2),
    "divided": lambda s, x: s("Div", x, s("Sigmoid", x)),
    "an inverse": lambda s, x: s("Mul", x, s("Sigmoid", s("Div", 2, x))),
    "another slope": lambda s, x: s("Mul", s("Mul", x, s("Add", s("Erf", s("Div", x, 1.4)), 1)), 0.5),
}


def with_values(*values):
    sketch = Sketch([1])
    sketch.values["x"] = np.concatenate([np.linspace(-12, 12, 1001), values], dtype=np.float32)
    return sketch


@pytest.mark.parametrize(
    "op", ["Relu", "Sigmoid", "HardSigmoid", "HardSwish", "LeakyRelu", "Gelu", "Tanh", "Mish", "Sqrt"]
)
@pytest.mark.parametrize("extremes", [(), (-1e30, -200, -88, 88, 200, 1e30)], ids=["usual", "extreme"])
def test_an_activation(op, extremes):
    sketch = with_values(*extremes)
    assert assert_computes(sketch, sketch("Clip", sketch(op, "x"), -1, 1), tolerance=1e-6) == ["COPY", "COPY"]


@pytest.mark.parametrize(
    ("op", "values"), [("Exp", np.linspace(-85, 85, 999)), ("Tanh", np.geomspace(1e-30, 9, 999))]
)
def test_small_results_keep_their_digits(op, values):
    sketch = with_values(*values)
    result = sketch(op, "x")
    exact = getattr(np, op.lower())(sketch.values["x"].astype(float))
    ratio = sketch("Div", result, np.where(exact, exact, 1).astype(np.float32))
    assert_computes(sketch, ratio, tolerance=2e-6)


@pytest.mark.parametrize("name", WRITTEN_OUT)
def test_an_activation_that_is_written_out_is_one_operation(name):
    sketch = with_values(*[np.nan] * (name == "zero for nan"))
    assert assert_computes(sketch, WRITTEN_OUT[name](sketch, "x"), tolerance=2e-7) == ["COPY"]


@pytest.mark.parametrize("name", NEAR_MISSES)
def test_what_only_resembles_one_is_computed_as_it_is_written(name):
    sketch = Sketch([50])
    assert_computes(sketch, NEAR_MISSES[name](sketch, "x"), lacking=None)


def test_a_gate_that_is_an_output_too():
    sketch = with_values()
    gate = sketch("Sigmoid", "x")
    assert_computes(sketch, sketch("Mul", "x", gate), gate)


@settings(max_examples=40)
@given(SHAPES, st.sampled_from(["Add", "Sub", "Mul", "Div"]), st.randoms(use_true_random=False))
def test_arithmetic_broadcasts(shape, op, random):
    sketch = Sketch(shape)
    x = sketch("Transpose", "x", perm=random.sample(range(len(shape)), len(shape)))
    other = [random.choice([1, length]) for length in (3, *sketch.shape(x))][
        random.randint(0, len(shape) + 1) :
    ]
    assert_computes(sketch, sketch(op, *random.sample([x, sketch.normal(*other)], 2)))


def test_prelu():
    sketch = Sketch((2, 5, 3, 9))
    assert_computes(sketch, sketch("PRelu", "x", sketch.normal(5, 1, 1)))


@pytest.mark.parametrize("shape", [(700, 300), (3, 9000), (2, 3, 2, 3, 2, 3, 2, 3)], ids=str)
def test_a_large_transposition(shape):
    sketch = Sketch(shape)
    assert_computes(sketch, sketch("Transpose", "x"), sketch("Sigmoid", sketch("Transpose", "x")))


@settings(max_examples=60)
@given(
    MAPS,
    st.sampled_from([None, 0, 1]),
    st.lists(st.integers(1, 4), min_size=4, max_size=4),
    st.lists(st.integers(0, 2), min_size=4, max_size=4),
    st.integers(0, 1),
)
def test_pooling(shape, counts_padding, window, pads, ceil_mode):
    assume(all(pad < window[at % 2] for at, pad in enumerate(pads)))
    sketch = Sketch(shape)
    attributes = {"kernel_shape": window[:2], "strides": window[2:], "pads": pads, "ceil_mode": ceil_mode}
    if counts_padding is None:
        assert_computes(sketch, sketch("MaxPool", "x", **attributes), sketch("GlobalMaxPool", "x"))
    else:
        pooled = sketch("AveragePool", "x", count_include_pad=counts_padding, **attributes)
        assert_computes(sketch, pooled, sketch("GlobalAveragePool", "x"))


@settings(max_examples=50)
@given(
    MAPS,
    st.sampled_from(["nearest", "linear"]),
    st.sampled_from(["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]),
    st.sampled_from(["round_prefer_floor", "floor", "ceil"]),
    st.lists(st.sampled_from([0.3, 0.5, 1, 1.7, 2, 4]), min_size=2, max_size=2),
    st.booleans(),
)
def test_resizing(shape, mode, rule, rounding, scales, by_size):
    sketch = Sketch(shape)
    sizes = [*shape[:2], *(max(1, int(side * scale)) for side, scale in zip(shape[2:], scales, strict=True))]
    operands = ("", sizes) if by_size else (np.float32([1, 1, *scales]),)
    attributes = {"mode": mode, "coordinate_transformation_mode": rule, "nearest_mode": rounding}
    assert_computes(sketch, sketch("Resize", "x", "", *operands, **attributes))


@settings(max_examples=40)
@given(SHAPES, st.integers(1, 300), st.randoms(use_true_random=False))
def test_softmax_normalisation_and_sums(shape, length, random):
    sketch, rank = Sketch([*shape[:3], length]), len(shape[:3]) + 1
    x = sketch("Transpose", sketch("Mul", "x", 20), perm=random.sample(range(rank), rank))
    axes, last = random.sample(range(-rank, 0), random.randint(1, rank)), sketch.shape(x)[-1]
    assert_computes(
        sketch,
        sketch("Softmax", x, axis=axes[0]),
        sketch("LayerNormalization", x, sketch.normal(last), sketch.normal(last), epsilon=0.1),
        sketch("ReduceMean", x, axes, keepdims=random.randint(0, 1)),
        sketch("ReduceSum", x, axes),
    )


def test_an_old_softmax_takes_the_later_axes_together():
    sketch = Sketch((2, 3, 4), opset=11)
    assert_computes(sketch, sketch("Softmax", "x"), sketch("Softmax", "x", axis=2), lacking=["Softmax"])


def test_attention_with_a_row_that_is_all_masked():
    sketch, mask = Sketch((2, 5, 5)), np.triu(np.full((5, 5), -np.inf, np.float32))
    weights = sketch("Softmax", sketch("Add", "x", mask))
    assert assert_computes(sketch, sketch("Where", sketch("IsNaN", weights), 0, weights)) == [
        "ADD",
        "SOFTMAX",
    ]


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_padding_and_shuffling_pixels(mode):
    sketch = Sketch((2, 8, 3, 5))
    padded = sketch("Pad", "x", [0, 1, 2, 0, 0, 3, 1, 1], 0.5)
    assert_computes(sketch, sketch("DepthToSpace", padded, blocksize=2, mode=mode))
