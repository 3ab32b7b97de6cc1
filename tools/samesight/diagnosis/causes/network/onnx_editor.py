"""An ONNX file's nodes and constants, and copies of it with other attributes."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from samesight.base.arrays import Array
from samesight.diagnosis.causes.network.editors import Editor, Node, Simulation
from samesight.diagnosis.causes.network.onnx_simulation import OnnxSimulation
from samesight.models.types import OnnxGraph
from samesight.onnx_tools.cutting import in_running_order
from samesight.onnx_tools.files import constants_of, read_onnx

_COORDINATES, _ROUNDING = "coordinate_transformation_mode", "nearest_mode"
# What these did before they had the attribute, and the opset that brought it.
_IMPLIED: dict[str, dict[str, tuple[Any, int]]] = {
    "RoiAlign": {_COORDINATES: ("output_half_pixel", 16)},
    "Resize": {_COORDINATES: ("asymmetric", 11), _ROUNDING: ("floor", 11), "antialias": (0, 18)},
    "AveragePool": {"ceil_mode": (0, 10)},
    "MaxPool": {"ceil_mode": (0, 10)},
}
_CONVENTIONS: Mapping[str, Sequence[Mapping[str, Any]]] = {
    "RoiAlign": [{_COORDINATES: way} for way in ("half_pixel", "output_half_pixel")],
    "Resize": [
        *(
            {"mode": mode, _COORDINATES: way}
            for mode in ("linear", "cubic")
            for way in ("half_pixel", "align_corners", "asymmetric")
        ),
        {"mode": "nearest", _COORDINATES: "asymmetric", _ROUNDING: "floor"},
        {"mode": "nearest", _COORDINATES: "half_pixel", _ROUNDING: "round_prefer_ceil"},
        {"mode": "nearest", _COORDINATES: "align_corners", _ROUNDING: "round_prefer_ceil"},
        {"mode": "cubic", "cubic_coeff_a": -0.5},
        {"mode": "cubic", "cubic_coeff_a": -0.75},
    ],
    "GridSample": [{"align_corners": 0}, {"align_corners": 1}],
    "AveragePool": [{"count_include_pad": 0}, {"count_include_pad": 1}],
    "DepthToSpace": [{"mode": "DCR"}, {"mode": "CRD"}],
}
# Types, rounding and the mode of training have causes of their own.
_UNCOMPARED = ("Cast", "Constant", "ConstantOfShape", "QuantizeLinear", "DequantizeLinear")
_PLAIN = ("FLOAT", "INT", "STRING", "FLOATS", "INTS")


class OnnxEditor:
    conventions = _CONVENTIONS

    def __init__(self, graph: OnnxGraph, made: bytes | None = None) -> None:
        """made: what a runner has made of the file."""
        self.graph, self.is_made = graph, made is not None
        self.model = in_running_order(read_onnx(graph.path) if made is None else onnx.load_from_string(made))
        self.opset = max(each.version for each in self.model.opset_import if each.domain in ("", "ai.onnx"))

    @cached_property
    def nodes(self) -> list[Node]:
        return [self._described(node) for node in self.model.graph.node]

    def _described(self, node: onnx.NodeProto) -> Node:
        kind = "Resize" if node.op_type == "Upsample" else node.op_type
        attributes = {key: value for key, (value, _) in _IMPLIED.get(kind, {}).items()}
        attributes |= _defaults(node.op_type, self.opset, node.domain) | _values(node.attribute)
        attributes.pop("training_mode", None)
        if "kernel_shape" in attributes:
            axes = len(attributes["kernel_shape"])
            attributes = {
                "pads": (0,) * 2 * axes,
                "strides": (1,) * axes,
                "dilations": (1,) * axes,
            } | attributes
        return Node(node.name or node.output[0], kind, {} if kind in _UNCOMPARED else attributes)

    def constants(self) -> Mapping[str, Array]:
        return {name: x for name, x in constants_of(self.model).items() if x.dtype.kind == "f"}

    def copy(self) -> onnx.ModelProto:
        model = onnx.ModelProto()
        model.CopyFrom(self.model)
        return model

    def saved(self, model: onnx.ModelProto, folder: Path) -> OnnxGraph:
        (folder / "port.onnx").write_bytes(model.SerializeToString())
        return replace(self.graph, path=folder / "port.onnx")

    def write(self, changes: Mapping[int, Mapping[str, Any]], folder: Path) -> OnnxGraph:
        model = self.copy()
        # The converter keeps the names of nodes, and may add others between them.
        for place in changes:
            model.graph.node[place].name = f"changed/{place}"
        opset = max(self._least_opset(self.nodes[place].kind, own) for place, own in changes.items())
        if opset > self.opset:
            model = onnx.version_converter.convert_version(model, opset)
        by_name = {node.name: node for node in model.graph.node}
        by_output = {node.output[0]: node for node in model.graph.node}
        for place, attributes in changes.items():
            node = by_name.get(f"changed/{place}") or by_output[self.model.graph.node[place].output[0]]
            if opset > self.opset:
                implied = _IMPLIED.get(node.op_type, {}).items()
                kept = {key: x for key, (x, since) in implied if self.opset < since <= opset}
                attributes = {**kept, **attributes}
            set_attributes(node, attributes)
        return self.saved(model, folder)

    def _least_opset(self, kind: str, attributes: Mapping[str, Any]) -> int:
        return max(
            [self.opset, *(since for key, (_, since) in _IMPLIED.get(kind, {}).items() if key in attributes)]
        )

    def how_to_set(self, kind: str, attributes: Mapping[str, Any]) -> str:
        is_torch = self.model.producer_name == "pytorch"
        if (opset := self._least_opset(kind, attributes)) > self.opset:
            option = f"opset_version={opset}" if is_torch else f"opset {opset}"
            return f"Opset {self.opset} cannot say that. Export it with {option} or later."
        call = _in_torch(kind, attributes) if is_torch else ""
        return f"Set that in the file{f', or export it with {call}' if call else ''}."

    def simulation(self, reference: Editor | None) -> Simulation | None:
        original = reference.model if isinstance(reference, OnnxEditor) else None
        simulation = OnnxSimulation(self.model, self.graph, original, self.is_made)
        return simulation if simulation.quantisers else None


def _in_torch(kind: str, attributes: Mapping[str, Any]) -> str:
    way = attributes.get(_COORDINATES)
    if kind == "RoiAlign" and way:
        return f"roi_align(aligned={way == 'half_pixel'})"
    if kind == "Resize" and attributes.get(_ROUNDING) == "floor" and way in (None, "asymmetric"):
        return 'interpolate(mode="nearest")'
    if kind == "Resize" and way in ("align_corners", "half_pixel", "pytorch_half_pixel"):
        return f"interpolate(align_corners={way == 'align_corners'})"
    return ""


def set_attributes(node: onnx.NodeProto, attributes: Mapping[str, Any]) -> None:
    kept = [each for each in node.attribute if each.name not in attributes]
    kept += [onnx.helper.make_attribute(key, value) for key, value in attributes.items()]
    if attributes.get("auto_pad", "NOTSET") != "NOTSET":
        kept = [each for each in kept if each.name != "pads"]
    del node.attribute[:]
    node.attribute.extend(kept)


def _values(attributes: Any) -> dict[str, Any]:
    found = {}
    for each in attributes:
        if onnx.AttributeProto.AttributeType.Name(each.type) in _PLAIN:
            value = onnx.helper.get_attribute_value(each)
            value = value.decode(errors="replace") if isinstance(value, bytes) else value
            found[each.name] = tuple(np.asarray(value).tolist()) if isinstance(value, list) else value
    return found


@cache
def _defaults(kind: str, opset: int, domain: str) -> dict[str, Any]:
    with suppress(onnx.defs.SchemaError):
        attributes = onnx.defs.get_schema(kind, opset, domain).attributes
        return _values(each.default_value for each in attributes.values())
    return {}
