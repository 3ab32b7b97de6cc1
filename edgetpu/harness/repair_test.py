"""`samesight repair` to .tflite, from a float file."""

import zipfile
from collections import Counter

import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

import samesight
from edgetpu.conversion.coral import packed, unpacked
from edgetpu.conversion.members import with_members_of
from edgetpu.fixtures.building import Network
from edgetpu.harness.simulation import kind_of
from samesight import SamesightError
from testkit.toy_images import blotches, write_images

SIDE, LAYERS = 16, 7
FUSED = schema.ActivationFunctionType
OPTIONS = {"scale": 255, "decoder": "classes", "threads": 1}


def uneven():
    """`wide` has channels of very different sizes, which go through every kind of move. `narrow` undoes that."""
    net, random = Network(), np.random.default_rng(0)

    def applied(kind, inputs, channels, options=None, side=SIDE):
        return net.apply(kind, inputs, net.tensor((1, side, side, channels)), options)

    def convolved(given, weights, fused=FUSED.NONE, depthwise=False):
        options = (
            schema.DepthwiseConv2DOptionsT(0, 1, 1, 1, fused)
            if depthwise
            else schema.Conv2DOptionsT(0, 1, 1, fused)
        )
        channels = weights.shape[3 if depthwise else 0]
        constants = net.constant(weights), net.constant(random.normal(0, 0.1, channels))
        return applied(
            "DEPTHWISE_CONV_2D" if depthwise else "CONV_2D", [given, *constants], channels, options
        )

    def normal(*shape):
        return random.normal(0, np.prod(shape[1:]) ** -0.5, shape)

    def whole(*values):
        return net.constant(values, "int32")

    image, gains = net.input((1, SIDE, SIDE, 3), name="image"), np.array([1, 20, 4, 400, 1, 30, 2, 100])
    stem = convolved(image, 4 * normal(8, 3, 3, 3))
    silu = applied("MUL", [stem, applied("LOGISTIC", [stem], 8)], 8, schema.MulOptionsT())
    wide = convolved(silu, np.abs(normal(8, 1, 1, 8)) * gains[:, None, None, None], FUSED.RELU)
    parts = [net.tensor((1, SIDE, SIDE, count)) for count in (3, 4, 1)]
    net.apply("SPLIT_V", [wide, whole(3, 4, 1), net.constant(3, "int32")], parts, schema.SplitVOptionsT(3))
    padded = applied("PAD", [parts[1], whole([0, 0], [0, 1], [0, 1], [0, 0])], 4, side=SIDE + 1)
    pooled = applied("MAX_POOL_2D", [padded], 4, schema.Pool2DOptionsT(1, 2, 2, 3, 3), SIDE // 2)
    grown = applied(
        "RESIZE_NEAREST_NEIGHBOR", [pooled, whole(SIDE, SIDE)], 4, schema.ResizeNearestNeighborOptionsT()
    )
    sliced = applied("SLICE", [parts[0], whole(0, 0, 0, 1), whole(1, SIDE, SIDE, 2)], 2)
    moved = applied("CONCATENATION", [grown, sliced, parts[0]], 9, schema.ConcatenationOptionsT(-1))
    narrow = convolved(moved, normal(64, 1, 1, 9) / gains[[3, 4, 5, 6, 1, 2, 0, 1, 2]])
    capped = convolved(narrow, 30 * normal(1, 3, 3, 64), FUSED.RELU6, depthwise=True)
    block = applied("ADD", [convolved(capped, normal(64, 3, 3, 64)), narrow], 64, schema.AddOptionsT())
    mean = applied(
        "MEAN", [convolved(block, normal(64, 3, 3, 64)), whole(1, 2)], 64, schema.ReducerOptionsT(True), 1
    )
    logits = net.tensor((1, 10), name="logits")
    net.apply(
        "FULLY_CONNECTED",
        [mean, net.constant(4 * normal(10, 64)), -1],
        logits,
        schema.FullyConnectedOptionsT(),
    )
    net.sign({"image": image}, {"logits": logits})
    return net.finish(logits)


def logits_of(content, resolver=OpResolverType.AUTO):
    """On LiteRT's own interpreter, through the signature, for other images."""
    run = Interpreter(model_content=content, experimental_op_resolver_type=resolver).get_signature_runner()
    images = (np.float32(blotches(SIDE, SIDE, seed))[None] / 255 for seed in range(100, 106))
    return np.array([run(image=image)["logits"] for image in images])


def error(content, resolver=OpResolverType.AUTO):
    exact = logits_of(uneven())
    return np.linalg.norm(logits_of(content, resolver) - exact) / np.linalg.norm(exact)


def operators_by_type(content):
    model = unpacked(content)
    graph, types = model.subgraphs[0], {schema.TensorType.INT8: "int8", schema.TensorType.FLOAT32: "float"}
    return Counter((kind_of(model, x), types[graph.tensors[x.outputs[0]].type]) for x in graph.operators)


@pytest.fixture(scope="module")
def repaired(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repair")
    model, images = folder / "float.tflite", write_images(folder, [(SIDE, SIDE)] * 40)
    model.write_bytes(with_members_of(b"", uneven(), {"labels.txt": "\n".join("abcdefghij")}))
    found = samesight.repair(
        model, images, on="litert:int8", out=folder / "small.tflite", points=folder / "all", **OPTIONS
    )
    return found, model, images


def test_the_written_file_is_small_and_the_same_and_keeps_its_labels(repaired):
    found, model, images = repaired
    [out, _] = found.written
    assert (found.exit_status, found.layers, found.verdict.candidate.runner) == (0, LAYERS, "litert")
    assert out.read_bytes() == found.chosen.files[0].read_bytes()
    assert found.chosen.size == out.stat().st_size < 0.35 * model.stat().st_size
    assert len(found.chosen.in_float) < LAYERS
    assert samesight.check(model, images, against=out, **OPTIONS).same
    assert zipfile.ZipFile(out).namelist() == ["labels.txt", "samesight.json"]


def test_channels_of_unlike_sizes_survive_with_every_convolution_and_move_in_int8(repaired):
    even, equalised = (point.files[0].read_bytes() for point in repaired[0].points[:2])
    assert error(even) > 5 * error(equalised)
    operators = operators_by_type(equalised)
    moves = ["SPLIT_V", "PAD", "MAX_POOL_2D", "RESIZE_NEAREST_NEIGHBOR", "SLICE", "CONCATENATION"]
    for kind in ("CONV_2D", "DEPTHWISE_CONV_2D", *moves):
        assert operators[kind, "int8"] > 0 == operators[kind, "float"]
    assert operators_by_type(even)["ADD", "int8"] == 1


@pytest.mark.parametrize("resolver", [OpResolverType.AUTO, OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES])
def test_every_mix_runs_on_plain_litert_with_and_without_xnnpack(repaired, resolver):
    _, *points = repaired[0].points
    assert len(points) > 2
    assert max(error(point.files[0].read_bytes(), resolver) for point in points) < 0.03


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"on": "onnxruntime:int8"}, "Give --on litert:int8"),
        ({"out": "plan.json"}, r"Give --out FILE\.tflite"),
        ({"on": "litert:fp16"}, "would be taken for a model"),
        ({"on": "openvino:int8", "out": "m.onnx", "integers_only": True}, "is for a .tflite file"),
    ],
)
def test_what_cannot_be_written_is_refused(repaired, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SamesightError, match=message):
        samesight.repair(*repaired[1:], **{"on": "litert:int8", "out": "m.tflite"} | options)


