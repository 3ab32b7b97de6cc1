"""Lists of a fixed length with their count, as TensorRT's EfficientNMS and Caffe's DetectionOutput give them."""

from collections.abc import Mapping

import numpy as np

from samesight.base.arrays import Array
from samesight.decoders.base import DETECTORS, Decoder, shown_whole
from samesight.decoders.scores import best_first, class_ids
from samesight.inputs.geometry import Placement
from samesight.inputs.settings import Settings
from samesight.tasks.detections.result import Detections

_CAFFE_COLUMNS = 7


def _efficient_nms(outputs: Mapping[str, Array]) -> tuple[Array, Array, Array] | None:
    """A count (1, 1), corners in the input's pixels (1, N, 4), scores (1, N) and classes (1, N), in any order."""
    whole = sorted((values for values in outputs.values() if values.dtype.kind in "iu"), key=np.size)
    real = sorted((values for values in outputs.values() if values.dtype.kind == "f"), key=np.size)
    if (len(outputs), len(whole), len(real)) != (4, 2, 2):
        return None
    (count, classes), (scores, boxes) = whole, real
    if (count.size, classes.shape, boxes.shape) != (
        1,
        (1, scores.size),
        (*scores.shape, 4),
    ) or boxes.ndim != 3:
        return None
    kept = slice(max(int(count.item()), 0))
    return boxes[0, kept], scores[0, kept], classes[0, kept]


def fits_efficient_nms(outputs: Mapping[str, Array]) -> bool:
    return _efficient_nms(outputs) is not None


def decode_efficient_nms(
    outputs: Mapping[str, Array], placement: Placement, settings: Settings
) -> Detections:
    found = _efficient_nms(outputs)
    assert found is not None
    return _detections(*found, placement)


def fits_caffe(outputs: Mapping[str, Array]) -> bool:
    """(1, 1, N, 7): image, class, score, and corners in fractions of the input."""
    shapes = [values.shape for values in outputs.values()]
    return (
        len(shapes) == 1 and len(shapes[0]) == 4 and (*shapes[0][:2], shapes[0][3]) == (1, 1, _CAFFE_COLUMNS)
    )


def decode_caffe(outputs: Mapping[str, Array], placement: Placement, settings: Settings) -> Detections:
    [table] = outputs.values()
    rows = table[0, 0][~(table[0, 0, :, 0] < 0)].astype(np.float64)
    return _detections(
        rows[:, 3:] * np.tile(placement.input, 2), rows[:, 2], class_ids(rows[:, 1]), placement
    )


def _detections(boxes: Array, scores: Array, classes: Array, placement: Placement) -> Detections:
    best = best_first(scores)
    return Detections(
        placement.boxes_to_image(boxes[best].astype(np.float64), clip=True), scores[best], classes[best]
    )


def _is_caffe(outputs: Mapping[str, Array], *_: object) -> bool:
    return fits_caffe(outputs) and all(
        not (x[..., :2] % 1 > 0).any() and x[..., 0].max(initial=0) <= 0 for x in outputs.values()
    )


EFFICIENT_NMS = Decoder(
    fits_efficient_nms,
    decode_efficient_nms,
    lambda outputs, *_: fits_efficient_nms(outputs),
    DETECTORS,
    shown_whole,
)
CAFFE = Decoder(fits_caffe, decode_caffe, _is_caffe, DETECTORS, shown_whole)
