"""SSD's PriorBox. It depends only on shapes, so it becomes a constant."""

import math

import numpy as np

from samesight import SamesightError
from trt.caffe.layers.call import Call
from trt.caffe.prototxt import Block
from trt.importing.values import Value, constant

MOST_PRIORS = 2**22


def prior_box(call: Call) -> Value:
    """(1, 2, 4 * priors): corners as fractions of the image, then their variances."""
    features, image = call.expect_bottoms(2)
    if features.rank != 4 or image.rank != 4:
        raise SamesightError("its bottoms need 4 axes. Give it a feature map and the image.")
    settings, (rows, columns) = call.settings, features.shape[2:]
    image_size = np.array(_width_and_height(settings, "img", "img_size") or image.shape[:1:-1])
    steps = _width_and_height(settings, "step", "step") or image_size / (columns, rows)
    halves = np.array(_box_sizes(settings)) / 2
    if rows * columns * len(halves) > MOST_PRIORS:
        raise SamesightError(f"it is over the limit of {MOST_PRIORS:,} priors. Use a smaller input.")
    cells = np.stack(np.meshgrid(np.arange(columns), np.arange(rows)), axis=-1).reshape(-1, 1, 2)
    centres = (cells + settings.number("offset", 0.5)) * steps
    corners = np.concatenate([(centres - halves) / image_size, (centres + halves) / image_size], axis=-1)
    if settings.flag("clip", False):
        corners = corners.clip(0, 1)
    variances = settings.numbers("variance") or [0.1]
    if len(variances) not in (1, 4):
        raise SamesightError(f"it has {len(variances)} variances. Give one or four.")
    return constant(np.stack([corners, np.broadcast_to(variances, corners.shape)]).reshape(1, 2, -1))


def _width_and_height(settings: Block, stem: str, both: str) -> tuple[float, float] | None:
    common = settings.number(both, 0)
    pair = settings.number(f"{stem}_w", common), settings.number(f"{stem}_h", common)
    return pair if all(pair) else None


def _box_sizes(settings: Block) -> list[tuple[float, float]]:
    # SSD's source reads the sizes as floats, and then uses them as ints.
    smallest, largest = ([int(size) for size in settings.numbers(name)] for name in ("min_size", "max_size"))
    declared, flips = settings.numbers("aspect_ratio"), settings.flag("flip", True)
    if not smallest or len(largest) not in (0, len(smallest)) or min(smallest + largest + declared) <= 0:
        raise SamesightError("it needs min_size, as many max_size or none, and all above 0. Correct them.")
    ratios = [1.0]
    for ratio in declared:
        if all(abs(ratio - known) >= 1e-6 for known in ratios):
            ratios += [ratio, 1 / ratio] if flips else [ratio]
    sizes: list[tuple[float, float]] = []
    for index, side in enumerate(smallest):
        sizes.append((side, side))
        if largest:
            between = math.sqrt(side * largest[index])
            sizes.append((between, between))
        sizes += [(side * math.sqrt(ratio), side / math.sqrt(ratio)) for ratio in ratios[1:]]
    return sizes