def test_an_int8_file_is_no_source(repaired, tmp_path):
    with pytest.raises(SamesightError, match="in int8 already"):
        samesight.repair(repaired[0].written[0], repaired[2], on="litert:int8", out=tmp_path / "m.tflite")


def quantising_as(monkeypatch, points):
    """ai-edge-quantizer is not among the locked packages, so repair's own files stand in for its, by their bits."""
    monkeypatch.setattr(
        "edgetpu.conversion.quantising.quantised",
        lambda *given: packed(unpacked(points[given[-1]].files[0].read_bytes())),
    )


def test_a_file_with_operators_left_in_float_is_not_one_of_integers_only(repaired, tmp_path, monkeypatch):
    quantising_as(monkeypatch, dict.fromkeys((8, 16), repaired[0].points[1]))
    found = samesight.repair(
        *repaired[1:], on="litert:int8", out=tmp_path / "m.tflite", integers_only=True, max_loss=10, **OPTIONS
    )
    [fault] = found.verdict.faults
    assert (found.exit_status, "LOGISTIC" in fault, "FULLY_CONNECTED" in fault) == (1, True, False)


@pytest.mark.parametrize(("broken", "tried"), [(0, [8]), (1, [8, 16])])
def test_with_integers_only_16_bits_are_tried_if_8_fail(repaired, tmp_path, monkeypatch, broken, tried):
    files = {8: repaired[0].points[1 - broken], 16: repaired[0].points[-1]}
    quantising_as(monkeypatch, files)
    monkeypatch.setattr("edgetpu.conversion.quantising.float_islands", lambda _: [])
    found = samesight.repair(
        *repaired[1:], on="litert:int8", out=tmp_path / "m.tflite", integers_only=True, max_loss=10, **OPTIONS
    )
    assert (found.exit_status, [point.activation_bits for point in found.points]) == (0, tried)
    assert f"with integers only, and {tried[-1]}-bit activations" in str(found)
