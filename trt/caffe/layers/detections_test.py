"""SSD's PriorBox and DetectionOutput."""

import numpy as np
import pytest

from samesight import SamesightError
from trt.caffe.importer import import_caffe
from trt.fixtures import caffe_reference as reference
from trt.fixtures.caffe_files import CaffeWriter
from trt.fixtures.imported import noise, run, signature

VARIANCES = [0.1, 0.1, 0.2, 0.2]
EMPTY = [-1, 0, 0, 0, 0, 0, 0]


@pytest.mark.parametrize(
    ("fields", "image", "steps", "offset"),
    [
        ("", (30, 40), (10, 20), 0.5),
        ("step: 8 offset: 0 img_size: 50", (50, 50), (8, 8), 0),
        ("step_h: 3 step_w: 5 img_h: 20 img_w: 10 clip: true", (20, 10), (3, 5), 0.5),
    ],
)
def test_prior_box(tmp_path, fields, image, steps, offset):
    net = CaffeWriter(features=(1, 1, 3, 2), data=(1, 3, 30, 40))
    sizes = "min_size: 8.9 max_size: 18 aspect_ratio: [4, 0.25, 1]"
    net.add("PriorBox", "y", ["features", "data"], f"prior_box_param {{ {sizes} {fields} }}")
    result = run(import_caffe(*net.write(tmp_path, "net")), noise(2, 1, 3, 2), noise(2, 3, 30, 40))["y"]
    corners = reference.prior_corners((3, 2), image, [(8, 8), (12, 12), (16, 4), (4, 16)], steps, offset)
    corners = corners.clip(0, 1) if "clip" in fields else corners
    np.testing.assert_allclose(result, [[corners.ravel(), np.full(corners.size, 0.1)]], atol=1e-6)


def detector(folder, grid, classes, boxes_per_prior, fields):
    count = grid[0] * grid[1]
    net = CaffeWriter(data=(1, 1, *grid), loc=(1, count * boxes_per_prior * 4), conf=(1, count * classes))
    net.add(
        "PriorBox", "priors", ["data", "data"], f"prior_box_param {{ min_size: 4 variance: {VARIANCES} }}"
    )
    settings = f"detection_output_param {{ num_classes: {classes} {fields} }}"
    net.add("DetectionOutput", "y", ["loc", "conf", "priors"], settings)
    return import_caffe(*net.write(folder, "net"))


@pytest.mark.parametrize("code", ["CORNER", "CENTER_SIZE", "CORNER_SIZE"])
@pytest.mark.parametrize(
    ("shared", "encoded", "background", "top_k", "keep_top_k", "rows"),
    [(True, False, 0, 12, 8, 8), (False, False, 1, 5, 40, 40), (True, True, -1, -1, -1, 90)],
)
def test_detection_output(tmp_path, code, shared, encoded, background, top_k, keep_top_k, rows):
    fields = f"""code_type: {code} share_location: {shared} variance_encoded_in_target: {encoded}
        background_label_id: {background} keep_top_k: {keep_top_k} confidence_threshold: 0.2
        nms_param {{ nms_threshold: 0.35 top_k: {top_k} }} save_output_param {{ output_format: "VOC" }}"""
    model = detector(tmp_path, (5, 6), 3, 1 if shared else 3, fields)
    assert signature(model)[1] == {"y": ["batch", 1, rows, 7]}
    offsets, scores = noise(3, 30, 1 if shared else 3, 4) / 2, noise(3, 30, 3)
    scores[1] = 0
    result = run(model, noise(3, 1, 5, 6), offsets.reshape(3, -1), scores.reshape(3, -1))["y"]

    priors = reference.prior_corners((5, 6), (5, 6), [(4, 4)], (1, 1), 0.5)
    for image in range(3):
        found = []
        for label in {0, 1, 2} - {background}:
            scaled = offsets[image, :, 0 if shared else label] * (1 if encoded else np.array(VARIANCES))
            boxes = [
                reference.decode(prior, offset, code) for prior, offset in zip(priors, scaled, strict=True)
            ]
            kept = reference.suppress(boxes, scores[image, :, label], 0.2, 0.35, top_k if top_k > 0 else None)
            found += [[image, label, scores[image, index, label], *boxes[index]] for index in kept]
        expected = (sorted(found, key=lambda row: -row[2]) + [EMPTY] * rows)[:rows]
        np.testing.assert_allclose(result[image, 0], expected, atol=1e-5)


def test_opencvs_clip(tmp_path):
    model = detector(tmp_path, (1, 1), 2, 1, "clip: 1")
    rows = run(model, noise(1, 1, 1, 1), np.zeros((1, 4)), np.ones((1, 2)))["y"]
    assert rows.tolist() == [[[[0, 1, 1, 0, 0, 1, 1]]]]


def test_every_other_box_of_a_long_chain_survives(tmp_path):
    model = detector(tmp_path, (1, 41), 2, 1, "keep_top_k: 30 nms_param { nms_threshold: 0.5 }")
    scores = np.linspace(1, 0.5, 41).repeat(2)
    rows = run(model, noise(1, 1, 1, 41), np.zeros((1, 164)), scores[None])["y"][0, 0]
    np.testing.assert_allclose(rows[:, 2], [*scores[::4], *[0] * 9], atol=1e-6)


@pytest.mark.parametrize(
    ("fields", "message"), [("nms_param { eta: 0.9 }", "Remove eta"), ("", "lower top_k")]
)
def test_what_cannot_be_done_is_refused(tmp_path, fields, message):
    with pytest.raises(SamesightError, match=message):
        detector(tmp_path, (100, 100), 2, 1, fields)
