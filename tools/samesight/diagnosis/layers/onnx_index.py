"""An ONNX graph as the layers that compute on the image, with what only changes a type looked through."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import onnx

from samesight.base.arrays import Array
from samesight.diagnosis.layers.onnx_network import OnnxNetwork
from samesight.onnx_tools.cutting import read_by
from samesight.onnx_tools.editing import PRODUCTS

_TYPES = onnx.TensorProto
_FLOATS = (_TYPES.FLOAT, _TYPES.FLOAT16, _TYPES.BFLOAT16, _TYPES.DOUBLE)
_CARRIERS = ("Cast", "DequantizeLinear", "QuantizeLinear", "Transpose", "Identity")


class Index:
    def __init__(self, network: OnnxNetwork) -> None:
        self.network = network
        self.places = {name: index for index, node in enumerate(network.nodes) for name in node.output}
        self.readers: dict[str, list[Any]] = {}
        for node in network.nodes:
            for name in node.input:
                self.readers.setdefault(name, []).append(node)
        self.bare = {name: name for name in network.inputs}
        """For each tensor on the image, the one that it is a rounded or widened copy of, or else itself."""
        for name in network.on_pixels():
            node = self.maker(name)
            self.bare[name] = self.bare.get(node.input[0], name) if self._only_converts(node) else name
        self.tensors = {name: None for name, own in self.bare.items() if name == own and name in self.places}
        self.reader_kinds: dict[str, list[str]] = {name: [] for name in self.bare}
        for name in self.tensors:
            for source in self.inputs_of(name):
                self.reader_kinds[source] = sorted({*self.reader_kinds[source], self.maker(name).op_type})

    def _only_converts(self, node: Any) -> bool:
        if node.op_type == "Cast":
            return any(each.name == "to" and each.i in _FLOATS for each in node.attribute)
        if node.op_type == "DequantizeLinear":
            return node.input[0] in self.places and self.maker(node.input[0]).op_type == "QuantizeLinear"
        return bool(node.op_type == "QuantizeLinear")

    def maker(self, name: str) -> Any:
        return self.network.nodes[self.places[name]]

    def inputs_of(self, name: str) -> list[str]:
        """Those of its maker that are on the image."""
        return [self.bare[each] for each in read_by(self.maker(name)) if each in self.bare]

    def region(self, name: str, shared: Collection[str]) -> tuple[list[str], set[str]]:
        """The tensors from the last shared ones up to this one, in order; and those shared ones."""
        inner, read, waiting = {name}, set[str](), [name]
        while waiting:
            for each in self.inputs_of(waiting.pop()):
                if each in shared or each not in self.tensors:
                    read.add(each)
                elif each not in inner:
                    inner.add(each)
                    waiting.append(each)
        return sorted(inner, key=self.places.__getitem__), read

    def weights_of(self, node: Any) -> Any:
        if node.op_type not in (*PRODUCTS, "BatchNormalization", "LayerNormalization") or len(node.input) < 2:
            return None
        name = node.input[1]
        while name in self.places and self.maker(name).op_type in _CARRIERS:
            name = self.maker(name).input[0]
        return self.network.weights.get(name)

    def filters_of(self, node: Any) -> Sequence[Array]:
        """Some of a product's filters, each of length 1, since a norm that is folded into it scales each by itself."""
        values = onnx.numpy_helper.to_array(self.weights_of(node))
        readings = [values, values.T] if values.ndim == 2 else [values]
        rows = [
            each[:: len(each) // 16 + 1].reshape(-1, each[0].size).astype(np.float32) for each in readings
        ]
        rows = [each - each.mean(1, keepdims=True) for each in rows]
        return [each / (np.linalg.norm(each, axis=1, keepdims=True) + 1e-30) for each in rows]

    def rounded(self, name: str) -> tuple[str, tuple[float, float] | None]:
        """The tensor as its readers get it, and the range that it is quantised to, if it is."""
        readers = self.readers.get(name, [])
        quantisers = [node for node in readers if node.op_type == "QuantizeLinear"]
        if not quantisers or not all(each in self.network.weights for each in quantisers[0].input[1:]):
            return name, None
        scale, *zero = (
            onnx.numpy_helper.to_array(self.network.weights[each]) for each in quantisers[0].input[1:]
        )
        point = zero[0] if zero else np.uint8(0)
        if scale.size > 1 or point.dtype.kind not in "iu":
            return name, None
        low, high = (
            (code - point.item()) * scale.item()
            for code in (np.iinfo(point.dtype).min, np.iinfo(point.dtype).max)
        )
        # A quantiser may drop a ReLU, whose work the range then does.
        after = self.readers.get(quantisers[0].output[0], [])
        is_only_way = len(readers) == len(after) == 1 and after[0].op_type == "DequantizeLinear"
        return (after[0].output[0] if is_only_way else name), (low, high)
