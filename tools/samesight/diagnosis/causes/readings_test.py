"""Faults that show when a toy model's outputs are read, or its gray input is made, as a program does it."""

import json

import numpy as np
import pytest
from PIL import Image
from scipy.special import softmax

import samesight
from samesight.decoders.cells import level
from samesight.diagnosis.causes import readings
from samesight.inputs.geometry import Placement
from samesight.inputs.settings import Settings, Size
from testkit.toy_images import blotches
from testkit.toy_onnx import write_onnx

SIDE, CLASSES = 16, 12
SETTINGS = {"threads": 1, "resize": "stretch", "filter": "bilinear", "scale": 255}
IMAGES = [blotches(48, 32, key) for key in range(8)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("readings")
    (folder / "photos").mkdir()
    for key, image in enumerate(IMAGES):
        image.save(folder / f"photos/{key}.png")
    return folder


def causes(folder, graph, program, **settings):
    (folder / "port.json").write_text(json.dumps({f"{key}.png": program(x) for key, x in enumerate(IMAGES)}))
    model = write_onnx(folder / "model.onnx", graph)
    verdict = samesight.check(model, folder / "photos", against=folder / "port.json", **SETTINGS, **settings)
    assert verdict.same == (not verdict.causes)
    return " ".join(f"{cause.id}: {cause.text}" for cause in verdict.causes)


def small(image):
    return np.asarray(image.resize((SIDE, SIDE), Image.Resampling.BILINEAR))


@pytest.mark.thinned(2)
@pytest.mark.parametrize(
    ("choose", "expected"),
    [
        (
            lambda x: x.reshape(SIDE, SIDE, 3).argmax(2),
            "output_layout: The program takes the best class from",
        ),
        (lambda x: x.argmax(1), "output_layout: The program takes the argmax along axis 2"),
        (lambda x: x.argmin(0), "score_transform"),
        (lambda x: x[1:].argmax(0), "class_missing"),
    ],
)
def test_a_class_that_is_chosen_wrongly(folder, choose, expected):
    def program(image):
        classes = Image.fromarray(choose(np.moveaxis(small(image), 2, 0).copy()).astype(np.uint8))
        return {"class_map": np.asarray(classes.resize(image.size, Image.Resampling.NEAREST)).tolist()}

    graph = f"(float[1, 3, {SIDE}, {SIDE}] x) => (float[1, 3, {SIDE}, {SIDE}] out) {{ out = Identity(x) }}"
    assert causes(folder, graph, program, decoder="segmentation").startswith(expected)


def test_a_first_class_that_never_wins_is_not_left_out(folder):
    def program(image):
        classes = Image.fromarray((small(image)[..., 1:].argmax(2) + 1).astype(np.uint8))
        return {"class_map": np.asarray(classes.resize(image.size, Image.Resampling.NEAREST)).tolist()}

    graph = f"""(float[1, 3, {SIDE}, {SIDE}] x) => (float[1, 3, {SIDE}, {SIDE}] out)
    <float[3, 1, 1] bias = {{-9, 0, 0}}> {{ out = Add(x, bias) }}"""
    assert not causes(folder, graph, program, decoder="segmentation")


def first_bytes(pixels):
    return pixels.ravel()[: pixels.size // 3].reshape(pixels.shape[:2])


@pytest.mark.thinned(2)
@pytest.mark.parametrize(
    ("gray", "expected"),
    [
        (lambda x: small(Image.fromarray(first_bytes(np.asarray(x)))), "input_layout"),
        (lambda x: first_bytes(small(x)), "input_layout"),
        (lambda x: small(x)[..., 2], "colour_transform: The program gives the model the blue channel alone"),
        (lambda x: small(x) @ [0.114, 0.587, 0.299], "channel_order"),
        (lambda x: small(x.convert("L")), ""),
    ],
)
def test_gray_that_is_made_wrongly(folder, gray, expected):
    weights = np.random.default_rng(0).normal(0, 0.3, (SIDE * SIDE, CLASSES)).round(3)
    graph = f"""(float[1, 1, {SIDE}, {SIDE}] x) => (float[1, {CLASSES}] logits)
    <float[{SIDE * SIDE}, {CLASSES}] w = {{{", ".join(map(str, weights.ravel()))}}}> {{
        flat = Flatten(x)
        logits = MatMul(flat, w)
    }}"""

    def program(image):
        return {"probabilities": softmax(gray(image).ravel() / 255 @ weights).tolist()}

    found = causes(folder, graph, program, channels="gray")
    assert found.startswith(expected) if expected else not found


@pytest.mark.parametrize(
    ("cause", "answers"), [("nms_order", {(0.9, 0.7), (0.7, 0.4)}), ("nms_across_classes", {(0.9, 0.4)})]
)
def test_other_ways_to_suppress(cause, answers):
    found = samesight.Detections([[0, 0, 9, 9]] * 3, [0.9, 0.7, 0.4], [0, 1, 0])
    trials = [each for each in readings.of_detections(None, Settings(), found) if each.id == cause]
    kept = {tuple(x.reading(lambda *_: found, {}, None, Settings()).scores.round(2).tolist()) for x in trials}
    assert kept == answers


def test_bytes_with_the_other_sign():
    outputs = {"scores": np.array([0, 1, 127, 128, 255], np.float32) / 256}
    [trial] = (each for each in readings.of_outputs(outputs) if "other sign" in each.deed)
    read = trial.reading(lambda own, *_: own, outputs, None, Settings())["scores"]
    assert (256 * read - 128).tolist() == [128, 129, 255, 0, 127]


@pytest.mark.parametrize("count", [1, 3])
def test_a_row_goes_to_the_anchor_that_the_program_takes_for_it(count):
    size = Size(64, 32)
    anchors = [
        (stride, n, *cell)
        for stride in (8, 16, 32)
        for n in range(count)
        for cell in level(size, stride).tolist()
    ]
    theirs = sorted(anchors, key=lambda x: (-x[0], x[2], x[3], x[1]))
    example = samesight.Detections([[0, 0, 1, 1]], [1], [0])
    *_, trial = (
        each
        for each in readings.of_detections("yolox" if count == 1 else "yolov5-cells", Settings(), example)
        if each.id == "anchor_order"
    )
    table = {"rows": np.array(theirs)[None]}
    moved = trial.reading(lambda outputs, *_: outputs, table, Placement(size, size, size), Settings())
    assert moved["rows"][0].tolist() == [*map(list, anchors)]
