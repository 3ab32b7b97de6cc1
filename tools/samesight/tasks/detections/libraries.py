"""The result objects of Ultralytics, supervision and Detectron2, known by their attributes alone."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image

from samesight.base.arrays import Array, as_array
from samesight.base.errors import SamesightError
from samesight.core.results import Answer, Result
from samesight.tasks.classes.result import Classes
from samesight.tasks.detections.masks import encode
from samesight.tasks.detections.objects import rotated_from_corners
from samesight.tasks.detections.result import Detections
from samesight.tasks.segmentation.result import SegmentationMap


def is_library_result(value: Any) -> bool:
    return _is_ultralytics(value) or _is_supervision(value) or _instances(value) is not None


def from_library(value: Any) -> Answer:
    if _is_ultralytics(value):
        height, width = value.orig_shape
        names = value.names if isinstance(value.names, Mapping) else dict(enumerate(value.names or ()))
        return Answer(_from_ultralytics(value), labels=names, size=(int(width), int(height)))
    if _is_supervision(value):
        return _from_supervision(value)
    instances = _instances(value)
    height, width = instances.image_size
    return Answer(_from_detectron2(instances.get_fields()), size=(int(width), int(height)))


def _is_ultralytics(value: Any) -> bool:
    return all(hasattr(value, name) for name in ("orig_shape", "boxes", "probs", "names"))


def _is_supervision(value: Any) -> bool:
    return all(hasattr(value, name) for name in ("xyxy", "confidence", "class_id"))


def _instances(value: Any) -> Any:
    inner = value.get("instances") if isinstance(value, Mapping) else value
    return inner if hasattr(inner, "get_fields") and hasattr(inner, "image_size") else None


def _from_ultralytics(value: Any) -> Result:
    if value.probs is not None:
        return Classes(value.probs.data)
    if (semantic := getattr(value, "semantic_mask", None)) is not None:
        return SegmentationMap(as_array(semantic.data))
    oriented = getattr(value, "obb", None)
    if oriented is None and value.boxes is None:
        raise SamesightError(
            "these Results hold no boxes, classes or semantic mask. Return the array itself."
        )
    # A tracker puts its id between the box and the score.
    rows = as_array((value.boxes if oriented is None else oriented).data, np.float64)
    masks = points = None
    if value.masks is not None:
        masks = [encode(_in_the_image(as_array(mask), *value.orig_shape)) for mask in value.masks.data]
    if value.keypoints is not None and len(rows):
        points = value.keypoints.data
    return Detections(rows[:, : 4 if oriented is None else 5], rows[:, -2], rows[:, -1], masks, points)


def _in_the_image(mask: Array, height: int, width: int) -> Array:
    """Without `retina_masks`, a mask covers the network's input, in whose centre the image lies."""
    if mask.shape == (height, width):
        return np.asarray(mask > 0.5)
    gain = min(mask.shape[0] / height, mask.shape[1] / width)
    rows, columns = (max(round(side * gain), 1) for side in (height, width))
    top, left = (mask.shape[0] - rows) // 2, (mask.shape[1] - columns) // 2
    window = Image.fromarray(mask[top : top + rows, left : left + columns].astype(np.float32))
    return np.asarray(window.resize((width, height), Image.Resampling.BILINEAR)) > 0.5


def _from_supervision(value: Any) -> Answer:
    if not len(value.xyxy):
        return Answer(Detections([], [], []))
    if value.confidence is None:
        raise SamesightError("these Detections have no confidence. Give them the model's scores.")
    data = getattr(value, "data", None) or {}
    corners = data.get("xyxyxyxy")
    found = Detections(
        value.xyxy if corners is None else rotated_from_corners(as_array(corners, np.float64)),
        value.confidence,
        np.zeros(len(value.xyxy)) if value.class_id is None else value.class_id,
        getattr(value, "mask", None),
    )
    names = zip(found.classes.tolist(), map(str, data.get("class_name", ())), strict=False)
    return Answer(found, labels=dict(names))


def _from_detectron2(fields: Mapping[str, Any]) -> Detections:
    if lacking := {"pred_boxes", "scores", "pred_classes"} - fields.keys():
        raise SamesightError(f"these Instances have no {min(lacking)}. Return what the predictor gives.")
    boxes, masks = (getattr(x, "tensor", x) for x in (fields["pred_boxes"], fields.get("pred_masks")))
    boxes = as_array(boxes, np.float64)
    if masks is not None and len(masks.shape) == 4 and len(masks):
        raise SamesightError(
            "these Instances' masks are still those of the boxes. Apply detector_postprocess."
        )
    masks = fields.get("pred_masks_rle", masks)
    # Its angles are in degrees, anticlockwise.
    boxes = boxes * [1, 1, 1, 1, -np.pi / 180] if boxes.shape[1] == 5 else boxes
    return Detections(boxes, fields["scores"], fields["pred_classes"], masks, fields.get("pred_keypoints"))
