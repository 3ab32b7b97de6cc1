"""The user's own function as a decoder."""

import inspect
from functools import partial
from typing import Any

import numpy as np

from samesight.base.arrays import as_array
from samesight.base.errors import SamesightError, explained, located
from samesight.core.results import Result
from samesight.decoders.base import Decoder, Outputs
from samesight.decoders.suppression import USUAL_NMS_IOU, best_classes, suppressed
from samesight.inputs.geometry import Placement
from samesight.inputs.settings import Settings
from samesight.inputs.user_function import UserFunction
from samesight.tasks.coercion import as_results
from samesight.tasks.detections.result import Detections
from samesight.tasks.keypoints.result import Keypoints


def user_decoder(own: UserFunction) -> Decoder:
    return Decoder(bool, partial(_decode, own))


def _decode(own: UserFunction, outputs: Outputs, placement: Placement, settings: Settings) -> Result:
    """A function that does not ask for the placement cannot know the image, and so answers in the input's pixels."""
    required = (
        each for each in inspect.signature(own.function).parameters.values() if each.default is each.empty
    )
    taken = sum(each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD) for each in required) or 1
    with explained(f"{own} failed", "It gets a dict of one image's outputs, by name."):
        # It may work in place, and the outputs are still to be compared.
        given = own.function(*({name: x.copy() for name, x in outputs.items()}, placement, settings)[:taken])
    frame = placement if taken == 1 else Placement(placement.image, placement.image, placement.image)
    with located(own):
        if isinstance(given, tuple) and len(given) == 2:
            return _suppressed(*given, frame, settings)
        result = Detections(*given) if isinstance(given, tuple) else _one(given)
    if isinstance(result, Keypoints):
        return Keypoints(frame.points_to_image(result.points))
    return _in_the_image(result, frame) if isinstance(result, Detections) and taken == 1 else result


def _one(given: Any) -> Result:
    if isinstance(given, list) or given is None:
        raise SamesightError(
            f"it gave a {type(given).__name__}. Return a result, or a tuple of boxes and class scores."
        )
    return next(iter(as_results([given], "its result").by_image.values()))


def _suppressed(boxes: Any, class_scores: Any, placement: Placement, settings: Settings) -> Detections:
    boxes, class_scores = (as_array(values, np.float64) for values in (boxes, class_scores))
    class_scores = class_scores[:, None] if class_scores.ndim == 1 else class_scores
    if class_scores.ndim != 2 or boxes.shape != (len(class_scores), 4):
        raise SamesightError(
            f"it gave {boxes.shape} and {class_scores.shape}. Give corners (N, 4) and scores (N, classes)."
        )
    found = best_classes(class_scores, settings)
    return suppressed(found, boxes[found.rows], placement, settings, USUAL_NMS_IOU)


def _in_the_image(found: Detections, placement: Placement) -> Detections:
    if found.masks:
        raise SamesightError(
            "masks must be of the image's size. Take `placement` as a second argument, and map them."
        )
    to_image = placement.rotated_to_image if found.boxes.shape[1] == 5 else placement.boxes_to_image
    points = None if found.keypoints is None else placement.points_to_image(found.keypoints)
    return Detections(to_image(found.boxes), found.scores, found.classes, keypoints=points)
