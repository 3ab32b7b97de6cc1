"""SSD's DetectionOutput, from standard operators and with an output of fixed shape."""

import numpy as np

from samesight import SamesightError
from trt.caffe.layers.call import Call
from trt.caffe.layers.suppression import survivors
from trt.caffe.prototxt import Block
from trt.importing.arithmetic import as_float, clip, elementwise, take_along, top_indices
from trt.importing.layout import concatenate, cut_axis, pad, reshape, transpose
from trt.importing.values import Array, Value, constant, integers, node

# Below every score, and finite in half precision.
_LOWEST = -60_000.0
_EMPTY_ROW = (-1, 0, 0, 0, 0, 0, 0)


def detection_output(call: Call) -> Value:
    """(batch, 1, keep_top_k, 7): rows of image, class, score, x0, y0, x1, y1, the best first."""
    settings, suppression = call.settings, call.settings.block("nms_param")
    settings.ignore("save_output_param", "visualize", "visualize_threshold", "save_file")
    # A fourth bottom is the image, for drawing on.
    offsets, confidences, priors = call.expect_bottoms(3, 4)[:3]
    if priors.array is None or priors.shape[:2] != (1, 2):
        raise SamesightError("its third bottom does not come from PriorBox layers. Correct the bottoms.")
    if suppression.number("eta", 1) != 1:
        raise SamesightError("adaptive suppression is not supported. Remove eta.")
    corners, variances = priors.array.reshape(2, -1, 1, 4)
    batch, prior_count, class_count = offsets.shape[0], len(corners), settings.integer("num_classes", 0)
    boxes_per_prior = 1 if settings.flag("share_location", True) else class_count
    scores = transpose(reshape(confidences, (batch, prior_count, class_count)), (0, 2, 1))
    boxes = _decode(reshape(offsets, (batch, prior_count, boxes_per_prior, 4)), corners, variances, settings)
    # OpenCV's addition, which its face detector uses.
    if settings.flag("clip", False):
        boxes = clip(boxes, 0, 1)
    classes = np.setdiff1d(np.arange(class_count), settings.integer("background_label_id", 0))

    scores = node("Gather", [scores, integers(classes)], (batch, len(classes), prior_count), axis=1)
    top_k = suppression.integer("top_k", -1)
    candidates = top_indices(scores, 2, prior_count if top_k < 0 else min(top_k, prior_count))
    scores = take_along(scores, candidates, 2)
    if boxes_per_prior > 1:
        firsts = node("Mul", [candidates, integers(boxes_per_prior)], candidates.shape)
        candidates = node("Add", [firsts, integers(classes[:, None])], candidates.shape)
    boxes = _take_rows(reshape(boxes, (batch, -1, 4)), reshape(candidates, (batch, -1)))

    eligible = as_float(elementwise("Greater", scores, settings.number("confidence_threshold", _LOWEST)))
    kept = survivors(
        reshape(boxes, (*scores.shape, 4)),
        reshape(eligible, (batch, len(classes), 1, -1)),
        suppression.number("nms_threshold", 0.3),
    )
    labels = constant(np.repeat(classes, scores.shape[2]))
    scores, kept = reshape(scores, (batch, -1)), reshape(kept, (batch, -1))
    return _best_rows(labels, scores, boxes, kept, settings.integer("keep_top_k", -1))


def _decode(offsets: Value, corners: Array, variances: Array, settings: Block) -> Value:
    code = settings.choice("code_type", {1: "CORNER", 2: "CENTER_SIZE", 3: "CORNER_SIZE"}, "CORNER")
    if not settings.flag("variance_encoded_in_target", False):
        offsets = elementwise("Mul", offsets, constant(variances))
    sizes = corners[..., 2:] - corners[..., :2]
    if code == "CORNER_SIZE":
        offsets = elementwise("Mul", offsets, constant(np.tile(sizes, 2)))
    if code != "CENTER_SIZE":
        return elementwise("Add", offsets, constant(corners))
    shifts = elementwise("Mul", cut_axis(offsets, 3, 0, 2), constant(sizes))
    centres = elementwise("Add", shifts, constant(corners[..., :2] + sizes / 2))
    halves = elementwise("Mul", elementwise("Exp", cut_axis(offsets, 3, 2, 4)), constant(sizes / 2))
    return concatenate([elementwise("Sub", centres, halves), elementwise("Add", centres, halves)], 3)


def _best_rows(labels: Value, scores: Value, boxes: Value, kept: Value, keep_top_k: int) -> Value:
    batch, available = scores.shape
    count = available if keep_top_k < 0 else keep_top_k
    ranked = elementwise("Where", elementwise("Greater", kept, 0.5), scores, _LOWEST)
    best = top_indices(ranked, 1, min(count, available))
    valid = take_along(kept, best, 1)
    images = node("Expand", [_image_numbers(scores), node("Shape", [best], (2,))], best.shape)
    columns = [images, node("Gather", [labels, best], best.shape), take_along(scores, best, 1)]
    rows = concatenate([*(reshape(column, (batch, -1, 1)) for column in columns), _take_rows(boxes, best)], 2)
    margins = (0, 0, 0), (0, max(count - available, 0), 0)
    is_valid = elementwise("Greater", pad(reshape(valid, (batch, -1, 1)), *margins), 0.5)
    return reshape(
        elementwise("Where", is_valid, pad(rows, *margins), constant(_EMPTY_ROW)), (batch, 1, count, 7)
    )


def _image_numbers(x: Value) -> Value:
    batch = node("Gather", [node("Shape", [x], (x.rank,)), integers(0)], ())
    return reshape(as_float(node("Range", [integers(0), batch, integers(1)], x.shape[:1])), (-1, 1))


def _take_rows(boxes: Value, indices: Value) -> Value:
    """boxes: (batch, any, 4). indices: (batch, count)."""
    columns = reshape(indices, (*indices.shape, 1))
    return take_along(boxes, node("Expand", [columns, integers([1, 1, 4])], (*indices.shape, 4)), 1)
