"""One image's embedding."""

import numpy as np
from numpy.typing import ArrayLike

from samesight.base.arrays import Array, as_array
from samesight.base.errors import SamesightError, explained
from samesight.core.results import Result

MAX_DIMENSIONS = 65_536
# What rounding to bf16 or to 8 bits leaves of a length of 1.
_NEARLY_ONE = 0.02


class Embedding(Result):
    """vector: (D,) float32, or a batch of one. pooling: how it was taken from a larger output, in words."""

    kind = "embeddings"
    __slots__ = ("pooling", "vector")

    def __init__(self, vector: ArrayLike, pooling: str = "") -> None:
        with explained("an embedding must be numbers"), np.errstate(over="ignore"):
            values = as_array(vector, np.float32)
        if values.size not in values.shape or not 1 < values.size <= MAX_DIMENSIONS:
            raise SamesightError(
                f"an embedding is one row of 2 to {MAX_DIMENSIONS:,} numbers, and this is {list(values.shape)}. "
                "Pool it, or compare it as tensors."
            )
        self.vector: Array = values.flatten()
        self.pooling = str(pooling)

    def __repr__(self) -> str:
        return f"Embedding({len(self.vector)} dimensions, length {length_of(self.vector):.3g})"


def length_of(vector: Array) -> float:
    return float(np.linalg.norm(vector.astype(np.float64)))


def is_unit(lengths: Array | float) -> bool:
    return bool(np.all(np.abs(lengths - 1) < _NEARLY_ONE))


def directions(vectors: Array) -> Array:
    """Each row with a length of 1. Zeros stay zeros."""
    wide = vectors.astype(np.float64)
    with np.errstate(invalid="ignore"):
        return np.asarray(wide / np.maximum(np.linalg.norm(wide, axis=-1, keepdims=True), 1e-300))
