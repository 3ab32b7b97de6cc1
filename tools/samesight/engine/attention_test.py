import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from samesight.testing.engine_checks import assert_computes
from samesight.testing.onnx_sketch import Sketch


def heads(sketch, rows, count, depth, order=(0, 2, 1, 3)):
    projected = sketch("MatMul", rows, sketch.normal(5, count * depth, scale=0.5))
    return sketch("Transpose", sketch("Reshape", projected, [0, 0, count, depth]), perm=order)


@settings(max_examples=25)
@given(
    st.integers(1, 3),
    st.integers(8, 70),
    st.integers(1, 210),
    st.integers(1, 40),
    st.integers(1, 40),
    st.sampled_from(["nowhere", "factors", "scores"]),
)
def test_attention_is_one_operation(count, queries, keys, depth, outputs, scaled):
    sketch = Sketch((2, 210, 5))
    first, second = (sketch("Slice", "x", [-length], [210], [1]) for length in (queries, keys))
    factors = [heads(sketch, first, count, depth), heads(sketch, second, count, depth, (0, 2, 3, 1))]
    scores = sketch("MatMul", *(sketch("Mul", 0.6, x) if scaled == "factors" else x for x in factors))
    weights = sketch("Softmax", sketch("Div", scores, 3) if scaled == "scores" else scores)
    result = sketch("MatMul", weights, heads(sketch, second, count, outputs))
    kinds = assert_computes(sketch, sketch("Transpose", result, perm=[0, 2, 1, 3]))
    assert ("ATTENTION" in kinds, "SOFTMAX" in kinds) == (True, False)


@pytest.mark.parametrize("score", [-np.inf, -1e30, -500, 500, np.nan])
def test_a_whole_block_of_keys_may_have_extreme_scores(score):
    sketch = Sketch((9, 1))
    keys = sketch.normal(1, 200)
    keys[0, :120] = score
    scores = sketch("MatMul", sketch("Exp", "x"), keys)
    assert "ATTENTION" in assert_computes(
        sketch, sketch("MatMul", sketch("Softmax", scores), sketch.normal(200, 7))
    )


@pytest.mark.parametrize("form", ["other axis", "biased", "read again", "squared", "shared values"])
def test_what_is_not_plain_attention_stays_apart(form):
    sketch = Sketch((2, 12, 12))
    scores = sketch("MatMul", "x", sketch("Transpose", "x", perm=[0, 2, 1]))
    scores = sketch("Mul", scores, sketch.normal(12, 12)) if form == "biased" else scores
    weights = sketch("Softmax", scores, axis=1 if form == "other axis" else 2)
    values = {"squared": weights, "shared values": sketch.normal(12, 3)}.get(form, "x")
    outputs = [sketch("MatMul", weights, values), *[weights] * (form == "read again")]
    assert "ATTENTION" not in assert_computes(sketch, *outputs)
