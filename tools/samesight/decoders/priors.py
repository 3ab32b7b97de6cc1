"""The prior boxes of published SSDs, which their number and the input's size tell apart."""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from samesight.base.arrays import Array
from samesight.decoders.cells import level
from samesight.inputs.settings import Size

_ULTRAFACE = {8: (10, 16, 24), 16: (32, 48), 32: (64, 96), 64: (128, 192, 256)}
_RETINAFACE = {8: (16, 32), 16: (64, 128), 32: (256, 512)}
_TENSORFLOW_SCALES = (*np.linspace(0.2, 0.95, 6), 1.0)


class Priors(NamedTuple):
    family: str
    boxes: Array
    """(N, 4): centre and size, in fractions of the input."""
    nms_iou: float
    """The default of its makers' own prediction code."""


@lru_cache(8)
def published_priors(size: Size, count: int | None, has_points: bool = False) -> Priors | None:
    return next((priors for priors in _candidates(size, has_points) if len(priors.boxes) == count), None)


def _candidates(size: Size, has_points: bool) -> Iterator[Priors]:
    def squares(sides: Mapping[int, tuple[int, ...]], spread: bool) -> Array:
        return np.vstack(
            [_tiled(size, stride, np.outer(own, (1, 1)) / size, spread) for stride, own in sides.items()]
        )

    # The face detectors with landmarks took UltraFace's sizes into RetinaFace's code.
    if has_points:
        yield Priors("retinaface", squares(_ULTRAFACE, spread=False), 0.4)
    yield Priors("ultraface", squares(_ULTRAFACE, spread=True).clip(0, 1), 0.3)
    yield Priors("retinaface", squares(_RETINAFACE, spread=False), 0.4)
    layers = (_tiled(size, 16 << layer, _tensorflow_shapes(layer), spread=True) for layer in range(6))
    yield Priors("tensorflow", np.vstack([*layers]), 0.6)


def _tensorflow_shapes(layer: int) -> Sequence[Sequence[float]]:
    scale, following = _TENSORFLOW_SCALES[layer : layer + 2]
    kinds = [(scale, ratio) for ratio in (1, 2, 0.5, 3, 0.3333)] + [(math.sqrt(scale * following), 1)]
    return [
        (side * ratio**0.5, side / ratio**0.5)
        for side, ratio in (kinds if layer else [(0.1, 1), *kinds[1:3]])
    ]


def _tiled(size: Size, stride: int, shapes: Sequence[Sequence[float]] | Array, spread: bool) -> Array:
    """spread: whether the cells share the input evenly, where the stride does not divide it."""
    cells = level(size, stride)
    centres = (cells + 0.5) / (cells.max(axis=0) + 1 if spread else np.divide(size, stride))
    return np.hstack([centres.repeat(len(shapes), axis=0), np.tile(shapes, (len(cells), 1))])
