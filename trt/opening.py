"""From a predictor's arguments to something that runs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from samesight import SamesightError
from samesight.plugin import require
from trt.batches import as_value, by_name
from trt.nodes import Node, Range, described, find, narrowed
from trt.runtime.session import Session

ENGINE_SUFFIXES = (".engine", ".plan", ".trt")


@dataclass(frozen=True)
class Request:
    graph: Path
    weights: Path | None
    gpu: int | None
    """None for the CPU."""
    batch_size: int
    inputs: Sequence[Node]
    outputs: Sequence[Node]
    precision: str | None
    calibration: Iterable[Any] | None
    tf32: bool
    plugins: Sequence[Path]
    cuda_graphs: bool
    threads: int


def open_session(request: Request) -> tuple[Session, list[Node], list[Node]]:
    """With its inputs and outputs."""
    if request.graph.suffix.lower() in ENGINE_SUFFIXES:
        return _from_engine(request)
    require("onnx_ir", "trt")
    from samesight.plugin.onnx import Recipe, in_precision
    from trt.graphs.reading import nodes_of, read_model

    model = read_model(
        request.graph, request.weights, request.inputs, [node.name for node in request.outputs]
    )
    own_inputs, own_outputs = nodes_of(model)
    inputs, outputs = (
        _merged(own_inputs, request.inputs, "input"),
        _merged(own_outputs, request.outputs, "output"),
    )
    ranges = {
        own.name: _range(own, node, request.batch_size)
        for own, node in zip(own_inputs, inputs, strict=True)
        if request.gpu is not None or node.max_shape or node.min_shape
    }
    inputs = [_ranged(own, node, ranges.get(node.name)) for own, node in zip(own_inputs, inputs, strict=True)]
    recipe = Recipe(request.precision or "fp32", _calibration(request, inputs))
    if request.gpu is None:
        from trt.runtime.cpu import CpuSession

        if recipe.precision == "bf16":
            raise SamesightError("ONNX Runtime has no bf16 on the CPU. Use fp16 or fp32 there.")
        return CpuSession(in_precision(model, recipe), request.threads), inputs, outputs
    from trt.engines.building import Options
    from trt.engines.cache import cached_session

    options = Options(ranges, request.tf32, tuple(request.plugins))
    return cached_session(model, recipe, options, request.gpu, request.cuda_graphs)[0], inputs, outputs


def _from_engine(request: Request) -> tuple[Session, list[Node], list[Node]]:
    from trt.engines.files import open_engine

    if request.gpu is None:
        raise SamesightError(
            "an engine runs only on a GPU. On the CPU, name the model that it was built from."
        )
    if request.weights or request.precision or request.calibration is not None:
        raise SamesightError("an engine holds its own weights and precision. Leave those arguments out.")
    session = open_engine(request.graph, request.gpu, request.plugins, request.cuda_graphs)[0]
    for node in session.inputs:
        if node.shape and node.shape[0] is None and node.max_shape and request.batch_size > node.max_shape[0]:
            raise SamesightError(f"it was built for batches of up to {node.max_shape[0]}. Lower batch_size.")
    outputs = [narrowed(find(session.outputs, node.name, "output"), node) for node in request.outputs]
    return session, _merged(session.inputs, request.inputs, "input"), outputs or session.outputs


def _merged(own: Sequence[Node], given: Sequence[Node], kind: str) -> list[Node]:
    changed = {node.name: narrowed(find(own, node.name, kind), node) for node in given}
    return [changed.get(node.name, node) for node in own]


def _range(own: Node, node: Node, batch_size: int) -> Range:
    if own.shape is None or node.shape is None:
        raise SamesightError(f"the model gives no rank for its input {own.name}. Export it with shapes.")
    usual = [length or (node.max_shape or node.shape)[axis] for axis, length in enumerate(node.shape)]
    sides: list[list[Any]] = [list(node.min_shape or usual), usual, list(node.max_shape or usual)]
    if own.shape[:1] == (None,):
        sides[0][0], sides[1][0], sides[2][0] = 1, batch_size, batch_size
    if any(None in side for side in sides):
        raise SamesightError(
            f"its input {own.name} is {described(own.shape)}, and an engine is built for a range of shapes. "
            "Give input_nodes a Node with a shape, or with min_shape and max_shape."
        )
    found = Range(*map(tuple, sides))
    if not found.holds(found.usual):
        raise SamesightError(
            f"the shape of {own.name} lies outside its min_shape and max_shape. Correct them."
        )
    return found


def _ranged(own: Node, node: Node, found: Range | None) -> Node:
    """A free batch axis stays free, whatever length the caller named."""
    shape = node.shape and own.shape and (own.shape[0], *node.shape[1:])
    return replace(node, shape=shape, min_shape=found and found.least, max_shape=found and found.most)


def _calibration(request: Request, inputs: Sequence[Node]) -> list[dict[str, Any]]:
    if request.calibration is not None and request.precision != "int8":
        raise SamesightError("calibration is for int8. Add precision='int8', or leave it out.")
    return [
        {node.name: as_value(named[node.name], node, request.batch_size, None) for node in inputs}
        for named in (
            by_name(batch, inputs) for batch in (() if request.calibration is None else request.calibration)
        )
    ]
