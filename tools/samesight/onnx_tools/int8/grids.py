"""The 256 values that each channel of a tensor is rounded to.

int8 kernels take one scale for a whole tensor. So each channel is divided by a factor of its own before it is
rounded, and the next layer's weights are multiplied by it. Tensors that only move one another's values share the
scale and the zero point, so their codes pass from one to the next as they are.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from samesight.base.arrays import Array
from samesight.onnx_tools.int8.calibration import Extremes
from samesight.onnx_tools.int8.network import Network

_STEPS = 255
# Other images reach further, by about this part of the way from the median image's extreme to the farthest.
# The more values a channel has, the less it matters that one of them is clipped.
_HEADROOM, _OF_POSITIONS = 3.0, 0.25
# A channel that these images hardly woke gets this part of the median channel's step.
_LEAST_STEP = 1 / 32
_TINY = 1e-12
# A mean of fewer errors than this is mostly chance, and counts for less than half.
_DOUBT = 100
# Under this, each of these is flat, and so is its product with its input: SiLU and hard swish.
_FLAT_UNDER = {"Sigmoid": -9.0, "HardSwish": -3.0, "Relu": 0.0}


class Grid(NamedTuple):
    """A value is (code - zero) * scale * its channel's factor."""

    scale: float
    zero: int
    factors: Array
    """(channels,), each at most 1."""
    axis: int
    rank: int

    @property
    def is_even(self) -> bool:
        return bool((self.factors == 1).all())

    def along_channels(self, values: Array) -> Array:
        return values.reshape(-1, *[1] * (self.rank - 2 if self.axis == 1 else 0))


def watched(network: Network, rounds_outputs: bool) -> dict[str, int]:
    """Each tensor that may be rounded, with the axis of its channels."""
    layers = network.layers.values()
    maps = network.with_origins(layer.input for layer in layers if layer.is_convolution)
    for layer in layers:
        if rounds_outputs and layer.is_convolution:
            maps |= {layer.name, (network.rectifier(layer) or [layer.name])[0]}
    return {layer.input: -1 for layer in layers} | dict.fromkeys(sorted(maps), 1)


def grids_of(
    network: Network,
    axes: Mapping[str, int],
    extremes: Mapping[str, Extremes],
    unsigned: bool,
    equalised: bool,
) -> dict[str, Grid]:
    """unsigned: uint8 with a zero point, or else symmetric int8. equalised: whether channels get their own factors."""
    # One set of weights cannot absorb the factors of several inputs, nor those along another axis.
    even = {layer.input for layer in network.sharing}
    even |= {layer.input for layer in network.layers.values() if layer.channel_axis != axes[layer.input]}
    # A last layer's channels are classes. With a range of its own, one that these images lack could never be found.
    for layer in network.last_layers():
        even |= {layer.name, (network.rectifier(layer) or [layer.name])[0]}
    ceilings = dict(filter(None, map(network.rectifier, network.layers.values())))
    grids: dict[str, Grid] = {}
    for region in _regions(network, axes):
        origins = [name for name in region if axes[name] != 1 or not network.moved_from(name)]
        is_even = not equalised or not even.isdisjoint(region)
        ranges = [_range(extremes[name], is_even) for name in origins]
        for name, (lows, highs) in zip(origins, ranges, strict=True):
            lows.clip(_flat_under(network, name), None, out=lows)
            highs.clip(None, ceilings.get(name, np.inf), out=highs)
        lowest, highest = map(np.concatenate, zip(*ranges, strict=True))
        zero, steps = _steps(lowest, highest, unsigned, is_even)
        parts = np.split(steps / steps.max(), np.cumsum([len(lows) for lows, _ in ranges]))
        factors = dict(zip(origins, parts, strict=False))
        for name in region:
            if name not in factors:
                factors[name] = _moved(network, name, factors, extremes)
            own = factors[name].astype(np.float32)
            grids[name] = Grid(float(np.float32(steps.max())), zero, own, axes[name], extremes[name].rank)
    return grids


