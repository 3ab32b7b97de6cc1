"""Weights in the order in which the kernels read them, and the choice of a convolution's method."""

from collections.abc import Sequence
from math import ceil, prod

import numpy as np

from samesight.base.arrays import Array
from samesight.engine.binding import Instructions
from samesight.engine.graph import Graph, Node
from samesight.engine.operations import Kind

LINE_FLOATS = 16
# By the side of a tile. kernels/winograd.inc has them too.
_POINTS = {2: (0, 1, -1), 4: (0, 0.625, -0.625, 1.5, -1.5)}
TILES = {Kind.WINOGRAD_2: 2, Kind.WINOGRAD_4: 4}
# Counted in vector multiplications, of which a core does two in a cycle. Timing each method would choose another
# from run to run, and so change the results' last bits.
_PER_TRANSFORMED_PLANE = 6
_PER_WEIGHT_BYTE = 0.5


def aligned(shape: Sequence[int]) -> Array:
    """Zeros that start on a cache line."""
    spare = np.zeros(prod(shape) + LINE_FLOATS, np.float32)
    start = -spare.ctypes.data // spare.itemsize % LINE_FLOATS
    return spare[start : start + prod(shape)].reshape(shape)


def as_bf16(values: Array) -> Array:
    """The nearest, and the even one of two, still as float32."""
    bits = values.astype(np.float32).view(np.uint32)
    rounded = ((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)
    return np.where(np.isnan(values), np.float32(np.nan), rounded)


def as_pairs(values: Array) -> Array:
    """The last axis in bf16, with two values in the bits of each float32. A last one that is alone gets a zero."""
    halves = np.zeros((*values.shape[:-1], rounded_up(values.shape[-1], 2)), np.uint16)
    halves[..., : values.shape[-1]] = as_bf16(values).view(np.uint32) >> 16
    return halves.view(np.float32)


def rounded_up(count: int, unit: int) -> int:
    return ceil(count / unit) * unit


def panel_for(outputs: int, instructions: Instructions) -> int:
    return min(instructions.widest_panel, rounded_up(outputs, instructions.lanes))


def in_panels(weights: Array, panel: int) -> Array:
    """[group, depth, output] as [group, panel, depth, output], with zeros in the last panel's spare outputs."""
    groups, depth, outputs = weights.shape
    packed = aligned((groups, ceil(outputs / panel), depth, panel))
    for index, first in enumerate(range(0, outputs, panel)):
        packed[:, index, :, : outputs - first] = weights[:, :, first : first + panel]
    return packed


def winograd_planes(weights: Array, tile: int) -> Array:
    """[output, channel, 3, 3] as [plane, channel, output]."""
    points = _POINTS[tile]
    rows = [np.array([1, at, at * at]) / prod(at - other for other in points if other != at) for at in points]
    line = np.array([*rows, [0, 0, 1]])
    planes = np.kron(line, line) @ weights.transpose(2, 3, 1, 0).reshape(9, -1)
    return np.asarray(planes.reshape(-1, *weights.shape[1::-1]), np.float32)


def method_for(
    images: int, height: int, width: int, channels: int, outputs: int, lanes: int, has_pairs: bool = False
) -> Kind:
    """For a 3x3 convolution with no stride. Winograd's multiplies less, but has more weights to fetch.

    has_pairs: whether the direct one is in bf16, which halves its multiplications and weights. Winograd's are in fp32.
    """

    def cost(kind: Kind) -> float:
        tile, vectors = TILES.get(kind, 1), ceil(outputs / lanes)
        tiles, planes = images * ceil(height / tile) * ceil(width / tile), (tile + 2) ** 2
        transforms = _PER_TRANSFORMED_PLANE * (ceil(channels / lanes) + vectors) if kind in TILES else 0
        depth = ceil(channels / 2) if has_pairs and kind == Kind.DIRECT else channels
        arithmetic = tiles * planes * (depth * vectors + transforms)
        return max(arithmetic, planes * depth * outputs * 4 * _PER_WEIGHT_BYTE)

    return min((Kind.DIRECT, *TILES), key=cost)


def scale_and_shift(graph: Graph, nodes: Sequence[Node], bias: Array) -> tuple[Array, Array]:
    """What each channel's product is multiplied by, and what is then added, after these nodes."""
    scale, shift = np.ones(len(bias)), bias.astype(np.float64)
    for node in nodes:
        first, *more = (
            graph.constants[name].load().ravel() for name in node.inputs if name in graph.constants
        )
        if node.op == "BatchNormalization":
            offset, mean, variance = more
            factor = first / np.sqrt(variance.astype(np.float64) + node.attributes.get("epsilon", 1e-5))
            scale, shift = scale * factor, (shift - mean) * factor + offset
        elif node.op in ("Add", "Sub"):
            shift = shift + first if node.op == "Add" else shift - first
        else:
            scale, shift = (
                (scale * first, shift * first) if node.op == "Mul" else (scale / first, shift / first)
            )
    return scale.astype(np.float32), shift.astype(np.float32)
