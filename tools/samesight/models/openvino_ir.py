"""Models in OpenVINO's own format: an .xml graph with its .bin."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from samesight.base.child import Child
from samesight.base.errors import explained, require_installed
from samesight.base.files import StrPath
from samesight.core.noise import coarsest
from samesight.models.graph_inputs import Input
from samesight.models.signature import metadata_beside, source_of, weights_beside
from samesight.models.types import FileGraph, Source

_Shape = tuple[int | None, ...]
_DECOMPRESSING = {"Convert", "Subtract", "Multiply", "Reshape", "Transpose"}
_OF_QUANTISED_WEIGHTS = {"i8", "u8", "i4", "u4", "nf4", "f8e4m3", "f8e5m2"}


@dataclass(frozen=True)
class IrGraph(FileGraph):
    weights: Path = field(kw_only=True)
    own_runner = "openvino"


def load(name: str, weights: StrPath | None) -> Source:
    path, binary = Path(name), weights_beside(name, weights)
    require_installed("openvino", "openvino")
    with (
        explained(f"cannot read {name} as OpenVINO IR", "Convert the model again."),
        Child("OpenVINO") as child,
    ):
        inputs, shapes, precision = child.call(_described, path, binary)
    source = source_of(name, IrGraph(path, inputs, precision, weights=binary), metadata_beside(path), shapes)
    return replace(source, files=[binary])


def _described(path: Path, weights: Path) -> tuple[tuple[Input, ...], list[_Shape], str]:
    import openvino

    core = openvino.Core()
    model = core.read_model(path, weights)
    # A graph that crashes the compiler does so here, where that does no harm.
    core.compile_model(model, "CPU")
    inputs = [
        Input(port.get_node().friendly_name, port.element_type.to_dtype(), _shape(port))
        for port in model.inputs
    ]
    return tuple(inputs), list(map(_shape, model.outputs)), coarsest(*set(map(_precision, model.get_ops())))


def _precision(node: Any) -> str:
    if node.get_type_name() != "Constant":
        return "int8" if node.get_type_name() == "FakeQuantize" else "fp32"
    stored = node.get_element_type().get_type_name()
    if stored in _OF_QUANTISED_WEIGHTS and _feeds_a_product(node):
        return "int8"
    return {"f16": "fp16", "bf16": "bf16"}.get(stored, "fp32")


def _feeds_a_product(node: Any) -> bool:
    """As compressed weights do, on a way that only constants join. Other small integers are indices or masks."""
    for reader in (port.get_node() for port in node.output(0).get_target_inputs()):
        kind, is_weight = (
            reader.get_type_name(),
            all(_is_constant(port.get_node()) for port in reader.input_values()),
        )
        if kind == "MatMul" or "Convolution" in kind or (is_weight and _feeds_a_product(reader)):
            return True
    return False


def _is_constant(node: Any) -> bool:
    kind = node.get_type_name()
    return kind == "Constant" or (
        kind in _DECOMPRESSING and all(_is_constant(x.get_node()) for x in node.input_values())
    )


def _shape(port: Any) -> _Shape:
    shape = port.get_partial_shape()
    return (
        ()
        if shape.rank.is_dynamic
        else tuple(axis.get_length() if axis.is_static else None for axis in shape)
    )