def mean_errors(grids: Mapping[str, Grid], tensors: Iterable[Mapping[str, Array]]) -> dict[str, Array]:
    """What rounding adds to each channel on average, in steps. It is not zero where values heap up, as after SiLU."""
    sums = {name: np.zeros(len(grid.factors)) for name, grid in grids.items()}
    counts = dict.fromkeys(grids, _DOUBT)
    for values in tensors:
        for name, grid in grids.items():
            exact = values[name] / (grid.along_channels(grid.factors) * np.float32(grid.scale))
            others = tuple(axis for axis in range(exact.ndim) if axis != grid.axis % exact.ndim)
            sums[name] += (np.rint(exact) - exact).sum(axis=others)
            counts[name] += exact.size // len(grid.factors)
    return {name: sums[name] / counts[name] for name in grids}


def _regions(network: Network, axes: Mapping[str, int]) -> Iterator[list[str]]:
    """The tensors that share codes, in the graph's order."""
    regions = {name: {name} for name in axes}
    for name in (name for name, axis in axes.items() if axis == 1):
        joined = regions[name].union(*(regions[origin] for origin in network.moved_from(name)))
        regions |= dict.fromkeys(joined, joined)
    order = {name: index for index, name in enumerate(network.makers)}
    for name, region in regions.items():
        if name == min(region):
            yield sorted(region, key=lambda name: (order.get(name, -1), name))


def _range(extremes: Extremes, is_even: bool) -> tuple[Array, Array]:
    lows, highs = np.array(extremes.lows, float), np.array(extremes.highs, float)
    headroom = _HEADROOM / max(extremes.positions * (lows.shape[1] if is_even else 1), 1) ** _OF_POSITIONS

    def reach(magnitudes: Array) -> Array:
        own = magnitudes.max(axis=1, keepdims=True) if is_even else magnitudes
        farthest = own.max(axis=0)
        return np.asarray(np.resize(farthest + headroom * (farthest - np.median(own, axis=0)), lows.shape[1]))

    return -reach(-lows), reach(highs)


def _flat_under(network: Network, name: str) -> float:
    """The value under which all that read the tensor give the same."""
    readers = network.readers[name]
    gates = [node for node in readers if node.op_type in _FLAT_UNDER]
    if name in network.outputs or len(gates) != 1:
        return -np.inf
    gated = {name, gates[0].output[0]}
    others = [node for node in readers if node is not gates[0]]
    is_flat = all(node.op_type == "Mul" and set(node.input) == gated for node in others)
    return _FLAT_UNDER[gates[0].op_type] if is_flat and (others or gates[0].op_type != "Sigmoid") else -np.inf


def _steps(lows: Array, highs: Array, unsigned: bool, is_even: bool) -> tuple[int, Array]:
    """The zero point that leaves the channels the most bits, and each channel's step."""
    zeros = np.arange(_STEPS + 1)[:, None] if unsigned else np.zeros((1, 1), int)
    below, above = (zeros, _STEPS - zeros) if unsigned else (zeros + _STEPS // 2,) * 2
    steps = np.maximum(-lows / np.maximum(below, _TINY), highs / np.maximum(above, _TINY))
    awake = (highs > lows) & (highs - lows > _TINY)
    if not awake.any():
        return 0, np.full(len(lows), 1 / _STEPS)
    if is_even:
        steps[:] = steps.max(axis=1, keepdims=True)
    possible = ((below > 0) | (lows.min() == 0)) & ((above > 0) | (highs.max() == 0))
    best = int(np.where(possible[:, 0], np.log(steps[:, awake]).sum(axis=1), np.inf).argmin())
    return int(zeros[best, 0]), np.maximum(steps[best], _LEAST_STEP * np.median(steps[best, awake]))


def _moved(
    network: Network, name: str, factors: Mapping[str, Array], extremes: Mapping[str, Extremes]
) -> Array:
    node = network.makers[name]
    given = np.concatenate([factors[origin] for origin in network.moved_from(name)])
    if node.op_type == "Split":
        place, channels = list(node.output).index(name), len(extremes[name].lows[0])
        sizes = network.constant(node.input[1]) if len(node.input) > 1 else None
        # Parts are equal, but for a shorter last one.
        evenly = len(given) - channels if place == len(node.output) - 1 else place * channels
        return given[evenly if sizes is None else sizes[:place].sum() :][:channels]
    if node.op_type == "Slice":
        starts, ends, axes, *steps = (np.ravel(network.constant(x)).tolist() for x in node.input[1:])  # type: ignore[arg-type]
        for start, end, axis, step in zip(starts, ends, axes, *(steps or [[1] * len(axes)]), strict=True):
            if axis % extremes[name].rank == 1:
                given = given[start:end:step]
    return given
