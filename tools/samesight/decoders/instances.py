"""Lists of detections as the big toolkits export them, with corners in the input's pixels or in fractions of it.

torchvision, RT-DETR, D-FINE:  boxes (N, 4), labels, scores, and perhaps masks and keypoints
Detectron2, traced:            the same without names, and last the input's height and width
mmdeploy:                      dets (N, 5) with the score last, or (N, 6) of rotated boxes; labels, and perhaps masks
YOLOv7 and others with NMS:    (N, 7) of image, corners, class and score; or (N, 6) of corners, score and class
PaddleDetection:               (N, 6) of class, score and corners, and the count
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from samesight.base.arrays import Array
from samesight.decoders.base import DETECTORS, Decoder, Outputs, beside
from samesight.decoders.cells import LIST_LENGTH, is_in_place
from samesight.decoders.scores import are_fractions, are_scores, best_first, class_ids
from samesight.decoders.suppression import YOLO_NMS_IOU, nms
from samesight.inputs.geometry import Placement, sample
from samesight.inputs.settings import Settings
from samesight.tasks.detections import masks
from samesight.tasks.detections.result import Detections, taken

# A mask head's own output is a small square over the box. torchvision pastes it into the whole input.
_LARGEST_BOX_MASK = 56


class _Instances(NamedTuple):
    boxes: Array
    labels: Array
    scores: Array
    masks: Array | None = None
    keypoints: Array | None = None


_Split = Callable[[Outputs], _Instances | None]


def _by_role(outputs: Outputs) -> dict[str, Array]:
    # The shortest name comes last and wins, as `scores` must over `keypoints_scores`.
    return {
        role: outputs[name]
        for name in sorted(outputs, key=len, reverse=True)
        if (role := _role(name.lower()))
    }


def _role(name: str) -> str | None:
    return next(
        (role for role in _Instances._fields if name.endswith(role)),
        "labels" if name.endswith("classes") else None,
    )


def _unbatched(arrays: list[Array]) -> list[Array]:
    batched = all(values.ndim > 1 and len(values) == 1 for values in arrays)
    return [values[0] for values in arrays] if batched else arrays


def _by_shape(arrays: list[Array]) -> dict[str, Array]:
    """For an export whose outputs have no names."""
    found: dict[str, Array] = {}
    for values in _unbatched(arrays):
        if values.ndim == 1:
            role = "scores" if values.dtype.kind == "f" else "labels"
        elif values.ndim == 2:
            role = "boxes"
        elif values.ndim == 3 and values.shape[2] == 3:
            role = "keypoints"
        else:
            role = "masks" if values.ndim == 3 or values.shape[1:2] == (1,) else ""
        found.setdefault(role, values)
    return {role: values for role, values in found.items() if role}


def _checked(found: dict[str, Array], widths: tuple[int, ...] = (4,)) -> _Instances | None:
    if not found.keys() >= {"boxes", "labels", "scores"}:
        return None
    split = _Instances(**dict(zip(found, _unbatched([*found.values()]), strict=True)))
    count = split.scores.size
    if not (
        split.labels.shape == split.scores.shape == (count,)
        and split.boxes.shape in [(count, n) for n in widths]
    ):
        return None
    extras = ((split.masks, (3, 4)), (split.keypoints, (3,)))
    return split if all(x is None or (x.ndim in ranks and len(x) == count) for x, ranks in extras) else None


def _of_torchvision(outputs: Outputs) -> _Instances | None:
    return _checked(_by_role(outputs)) or _checked(_by_shape([*outputs.values()]))


def _without_size(outputs: Outputs) -> Outputs:
    sizes = [name for name, values in outputs.items() if values.shape == (2,) and values.dtype.kind == "i"]
    # With two detections, their classes have that shape too.
    size = max(sizes, key=lambda name: outputs[name].min(), default=None)
    return {name: values for name, values in outputs.items() if name != size}


def _of_detectron2(outputs: Outputs) -> _Instances | None:
    others = _without_size(outputs)
    return _of_torchvision(others) if len(others) < len(outputs) else None


def _of_mmdeploy(outputs: Outputs) -> _Instances | None:
    found = _by_shape([*outputs.values()])
    table = found.get("boxes", np.empty(0))
    if len(outputs) != len(found) or table.shape[1:] not in ((5,), (6,)):
        return None
    # TensorRT may give the labels as floats, and a pose model has none.
    labels = found.get("labels", found.get("scores", np.zeros(len(table)) if "keypoints" in found else table))
    return _checked(found | {"boxes": table[:, :-1], "scores": table[:, -1], "labels": labels}, (4, 5))


def _of_paddle(outputs: Outputs) -> _Instances | None:
    table, *rest = sorted(outputs.values(), key=np.ndim, reverse=True) or [np.empty(0)]
    if (
        table.shape[1:] != (6,)
        or [(x.shape, x.dtype.kind) for x in rest] != [((1,), "i")]
        or (table[:, 0] % 1 > 0).any()
    ):
        return None
    return _Instances(table[:, 2:], table[:, 0], table[:, 1])


def _of_rows(outputs: Outputs) -> _Instances | None:
    table = next(iter(outputs.values()), np.empty(0))
    if len(outputs) != 1 or table.dtype.kind != "f" or table.shape[1:] not in ((6,), (7,)):
        return None
    is_v7 = table.shape[1] == 7
    return _Instances(table[:, 1:5] if is_v7 else table[:, :4], table[:, 5], table[:, 6 if is_v7 else 4])


def _are_rows(outputs: Outputs, *_: object) -> bool:
    """One row looks like a classifier's logits, but for its values."""
    found = _of_rows(outputs)
    if found is None or (found.labels % 1 > 0).any() or not are_scores(found.scores):
        return False
    return not len(found.boxes) or not (
        are_fractions(found.boxes) or (found.boxes[:, 2:] < found.boxes[:, :2]).all()
    )


