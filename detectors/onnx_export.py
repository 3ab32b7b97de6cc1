"""The detector as an ONNX file of standard operators, for any batch and image size."""

import copy
import json
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from detectors.compiler.program import free_sides
from detectors.config.schema import PAD_TO
from detectors.config.stored import as_stored
from detectors.model.base import DetectionModel
from detectors.model.building import skeleton
from detectors.model.layers import Conv, Linear, layers_of
from detectors.model.outputs import output_shapes
from detectors.operators.interface import Operators
from detectors.preprocessing import Inputs
from samesight import SamesightError
from samesight.plugin import StrPath, cache, explained, require
from samesight.plugin.onnx import DETECTOR_CONFIG
from samesight.plugin.system import check_writable, quiet


def export_onnx(model: DetectionModel, path: StrPath) -> None:
    """Write the model in float32, whole or not at all.

    The file takes `images` and `sizes` from `preprocess`, and gives the outputs that `postprocess` takes.
    """
    if not isinstance(model, DetectionModel):
        raise SamesightError(f"export_onnx takes a model from `load_model`, not {type(model).__name__}.")
    path = Path(path)
    check_writable(path)
    require("onnxscript", "onnxruntime")
    with quiet(), explained("cannot export the detector", "Set SAMESIGHT_DEBUG=1 for the whole error."):
        contents = _serialised(_converted(model), model)
    with explained(f"cannot write {path}", "Free some space, or choose another folder."):
        path.parent.mkdir(parents=True, exist_ok=True)
        with cache.drafted(path) as draft:
            draft.write_bytes(contents)


class _Traced(nn.Module):
    def __init__(self, model: DetectionModel, operators: Operators) -> None:
        super().__init__()
        self.model, self._operators = skeleton(model.config), operators
        for name, layer in layers_of(model).items():
            self.model.set_submodule(name, _folded(layer))

    def forward(self, images: Tensor, sizes: Tensor) -> list[Tensor]:
        return [output for output in self.model(images, sizes, self._operators) if output is not None]


def _folded(layer: Conv) -> Conv:
    """The same layer on the CPU, with nothing left to compute from its weights."""
    if layer.has_group_norm:
        return copy.deepcopy(layer).to("cpu", torch.float32)
    shape = (layer.channels, layer.outputs, layer.size)
    with torch.device("meta"):
        plain = (
            Linear(*shape, relu=layer.relu)
            if isinstance(layer, Linear)
            else Conv(
                *shape,
                stride=layer.stride,
                groups=layer.groups,
                relu=layer.relu,
                coarse_residual=layer.coarse_residual,
            )
        )
    weight, bias = (tensor.cpu().contiguous() for tensor in layer.folded())
    plain.load_state_dict({"weight": weight.view_as(plain.weight), "bias": bias}, assign=True)
    return plain


def _converted(model: DetectionModel) -> Any:
    from detectors.operators import onnx, rotated

    batch = torch.export.Dim.DYNAMIC
    images = torch.zeros(2, 25 * PAD_TO, 42 * PAD_TO, 3, dtype=torch.uint8)
    exported = torch.export.export(
        _Traced(model, rotated.OPEN if model.config.rotated else onnx.OPERATORS).eval(),
        (images, torch.tensor([images.shape[1:3]] * 2)),
        dynamic_shapes=({0: batch} | free_sides(model.config), {0: batch}),
    )
    program = torch.onnx.export(
        exported,
        input_names=Inputs._fields,
        output_names=list(output_shapes(model.config, 1)),
        opset_version=onnx.OPSET,
        custom_translation_table=dict(onnx.TRANSLATIONS),
        verbose=False,
    )
    assert program is not None
    return program.model_proto


def _serialised(proto: Any, model: DetectionModel) -> bytes:
    graph = proto.graph
    # The exporter's notes hold this machine's paths, and its shapes the tracer's symbols.
    del graph.value_info[:]
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.initializer):
        del part.metadata_props[:]
    for value in (*graph.input, *graph.output):
        value.type.tensor_type.shape.dim[0].dim_param = "batch"
    _, height, width, _ = graph.input[0].type.tensor_type.shape.dim
    height.dim_param, width.dim_param = "height", "width"
    proto.metadata_props.add(key=DETECTOR_CONFIG, value=json.dumps(as_stored(model.config)))
    return bytes(proto.SerializeToString())
