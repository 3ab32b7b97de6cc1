"""UFF to ONNX."""

import inspect
from collections.abc import Mapping, Sequence
from pathlib import Path

import onnx

from samesight import SamesightError
from samesight.plugin import explained, located
from trt.importing.batch import build_model, settle_shapes
from trt.importing.names import unknown_name, unsupported
from trt.importing.values import Value, constant, in_dependency_order, require_fixed
from trt.uff.graph import Node, read_nodes
from trt.uff.schema import DTYPES
from trt.uff.table import OPERATORS


def import_uff(
    path: Path,
    input_shapes: Mapping[str, Sequence[int]] | None = None,
    outputs: Sequence[str] | None = None,
) -> onnx.ModelProto:
    """The graph in float32 and in the file's data order, with the axis "batch" free where the graph allows it.

    input_shapes: whole shapes, with the batch axis first, in place of the declared ones.
    outputs: names of nodes. By default, those that the file marks.
    """
    nodes = read_nodes(Path(path))
    with located(str(path)):
        marked = [name for node in nodes.values() if node.operation == "MarkOutput" for name in node.inputs]
        names = outputs or marked
        if not names:
            raise SamesightError("it marks no output. Name the output nodes.")
        order = in_dependency_order(names, lambda name: _find(nodes, name).inputs)
        steps = [nodes[name] for name in order]
        _refuse_unsupported(steps)
        declared = {name: node.integers("shape") for name, node in nodes.items() if node.operation == "Input"}
        shapes = settle_shapes(declared, input_shapes or {}, set(order))
        return build_model(Path(path).stem, shapes, lambda inputs: _convert(steps, inputs, names))


def _find(nodes: Mapping[str, Node], name: str) -> Node:
    if name not in nodes:
        raise unknown_name("node", name, nodes)
    return nodes[name]


def _refuse_unsupported(steps: Sequence[Node]) -> None:
    names_by_type: dict[str, list[str]] = {}
    for node in steps:
        if node.operation == "Input":
            if "i" in DTYPES.get(node.field("dtype", "dtype", 0), ""):
                names_by_type.setdefault("Input of integers", []).append(node.name)
        elif node.kind not in OPERATORS:
            names_by_type.setdefault(node.kind, []).append(node.name)
    if names_by_type:
        raise unsupported("operators", names_by_type)


def _convert(steps: Sequence[Node], inputs: Mapping[str, Value], outputs: Sequence[str]) -> dict[str, Value]:
    values = dict(inputs)
    for node in steps:
        if node.name not in inputs:
            with (
                located(str(node)),
                explained("cannot convert it", "Check its fields and the input's shape."),
            ):
                values[node.name] = _convert_node(node, [values[name] for name in node.inputs])
    return {name: _as_output(values[name]) for name in outputs}


def _convert_node(node: Node, operands: Sequence[Value]) -> Value:
    convert = OPERATORS[node.kind]
    try:
        inspect.signature(convert).bind(node, *operands)
    except TypeError as error:
        raise SamesightError(f"it cannot have {len(operands)} inputs. Convert the model again.") from error
    result = convert(node, *operands)
    computed = result.inputs[0] if result.operator == "Transpose" else result
    computed.label = computed.label or node.name
    return result


def _as_output(value: Value) -> Value:
    if value.array is None or value.array.dtype.kind == "f":
        return value
    require_fixed(*value.array.ravel().tolist())
    return constant(value.array)
