"""Rotated IoU on CUDA, by the method of kernels/geometry.h and in doubles too."""

import triton
import triton.language as tl


@triton.jit
def _clamp(value: tl.tensor) -> tl.tensor:
    return tl.minimum(tl.maximum(value, -1.0), 1.0)


@triton.jit
def _edge_integral(x0: tl.tensor, y0: tl.tensor, x1: tl.tensor, y1: tl.tensor) -> tl.tensor:
    start, end, slope = _clamp(x0), _clamp(x1), (y1 - y0) / (x1 - x0)
    y_start, y_end = y0 + (start - x0) * slope, y0 + (end - x0) * slope
    low, high = tl.minimum(y_start, y_end), tl.maximum(y_start, y_end)
    bottom, top = _clamp(low), _clamp(high)
    above, below = tl.maximum(high - tl.maximum(low, 1.0), 0.0), tl.maximum(tl.minimum(high, -1.0) - low, 0.0)
    mean = tl.where(bottom == top, top, ((top - bottom) * (top + bottom) / 2 + above - below) / (high - low))
    return tl.where(start == end, 0.0, (end - start) * mean)


@triton.jit
def _box(row: tl.tensor) -> tuple[tl.tensor, ...]:
    x, y, width, height = tl.load(row), tl.load(row + 1), tl.load(row + 2), tl.load(row + 3)
    return x, y, width, height, tl.load(row + 4), tl.load(row + 5), tl.load(row + 6)


@triton.jit
def _overlap(one: tl.tensor, other: tl.tensor, OF_FIRST: tl.constexpr) -> tl.tensor:
    ax, ay, width, height, angle, cos, sin = _box(one)
    bx, by, other_width, other_height, other_angle, other_cos, other_sin = _box(other)
    along = tl.where(angle == other_angle, 1.0, cos * other_cos + sin * other_sin)
    aside = tl.where(angle == other_angle, 0.0, cos * other_sin - sin * other_cos)
    across, down = 1 / width, 1 / height
    x, y = ((bx - ax) * cos + (by - ay) * sin) * across * 2, ((by - ay) * cos - (bx - ax) * sin) * down * 2
    wx, wy = other_width * along * across, other_width * aside * down
    hx, hy = -other_height * aside * across, other_height * along * down
    integral = (
        _edge_integral(x - wx - hx, y - wy - hy, x - wx + hx, y - wy + hy)
        + _edge_integral(x - wx + hx, y - wy + hy, x + wx + hx, y + wy + hy)
        + _edge_integral(x + wx + hx, y + wy + hy, x + wx - hx, y + wy - hy)
        + _edge_integral(x + wx - hx, y + wy - hy, x - wx - hx, y - wy - hy)
    )
    area = wx * hy - wy * hx
    meet = (width > 0) & (other_width > 0) & (tl.abs(y) < 1 + tl.abs(wy) + tl.abs(hy))
    meet &= tl.abs(x * wy - y * wx) <= tl.abs(wx) + tl.abs(wy) + area
    meet &= tl.abs(x * hy - y * hx) <= tl.abs(hx) + tl.abs(hy) + area
    shared = tl.minimum(tl.minimum(integral / 4, 1.0), area)
    shared = tl.minimum(shared, tl.minimum(other_width, other_height) * (across + down))
    shared = tl.minimum(shared, (other_width + other_height) * tl.minimum(across, down))
    overlap = shared if OF_FIRST else shared / (1 + area - shared)
    return tl.where(meet & (overlap > 0), tl.minimum(overlap, 1.0), 0.0)


@triton.jit
def overlap_pairs(
    first: tl.tensor,
    second: tl.tensor,
    first_bounds: tl.tensor,
    second_bounds: tl.tensor,
    found: tl.tensor,
    pairs: tl.tensor,
    columns: tl.tensor,
    ALIGNED: tl.constexpr,
    OF_FIRST: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """A box is seven doubles: its five, and the angle's cosine and sine. One without area has a width of 0.

    Its bounds are the float32 corners of an upright box around it. `found` starts as zeros.
    """
    pair = tl.minimum(tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK), pairs - 1)
    row, column = pair if ALIGNED else pair // columns, pair % columns
    one, other = first_bounds + 4 * row, second_bounds + 4 * column
    apart = (tl.load(one) > tl.load(other + 2)) | (tl.load(other) > tl.load(one + 2))
    apart |= (tl.load(one + 1) > tl.load(other + 3)) | (tl.load(other + 1) > tl.load(one + 3))
    # An Orin or a GeForce computes doubles at 1/32 to 1/64 of the rate, and most pairs are far apart.
    if tl.min(apart.to(tl.int32), 0) == 0:
        tl.store(found + pair, _overlap(first + 7 * row, second + 7 * column, OF_FIRST))
