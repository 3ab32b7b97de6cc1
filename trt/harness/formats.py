"""From a .prototxt, .uff or .engine file to what the harness needs to know."""

import hashlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from samesight.plugin import (
    Array,
    FileGraph,
    Input,
    OnnxGraph,
    Size,
    Source,
    StrPath,
    cache,
    refuse_weights,
    require,
    source_of,
)
from samesight.plugin.onnx import onnx_file
from trt.nodes import Node

PRECISION_KEY = "samesight.precision"
_CAFFE_ADVICE = "Caffe models mostly take --channels bgr --scale 1, with a --mean or a --mean-file."


@dataclass(frozen=True)
class EngineGraph(FileGraph):
    like: FileGraph = field(kw_only=True)
    """It is fed as the ONNX file that it came from would be."""
    own_runner = "tensorrt"

    def feed(self, images: Array) -> list[Array]:
        return replace(self.like, inputs=self.inputs).feed(images)


def plugins() -> tuple[Path, ...]:
    return tuple(
        Path(path) for path in os.environ.get("SAMESIGHT_TENSORRT_PLUGINS", "").split(os.pathsep) if path
    )


def load_imported(name: str, weights: StrPath | None, inputs: tuple[Node, ...] = ()) -> Source:
    """The import is kept in the cache, as an ONNX file that every runner takes."""
    _check_graph(Path(name))
    require("onnx_ir", "trt")
    from trt.graphs.reading import read_model

    model = read_model(Path(name), Path(weights) if weights else None, inputs, [])
    content = model.SerializeToString()
    path = cache.folder_for("import", hashlib.sha256(content).hexdigest()) / "model.onnx"
    cache.ensure(path, lambda draft: draft.write_bytes(content))
    source = onnx_file.describe(name, path, model)
    if Path(name).suffix.lower() == ".uff":
        return source
    assert isinstance(source.graph, OnnxGraph)
    image = source.graph.inputs[0]

    def at_size(size: Size) -> Source:
        return load_imported(name, weights, (Node(image.name, (image.shape[-3], size.height, size.width)),))

    # DetectionOutput's rows.
    lengths = [[axis.dim_value for axis in value.type.tensor_type.shape.dim] for value in model.graph.output]
    if [own[1::2] for own in lengths] == [[1, 7]]:
        source = replace(source, settings={**source.settings, "decoder": "caffe-ssd"})
    return replace(source, scaling_advice=_CAFFE_ADVICE, at_size=at_size)


def _check_graph(path: Path) -> None:
    """Reading it takes less time than importing ONNX, so a file that is past a limit is refused first."""
    require("google.protobuf", "trt")
    from trt.caffe.network import read_network
    from trt.uff.graph import read_nodes

    (read_nodes if path.suffix.lower() == ".uff" else read_network)(path)


def load_engine(name: str, weights: StrPath | None) -> Source:
    refuse_weights(name, weights)
    from trt.engines.files import open_engine

    session, metadata = open_engine(Path(name), 0, plugins())
    session.close()
    precision = _precision(metadata)
    # A profile of one size is a fixed size. A batch of any length is one of the least that it takes.
    inputs = [Input(node.name, node.dtype, _fixed_shape(node)) for node in session.inputs]
    shapes = [tuple(node.shape or ()) for node in session.outputs]
    source = source_of(name, OnnxGraph(Path(name), tuple(inputs), precision or "fp16"), metadata, shapes)
    like = source.graph
    assert isinstance(like, FileGraph)
    notes = (
        ()
        if precision
        else (f"{name} does not say its precision, and is taken for fp16. --precision names another.",)
    )
    return replace(
        source,
        graph=EngineGraph(like.path, like.inputs, like.precision, like=like),
        notes=(*source.notes, *notes),
    )


def _fixed_shape(node: Node) -> tuple[int | None, ...]:
    if not node.min_shape or not node.max_shape:
        return tuple(node.shape or ())
    sides = zip(node.min_shape[1:], node.max_shape[1:], strict=True)
    return (node.min_shape[0], *(low if low == high else None for low, high in sides))


def _precision(metadata: Mapping[str, Any]) -> str | None:
    if metadata.get(PRECISION_KEY) in ("fp32", "fp16", "bf16", "int8"):
        return str(metadata[PRECISION_KEY])
    exported = metadata.get("args")
    if not isinstance(exported, dict):
        return None
    bits = str(exported.get("quantize"))
    return (
        "int8"
        if exported.get("int8") or bits == "8"
        else "fp16"
        if exported.get("half") or bits == "16"
        else "fp32"
    )
