"""A graph for one size of input: what is constant at that size is folded, and the other shapes are known."""

import hashlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache, partial
from math import inf, prod
from typing import Any

import numpy as np
import onnx

from samesight.base.arrays import Array
from samesight.engine.fallback import Evaluator, is_numpys
from samesight.engine.operations import Activation
from samesight.engine.source import SMALL, STANDARD, Constant, Source, reads_of
from samesight.engine.views import Shape

FLOAT = onnx.TensorProto.FLOAT
_NEVER_FOLDED = (
    "Random",
    "Multinomial",
    "Bernoulli",
    "Dropout",
    "If",
    "Loop",
    "Scan",
    "Sequence",
    "Optional",
)
_CHOOSING_A_TYPE = ("Cast", "BitCast", "QuantizeLinear", "ConstantOfShape", "EyeLike")
# An empty sequence does not tell its type.
_FILLING_A_SEQUENCE = ("SplitToSequence", "SequenceConstruct", "SequenceInsert")
_OPSET_OF_NEGATIVE_AXES, _OPSET_OF_SOFTMAX_AXES = 11, 13
_ENDLESS = (2**31 - 1, 2**63 - 1)
_MOST_PROBED = 2**28
_MOST_DEFERRED = 50


@dataclass
class Epilogue:
    """What is done to a product before it is stored, in this order."""

    linear: list["Node"] = field(default_factory=list)
    """Nodes that scale and shift each channel, which go into the weights."""
    activation: Activation = field(default_factory=Activation)
    residual: str | None = None
    bounds: tuple[float, float] = (-inf, inf)


@dataclass(eq=False)
class Node:
    op: str
    inputs: list[str]
    outputs: list[str]
    attributes: Mapping[str, Any]
    origin: list[onnx.NodeProto]
    """The file's nodes that it stands for."""
    epilogue: Epilogue = field(default_factory=Epilogue)

    @classmethod
    def of(cls, proto: onnx.NodeProto) -> "Node":
        op = proto.op_type if proto.domain in STANDARD else f"{proto.domain}.{proto.op_type}"
        values = {entry.name: onnx.helper.get_attribute_value(entry) for entry in proto.attribute}
        return cls(op, list(proto.input), list(proto.output), values, [proto])

    @property
    def reads(self) -> list[str]:
        inner = {name for proto in self.origin for name in proto.output}
        return list(
            dict.fromkeys(name for proto in self.origin for name in reads_of(proto) if name not in inner)
        )

    def input(self, index: int) -> str:
        """Empty if it is left out."""
        return self.inputs[index] if index < len(self.inputs) else ""


