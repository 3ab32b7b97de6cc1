"""Models in `.onnx` files."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from samesight.base.errors import SamesightError, explained, require
from samesight.base.files import StrPath
from samesight.models.graph_inputs import Input
from samesight.models.signature import refuse_weights, source_of
from samesight.models.types import OnnxGraph, Source

_MAX_METADATA = 4_000_000


def load(name: str, weights: StrPath | None) -> Source:
    refuse_weights(name, weights)
    require("onnx", "onnxruntime")
    from samesight.onnx_tools.files import read_onnx

    return describe(name, Path(name), read_onnx(Path(name), with_weights=False))


def describe(name: str, path: Path, model: Any) -> Source:
    """model: what the file at `path` holds."""
    import onnx

    from samesight.onnx_tools.files import external_files, inputs_of, shape_of, stored_precision

    with explained(f"cannot read {name} as ONNX", "Export the model again."):
        inputs = [
            Input(
                value.name,
                onnx.helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type),
                shape_of(value),
            )
            for value in inputs_of(model)
        ]
    _check_outputs(name, model)
    metadata = {entry.key: entry.value for entry in model.metadata_props if len(entry.value) < _MAX_METADATA}
    graph = OnnxGraph(path, tuple(inputs), stored_precision(model))
    outputs = model.graph.output
    source = source_of(name, graph, metadata, [*map(shape_of, outputs)], [value.name for value in outputs])
    return replace(source, files=tuple(external_files(path, model)))


def _check_outputs(name: str, model: Any) -> None:
    for value in model.graph.output:
        if value.type.WhichOneof("value") not in ("tensor_type", None):
            raise SamesightError(f"{name} gives {value.name}, which is not a tensor. Export it without that.")
