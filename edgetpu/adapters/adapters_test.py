"""pycoral's API, held to LiteRT's own interpreter and to answers worked out by hand."""

import gc

import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter as Peer
from PIL import Image

from edgetpu.adapters import classify, common, detect, segment
from edgetpu.adapters.detect import BBox
from edgetpu.conversion.coral import packed, taking_bytes, unpacked
from edgetpu.fixtures import models
from edgetpu.fixtures.building import Network
from edgetpu.fixtures.stand_ins import plug_in
from edgetpu.utils.edgetpu import list_edge_tpus, load_edgetpu_delegate, make_interpreter, run_inference

ORANGE = Image.new("RGB", (models.WIDTH, models.HEIGHT), (200, 128, 32))


def after_seeing(content, image):
    interpreter = make_interpreter(content)
    common.set_input(interpreter, image)
    interpreter.invoke()
    return interpreter


@pytest.mark.parametrize(
    "name", ["colours_uint8", "colours_int8", "colours_float32", "ssd_tf2", "segment_argmax"]
)
def test_tensors_and_details_are_those_of_litert(name, runtime):
    content = models.BY_NAME[name]()
    ours, theirs = make_interpreter(content), Peer(model_content=content)
    for interpreter in (ours, theirs):
        interpreter.allocate_tensors()
        [image] = interpreter.get_input_details()
        noise = np.random.default_rng(0).integers(0, 256, image["shape"]).astype(image["dtype"])
        interpreter.set_tensor(image["index"], noise)
        interpreter.invoke()
    for mine, wanted in zip(
        *(each.get_input_details() + each.get_output_details() for each in (ours, theirs)), strict=True
    ):
        for key in ("name", "shape", "dtype", "quantization"):
            np.testing.assert_equal(mine[key], wanted[key])
        for key, values in mine["quantization_parameters"].items():
            np.testing.assert_array_equal(values, wanted["quantization_parameters"][key], strict=True)
        if wanted["index"] != image["index"]:
            found, expected = ours.get_tensor(mine["index"]), theirs.get_tensor(wanted["index"])
            # LiteRT leaves the rows past an SSD's count as they were.
            rows = slice(3 if name == "ssd_tf2" else None)
            np.testing.assert_array_equal(
                np.atleast_2d(found)[:, rows], np.atleast_2d(expected)[:, rows], strict=True
            )


@pytest.mark.parametrize(
    "content", [models.colours(), models.colours("int8"), taking_bytes(models.colours("int8"))]
)
def test_a_cameras_bytes_give_the_right_class(content):
    expected = [(0, 200 / 256), (1, 0.5)]
    assert classify.get_classes(after_seeing(content, ORANGE), score_threshold=0.5) == expected
    interpreter = make_interpreter(content)
    run_inference(interpreter, ORANGE.tobytes() + b"padding")
    assert (classify.get_classes(interpreter, top_k=2), classify.num_classes(interpreter)) == (expected, 3)


@pytest.mark.parametrize("dtype", ["uint8", "int8"])
@pytest.mark.parametrize("order", [(0, 1, 2, 3), (2, 0, 3, 1)])
def test_boxes_are_in_the_pixels_of_a_padded_image(order, dtype):
    interpreter, square = make_interpreter(models.ssd(order, dtype)), ORANGE.resize((32, 32))
    resized, scale = common.set_resized_input(interpreter, square.size, square.resize)
    interpreter.invoke()
    assert (resized.size, scale) == ((8, 8), (0.25, 0.25))
    [cat] = detect.get_objects(interpreter, 0.4, scale)
    assert (cat.id, cat.score) == (16, pytest.approx(200 / 256 * 8 / 12, abs=0.005))
    assert cat.bbox == pytest.approx((4.8, 3.2, 33.6, 32), abs=1)
    assert len(detect.get_objects(interpreter)) == 3


def test_a_signature_tells_scores_from_classes():
    net = Network()
    net.model = unpacked(models.ssd((0, 2, 1, 3)))
    graph = net.model.subgraphs[0]
    boxes, scores, classes, count = map(int, graph.outputs)
    named = {"output_0": count, "output_1": scores, "output_2": classes, "output_3": boxes}
    net.sign({"image": int(graph.inputs[0])}, named)
    assert detect.get_objects(after_seeing(packed(net.model), ORANGE))[0][:2] == (16, 200 / 256)


def test_box_arithmetic():
    a, b = BBox(0, 0, 4, 2), BBox(0, 0, 2, 1).scale(2, 4).translate(2, 1)
    assert (b, BBox.intersect(a, b), BBox.union(a, b)) == ((2, 1, 6, 5), (2, 1, 4, 2), (0, 0, 6, 5))
    assert (BBox.iou(a, b), BBox.iou(a, a.translate(9, 9)), BBox.iou(*[a.scale(0, 0)] * 2)) == (2 / 22, 0, 0)


@pytest.mark.parametrize("dtype", ["uint8", "int8", "float32"])
def test_a_map_of_scores_keeps_its_winners(dtype):
    net, description = Network(), (dtype, models.PIXELS[dtype])
    content = net.finish(net.reshape(net.input([1, 1, 2, 3], *description), [1, 1, 2, 3], *description))
    pixels = np.uint8([[[200, 100, 0], [3, 1, 130]]])
    scores = segment.get_output(after_seeing(content, pixels / 256 if dtype == "float32" else pixels))
    assert scores.argmax(-1).tolist() == [[0, 2]]


def test_devices_are_listed_chosen_and_shared(saved, monkeypatch, runtime):
    plug_in(monkeypatch, "up")
    gc.collect()
    assert list_edge_tpus() == [
        {"type": "usb", "path": "/stand-in/0"},
        {"type": "pci", "path": "/stand-in/1"},
    ]
    path, delegate = saved(models.on_edgetpu()), load_edgetpu_delegate({"device": "pci"})
    made = [make_interpreter(path), make_interpreter(path, ":1"), make_interpreter(path, "usb", delegate)]
    assert [each.engine.device_path() for each in made] == ["usb:0", "pci:0", "pci:0"]


def test_without_a_device_only_a_model_for_the_cpu_runs(monkeypatch, caplog):
    plug_in(monkeypatch, "", "absent")
    with pytest.raises(ValueError, match="Install a libedgetpu"):
        make_interpreter(models.on_edgetpu())
    assert make_interpreter(models.colours(), device=":0").engine.device_path() == "cpu"
    assert "runs on the CPU" in caplog.text


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda each: common.set_input(each, ORANGE.convert("RGBA")),
            r"takes \[8, 12, 3\], and got \[8, 12, 4\]",
        ),
        (lambda each: each.set_tensor(0, np.zeros((1, 8, 12, 3))), "takes uint8"),
        (lambda each: each.get_tensor(171), "no tensor 171"),
        (lambda each: run_inference(each, b"short"), "takes 288 values"),
        (classify.get_classes, "Call `invoke` first"),
        (lambda each: (each.invoke(), detect.get_objects(each)), "not an SSD's"),
    ],
)
def test_a_mistake_is_named(call, message):
    with pytest.raises(RuntimeError, match=message):
        call(make_interpreter(models.colours()))
