"""Finding the decoder that a model's outputs need."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from samesight.base import registry
from samesight.base.errors import SamesightError
from samesight.core.arrays import Array
from samesight.core.results import Result
from samesight.decoders import dense, instances, nms_outputs, queries, ssd, yolo
from samesight.inputs.geometry import Placement
from samesight.inputs.settings import Settings
from samesight.tasks.tensors.result import Tensors

Outputs = Mapping[str, Array]


class _Decoder(NamedTuple):
    fits: Callable[[Outputs], bool]
    decode: Callable[[Outputs, Placement, Settings], Result]


def _fits_rcnn(outputs: Outputs) -> bool:
    return outputs.keys() - {"masks"} == {"count", "boxes", "scores", "classes"}


_DECODERS = {
    "rcnn": _Decoder(_fits_rcnn, lambda *given: registry.load("decoders", "rcnn")(*given)),
    "torchvision": _Decoder(instances.fits, instances.decode),
    "ssd": _Decoder(ssd.fits, ssd.decode),
    "efficient-nms": _Decoder(nms_outputs.fits_efficient_nms, nms_outputs.decode_efficient_nms),
    "caffe-ssd": _Decoder(nms_outputs.fits_caffe, nms_outputs.decode_caffe),
    "detr": _Decoder(queries.fits, queries.decode_softmax),
    "detr-sigmoid": _Decoder(queries.fits, queries.decode_sigmoid),
    "yolov5": _Decoder(yolo.fits, yolo.decode_v5),
    "yolov8": _Decoder(yolo.fits, yolo.decode_v8),
    "yolo-end2end": _Decoder(yolo.fits_end_to_end, yolo.decode_end_to_end),
    "yolo-obb": _Decoder(yolo.fits, yolo.decode_rotated),
    "classes": _Decoder(dense.fits_classes, dense.decode_classes),
    "segmentation": _Decoder(dense.fits_map, dense.decode_map),
    "tensors": _Decoder(bool, lambda outputs, *_: Tensors({name: x.copy() for name, x in outputs.items()})),
}


def choose(outputs: Outputs, placement: Placement, settings: Settings, preferred: str | None = None) -> str:
    """The preferred decoder if it fits, or else the one that the outputs' names and shapes point to."""
    layout = yolo.grid_family([values.shape for values in outputs.values()], placement.input)
    layout = layout or ("yolo-end2end" if yolo.looks_end_to_end(outputs) else None)
    # Any table fits YOLO's raw layouts, so a port with another head is known by its shape.
    if layout and preferred in ("yolov5", "yolov8", "yolo-end2end"):
        return layout
    if preferred and _DECODERS[preferred].fits(outputs):
        return preferred
    if nms_outputs.fits_efficient_nms(outputs):
        return "efficient-nms"
    if instances.fits(outputs):
        return "torchvision"
    if queries.fits(outputs):
        return "detr-sigmoid" if queries.scored_by_sigmoid(outputs) else "detr"
    if layout:
        return layout
    if dense.fits_classes(outputs):
        return "classes"
    return "segmentation" if dense.looks_like_map(outputs, settings.layout) else "tensors"


def decode(name: str, outputs: Outputs, placement: Placement, settings: Settings) -> Result:
    if not _DECODERS[name].fits(outputs):
        shapes = ", ".join(f"{key} {list(values.shape)}" for key, values in outputs.items()) or "no tensor"
        raise SamesightError(
            f"the model gives {shapes}, which the {name} decoder cannot read. Try another --decoder."
        )
    with np.errstate(invalid="ignore", over="ignore"):
        return _DECODERS[name].decode(outputs, placement, settings)
