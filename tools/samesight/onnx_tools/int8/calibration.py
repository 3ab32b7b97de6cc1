"""The float model on some images: each channel's extremes, and the moments of each layer's input."""

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np
import onnx

from samesight.base.arrays import Array
from samesight.base.errors import SamesightError
from samesight.onnx_tools.int8.network import Layer, Network
from samesight.onnx_tools.sessions import cpu_session

_SHAPE = "/shape"
_PATCHES_OF_AN_IMAGE = 128
# That of a 3x3 convolution over 512 channels. The second moments of a wider layer would take hundreds of megabytes.
_WIDEST = 4608
# Moving a value to and from memory takes about as long as this many multiplications.
_OF_A_VALUE = 16


@dataclass
class Extremes:
    """Of one tensor. Each list has a row for each image, with a value for each channel."""

    rank: int
    positions: int
    """The values that a channel has in an image."""
    lows: list[Array] = field(default_factory=list)
    highs: list[Array] = field(default_factory=list)


class Moments:
    """Sums over the patches that a layer multiplies, for each of its groups."""

    def __init__(self, layer: Layer) -> None:
        width = layer.weights[0].size
        self.count = 0
        self.first = np.zeros((layer.groups, width))
        self.second = np.zeros((layer.groups, width, width), np.float32) if width <= _WIDEST else None

    def add(self, patches: Array) -> None:
        """patches: (groups, width, count)."""
        self.count += patches.shape[2]
        self.first += patches.sum(axis=2)
        if self.second is not None:
            self.second += patches @ patches.transpose(0, 2, 1)


class Calibration:
    def __init__(
        self, network: Network, axes: Mapping[str, int], batches: Iterable[Mapping[str, Array]], threads: int
    ) -> None:
        """axes: the tensors to watch, each with the axis of its channels. The layers' inputs are among them."""
        self.extremes: dict[str, Extremes] = {}
        self.moments = {layer.node.input[1]: Moments(layer) for layer in network.layers.values()}
        """By the name of the weights."""
        self.arithmetic = dict.fromkeys(network.layers, 0.0)
        self.work = dict.fromkeys(network.layers, 0.0)
        """The multiplications and the traffic to memory, which is most of a depthwise layer's time."""
        random = np.random.default_rng(0)
        for values in tensors_of(network, axes, batches, threads):
            for name, axis in axes.items():
                self._watch(name, values[name], axis)
            for name, layer in network.layers.items():
                given, shape = values[layer.input], values[name + _SHAPE].tolist()
                products = math.prod(shape) * layer.weights[0].size
                self.arithmetic[name] += products
                self.work[name] += products + _OF_A_VALUE * (given.size + math.prod(shape))
                if given.size:
                    self.moments[layer.node.input[1]].add(_patches(layer, given, shape, random))

    def _watch(self, name: str, values: Array, axis: int) -> None:
        others = tuple(each for each in range(values.ndim) if each != axis % values.ndim)
        own = self.extremes.setdefault(name, Extremes(values.ndim, values.size // values.shape[axis]))
        own.lows.append(values.min(axis=others, initial=0))
        own.highs.append(values.max(axis=others, initial=0))
        if not np.isfinite([own.lows[-1], own.highs[-1]]).all():
            raise SamesightError(
                f"{name} is not finite on the calibration images. Check them and their preprocessing."
            )


def tensors_of(
    network: Network, names: Iterable[str], batches: Iterable[Mapping[str, Array]], threads: int
) -> Iterator[dict[str, Array]]:
    """For each batch these tensors, and the shape of each layer's output."""
    if network.run:
        for values in network.run([*names, *network.layers], batches, threads):
            yield values | {x + _SHAPE: np.array(values[x].shape) for x in network.layers}
        return
    probing = onnx.ModelProto()
    probing.CopyFrom(network.model)
    probing.graph.node.extend(onnx.helper.make_node("Shape", [x], [x + _SHAPE]) for x in network.layers)
    wanted = [*(name for name in names if name in network.makers), *(x + _SHAPE for x in network.layers)]
    probing.graph.output.extend(onnx.ValueInfoProto(name=x) for x in wanted if x not in network.outputs)
    session = cpu_session(probing, threads)
    for batch in batches:
        yield dict(zip(wanted, session.run(wanted, batch), strict=True)) | dict(batch)


def _patches(layer: Layer, given: Array, shape: list[int], random: np.random.Generator) -> Array:
    """What some of the layer's outputs were computed from: (groups, width, count). shape: that of its output."""
    if not layer.is_convolution:
        rows = given.reshape(-1, given.shape[-1])
        return rows[random.permutation(len(rows))[:_PATCHES_OF_AN_IMAGE]].T[None]
    kernel, own, sides = layer.weights.shape[2:], layer.attributes, shape[2:]
    chosen = random.choice(math.prod(sides), min(math.prod(sides), _PATCHES_OF_AN_IMAGE), replace=False)
    taps = np.indices(kernel).reshape(len(kernel), -1, 1)
    flat, inside = np.zeros((taps.shape[1], len(chosen)), np.intp), np.True_
    for axis, place in enumerate(np.unravel_index(chosen, sides)):
        stride, dilation = (own[key][axis] if key in own else 1 for key in ("strides", "dilations"))
        length = given.shape[2 + axis]
        lacking = max((sides[axis] - 1) * stride + (kernel[axis] - 1) * dilation + 1 - length, 0)
        before = (
            own["pads"][axis] if "pads" in own else (lacking + (own.get("auto_pad") == b"SAME_LOWER")) // 2
        )
        index = place * stride - before + taps[axis] * dilation
        flat, inside = flat * length + index.clip(0, length - 1), inside & (index >= 0) & (index < length)
    patches = given[0].reshape(given.shape[1], -1).take(flat, axis=1) * inside
    return np.asarray(patches.reshape(layer.groups, -1, len(chosen)))