class Graph:
    def __init__(self, source: Source, evaluate: Evaluator, shapes: Mapping[str, Shape]) -> None:
        self.source, self.evaluate, self.outputs = source, evaluate, source.outputs
        self.opset = source.versions.get("", 0)
        self.constants = dict(source.constants)
        self.of_the_size: set[str] = set()
        """The constants that were computed from a shape."""
        self.shapes: dict[str, Shape] = {}
        self._types: dict[str, onnx.TypeProto] = {}
        for name, constant in self.constants.items():
            self._declare(name, constant.element, constant.shape)
        for name, shape in shapes.items():
            self._declare(name, source.inputs[name].tensor_type.elem_type, shape)
        self.nodes: list[Node] = []
        self.set_nodes([node for node in map(Node.of, source.nodes) if not self._fold(node)])

    def set_nodes(self, nodes: Sequence[Node]) -> None:
        """Keeps those that an output needs."""
        self.readers: dict[str, list[Node]] = defaultdict(list)
        self.nodes = []
        for node in reversed(nodes):
            if any(self.readers[name] or name in self.outputs for name in node.outputs if name):
                self.nodes.append(node)
                for name in node.reads:
                    self.readers[name].append(node)
        self.nodes.reverse()
        self.writers = {name: node for node in self.nodes for name in node.outputs if name}

    def sole_reader(self, name: str) -> Node | None:
        return self.readers[name][0] if len(self.readers[name]) == 1 and name not in self.outputs else None

    def is_floats(self, name: str) -> bool:
        """Whether the kernels can hold it."""
        return (
            name in self.shapes
            and self._types[name].tensor_type.elem_type == FLOAT
            and all(self.shapes[name])
        )

    def can_leave(self, node: Node, name: str) -> bool:
        """Whether this output, as far as is known, can be taken from ONNX Runtime and given back to it."""
        kind = self._types.get(name)
        if kind is None or kind.WhichOneof("value") in (None, "tensor_type"):
            return kind is None or is_numpys(kind.tensor_type.elem_type)
        return node.op in _FILLING_A_SEQUENCE and is_numpys(
            kind.sequence_type.elem_type.tensor_type.elem_type
        )

    def scalar(self, name: str) -> float | None:
        constant = self.constants.get(name)
        return float(constant.load().item()) if constant and constant.size == 1 else None

    def softmax_axis(self, node: Node) -> int | None:
        """None unless it is along one axis. It used to take all the axes from that one on together."""
        shape, is_old = self.shapes.get(node.inputs[0], ()), self.opset < _OPSET_OF_SOFTMAX_AXES
        axis: int = node.attributes.get("axis", 1 if is_old else -1)
        is_one = -len(shape) <= axis < len(shape) and (not is_old or prod(shape[axis:]) == shape[axis])
        return axis % len(shape) if is_one else None

    def probe(self, node: Node, first: Array) -> Array:
        """What ONNX Runtime makes of this in place of the first input. The others are constant."""
        others = [self.constants[name].load() for name in node.inputs[1:] if name]
        result: Array = self.evaluate(node.origin[0], [first, *others])[0]
        return result

    def _declare(self, name: str, element: int, shape: Shape) -> None:
        self.shapes[name], self._types[name] = shape, onnx.helper.make_tensor_type_proto(element, shape)

    def _set_constant(self, name: str, constant: Constant) -> None:
        self.constants[name] = constant
        self._declare(name, constant.element, constant.shape)

    def _fold(self, node: Node) -> bool:
        """Finds its outputs' shapes, and says whether their values are known too."""
        if node.op in ("Shape", "Size") and node.inputs[0] in self.shapes:
            shape = self.shapes[node.inputs[0]][node.attributes.get("start") : node.attributes.get("end")]
            value = np.array(shape if node.op == "Shape" else prod(shape), np.int64)
            self._set_constant(node.outputs[0], Constant.of(value))
            self.of_the_size.add(node.outputs[0])
            return True
        if any(name not in self.constants for name in node.reads) or any(
            word in node.op for word in _NEVER_FOLDED
        ):
            self._infer(node)
            return False
        inputs, names = (
            [self.constants[name] for name in node.inputs if name],
            list(filter(None, node.outputs)),
        )
        # A digest, since nested keys would be compared again along each of their paths.
        key = hashlib.sha256(repr([each.key for each in inputs]).encode()).digest()
        evaluate = self.evaluate
        results = cache(lambda: evaluate(node.origin[0], [each.load() for each in inputs]))
        if node.op in _CHOOSING_A_TYPE or any(
            each.size > SMALL or not is_numpys(each.element) for each in inputs
        ):
            self._infer(node)
        if not all(self.can_leave(node, name) for name in names):
            return False
        if not self.of_the_size.isdisjoint(node.inputs):
            self.of_the_size.update(names)
        depth = 1 + max((each.depth for each in inputs), default=0)
        for at, name in enumerate(names):
            load = partial(lambda index: results()[index], at)
            if name in self.shapes and prod(self.shapes[name]) > SMALL and depth <= _MOST_DEFERRED:
                element = self._types[name].tensor_type.elem_type
                self._set_constant(name, Constant(self.shapes[name], element, (name, key), load, depth))
            else:
                self._set_constant(name, Constant.of(load(), (name, key)))
        return True

    def _infer(self, node: Node) -> None:
        proto, reads = node.origin[0], node.reads
        if any(name not in self._types for name in reads):
            return
        domain = "" if proto.domain in STANDARD else proto.domain
        values = {
            name: onnx.numpy_helper.from_array(constant.load(), name)
            for name in reads
            if (constant := self.constants.get(name)) and constant.size <= SMALL
        }
        # ONNX Runtime gets a node that is unknown or wrong, and says what is wrong with it.
        with suppress(
            onnx.defs.SchemaError, onnx.shape_inference.InferenceError, onnx.checker.ValidationError
        ):
            schema = onnx.defs.get_schema(proto.op_type, self.source.versions.get(domain, 1), domain)
            types = {name: self._types[name] for name in reads}
            found = onnx.shape_inference.infer_node_outputs(
                schema, proto, types, values, opset_imports=self.source.opsets
            )
            for name, kind in found.items():
                self._types[name], shape = kind, kind.tensor_type.shape
                is_sized = all(axis.HasField("dim_value") and axis.dim_value >= 0 for axis in shape.dim)
                if kind.tensor_type.HasField("shape") and is_sized:
                    self.shapes[name] = tuple(axis.dim_value for axis in shape.dim)
        if not domain and self._is_disputed(node):
            self._measure(node)

    def _is_disputed(self, node: Node) -> bool:
        """Whether ONNX's rules may give its output another shape than ONNX Runtime does."""
        get = node.attributes.get
        if node.op == "Slice":
            ends, steps = (self.constants.get(node.input(at)) for at in (2, 4))
            cuts = zip(ends.load().ravel(), steps.load().ravel(), strict=False) if ends and steps else ()
            return any(step < 0 and int(end) in _ENDLESS for end, step in cuts)
        if node.op == "Squeeze" and self.shapes.get(node.input(1)) == (0,):
            return True
        if get("auto_pad", b"").startswith(b"SAME"):
            is_dilated_pool = node.op.endswith("Pool") and prod(get("dilations", ())) > 1
            if is_dilated_pool or any(get("output_padding", ())):
                return True
        counts_back_too_soon = self.opset < _OPSET_OF_NEGATIVE_AXES and min(get("axes") or [0]) < 0
        return node.op in ("Resize", "Upsample") or bool(get("ceil_mode")) or counts_back_too_soon

    def _measure(self, node: Node) -> None:
        sizes = [prod(self.shapes.get(name, [_MOST_PROBED])) for name in (node.inputs[0], node.outputs[0])]
        for name in node.outputs:
            self.shapes.pop(name, None)
            self._types.pop(name, None)
        is_fixed = all(name in self.constants for name in node.inputs[1:] if name)
        if is_fixed and self.is_floats(node.inputs[0]) and max(sizes) < _MOST_PROBED:
            zeros = np.zeros(self.shapes[node.inputs[0]], np.float32)
            self._declare(node.outputs[0], FLOAT, self.probe(node, zeros).shape)
