"""Boxes with the methods that Detectron2's have, for where it is not installed."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import torch
from torch import Tensor
from typing_extensions import Self

from detectors.model.geometry import GEOMETRY
from samesight import SamesightError


class Boxes:
    """tensor: (N, 4) float32 of x0 y0 x1 y1."""

    _LENGTH: ClassVar[int] = 4

    def __init__(self, tensor: Any) -> None:
        values = torch.as_tensor(tensor, dtype=torch.float32)
        self.tensor = values if values.numel() else values.reshape(0, self._LENGTH)
        if self.tensor.shape[1:] != (self._LENGTH,):
            raise SamesightError(f"{type(self).__name__} are (N, {self._LENGTH}), not {tuple(values.shape)}.")

    @classmethod
    def cat(cls, boxes_list: Sequence[Self]) -> Self:
        return cls(torch.cat([boxes.tensor for boxes in boxes_list]) if boxes_list else [])

    @property
    def device(self) -> torch.device:
        return self.tensor.device

    def clone(self) -> Self:
        return type(self)(self.tensor.clone())

    def to(self, *arguments: Any, **keywords: Any) -> Self:
        return type(self)(self.tensor.to(*arguments, **keywords))

    def area(self) -> Tensor:
        return GEOMETRY[self._LENGTH].sides(self.tensor).prod(1)

    def nonempty(self, threshold: float = 0.0) -> Tensor:
        return (GEOMETRY[self._LENGTH].sides(self.tensor) > threshold).all(1)

    def get_centers(self) -> Tensor:
        return (self.tensor[:, :2] + self.tensor[:, 2:]) / 2

    def clip(self, box_size: tuple[int, int]) -> None:
        """In place. box_size: height and width."""
        self.tensor = GEOMETRY[self._LENGTH].clip(self.tensor, self.tensor.new_tensor(box_size))

    def scale(self, scale_x: float, scale_y: float) -> None:
        """In place."""
        self.tensor = GEOMETRY[self._LENGTH].scale(self.tensor, scale_x, scale_y)

    def __len__(self) -> int:
        return len(self.tensor)

    def __getitem__(self, rows: Any) -> Self:
        """Also one index gives boxes."""
        return type(self)(self.tensor[rows].reshape(-1, self._LENGTH))

    def __iter__(self) -> Iterator[Tensor]:
        yield from self.tensor

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.tensor})"


class RotatedBoxes(Boxes):
    """tensor: (N, 5) float32 of cx cy w h and an anticlockwise angle in degrees."""

    _LENGTH = 5

    def get_centers(self) -> Tensor:
        return self.tensor[:, :2]