def _is_count(name: str, values: Array) -> bool:
    return values.size == 1 and any(word in name.lower() for word in ("num", "count", "valid"))


def _in_pixels(boxes: Array, outputs: Outputs, placement: Placement) -> Array:
    if boxes.shape[1] == 5 or not are_fractions(boxes):
        return boxes.astype(np.float64)
    # TensorFlow's have y first.
    order = [1, 0, 3, 2] if any(name.startswith("detection_boxes") for name in outputs) else slice(4)
    return np.asarray(boxes[:, order].astype(np.float64) * np.tile(placement.input, 2))


def _decode(split: _Split, outputs: Outputs, placement: Placement, settings: Settings) -> Detections:
    found = split(outputs)
    assert found is not None
    counts = [
        max(int(class_ids(values).item()), 0) for name, values in outputs.items() if _is_count(name, values)
    ]
    rows, own = (
        best_first(found.scores[: min(counts, default=None)]),
        _in_pixels(found.boxes, outputs, placement),
    )
    if has_every_anchor := is_in_place(own, placement.input) and len(own) > LIST_LENGTH:
        rows = rows[
            nms(own[rows], found.labels[rows], settings.nms_iou or YOLO_NMS_IOU, settings.max_detections)
        ]
    own = own[rows]
    if own.shape[1] == 5:
        return Detections(placement.rotated_to_image(own), found.scores[rows], class_ids(found.labels[rows]))
    boxes = placement.boxes_to_image(own, clip=has_every_anchor or split is _of_detectron2)
    pasted = None
    if found.masks is not None:
        planes = found.masks[:, 0] if found.masks.ndim == 4 else found.masks
        pasted = [_paste(planes[row], box, placement) for row, box in zip(rows, boxes, strict=True)]
    points = None if found.keypoints is None else placement.points_to_image(found.keypoints[rows])
    result = Detections(boxes, found.scores[rows], class_ids(found.labels[rows]), pasted, points)
    return (
        taken(result, np.flatnonzero(~(boxes[:, 2:] <= boxes[:, :2]).any(axis=1)))
        if split is _of_detectron2
        else result
    )


def _paste(plane: Array, box: Array, placement: Placement) -> masks.Rle:
    height, width = plane.shape
    if (width, height) == placement.input or width != height or width > _LARGEST_BOX_MASK:
        unchanged = (width, height) == placement.input == placement.resized == placement.image
        return masks.encode((plane if unchanged else sample(plane, *placement.pixel_centres(plane))) > 0.5)
    xs, ys = (
        np.nan_to_num((np.arange(length) + 0.5 - low) / max(high - low, 1e-6) * width) + 1
        for length, low, high in zip(placement.image, box[:2], box[2:], strict=True)
    )
    return masks.encode(sample(np.pad(plane, 1), xs, ys) > 0.5)


def _unread(split: _Split, outputs: Outputs) -> Outputs:
    """Of what each detection has beside, the best one's and their mean by score, since their number varies."""
    outputs = _without_size(outputs) if split is _of_detectron2 else outputs
    found = (_of_torchvision if split is _of_detectron2 else split)(outputs)
    assert found is not None
    weights, unread = np.nan_to_num(found.scores).clip(0, 1) ** 2, {}
    for name, values in beside(outputs, *found).items() if weights.any() else ():
        rows = values[0] if values.shape[:2] == (1, len(weights)) and len(weights) > 1 else values
        if rows.shape[:1] == weights.shape and rows.dtype.kind in "biuf":
            values = np.stack([rows[weights.argmax()], np.average(rows, 0, weights)])
        if not _is_count(name, outputs[name]):
            unread[name] = values
    return unread


def _decoder(split: _Split) -> Decoder:
    def fits(outputs: Outputs, *_: object) -> bool:
        return split(outputs) is not None

    return Decoder(fits, partial(_decode, split), fits, DETECTORS, partial(_unread, split))


TORCHVISION, DETECTRON2, MMDEPLOY, PADDLE = map(
    _decoder, (_of_torchvision, _of_detectron2, _of_mmdeploy, _of_paddle)
)
ROWS = _decoder(_of_rows)._replace(recognises=_are_rows)
