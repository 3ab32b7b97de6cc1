"""torchvision's detectors: boxes (N, 4) as corners in the input's pixels, labels, scores and perhaps masks."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from samesight.base.arrays import Array
from samesight.decoders.base import Decoder
from samesight.decoders.scores import best_first, class_ids
from samesight.inputs.geometry import Placement, sample
from samesight.inputs.settings import Settings
from samesight.tasks.detections import masks
from samesight.tasks.detections.result import Detections

# A mask head's own output is a small square over the box. torchvision pastes it into the whole input.
_LARGEST_BOX_MASK = 56


class _Instances(NamedTuple):
    boxes: Array
    labels: Array
    scores: Array
    masks: Array | None = None


def _split(outputs: Mapping[str, Array]) -> _Instances | None:
    # The shortest name comes last and wins, as `scores` must over `keypoints_scores`.
    names = sorted(outputs, key=len, reverse=True)
    found = {role: outputs[name] for name in names if (role := _role(name.lower()))}
    if not found.keys() >= {"boxes", "labels", "scores"}:
        # An export with no output names keeps torchvision's order, in which only labels and scores may swap.
        arrays = list(outputs.values())
        if len(arrays) not in (3, 4) or {values.dtype.kind for values in arrays[1:3]} != {"f", "i"}:
            return None
        arrays[1:3] = sorted(arrays[1:3], key=lambda values: values.dtype.kind == "f")
        found = dict(zip(_Instances._fields, arrays, strict=False))
    if found["boxes"].ndim == 3 and all(values.shape[:1] == (1,) for values in found.values()):
        found = {role: values[0] for role, values in found.items()}
    split = _Instances(**found)
    count = split.scores.size
    if (split.boxes.shape, split.labels.shape, split.scores.shape) != ((count, 4), (count,), (count,)):
        return None
    return (
        split if split.masks is None or (split.masks.ndim in (3, 4) and len(split.masks) == count) else None
    )


def _role(name: str) -> str | None:
    return next(
        (role for role in _Instances._fields if name.endswith(role)),
        "labels" if name.endswith("classes") else None,
    )


def fits(outputs: Mapping[str, Array]) -> bool:
    return _split(outputs) is not None


def decode(outputs: Mapping[str, Array], placement: Placement, settings: Settings) -> Detections:
    found = _split(outputs)
    assert found is not None
    rows = best_first(found.scores)
    boxes = placement.boxes_to_image(found.boxes[rows].astype(np.float64))
    pasted = None
    if found.masks is not None:
        planes = found.masks[:, 0] if found.masks.ndim == 4 else found.masks
        pasted = [_paste(planes[row], box, placement) for row, box in zip(rows, boxes, strict=True)]
    return Detections(boxes, found.scores[rows], class_ids(found.labels[rows]), pasted)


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


def _unread(outputs: Mapping[str, Array]) -> Mapping[str, Array]:
    """Such as keypoints, of the best detection. The number of the others varies."""
    found = _split(outputs)
    assert found is not None
    if not len(found.scores):
        return {}
    rows, read = len(found.scores), [values for values in found if values is not None]
    return {
        name: values[found.scores.argmax()] if values.shape[:1] == (rows,) else values
        for name, values in outputs.items()
        if not any(np.may_share_memory(values, each) for each in read)
    }


DECODER = Decoder(fits, decode, lambda outputs, *_: fits(outputs), raw=_unread)
