"""DETR and its descendants: logits (1, Q, C), and boxes (1, Q, 4) as centre and size in fractions of the input."""

from collections.abc import Mapping

import numpy as np

from samesight.base.arrays import Array
from samesight.decoders.base import Decoder
from samesight.decoders.scores import best_first, sigmoid, softmax
from samesight.inputs.geometry import Placement
from samesight.inputs.settings import Settings
from samesight.tasks.detections.boxes import from_centres
from samesight.tasks.detections.result import Detections


def _split(outputs: Mapping[str, Array]) -> tuple[Array, Array] | None:
    named = [outputs[key] for key in ("logits", "pred_logits", "pred_boxes") if key in outputs]
    pair = (
        named if len(named) == 2 else [outputs[key] for key in sorted(outputs, key=lambda key: "box" in key)]
    )
    if len(pair) != 2 or any(values.ndim != 3 or len(values) != 1 or not values.size for values in pair):
        return None
    logits, boxes = pair if pair[1].shape[2] == 4 else pair[::-1]
    return (logits[0], boxes[0]) if boxes.shape == (*logits.shape[:2], 4) else None


def _read(outputs: Mapping[str, Array], placement: Placement) -> tuple[Array, Array]:
    pair = _split(outputs)
    assert pair is not None
    logits, boxes = pair
    return logits, placement.boxes_to_image(
        from_centres(boxes.astype(np.float64)) * np.tile(placement.input, 2)
    )


def fits(outputs: Mapping[str, Array]) -> bool:
    return _split(outputs) is not None


def scored_by_sigmoid(outputs: Mapping[str, Array]) -> bool:
    """Most queries find nothing. With a softmax they pick the last class; with a sigmoid, every logit is low."""
    pair = _split(outputs)
    assert pair is not None
    logits = pair[0]
    return logits.shape[1] == 1 or bool(
        np.mean(logits.max(axis=1) < 0) > 0.5 > np.mean(logits.argmax(axis=1) == logits.shape[1] - 1)
    )


def decode_softmax(outputs: Mapping[str, Array], placement: Placement, settings: Settings) -> Detections:
    logits, boxes = _read(outputs, placement)
    probabilities = softmax(logits)[:, :-1]
    scores = probabilities.max(axis=1)
    rows = best_first(scores)
    return Detections(boxes[rows], scores[rows], probabilities[rows].argmax(axis=1))


def decode_sigmoid(outputs: Mapping[str, Array], placement: Placement, settings: Settings) -> Detections:
    logits, boxes = _read(outputs, placement)
    scores = sigmoid(logits).ravel()
    best = best_first(scores, settings.max_detections)
    rows, classes = np.divmod(best, logits.shape[1])
    return Detections(boxes[rows], scores[best], classes)


SIGMOID = Decoder(fits, decode_sigmoid, lambda outputs, *_: fits(outputs) and scored_by_sigmoid(outputs))
SOFTMAX = Decoder(fits, decode_softmax, lambda outputs, *_: fits(outputs) and not scored_by_sigmoid(outputs))
