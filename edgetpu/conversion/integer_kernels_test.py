import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from edgetpu import BasicEngine
from edgetpu.conversion.coral import operator_names, unpacked
from edgetpu.conversion.integer_kernels import with_biases_that_fit, without_hard_swish
from edgetpu.fixtures.building import Network

# The second channel is dead, and gives only its bias, as some in a gate of MobileNetV3 do.
WEIGHTS, BIASES = np.array([[0.5, -1], [1e-9, 1e-9]]).reshape(2, 1, 1, 2), np.array([0.25, 3])
SHAPE = (1, 1, 1, 2)


def gates(dtype, weights=WEIGHTS):
    """Two layers with the same constants, rounded as ai-edge-quantizer rounds them."""
    net, step = Network(), None if dtype == "float32" else 4 / np.iinfo(dtype).max
    given = net.input(SHAPE, dtype, step and (step, 0))
    if step:
        scales = np.abs(weights).max((1, 2, 3)) / 127
        codes = (BIASES / scales / step).round().clip(max=2**31 - 1)
        constants = [
            net.constant((weights / scales[:, None, None, None]).round(), "int8"),
            net.constant(codes, "int32" if dtype == "int8" else "int64"),
        ]
        for index, own in zip(constants, (scales, scales * step), strict=True):
            net.graph.tensors[index].quantization = schema.QuantizationParametersT(
                scale=own.tolist(), zeroPoint=[0, 0]
            )
    else:
        constants = [net.constant(weights), net.constant(BIASES)]
    outputs = [net.tensor(SHAPE, dtype, step and (step, 0), name) for name in ("first", "second")]
    for output in outputs:
        net.apply("CONV_2D", [given, *constants], output, schema.Conv2DOptionsT(0, 1, 1))
    return net.finish(*outputs)


@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_a_dead_channel_keeps_its_bias(saved, dtype):
    def answers(content):
        return np.ravel(BasicEngine(saved(content)).run(np.float32([2, -1]).reshape(SHAPE)))

    assert answers(gates(dtype))[1] < 1
    mended = with_biases_that_fit(gates("float32"), gates(dtype))
    assert answers(mended) == pytest.approx([2.25, 3] * 2, abs=0.05)


def test_biases_that_fit_are_left_alone():
    sound = np.ones_like(WEIGHTS)
    before = gates("int8", sound)
    sides = map(unpacked, (before, with_biases_that_fit(gates("float32", sound), before)))
    first, second = ([bytes(each.data) for each in model.buffers[1:]] for model in sides)
    assert first == second


def test_hard_swish_in_steps_that_have_16_bit_kernels(saved):
    net, x = Network(), np.linspace(-5, 5, 21, dtype="f")
    steps = without_hard_swish(net.finish(net.apply("HARD_SWISH", [net.input([21])], net.tensor([21]))))
    assert operator_names(unpacked(steps)) == ["ADD", "MUL", "MUL"]
    assert BasicEngine(saved(steps)).run(x)[0] == pytest.approx(x * (x + 3).clip(0, 6) / 6, abs=1e-6)
