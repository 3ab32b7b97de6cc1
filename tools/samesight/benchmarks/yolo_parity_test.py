"""The parity check's small twin: toy exports, and predictions written with torch's and torchvision's operators."""

import json

import numpy as np
import onnx
import pytest
import torch
from torch.nn import functional as F
from torchvision.ops import batched_nms, box_convert, clip_boxes_to_image

import samesight
from samesight.benchmarks import decoding_share, makers_parity
from samesight.benchmarks.yolo_parity import measure
from samesight.testing import toy_yolo
from testkit.toy_images import write_images

# Each fits the input without resizing, which preprocess_test.py covers, and the odd ones are padded unevenly.
SIZES = [(64, 64), (64, 41), (37, 64), (64, 48), (50, 64), (64, 57), (44, 64), (64, 33)]
NAMES = {0: "cat", 1: "dog", 2: "cup"}
EXPORTS = {
    "v5": (toy_yolo.v5_with_masks, {}),
    "v8": (toy_yolo.v8_with_masks, {"task": "segment"}),
    "end2end": (toy_yolo.end_to_end_with_masks, {"task": "segment", "end2end": "True"}),
}


def rows_of(layout, table):
    """Corners, score, class and the mix of prototypes, for each detection that is kept."""
    if layout == "end2end":
        return table[table[:, 4] > 0.05]
    table = table.T if layout == "v8" else table
    scores, classes = (table[:, 4:7] if layout == "v8" else table[:, 4:5] * table[:, 5:8]).max(1)
    boxes = box_convert(table[:, :4], "cxcywh", "xyxy")
    kept = batched_nms(boxes, scores, classes, 0.7 if layout == "v8" else 0.45)
    return torch.column_stack([boxes, scores, classes, table[:, -2:]])[kept[scores[kept] > 0.05]]


@torch.no_grad()
def predict(layout, model, path):
    image = torch.from_numpy(samesight.load_image(path)).permute(2, 0, 1)
    height, width = image.shape[1:]
    left, top = (64 - width) // 2, (64 - height) // 2
    table, prototypes = model(
        F.pad(image, (left, 64 - width - left, top, 64 - height - top), value=114)[None] / 255
    )
    rows = rows_of(layout, table[0])
    rows[:, :4] = clip_boxes_to_image(rows[:, :4] - torch.tensor([left, top] * 2), (height, width))
    logits = F.interpolate(torch.einsum("nm,bmhw->bnhw", rows[:, 6:], prototypes), (64, 64), mode="bilinear")
    x0, y0, x1, y1 = rows[:, :4].T[..., None, None]
    xs, ys = torch.arange(width), torch.arange(height)[:, None]
    inside = (xs >= x0) & (xs < x1) & (ys >= y0) & (ys < y1)
    return rows[:, :6].numpy(), ((logits[0, :, top : top + height, left : left + width] > 0) & inside).numpy()


@pytest.mark.parametrize("layout", EXPORTS)
def test_an_export_is_read_as_plain_torch_reads_it_and_a_shift_fails_the_check(tmp_path, layout):
    build, metadata = EXPORTS[layout]
    torch.manual_seed(0)
    model, export = build().eval(), tmp_path / "toy.onnx"
    proto = torch.onnx.export(model, (torch.zeros(1, 3, 64, 64),), verbose=False).model_proto
    onnx.helper.set_model_props(proto, {"stride": "32", "names": str(NAMES), **metadata})
    onnx.save(proto, export)
    export.with_suffix(".json").write_text(json.dumps(NAMES))
    arrays = {}
    for key, path in enumerate(write_images(tmp_path, SIZES)):
        arrays[f"{key}.boxes"], arrays[f"{key}.masks"] = predict(layout, model, path)
    np.savez(export.with_suffix(".npz"), **arrays)
    parity = measure(export, tmp_path)
    assert parity.holds, parity
    assert parity.mask_iou > 0.999

    arrays["3.boxes"][0, 0] += 0.5
    np.savez(export.with_suffix(".npz"), **arrays)
    assert not measure(export, tmp_path).holds


def test_the_makers_parity_counts_what_both_sides_have():
    rows = np.array(
        [[0, 0, 10, 10, 0.9, 1, 3, 4], [20, 0, 30, 10, 0.5, 0, 25, 4], [0, 0, 5, 5, 0.1, 0, 1, 1]]
    )
    found = samesight.Detections(rows[:2, :4], rows[:2, 4], rows[:2, 5], keypoints=rows[:2, None, 6:])
    ours = samesight.Results(by_image={0: found})
    assert makers_parity.measure({0: rows}, ours) == (2, 2, 2, 0)
    for column in (0, 4, 5, 7):
        assert not makers_parity.measure({0: rows + 2 * np.eye(8)[column]}, ours).holds


def test_the_share_of_decoding_is_measured_on_checked_results(tmp_path):
    torch.manual_seed(0)
    torch.onnx.export(
        toy_yolo.V8().eval(), (torch.zeros(1, 3, 64, 64),), tmp_path / "toy.onnx", verbose=False
    )
    write_images(tmp_path, SIZES)
    assert min(decoding_share.measure(tmp_path / "toy.onnx", tmp_path, "onnxruntime", 1)) > 0
