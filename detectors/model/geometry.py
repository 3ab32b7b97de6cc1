"""The arithmetic that suits a box, upright or rotated, by how many numbers it has."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor

from detectors.config.schema import BoxWeights
from detectors.model import boxes, rotated_boxes


class Geometry(NamedTuple):
    decode: Callable[[Tensor, Tensor, BoxWeights], Tensor]
    clip: Callable[[Tensor, Tensor], Tensor]
    sides: Callable[[Tensor], Tensor]
    scale: Callable[[Tensor, float, float], Tensor]


GEOMETRY = {
    length: Geometry(kind.decode, kind.clip, kind.sides, kind.scale)
    for length, kind in ((4, boxes), (5, rotated_boxes))
}
