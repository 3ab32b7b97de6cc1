"""RoIAlign over four levels as one Triton kernel. What triton_nms.py says of AOTInductor holds here too."""

import triton
import triton.language as tl

LEVELS = 4


@triton.jit
def _of_level(
    level: tl.tensor, first: tl.tensor, second: tl.tensor, third: tl.tensor, fourth: tl.tensor
) -> tl.tensor:
    return tl.where(level < 2, tl.where(level == 0, first, second), tl.where(level == 2, third, fourth))


@triton.jit
def _bins(
    box: tl.tensor, scale: tl.tensor, SIZE: tl.constexpr, SAMPLING_RATIO: tl.constexpr, ALIGNED: tl.constexpr
) -> tuple[tl.tensor, tl.tensor, tl.tensor]:
    """Along one axis: where the bins start, the length of each, and its number of samples."""
    start, end = tl.load(box) * scale, tl.load(box + 2) * scale
    if ALIGNED:
        start, end = start - 0.5, end - 0.5
    extent = end - start
    # Anything else is no box, and gives zeros. Sampling it would never end.
    sane = (tl.abs(start) < 65536) & (tl.abs(extent) < 65536)
    if not ALIGNED:
        extent = tl.maximum(extent, 1.0)
    # Triton's `/` is approximate, and could add a sample to a bin of a whole number of pixels.
    step = tl.div_rn(extent, tl.full([], SIZE, tl.float32))
    samples = tl.full([], SAMPLING_RATIO, tl.float32) if SAMPLING_RATIO > 0 else tl.ceil(step)
    return start, step, tl.where(sane & (extent >= 0), samples, 0.0).to(tl.int32)


@triton.jit
def _neighbours(at: tl.tensor, length: tl.tensor) -> tuple[tl.tensor, tl.tensor, tl.tensor, tl.tensor]:
    """Along one axis: the two pixels around a sample, and their weights."""
    inside = (at >= -1) & (at <= length)
    at = tl.minimum(tl.maximum(at, 0.0), length - 1.0)
    before = at.to(tl.int32)
    after = tl.minimum(before + 1, length - 1)
    return before, after, tl.where(inside, 1 - (at - before), 0.0), tl.where(inside, at - before, 0.0)


@triton.jit
def pool_bins(
    features0: tl.tensor,
    features1: tl.tensor,
    features2: tl.tensor,
    features3: tl.tensor,
    boxes: tl.tensor,
    places: tl.tensor,
    pooled: tl.tensor,
    batch: tl.tensor,
    height0: tl.tensor,
    height1: tl.tensor,
    height2: tl.tensor,
    height3: tl.tensor,
    width0: tl.tensor,
    width1: tl.tensor,
    width2: tl.tensor,
    width3: tl.tensor,
    SCALE0: tl.constexpr,
    SCALE1: tl.constexpr,
    SCALE2: tl.constexpr,
    SCALE3: tl.constexpr,
    USED_LEVELS: tl.constexpr,
    CHANNELS: tl.constexpr,
    SIZE: tl.constexpr,
    SAMPLING_RATIO: tl.constexpr,
    ALIGNED: tl.constexpr,
    BLOCK: tl.constexpr,
) -> None:
    """features: (batch, height, width, CHANNELS). pooled: (N, SIZE, SIZE, CHANNELS).

    The grid is (N * SIZE * SIZE, blocks of channels).
    """
    cell = tl.program_id(0)
    roi, row, column = cell // (SIZE * SIZE), cell // SIZE % SIZE, cell % SIZE
    channels = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    wanted = channels < CHANNELS
    image, level = tl.load(places + 2 * roi), tl.load(places + 2 * roi + 1)
    height = _of_level(level, height0, height1, height2, height3).to(tl.int32)
    width = _of_level(level, width0, width1, width2, width3).to(tl.int32)
    scale = _of_level(level, SCALE0, SCALE1, SCALE2, SCALE3)
    features = _of_level(level, features0, features1, features2, features3)
    features += image * height * width * CHANNELS

    left, across, columns = _bins(boxes + 4 * roi, scale, SIZE, SAMPLING_RATIO, ALIGNED)
    top, down, rows = _bins(boxes + 4 * roi + 1, scale, SIZE, SAMPLING_RATIO, ALIGNED)
    rows = tl.where((image >= 0) & (image < batch) & (level >= 0) & (level < USED_LEVELS), rows, 0)
    total = tl.zeros([BLOCK], tl.float32)
    for y in range(rows):
        at = top + row * down + tl.div_rn((y + 0.5) * down, rows.to(tl.float32))
        above, below, above_weight, below_weight = _neighbours(at, height)
        upper = features + above.to(tl.int64) * width * CHANNELS + channels
        lower = features + below.to(tl.int64) * width * CHANNELS + channels
        for x in range(columns):
            at = left + column * across + tl.div_rn((x + 0.5) * across, columns.to(tl.float32))
            before, after, before_weight, after_weight = _neighbours(at, width)
            total += above_weight * before_weight * tl.load(upper + before * CHANNELS, wanted).to(tl.float32)
            total += above_weight * after_weight * tl.load(upper + after * CHANNELS, wanted).to(tl.float32)
            total += below_weight * before_weight * tl.load(lower + before * CHANNELS, wanted).to(tl.float32)
            total += below_weight * after_weight * tl.load(lower + after * CHANNELS, wanted).to(tl.float32)
    mean = total / tl.maximum(rows * columns, 1).to(tl.float32)
    tl.store(pooled + cell.to(tl.int64) * CHANNELS + channels, mean.to(pooled.dtype.element_ty), wanted)
