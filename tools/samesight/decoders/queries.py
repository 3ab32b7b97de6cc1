"""DETR and its descendants: logits (1, Q, C), and boxes (1, Q, 4) as centre and size in fractions of the input."""

import numpy as np

from samesight.base.arrays import Array
from samesight.decoders import yolo_tables
from samesight.decoders.base import DETECTORS, Decoder, Outputs
from samesight.decoders.cells import LIST_LENGTH
from samesight.decoders.scores import are_scores, best_first, class_ids, sigmoid, softmax
from samesight.decoders.yolo import beside_the_list
from samesight.inputs.geometry import Placement
from samesight.inputs.settings import Settings
from samesight.tasks.detections.boxes import from_centres
from samesight.tasks.detections.result import Detections

_FEWEST_QUERIES, _MOST_QUERIES = 50, 1000


def _split(outputs: Outputs) -> tuple[Array, Array] | None:
    named = [outputs[key] for key in ("logits", "pred_logits", "pred_boxes") if key in outputs]
    pair = (
        named if len(named) == 2 else [outputs[key] for key in sorted(outputs, key=lambda key: "box" in key)]
    )
    if len(pair) != 2 or any(values.ndim != 3 or len(values) != 1 or not values.size for values in pair):
        return None
    logits, boxes = pair if pair[1].shape[2] == 4 else pair[::-1]
    return (logits[0], boxes[0]) if boxes.shape == (*logits.shape[:2], 4) else None


def _read(outputs: Outputs, placement: Placement) -> tuple[Array, Array]:
    pair = _split(outputs)
    assert pair is not None
    logits, boxes = pair
    return logits, placement.boxes_to_image(
        from_centres(boxes.astype(np.float64)) * np.tile(placement.input, 2)
    )


def fits(outputs: Outputs) -> bool:
    return _split(outputs) is not None


def scored_by_sigmoid(outputs: Outputs) -> bool:
    """Most queries find nothing. With a softmax they pick the last class; with a sigmoid, every logit is low."""
    pair = _split(outputs)
    assert pair is not None
    logits = pair[0]
    return logits.shape[1] == 1 or bool(
        np.mean(logits.max(axis=1) < 0) > 0.5 > np.mean(logits.argmax(axis=1) == logits.shape[1] - 1)
    )


def decode_softmax(outputs: Outputs, placement: Placement, settings: Settings) -> Detections:
    logits, boxes = _read(outputs, placement)
    probabilities = softmax(logits)[:, :-1]
    scores = probabilities.max(axis=1)
    rows = best_first(scores)
    return Detections(boxes[rows], scores[rows], probabilities[rows].argmax(axis=1))


def decode_sigmoid(outputs: Outputs, placement: Placement, settings: Settings) -> Detections:
    logits, boxes = _read(outputs, placement)
    scores = sigmoid(logits).ravel()
    best = best_first(scores, settings.max_detections)
    rows, classes = np.divmod(best, logits.shape[1])
    return Detections(boxes[rows], scores[best], classes)


def _has_logits(outputs: Outputs) -> bool:
    """Anchors' scores and boxes have the same shapes, but are probabilities, or no fractions."""
    pair = _split(outputs)
    return (
        pair is not None
        and bool(are_scores(pair[1]).all())
        and not (are_scores(pair[0]).all() and np.isfinite(pair[0]).all())
    )


def _is_table(outputs: Outputs, placement: Placement, _: Settings) -> bool:
    """Ultralytics' RT-DETR: centre and size in fractions, and then a score and a class, or a score for each class."""
    if not yolo_tables.fits(outputs):
        return False
    table = np.nan_to_num(yolo_tables.split(outputs, placement.input)[0])
    if (
        not _FEWEST_QUERIES <= len(table) <= _MOST_QUERIES
        or (
            len(table) != LIST_LENGTH
            and yolo_tables.grid_family([(1, *table.shape)], placement.input) == "yolov5"
        )
        or not are_scores(table[:, : 5 if _has_classes(table) else None]).all()
    ):
        return False
    are_corners = (table[:, 2:4] >= table[:, :2]).all()
    return bool(
        not are_corners
        and (np.abs(np.median(table[:, :2], axis=0) - 0.5) < 0.4).all()
        and np.median(table[:, 4]) < 0.25
    )


def _has_classes(table: Array) -> bool:
    return table.shape[1] == 6 and not (table[:, 5] % 1 > 0).any()


def _decode_table(outputs: Outputs, placement: Placement, settings: Settings) -> Detections:
    table = yolo_tables.split(outputs, placement.input)[0].astype(np.float64)
    if _has_classes(table):
        scores, classes = table[:, 4], class_ids(table[:, 5])
    else:
        scores, classes = table[:, 4:].max(axis=1), table[:, 4:].argmax(axis=1)
    rows = best_first(scores, settings.max_detections)
    boxes = placement.boxes_to_image(from_centres(table[rows, :4]) * np.tile(placement.input, 2))
    return Detections(boxes, scores[rows], classes[rows])


SIGMOID = Decoder(
    fits, decode_sigmoid, lambda outputs, *_: _has_logits(outputs) and scored_by_sigmoid(outputs)
)
SOFTMAX = Decoder(
    fits, decode_softmax, lambda outputs, *_: _has_logits(outputs) and not scored_by_sigmoid(outputs)
)
RTDETR = Decoder(yolo_tables.fits, _decode_table, _is_table, DETECTORS, beside_the_list)
