"""An ONNX file's nodes, and its weights, which are in memory only while they are being packed."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from graphlib import TopologicalSorter
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.inliner

from samesight.base.arrays import Array
from samesight.base.errors import SamesightError
from samesight.base.heap import trim_heap
from samesight.engine.views import Shape
from samesight.onnx_tools.files import inputs_of, read_onnx

SMALL = 256
"""The most elements of a constant that a shape may depend on."""
STANDARD = ("", "ai.onnx")


@dataclass(frozen=True)
class Constant:
    shape: Shape
    element: int
    """As ONNX numbers the types."""
    key: Hashable
    """The same wherever the values are, at any size of input."""
    load: Callable[[], Array]
    depth: int = 0
    """How many others may have to be computed, one from the next, to load it."""

    @classmethod
    def of(cls, array: Array, key: Hashable = None) -> "Constant":
        if array.size <= SMALL and array.dtype != object:
            key = (array.shape, array.dtype, array.tobytes())
        return cls(array.shape, onnx.helper.np_dtype_to_tensor_dtype(array.dtype), key, lambda: array)

    @property
    def size(self) -> int:
        return prod(self.shape)


def reads_of(node: onnx.NodeProto) -> Iterator[str]:
    """Its inputs, and what its branches or its body take from around it."""
    yield from filter(None, node.input)
    for graph in (entry.g for entry in node.attribute if entry.HasField("g")):
        own = {value.name for value in graph.input} | {tensor.name for tensor in graph.initializer}
        own.update(sparse.values.name for sparse in graph.sparse_initializer)
        own.update(name for inner in graph.node for name in inner.output)
        used = [name for inner in graph.node for name in reads_of(inner)]
        yield from (name for name in (*used, *(value.name for value in graph.output)) if name not in own)


def _is_stored(node: onnx.NodeProto) -> bool:
    is_constant = node.op_type == "Constant" and node.domain in STANDARD
    return is_constant and node.attribute[0].name in ("value", "sparse_value")


def _dense(sparse: onnx.SparseTensorProto) -> onnx.TensorProto:
    values, indices = map(onnx.numpy_helper.to_array, (sparse.values, sparse.indices))
    dense = np.zeros(sparse.dims, values.dtype)
    np.put(dense, indices if indices.ndim == 1 else np.ravel_multi_index(indices.T, dense.shape), values)
    return onnx.numpy_helper.from_array(dense, sparse.values.name)


def _in_order(nodes: Sequence[onnx.NodeProto]) -> Sequence[onnx.NodeProto]:
    """ONNX wants writers before their readers, but tools that edit graphs do not all keep to that."""
    writers = {name: at for at, node in enumerate(nodes) for name in node.output}
    needs = {
        at: [writers[name] for name in reads_of(node) if name in writers] for at, node in enumerate(nodes)
    }
    if all(other < at for at, others in needs.items() for other in others):
        return nodes
    return [nodes[at] for at in TopologicalSorter(needs).static_order()]


def _inlined(model: onnx.ModelProto) -> onnx.ModelProto:
    """ONNX Runtime gets the functions that have defaults, which ONNX's inliner ignores, or opsets of their own."""
    functions = [_detached(function) for function in model.functions]
    versions = {each.domain: each.version for owner in (*functions, model) for each in owner.opset_import}
    plain = [
        function
        for function in functions
        if not function.attribute_proto
        and all(each.version == versions[each.domain] for each in function.opset_import)
    ]
    del model.functions[:]
    model.functions.extend(plain)
    model = onnx.inliner.inline_local_functions(model)
    del model.functions[:]
    # Those that are left may call the others.
    model.functions.extend(functions if len(plain) < len(functions) else ())
    return model


def _detached(message: Any) -> Any:
    """A part of a message keeps all of it in memory."""
    return type(message).FromString(message.SerializeToString())


class Source:
    def __init__(self, path: Path) -> None:
        self.path, self._stamp = path, self._stamp_of(path)
        self._tensors: dict[str, onnx.TensorProto] = {}
        model = self._read()
        self.opsets = [_detached(opset) for opset in model.opset_import]
        self.versions = {"" if each.domain in STANDARD else each.domain: each.version for each in self.opsets}
        self.ir_version = max(model.ir_version, onnx.IR_VERSION_2019_1_22)
        self.inputs = {value.name: _detached(value.type) for value in inputs_of(model)}
        self.outputs = dict.fromkeys(value.name for value in model.graph.output).keys()
        self.nodes = _in_order([_detached(node) for node in model.graph.node if not _is_stored(node)])
        self.functions = [_detached(function) for function in model.functions]
        self.constants = {
            name: Constant.of(onnx.numpy_helper.to_array(tensor), name)
            if prod(tensor.dims) <= SMALL
            else Constant(tuple(tensor.dims), tensor.data_type, name, partial(self._load, name))
            for name, tensor in self._tensors.items()
        }

    def release(self) -> None:
        """Frees the weights. They are read again if another size of input needs them packed in another way."""
        if self._tensors:
            self._tensors = {}
            trim_heap()

    @staticmethod
    def _stamp_of(path: Path) -> tuple[int, int]:
        return path.stat().st_size, path.stat().st_mtime_ns

    def _read(self) -> onnx.ModelProto:
        model = read_onnx(self.path)
        if model.functions:
            model = _inlined(model)
        model.graph.initializer.extend(map(_dense, model.graph.sparse_initializer))
        self._tensors = {tensor.name: tensor for tensor in model.graph.initializer}
        for node in filter(_is_stored, model.graph.node):
            value = node.attribute[0]
            self._tensors[node.output[0]] = value.t if value.name == "value" else _dense(value.sparse_tensor)
        return model

    def _load(self, name: str) -> Array:
        if not self._tensors:
            if self._stamp_of(self.path) != self._stamp:
                raise SamesightError(f"{self.path} has changed since it was loaded. Run the command again.")
            self._read()
        return onnx.numpy_helper.to_array(self._tensors[name])
