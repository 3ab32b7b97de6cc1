"""Rotated RoIAlign on CUDA. A program takes some bins and channels of one box, as kernels/sampling.h samples it."""

import triton
import triton.language as tl


@triton.jit
def _axis(
    side: tl.tensor,
    place: tl.tensor,
    middle: tl.tensor,
    reach: tl.tensor,
    BINS: tl.constexpr,
    RATIO: tl.constexpr,
) -> tuple[tl.tensor, ...]:
    """For the bins at `place`: their first sample that can fall on the map, the step, how many can, and of how many."""
    # Only this division is rounded correctly, as the number of samples needs.
    size = tl.div_rn(side, tl.full((), BINS, tl.float32)) if side.dtype == tl.float32 else side / BINS
    wanted = tl.zeros_like(side) + RATIO if RATIO else tl.ceil(size)
    per_bin = tl.minimum(tl.maximum(wanted, 1.0), 1099511627776.0)
    step = size / per_bin
    start = place * size + (step - side) / 2
    count = tl.zeros_like(start) + per_bin
    if not RATIO:
        skipped = tl.where(per_bin > 1, tl.floor(tl.maximum((middle - reach - 2 - start) / step, 0.0)), 0.0)
        start += skipped * step
        visible = tl.minimum(tl.ceil((middle + reach + 2 - start) / step), 4 * reach + 10)
        count = tl.where(per_bin > 1, tl.minimum(per_bin - skipped, visible), count)
    return (
        start,
        step,
        tl.where(count > 0, count, 0.0).to(tl.int32) * (wanted == per_bin).to(tl.int32),
        per_bin,
    )


@triton.jit
def _neighbours(at: tl.tensor, size: tl.tensor) -> tuple[tl.tensor, ...]:
    at = tl.minimum(tl.maximum(at, 0.0), size - 1.0)
    low = tl.minimum(at.to(tl.int64), size - 1)
    return low, tl.minimum(low + 1, size - 1), at - low


@triton.jit(do_not_specialize=("batch", "height", "width"))
def sample_bins(
    features: tl.tensor,
    pooled: tl.tensor,
    rois: tl.tensor,
    batch: tl.tensor,
    channels: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    POOLED_HEIGHT: tl.constexpr,
    POOLED_WIDTH: tl.constexpr,
    RATIO: tl.constexpr,
    BACKWARD: tl.constexpr,
    BINS: tl.constexpr,
    CHANNELS: tl.constexpr,
) -> None:
    """features: (B, H, W, C), which BACKWARD adds to. rois: (n, 6), scaled, shifted and turned already."""
    box = tl.program_id(0).to(tl.int64)
    lanes = tl.program_id(1) * CHANNELS + tl.arange(0, CHANNELS)
    bins = tl.program_id(2) * BINS + tl.arange(0, BINS)
    row = rois + 6 * box
    image, x, y = tl.load(row), tl.load(row + 1), tl.load(row + 2)
    box_width, box_height, angle = tl.load(row + 3), tl.load(row + 4), tl.load(row + 5)
    present = (
        (image >= 0) & (image < batch) & (x * 0 + y * 0 + box_width * 0 + box_height * 0 + angle * 0 == 0)
    )
    cos, sin = tl.cos(angle), tl.sin(angle)
    half_x, half_y = (width + 1) * 0.5, (height + 1) * 0.5
    dx, dy = half_x - 1 - x, half_y - 1 - y
    reach_u, reach_v = (
        half_x * tl.abs(cos) + half_y * tl.abs(sin),
        half_x * tl.abs(sin) + half_y * tl.abs(cos),
    )
    u0, u_step, columns, across = _axis(
        box_width, bins % POOLED_WIDTH, dx * cos - dy * sin, reach_u, POOLED_WIDTH, RATIO
    )
    v0, v_step, rows, down = _axis(
        box_height, bins // POOLED_WIDTH, dx * sin + dy * cos, reach_v, POOLED_HEIGHT, RATIO
    )
    real = bins < POOLED_HEIGHT * POOLED_WIDTH
    rows = tl.where(real, rows, 0) * present.to(tl.int32)

    places = pooled + (box * channels + lanes[None, :]) * (POOLED_HEIGHT * POOLED_WIDTH) + bins[:, None]
    owned = real[:, None] & (lanes < channels)[None, :]
    total = tl.load(places, owned) / across / down if BACKWARD else tl.zeros((BINS, CHANNELS), x.dtype)
    plane = features + tl.where(present, image, 0.0).to(tl.int64) * height * width * channels + lanes[None, :]
    most_columns = tl.max(columns)
    step, steps = 0, tl.max(rows) * most_columns
    while step < steps:
        j, i = step // most_columns, step % most_columns
        u, v = u0 + i * u_step, v0 + j * v_step
        at_x, at_y = x + u * cos + v * sin, y - u * sin + v * cos
        inside = (i < columns) & (j < rows) & (at_x >= -1) & (at_x <= width) & (at_y >= -1) & (at_y <= height)
        left, right, rightness = _neighbours(tl.where(inside, at_x, 0.0), width)
        top, bottom, lowness = _neighbours(tl.where(inside, at_y, 0.0), height)
        for corner in tl.static_range(4):
            pixel = (bottom if corner // 2 else top) * width + (right if corner % 2 else left)
            weight = (lowness if corner // 2 else 1 - lowness) * (rightness if corner % 2 else 1 - rightness)
            values, wanted = plane + (pixel * channels)[:, None], owned & inside[:, None]
            if BACKWARD:
                tl.atomic_add(values, total * weight[:, None], wanted, sem="relaxed")
            else:
                total += tl.load(values, wanted, 0.0) * weight[:, None]
        step += 1
    if not BACKWARD:
        tl.store(places, tl.where(present, total / across / down, 0.0), owned)
