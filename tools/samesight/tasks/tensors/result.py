"""A model's raw outputs for one image."""

from collections.abc import Mapping

from numpy.typing import ArrayLike

from samesight.base.arrays import Array, as_array
from samesight.base.errors import SamesightError, explained
from samesight.core.results import Result


class Tensors(Result):
    """A model's raw outputs for one image, by name."""

    kind = "tensors"
    __slots__ = ("arrays",)

    def __init__(self, arrays: Mapping[str, ArrayLike]) -> None:
        with explained("tensors must be arrays by name"):
            self.arrays: dict[str, Array] = {str(name): as_array(values) for name, values in arrays.items()}
        for name, values in self.arrays.items():
            if values.dtype.kind not in "biuf":
                raise SamesightError(f"the tensor {name!r} holds {values.dtype}. Only real numbers compare.")

    def __repr__(self) -> str:
        return f"Tensors({ {name: values.shape for name, values in self.arrays.items()} })"
