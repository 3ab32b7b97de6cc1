"""Which family a file is of, as far as its inputs and outputs show before it is run."""

from collections.abc import Sequence

from samesight.decoders.grids import YUNET_WIDTHS
from samesight.decoders.priors import published_priors
from samesight.decoders.yolo_tables import grid_family
from samesight.inputs.conventions import MAKERS, Convention
from samesight.inputs.settings import Size
from samesight.models.graph_inputs import Input

Shape = tuple[int | None, ...]


def convention_of(
    inputs: Sequence[Input], shapes: Sequence[Shape], names: Sequence[str], size: Size | None
) -> Convention:
    """How its makers would feed it. shapes, names: the outputs'. size: the input's, if that is fixed."""
    return MAKERS.get(_family(inputs, shapes, names, size) or "", {})


def _family(
    inputs: Sequence[Input], shapes: Sequence[Shape], names: Sequence[str], size: Size | None
) -> str | None:
    widths = sorted(shape[-1] or 0 for shape in shapes if len(shape) == 3)
    if any(each.name == "orig_target_sizes" for each in inputs):
        return "d-fine"
    if len(inputs[0].shape) == 3 and len(shapes) > 3 and shapes[-1] == (2,):
        return "detectron2"
    if {"dets", "labels"} <= {*names}:
        return "mmdeploy"
    if {"cls_pred", "dis_pred"} <= {name[:8] for name in names}:
        return "nanodet"
    if widths == sorted(YUNET_WIDTHS * 3):
        return "yunet"
    if [shape[1:] for shape in shapes] == [(7,)] and shapes[0][0] is None and inputs[0].shape[0] == 1:
        return "yolov5"
    if widths == [2, 4, 10]:
        return "retinaface"
    if size and widths == [2, 4] and (priors := published_priors(size, shapes[0][1])):
        return priors.family
    tables = [shape for shape in shapes if 4 not in shape[1:]]
    return (
        grid_family(tables, size)
        if size and (len(widths) == 1 or any(4 in shape[1:] for shape in shapes))
        else None
    )
