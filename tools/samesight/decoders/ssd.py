"""The four outputs of TFLite's SSD post-processing. Boxes are ymin, xmin, ymax, xmax in fractions of the input."""

from collections.abc import Mapping, Sequence

import numpy as np

from samesight.base.arrays import Array
from samesight.decoders.base import DETECTORS, Decoder, shown_whole
from samesight.decoders.scores import are_fractions, are_scores, best_first, class_ids
from samesight.inputs.geometry import Placement
from samesight.inputs.settings import Settings
from samesight.tasks.detections.result import Detections

# The places of boxes, classes, scores and count: TensorFlow 1's, TensorFlow 2's, and those of the names in the
# latter's signature. The boxes' place tells them apart.
_ORDERS = ((0, 1, 2, 3), (1, 3, 0, 2), (3, 2, 1, 0))


def order_of(sizes: Sequence[int]) -> tuple[int, ...] | None:
    for order in _ORDERS if len(sizes) == 4 else ():
        boxes, classes, scores, count = (sizes[place] for place in order)
        if (boxes, classes, count) == (4 * scores, scores, 1):
            return order
    return None


def rows(outputs: Sequence[Array]) -> tuple[Array, Array, Array]:
    """The boxes, as x, y, x, y, with the scores and classes. The padding after the count is left out."""
    order = order_of([values.size for values in outputs])
    assert order is not None
    boxes, classes, scores, count = (outputs[place].ravel() for place in order)
    kept = slice(max(round(float(class_ids(count)[0])), 0))
    return boxes.reshape(-1, 4)[kept, [1, 0, 3, 2]], scores[kept], class_ids(classes[kept]).round()


def fits(outputs: Mapping[str, Array]) -> bool:
    return order_of([values.size for values in outputs.values()]) is not None


def decode(outputs: Mapping[str, Array], placement: Placement, settings: Settings) -> Detections:
    boxes, scores, classes = rows(list(outputs.values()))
    best = best_first(scores)
    in_pixels = boxes[best].astype(np.float64) * np.tile(placement.input, 2)
    return Detections(placement.boxes_to_image(in_pixels, clip=True), scores[best], classes[best])


def _recognises(outputs: Mapping[str, Array], *_: object) -> bool:
    """TensorRT's NMS has the same sizes, but gives its count and classes as integers."""
    if not fits(outputs) or any(values.dtype.kind != "f" for values in outputs.values()):
        return False
    boxes, scores, _classes = rows(list(outputs.values()))
    return bool(are_scores(scores).all()) and are_fractions(boxes)


DECODER = Decoder(fits, decode, _recognises, DETECTORS, shown_whole)
