"""Layers that rearrange."""

import math
from itertools import pairwise

from samesight import SamesightError
from trt.caffe.layers.call import Call
from trt.importing import layout
from trt.importing.values import Value, integers, node, require_fixed


def split(call: Call) -> list[Value]:
    return [call.x] * len(call.layer.tops)


def concat(call: Call) -> Value:
    return layout.concatenate(
        call.bottoms, call.settings.integer("axis", call.settings.integer("concat_dim", 1))
    )


def slices(call: Call) -> list[Value]:
    axis = call.x.axis(call.settings.integer("axis", call.settings.integer("slice_dim", 1)))
    size, count = call.x.shape[axis], len(call.layer.tops)
    require_fixed(size)
    points = call.settings.integers("slice_point")
    if not points and size % count == 0:
        points = [size // count * part for part in range(1, count)]
    bounds = list(pairwise([0, *points, size]))
    if len(bounds) != count or any(start >= stop for start, stop in bounds):
        raise SamesightError(f"it cannot cut {size} into {count} parts at {points}. Correct slice_point.")
    return [layout.cut_axis(call.x, axis, start, stop) for start, stop in bounds]


def flatten(call: Call) -> Value:
    x = call.x
    start, stop = x.axis(call.settings.integer("axis", 1)), x.axis(call.settings.integer("end_axis", -1)) + 1
    return layout.reshape(x, (*x.shape[:start], math.prod(x.shape[start:stop]), *x.shape[stop:]))


def reshape(call: Call) -> Value:
    x, axis, count = call.x, call.settings.integer("axis", 0), call.settings.integer("num_axes", -1)
    start = axis if axis >= 0 else x.rank + axis + 1
    stop = x.rank if count == -1 else start + count
    if not 0 <= start <= stop <= x.rank:
        raise SamesightError(f"axis and num_axes reach outside shape {x.shape}. Correct them.")
    dims = call.settings.block("shape").integers("dim")
    sizes = [size or x.shape[x.axis(place)] for place, size in enumerate(dims, start)]
    return layout.reshape(x, (*x.shape[:start], *sizes, *x.shape[stop:]))


def permute(call: Call) -> Value:
    order = call.settings.integers("order")
    return layout.transpose(call.x, order + [axis for axis in range(call.x.rank) if axis not in order])


def crop(call: Call) -> Value:
    x, reference = call.expect_bottoms(2)
    axis = x.axis(call.settings.integer("axis", 2))
    sizes, offsets = reference.shape[axis:], call.settings.integers("offset") or [0]
    if len(offsets) == 1:
        offsets *= len(sizes)
    if not len(offsets) == len(sizes) == x.rank - axis or any(
        not 0 <= offset <= whole - size
        for offset, size, whole in zip(offsets, sizes, x.shape[axis:], strict=True)
    ):
        raise SamesightError(
            f"shape {reference.shape} at offset {offsets} does not fit in {x.shape}. Correct the offset."
        )
    parts = [slice(offset, offset + size) for offset, size in zip(offsets, sizes, strict=True)]
    return layout.cut(x, [slice(None)] * axis + parts)


def tile(call: Call) -> Value:
    axis = call.x.axis(call.settings.integer("axis", 1))
    require_fixed(call.x.shape[axis])
    repeats = [call.settings.integer("tiles", 0) if place == axis else 1 for place in range(call.x.rank)]
    shape = [size * count for size, count in zip(call.x.shape, repeats, strict=True)]
    return node("Tile", [call.x, integers(repeats)], shape)


def shuffle_channel(call: Call) -> Value:
    x = call.image
    grouped = layout.reshape(x, (x.shape[0], call.settings.integer("group", 1), -1, x.shape[2] * x.shape[3]))
    return layout.reshape(layout.transpose(grouped, (0, 2, 1, 3)), x.shape)
