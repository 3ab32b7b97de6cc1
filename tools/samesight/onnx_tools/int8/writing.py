"""The Q/DQ graph in which some layers compute in int8, and the others in float.

On ONNX Runtime a depthwise network gains nothing: in YOLOX-nano the convolutions fall from 14 to 10 ms, while
quantising and dequantising add 5 ms, and the channels' factors 11.
"""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from samesight.base.arrays import Array
from samesight.core.plan import Int8Kernels
from samesight.onnx_tools.cutting import read_by
from samesight.onnx_tools.int8.grids import Grid
from samesight.onnx_tools.int8.network import Layer, Network
from samesight.onnx_tools.int8.rounding import Rounded, Rounding

_TINY = 1e-20


class Writing:
    """A tensor may be there in three forms: as the source has it, rounded and divided by its factors, and restored."""

    def __init__(
        self,
        network: Network,
        kernels: Int8Kernels,
        rounding: Rounding,
        of_float_layers: Mapping[str, tuple[Grid, Rounded]],
        in_int8: Collection[str],
        exact: Collection[str],
    ) -> None:
        """exact: the layers, of those that compute in float, whose weights are not rounded either."""
        self._network, self._kernels, self._of_float_layers = network, kernels, of_float_layers
        self._grids, self._weights = rounding
        self._in_int8, self._with_float_weights = in_int8, exact
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[tuple[Any, ...], onnx.TensorProto] = {}
        self._rounded: dict[str, str] = {}
        self._restored: dict[str, str] = {}
        self._made: set[str] = set()
        self._taken = {*network.makers, *network.readers, *network.constants}
        self._count = 0
        layers = network.layers.values()
        self._coded = network.with_origins(x.input for x in layers if x.name in in_int8 and x.is_convolution)
        inputs = [value.name for value in network.model.graph.input]
        self._exact = network.with_origins(
            [*network.outputs, *inputs, *(layer.input for layer in layers if layer.name not in in_int8)]
        )

    def model(self) -> onnx.ModelProto:
        network = self._network
        for node in network.nodes:
            layer = network.layers.get(node.output[0])
            if layer and layer.name in self._in_int8:
                self._int8_layer(layer)
            elif layer and layer.name not in self._with_float_weights:
                self._float_layer(layer)
            elif node.output[0] not in self._made:
                self._other(node)
        wanted, nodes = set(network.outputs), []
        for node in reversed(self._nodes):
            if not wanted.isdisjoint(node.output):
                nodes.append(node)
                wanted.update(read_by(node))
        model = onnx.ModelProto()
        model.CopyFrom(network.model)
        del model.graph.node[:], model.graph.initializer[:]
        model.graph.node.extend(reversed(nodes))
        constants = (*network.constants.values(), *self._constants.values())
        model.graph.initializer.extend(tensor for tensor in constants if tensor.name in wanted)
        return model

    def _int8_layer(self, layer: Layer) -> None:
        codes, scales, _, bias = self._weights[layer.name]
        end = self._rounded_end(layer)
        if end:
            factors = self._grids[end].factors
            scales, bias = scales / factors, None if bias is None else bias / factors
        weights = self._dequantised(
            codes.T if layer.is_transposed else codes, scales, int(layer.is_transposed)
        )
        inputs = [self._rounded_form(layer.input), weights]
        if bias is not None and self._kernels.rounds_outputs:
            steps = scales * np.float32(self._grids[layer.input].scale)
            inputs.append(self._dequantised((bias / steps.astype(float)).round().astype(np.int32), steps, 0))
        elif bias is not None:
            inputs.append(self._constant(bias))
        [output] = self._like(layer.node, inputs, [self._name() if end else layer.name])
        if end:
            self._rounded[end] = self._through_codes(output, self._grids[end])
            self._restored[end] = self._times(self._rounded[end], self._grids[end], 1, end)
            self._made.add(end)

    def _rounded_end(self, layer: Layer) -> str | None:
        """The tensor whose codes the layer's kernel writes, with the factors folded into its weights."""
        if not layer.is_convolution:
            return None
        ends, rectifier = [layer.name], self._network.rectifier(layer)
        if rectifier and (grid := self._grids.get(rectifier[0])):
            # Codes that start at zero, and end no higher than the ceiling, do the rectifier's work.
            highest = np.iinfo(np.uint8).max * grid.scale
            if self._kernels.unsigned and not grid.zero and highest <= rectifier[1] * (1 + 1e-6):
                ends.insert(0, rectifier[0])
        if self._kernels.rounds_outputs:
            return ends[0]
        return next((end for end in ends if end in self._coded and end not in self._exact), None)

    def _float_layer(self, layer: Layer) -> None:
        grid, (codes, scales, bias, _) = self._of_float_layers[layer.name]
        parts = codes, scales.reshape(-1, *[1] * (codes.ndim - 1))
        weights = self._widened(*(part.T if layer.is_transposed else part for part in parts))
        biases = [] if bias is None else [self._constant(bias)]
        self._like(layer.node, [self._times(layer.input, grid, -1), weights, *biases], [layer.name])

    def _other(self, node: onnx.NodeProto) -> None:
        # A shortcut that reads the codes too saves writing the tensor twice.
        inputs = [
            self._restored_form(x) if x in self._coded and x not in self._exact else x for x in node.input
        ]
        if node.op_type == "ConvTranspose" and node.output[0] not in self._with_float_weights:
            weights = self._network.constant(node.input[1])
            if weights is not None and weights.dtype == np.float32:
                largest = np.abs(weights).max(axis=(0, *range(2, weights.ndim)), keepdims=True)
                scales = (largest / np.iinfo(np.int8).max).clip(_TINY)
                inputs[1] = self._widened((weights / scales).round().astype(np.int8), scales)
        self._like(node, inputs, node.output)

    def _rounded_form(self, name: str) -> str:
        if name not in self._rounded:
            grid = self._grids[name]
            if origins := self._network.moved_from(name) if grid.axis == 1 else []:
                node = self._network.makers[name]
                inputs = [*map(self._rounded_form, origins), *node.input[len(origins) :]]
                outputs = self._like(node, inputs, [self._name() for _ in node.output], named=False)
                for own, moved in zip(node.output, outputs, strict=True):
                    self._rounded[own] = (
                        moved if self._kernels.propagates else self._through_codes(moved, grid)
                    )
            else:
                self._rounded[name] = self._through_codes(self._times(name, grid, -1), grid)
        return self._rounded[name]

    def _restored_form(self, name: str) -> str:
        if name not in self._restored:
            self._restored[name] = self._times(self._rounded_form(name), self._grids[name], 1)
        return self._restored[name]

    def _times(self, name: str, grid: Grid, power: int, output: str | None = None) -> str:
        if grid.is_even:
            return self._add("Identity", [name], output) if output else name
        return self._add("Mul", [name, self._constant(grid.along_channels(grid.factors**power))], output)

    def _through_codes(self, name: str, grid: Grid) -> str:
        zero = np.array(grid.zero, np.uint8 if self._kernels.unsigned else np.int8)
        scale_and_zero = self._constant(np.array(grid.scale, np.float32)), self._constant(zero)
        return self._add(
            "DequantizeLinear", [self._add("QuantizeLinear", [name, *scale_and_zero]), *scale_and_zero]
        )

    def _dequantised(self, codes: Array, scales: Array, axis: int) -> str:
        inputs = [self._constant(codes), self._constant(scales)]
        if codes.dtype == np.int8:
            # With session.x64quantprecision, ONNX Runtime fails on a zero point that two layers share.
            inputs.append(self._constant(np.zeros(len(scales), np.int8), shared=False))
        return self._add("DequantizeLinear", inputs, axis=axis)

    def _widened(self, codes: Array, scales: Array) -> str:
        if self._kernels.casts_weights:
            name = self._add("Cast", [self._constant(codes)], to=onnx.TensorProto.FLOAT)
        else:
            name = self._add("DequantizeLinear", [*map(self._constant, (codes, np.ones((), np.float32)))])
        return self._add("Mul", [name, self._constant(scales)])

    def _like(
        self, node: onnx.NodeProto, inputs: Sequence[str], outputs: Sequence[str], named: bool = True
    ) -> Sequence[str]:
        copy = helper.make_node(
            node.op_type, inputs, outputs, node.name if named else None, domain=node.domain
        )
        copy.attribute.extend(node.attribute)
        self._nodes.append(copy)
        return outputs

    def _add(self, operator: str, inputs: Sequence[str], output: str | None = None, **attributes: Any) -> str:
        output = output or self._name()
        self._nodes.append(helper.make_node(operator, inputs, [output], **attributes))
        return output

    def _constant(self, values: Array, shared: bool = True) -> str:
        """shared: whether equal ones are stored once."""
        key = (values.dtype, values.shape, values.tobytes()) if shared else (len(self._constants),)
        if key not in self._constants:
            self._constants[key] = numpy_helper.from_array(values, self._name())
        return str(self._constants[key].name)

    def _name(self) -> str:
        """Short, since names would be a tenth of a small model's file."""
        self._count += 1
        name = f"q{self._count}"
        return self._name() if name in self._taken else name
