"""The twin of //edgetpu:from_pytorch, which needs litert-torch."""

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter

import samesight
from edgetpu import BasicEngine
from edgetpu.conversion.coral import for_coral, taking_bytes, unpacked
from edgetpu.conversion.obstacles import obstacles
from edgetpu.fixtures import models
from edgetpu.fixtures.building import Network
from edgetpu.models.structure import read_structure


def pooling(activation):
    net = Network()
    active = net.apply(activation, [net.input([1, 4, 4, 1])], net.tensor([1, 4, 4, 1]))
    inputs = [active, net.constant([[0, 0], [1, 1], [1, 1], [0, 0]], "int32"), net.constant(-np.inf)]
    padded = net.apply("PADV2", inputs, net.tensor([1, 6, 6, 1]))
    window = schema.Pool2DOptionsT(schema.Padding.VALID, 2, 2, 3, 3)
    return net.finish(net.apply("MAX_POOL_2D", [padded], net.tensor([1, 2, 2, 1]), window))


@pytest.mark.parametrize(("activation", "padding"), [("RELU", "PAD"), ("TANH", "PADV2")])
def test_padding_changes_only_where_the_result_does_not(saved, activation, padding):
    before, after = saved(pooling(activation), "before.tflite"), saved(for_coral(pooling(activation)))
    assert read_structure(str(after)).operators[1] == padding
    for seed in range(5):
        values = np.random.default_rng(seed).normal(-1, 1, 16)
        assert np.array_equal(BasicEngine(before).run(values), BasicEngine(after).run(values))


def test_weights_after_the_flatbuffer_move_into_it(saved):
    net = Network()
    total = net.apply("ADD", [net.input([2]), net.constant([0, 0])], net.tensor([2]))
    net.model.buffers[1] = schema.BufferT(offset=2048, size=8)
    content = net.finish(total).ljust(2048, b"\0") + np.float32([3, 4]).tobytes()
    for form in (content, for_coral(content)):
        assert BasicEngine(saved(form)).run_inference([1, 1])[1].tolist() == [4, 5]
    assert schema.Model.GetRootAs(for_coral(content)).Buffers(1).DataLength() == 8
    assert for_coral(content).index(unpacked(content).buffers[1].data.tobytes()) % 16 == 0


def test_what_the_edge_tpu_does_not_run_is_named():
    assert obstacles(models.colours("int8")) == []
    assert "does not run ARG_MAX" in obstacles(models.segmenter(argmax=True))[0]
    assert (
        "does not run AVERAGE_POOL_2D of other than 8 bits, RESHAPE"
        in obstacles(models.colours("float32"))[0]
    )
    net = Network()
    result = net.apply("GELU", [net.input([1], "int8", (1, 0))], net.tensor([1], "int8", (1, 0)))
    assert "too old for GELU" in obstacles(net.finish(result))[0]


@pytest.mark.parametrize(
    ("name", "shape", "dtype", "constants", "version", "finding"),
    [
        ("RESHAPE", [1, 3, 80, 80, 85], "int8", [], 1, "RESHAPE over more than 3 axes"),
        ("RESHAPE", [1, 1, 3, 80, 85], "int8", [], 1, None),
        ("CONCATENATION", [4], "int32", [], 1, "CONCATENATION of other than 8 bits"),
        ("STRIDED_SLICE", [4], "int8", [[0], [4], [2]], 2, "STRIDED_SLICE with a stride"),
        ("STRIDED_SLICE", [4], "int8", [[0], [4], [1]], 2, None),
        ("SOFTMAX", [1, 21_843], "int8", [], 2, "SOFTMAX over more than 16,000"),
        ("SOFTMAX", [1, 2, 144, 144], "int8", [], 2, None),
        ("EXP", [4], "int8", [], 2, "too old for EXP"),
        ("BATCH_MATMUL", [1, 2, 8, 8], "int8", [], 2, None),
    ],
)
def test_an_operators_form_decides_too(name, shape, dtype, constants, version, finding):
    net = Network()
    inputs = [net.input(shape, dtype), *(net.constant(values, "int32") for values in constants)]
    result = net.apply(name, inputs, net.tensor(shape, dtype))
    net.model.operatorCodes[0].version = version
    notes = obstacles(net.finish(result))
    assert finding in notes[0] if finding else notes == []


@pytest.mark.parametrize(
    ("out", "options", "message"),
    [
        ("port.tflite", {"precision": "int8"}, "Name some"),
        ("port.tflite", {"precision": "fp16"}, "fp32 or int8"),
        ("port.tflite", {}, "cannot become"),
        ("port.bin", {}, r"End its name in .*\.tflite"),
    ],
)
def test_convert_refuses_before_the_work(saved, tmp_path, out, options, message):
    with pytest.raises(samesight.SamesightError, match=message):
        samesight.convert(saved(models.colours("float32")), out=tmp_path / out, **options)
    assert not (tmp_path / out).exists()


def test_a_cameras_bytes_can_be_copied_into_the_input():
    def answer(content, values):
        interpreter = Interpreter(model_content=content)
        interpreter.allocate_tensors()
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], values)
        interpreter.invoke()
        return interpreter.get_tensor(interpreter.get_output_details()[0]["index"]).tolist()

    signed = models.colours("int8")
    shape = unpacked(signed).subgraphs[0].tensors[0].shape
    pixels = np.broadcast_to(np.uint8([200, 90, 20]), shape)
    assert answer(taking_bytes(signed), pixels) == answer(signed, (pixels - 128).view(np.int8))
    assert obstacles(taking_bytes(signed)) == obstacles(signed)
