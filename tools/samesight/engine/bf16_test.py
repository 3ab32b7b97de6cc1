"""Products of bf16 pairs, by the processor's own instructions or by a stand-in for them."""

import random
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from samesight.engine import chains, packing
from samesight.engine.binding import instruction_sets
from samesight.engine.model import CompiledModel
from samesight.engine.operations import Kind
from samesight.testing.engine_checks import (
    SECOND_FACTORS,
    as_bf16,
    matrix_product,
    of_rounded_factors,
    provide_bf16,
)
from samesight.testing.onnx_sketch import Sketch

# Fewer than five stay in fp32.
DEPTHS, OUTPUTS = st.integers(5, 70), st.integers(1, 70)


@pytest.fixture(autouse=True, scope="module")
def processor():
    with pytest.MonkeyPatch.context() as patch:
        provide_bf16(patch)
        yield


def two(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


def in_bf16(sketch, result, instructions=None):
    """Its values, and the operations that gave them."""
    x = sketch.values["x"]
    with tempfile.TemporaryDirectory() as folder:
        model = CompiledModel(sketch.save(Path(folder, "m.onnx"), [result]), 2, 1, instructions, in_bf16=True)
        # The second run finds the first one's values in the arena.
        model({"x": np.full_like(x, np.nan)})
        [step] = model.prepare({"x": x}).steps
        assert not step.lacking
        return model({"x": x})[result], step.operations


def assert_near(found, wanted, tolerance=2e-5):
    np.testing.assert_allclose(found, wanted, rtol=0, atol=tolerance * np.abs(wanted).max(initial=1))


def assert_multiplies_pairs(sketch, result):
    found, operations = in_bf16(sketch, result)
    assert_near(found, of_rounded_factors(sketch, result))
    assert {each.in_pairs for each in operations if each.kind == Kind.DIRECT} == {True}
    return [each.kind for each in operations]


def test_a_pair_has_its_first_value_in_the_low_half():
    values = np.float32([[1 + 2**-8, -1 - 3 * 2**-8, np.nan, np.finfo(np.float32).max, 2]])
    assert packing.as_pairs(values).view(np.uint32).tolist() == [[0xBF82_3F80, 0x7F80_7FC0, 0x0000_4000]]


@settings(max_examples=30)
@given(
    st.integers(1, 2),
    st.integers(1, 3),
    DEPTHS,
    OUTPUTS,
    two(7, 19),
    two(1, 4),
    two(1, 3),
    two(1, 2),
    two(0, 3),
)
def test_a_convolution(images, groups, channels, outputs, sides, size, strides, dilations, pads):
    sketch = Sketch((images, groups * channels, *sides))
    sketch.values["x"].ravel()[:2] = 1 + 2**-8, 1 + 3 * 2**-8
    shape = {"strides": strides, "dilations": dilations, "pads": [*pads, *pads[::-1]]}
    result = sketch("Relu", sketch.conv("x", groups * outputs, size, groups, **shape))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(packing, "method_for", lambda *_: Kind.DIRECT)
        assert_multiplies_pairs(sketch, result)


def test_the_phases_of_a_transposed_convolution_share_one_rounding():
    sketch = Sketch((2, 13, 5, 9))
    result = sketch("ConvTranspose", "x", sketch.normal(13, 9, 3, 4), strides=[2, 2], pads=[1, 0, 0, 1])
    kinds = assert_multiplies_pairs(sketch, result)
    assert (kinds.count(Kind.TO_PAIRS), kinds.count(Kind.DIRECT)) == (1, 4)


@settings(max_examples=25)
@given(
    st.lists(st.integers(1, 3), max_size=3),
    st.integers(1, 30),
    DEPTHS,
    OUTPUTS,
    st.sampled_from(SECOND_FACTORS),
)
def test_a_matrix_product(batch, rows, depth, outputs, second):
    sketch = Sketch((*batch, rows, depth))
    assert_multiplies_pairs(sketch, matrix_product(sketch, outputs, second))


@settings(max_examples=10)
@given(
    st.integers(64, 300), st.sampled_from([64, 128, 192]), two(5, 9), st.sampled_from([1, 2]), st.booleans()
)
def test_passing_over_pairs_of_zeros_changes_no_bit(channels, outputs, sides, side, has_sigmoid):
    sketch = Sketch((1, channels, *sides))
    positive, weights = sketch("Relu", sketch("Add", "x", -1)), sketch.normal(outputs, channels, side, side)
    sparse, dense = (
        sketch("Conv", each, weights, pads=[side - 1] * 4) for each in (positive, sketch("Mul", positive, 1))
    )
    sparse, dense = (sketch("Sigmoid" if has_sigmoid else "Relu", each) for each in (sparse, dense))
    difference, operations = in_bf16(sketch, sketch("Sub", sparse, dense))
    assert [each.follows_relu for each in operations if each.kind == Kind.DIRECT] == [True, False]
    assert not difference.any()


@settings(max_examples=20)
@given(st.integers(1, 2), st.integers(8, 70), st.integers(1, 210), st.integers(1, 40), st.integers(1, 40))
def test_attention_stays_one_operation(heads, queries, keys, depth, outputs):
    sketch = Sketch((heads, queries, depth))
    scores = sketch("MatMul", "x", as_bf16(sketch.normal(heads, depth, keys, scale=depth**-0.5)))
    result = sketch("MatMul", sketch("Softmax", scores), as_bf16(sketch.normal(heads, keys, outputs)))
    found, operations = in_bf16(sketch, result)
    assert [each.in_pairs for each in operations if each.kind == Kind.ATTENTION] == [True]
    # It rounds the queries after their scaling, and the powers before their division.
    assert_near(found, sketch.values[result], 0.01)


@pytest.mark.parametrize(
    ("channels", "groups", "kind"), [(64, 1, Kind.WINOGRAD_4), (64, 64, Kind.DEPTHWISE), (3, 1, Kind.DIRECT)]
)
def test_what_would_gain_nothing_stays_in_fp32(channels, groups, kind):
    sketch = Sketch((1, channels, 24, 24))
    result = sketch.conv("x", 64, group=groups)
    found, operations = in_bf16(sketch, result)
    assert kind in [each.kind for each in operations]
    assert_near(found, sketch.values[result])


def test_winograds_method_has_to_beat_half_the_direct_ones_cost():
    def methods(has_pairs):
        return [packing.method_for(1, side, side, 512, 512, 16, has_pairs) for side in (10, 56)]

    assert methods(False) == [Kind.WINOGRAD_2, Kind.WINOGRAD_4]
    assert methods(True) == [Kind.DIRECT, Kind.WINOGRAD_4]


@pytest.mark.parametrize("seed", range(8))
def test_a_network_gives_the_same_bits_in_chains_and_is_near_the_emulation(seed, monkeypatch):
    choose = random.Random(seed)
    sketch = Sketch((choose.randint(1, 2), 3, choose.randint(30, 60), choose.randint(10, 50)), seed)
    x = sketch.conv("x", choose.choice([9, 24]))
    for _ in range(choose.randint(2, 4)):
        size, stride = choose.choice([(1, 1), (2, 3)]), choose.randint(1, 2)
        x = sketch("HardSwish", sketch.conv(x, choose.choice([7, 16, 34]), size, strides=[stride, 1]))
        x = sketch("Add", x, sketch.conv(x, sketch.shape(x)[1], (1, 1))) if choose.random() < 0.3 else x
    monkeypatch.setattr(chains, "SMALL_MAP", np.inf)
    apart, _ = in_bf16(sketch, x)
    monkeypatch.setattr(chains, "SMALL_MAP", 0)
    monkeypatch.setattr(chains, "MOST_REPEATED", 10)
    chained, operations = in_bf16(sketch, x)
    assert any(each.feeds_next for each in operations if each.kind == Kind.TO_PAIRS)
    np.testing.assert_array_equal(chained, apart)
    assert_near(chained, in_bf16(sketch, x, instruction_sets()[-2])[0], 0.02)
