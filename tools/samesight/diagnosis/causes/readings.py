"""Wrong ways to read a model's outputs. Trying one takes no further run of the model."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np

from samesight.base.arrays import Array
from samesight.core.results import Result
from samesight.decoders.base import Outputs
from samesight.decoders.scores import sigmoid
from samesight.decoders.suppression import nms
from samesight.diagnosis.causes.anchor_orders import anchor_orders
from samesight.diagnosis.causes.argmaxes import argmaxes
from samesight.diagnosis.causes.trials import Decode, Trial
from samesight.inputs.geometry import Placement
from samesight.inputs.settings import MAX_SIDE, Settings
from samesight.tasks.detections.boxes import iou
from samesight.tasks.detections.result import RECORDED_FROM, Detections, edited, taken

_NMS_THRESHOLDS = (0.3, 0.4, 0.45, 0.5, 0.6, 0.65, 0.7)
_SCORE_THRESHOLDS = (0.1, 0.2, 0.25, 0.3, 0.35, 0.4, 0.45, 0.5, 0.6)
_ONE_BOX = 0.999
_MOST_PROPOSALS = 1000
_WITH_OBJECTNESS, _OBJECTNESS = ("yolov5", "yolov5-cells", "yolox"), 4
_CODES = 256
_MAP_THRESHOLDS = np.arange(1, 20) / 20
_MISREADINGS = {
    "corners": "gives corners to an NMS that takes a corner and a size",
    "centres": "gives centres and sizes to an NMS that takes a corner and a size",
}


UNSUPPRESSED = Trial(
    "nms_threshold",
    {"nms_iou": 1.0, "max_detections": _MOST_PROPOSALS},
    reading=lambda decode, *rest: decode(*rest),
)


def of_outputs(outputs: Outputs) -> Iterator[Trial]:
    if any(sum(side > 1 for side in values.shape) > 1 for values in outputs.values()):
        deed = "reshapes the output where it should transpose it"
        for last in (False, True):
            yield Trial("output_layout", deed=deed, reading=partial(_reshaped, last))
    if any(2 < values.shape[-1] < values.size for values in outputs.values() if values.ndim):
        for excess, words in ((-1, "few"), (1, "many")):
            deed = f"steps from one row of the output to the next by one value too {words}"
            yield Trial("output_layout", deed=deed, reading=partial(_with_stride, excess))
    for part, words in ((4, "quarter"), (2, "half")):
        deed = (
            f"copies only the first {words} of the output, as when a size is given in values and not in bytes"
        )
        yield Trial("output_truncated", deed=deed, reading=partial(_truncated, part))
    if step := step_of(outputs):
        deed = "reads the output's bytes with the other sign, as when int8 is read as uint8"
        yield Trial("output_quantisation", deed=deed, reading=partial(_with_other_sign, step))
        # The usual guesses at a scale, and a zero point that is left in or taken for another.
        for gain, codes in product((1, 1 / (255 * step), 1 / (256 * step), 1 / step), (0, -128, 128)):
            if (gain, codes) != (1, 0):
                yield rescaling(gain, gain * step * codes)


def step_of(outputs: Outputs) -> float | None:
    """The scale of the largest output, if it has 8 bits."""
    levels = np.unique(max(outputs.values(), key=np.size))
    if levels.dtype.kind != "f" or not 2 < len(levels) <= _CODES:
        return None
    step = float(np.diff(levels).min())
    codes = (levels - levels[0]) / step
    return step if codes[-1] < _CODES and np.abs(codes - codes.round()).max() < 0.01 else None


def rescaling(gain: float, offset: float) -> Trial:
    deed = (
        f"dequantises with another scale or zero point: it gets {gain:.3g} x {offset:+.3g} for the model's x"
    )
    return Trial("output_quantisation", deed=deed, reading=partial(_rescaled, float(gain), float(offset)))


def of_thresholds() -> Iterator[Trial]:
    for limit in _NMS_THRESHOLDS:
        deed = f"suppresses boxes from an IoU of {limit:g}, and the reference from another"
        yield UNSUPPRESSED._replace(changes={"nms_iou": limit}, deed=deed)


def of_detections(decoder: str | None, settings: Settings, example: Detections) -> Iterator[Trial]:
    yield from of_thresholds()
    for (form, deed), limit, in_input in product(_MISREADINGS.items(), _NMS_THRESHOLDS, (True, False)):
        if example.boxes.shape[1] == 4:
            yield Trial("nms_box_format", deed=deed, reading=partial(_suppressed, form, limit, in_input))
    if example.boxes.shape[1] == 4:
        deed = "keeps only the best class of each box, and the reference every class"
        yield Trial("nms_across_classes", deed=deed, reading=partial(_across_classes, _ONE_BOX))
        deed = "suppresses boxes across classes, and the reference does not"
        for limit in _NMS_THRESHOLDS:
            yield Trial("nms_across_classes", deed=deed, reading=partial(_across_classes, limit))
        deed = "starts its NMS from the lowest score, and so keeps the weakest box on each object"
        for least, limit in product((RECORDED_FROM, *_SCORE_THRESHOLDS), _NMS_THRESHOLDS[::2]):
            yield Trial("nms_order", deed=deed, reading=partial(_weakest_first, least, limit))
    if settings.resize == "letterbox":
        deed = "does not take the letterbox's padding off its boxes"
        yield Trial("box_shift", deed=deed, reading=_with_padding)
        if example.masks is not None:
            deed = "stretches each mask over the image without cutting the letterbox's padding off"
            yield Trial("mask_scale", deed=deed, reading=_with_padded_masks)
    yield from anchor_orders(decoder)
    if decoder in _WITH_OBJECTNESS:
        deed = "reports the class score alone; the model's score is that times the objectness"
        yield Trial("objectness_missing", deed=deed, reading=partial(_gated, 0.0))
        for least, reading in product(_SCORE_THRESHOLDS, (_rescored, _gated)):
            yield Trial("objectness_missing", deed=deed, reading=partial(reading, least))


def of_maps(settings: Settings, outputs: Outputs) -> Iterator[Trial]:
    if settings.resize == "letterbox":
        deed = "stretches its map over the image without cutting the letterbox's padding off"
        yield Trial("mask_scale", deed=deed, reading=_with_padded_masks)
    if all(values.dtype.kind == "f" and values.ndim == 4 for values in outputs.values()):
        yield from argmaxes(settings.layout.index("c"), outputs)
        expected = "the reference gives it the likeliest class"
        for least in _MAP_THRESHOLDS.tolist():
            deed = f"takes a pixel for background unless a class has a probability of {least:g}; {expected}"
            yield Trial("score_threshold", deed=deed, reading=partial(_thresholded, least, True))
        if not all(map(_are_probabilities, outputs.values())):
            deed = f"takes a pixel for background unless a class has a logit of 0.5; {expected}"
            yield Trial("score_threshold", deed=deed, reading=partial(_thresholded, 0.5, False))


def _are_probabilities(values: Array) -> bool:
    return bool(values.min() >= 0 and values.max() <= 1)


def _thresholded(
    least: float,
    of_probability: bool,
    decode: Decode,
    outputs: Outputs,
    placement: Placement,
    settings: Settings,
) -> Result:
    """The background's score becomes the threshold. A lone plane is the foreground's."""
    axis = settings.layout.index("c")

    def changed(values: Array) -> Array:
        planes = np.moveaxis(values, axis, 0)
        if of_probability and not _are_probabilities(planes):
            powers = np.exp(planes - planes.max(axis=0))
            planes = sigmoid(planes) if len(planes) == 1 else powers / powers.sum(axis=0)
        classes = planes[1:] if len(planes) > 1 else planes
        return np.moveaxis(np.concatenate([np.full_like(planes[:1], least), classes]), 0, axis)

    return decode({name: changed(values) for name, values in outputs.items()}, placement, settings)


def _reshaped(
    last: bool, decode: Decode, outputs: Outputs, placement: Placement, settings: Settings
) -> Result:
    """last: whether the memory is taken to have its first axis last, or its last axis first."""

    def misread(values: Array) -> Array:
        if values.ndim < 3:
            return values
        start, end = (1, -1) if last else (-1, 1)
        return np.moveaxis(values.reshape(np.moveaxis(values, start, end).shape), end, start)

    return decode({name: misread(values) for name, values in outputs.items()}, placement, settings)


def _with_stride(
    excess: int, decode: Decode, outputs: Outputs, placement: Placement, settings: Settings
) -> Result:
    def misread(values: Array) -> Array:
        places = np.arange(values.size).reshape(values.shape)
        return np.asarray(values.take(places + places // values.shape[-1] * excess, mode="clip"))

    return decode({name: misread(x) if x.size > 1 else x for name, x in outputs.items()}, placement, settings)


def _truncated(
    part: int, decode: Decode, outputs: Outputs, placement: Placement, settings: Settings
) -> Result:
    copies = {name: values.copy() for name, values in outputs.items()}
    for values in copies.values():
        values.flat[values.size // part :] = 0
    return decode(copies, placement, settings)


def _rescaled(
    gain: float, offset: float, decode: Decode, outputs: Outputs, placement: Placement, settings: Settings
) -> Result:
    changed = {name: x * gain + offset if x.dtype.kind == "f" else x for name, x in outputs.items()}
    return decode(changed, placement, settings)


def _with_other_sign(
    step: float, decode: Decode, outputs: Outputs, placement: Placement, settings: Settings
) -> Result:
    """Of the largest output, whose lowest value is taken for the lowest code."""
    name, values = max(outputs.items(), key=lambda each: each[1].size)
    is_low = values < values.min() + (_CODES / 2 - 0.5) * step
    return decode({**outputs, name: values + np.float32(_CODES * step) * is_low}, placement, settings)


def _with_padding(decode: Decode, outputs: Outputs, placement: Placement, settings: Settings) -> Result:
    return decode(outputs, replace(placement, corner=(0, 0)), settings)


class _PaddedPlanes(Placement):
    def pixel_centres(self, plane: Array) -> tuple[Array, Array]:
        return Placement(self.image, self.input, self.input).pixel_centres(plane)


def _with_padded_masks(decode: Decode, outputs: Outputs, placement: Placement, settings: Settings) -> Result:
    return decode(outputs, _PaddedPlanes(**vars(placement)), settings)


def _detections(decode: Decode, outputs: Outputs, placement: Placement, settings: Settings) -> Detections:
    found = decode(outputs, placement, settings)
    assert isinstance(found, Detections)
    return found


def _suppressed(
    form: str,
    limit: float,
    in_input: bool,
    decode: Decode,
    outputs: Outputs,
    placement: Placement,
    settings: Settings,
) -> Result:
    """in_input: whether it is done before the boxes are mapped to the image."""
    found = _detections(decode, outputs, placement, replace(settings, **UNSUPPRESSED.changes))
    low, high = found.boxes[:, :2], found.boxes[:, 2:]
    if in_input:
        low, high = (
            each * np.divide(placement.resized, placement.image) + placement.corner for each in (low, high)
        )
    corner, size = (low, high) if form == "corners" else ((low + high) / 2, high - low)
    return taken(
        found, nms(np.hstack([corner, corner + size]), found.classes, limit, settings.max_detections)
    )


def _across_classes(
    limit: float, decode: Decode, outputs: Outputs, placement: Placement, settings: Settings
) -> Result:
    """Within a class it changes nothing, or it would be a rival of every other threshold."""
    found = _detections(decode, outputs, placement, settings)
    clashes = (found.classes[:, None] != found.classes) & (found.scores[:, None] > found.scores)
    own, rival = clashes.nonzero()
    clashes[own, rival] = iou(found.boxes[own], found.boxes[rival]) > limit
    kept = np.ones(len(found), bool)
    for row in np.argsort(-found.scores):
        kept &= ~(clashes[row] & kept[row])
    return taken(found, kept)


def _weakest_first(
    least: float, limit: float, decode: Decode, outputs: Outputs, placement: Placement, settings: Settings
) -> Result:
    found = _detections(decode, outputs, placement, replace(settings, **UNSUPPRESSED.changes))
    found = taken(found, np.flatnonzero(found.scores >= least)[::-1])
    return taken(found, nms(found.boxes, found.classes, limit, settings.max_detections)[::-1])


def _without_objectness(outputs: Outputs, least: float) -> Outputs:
    """Anchors with this much objectness get all of it, and the others none."""
    name = next(name for name, values in outputs.items() if values.ndim == 3)
    table = outputs[name].copy()
    table[..., _OBJECTNESS] = table[..., _OBJECTNESS] >= least
    return {**outputs, name: table}


def _gated(
    least: float, decode: Decode, outputs: Outputs, placement: Placement, settings: Settings
) -> Result:
    """The objectness chooses the anchors, and has no other part."""
    return decode(_without_objectness(outputs, least), placement, settings)


def _rescored(
    least: float, decode: Decode, outputs: Outputs, placement: Placement, settings: Settings
) -> Result:
    """The detections are chosen rightly, and then given their class scores."""
    found = _detections(decode, outputs, placement, settings)
    found = taken(found, found.scores >= least)
    unsuppressed = replace(settings, nms_iou=1.0, max_detections=MAX_SIDE)
    every = _detections(
        decode, _without_objectness(outputs, max(least, RECORDED_FROM)), placement, unsuppressed
    )
    if not len(found):
        return found
    apart = np.abs(found.boxes[:, None] - every.boxes).sum(axis=2) + (found.classes[:, None] != every.classes)
    return edited(found, scores=every.scores[apart.argmin(axis=1)])
