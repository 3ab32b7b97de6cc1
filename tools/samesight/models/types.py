"""A model, and the graphs that it can hold."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike

from samesight.core.arrays import Array
from samesight.inputs.settings import Settings, Size

Adapter = Callable[[Mapping[str, Array], str, Size, Settings], Mapping[str, Array]]
"""Undoes a format's habits: from the outputs, the decoder's name and the input's size to what that decoder reads."""


class Graph(Protocol):
    """A network with its weights, in one framework's form."""

    @property
    def own_runner(self) -> str:
        """The runner that gives the reference."""

    @property
    def precision(self) -> str:
        """The coarsest that it is stored in. No runner can be more exact."""

    def feed(self, image: Array) -> list[Array]:
        """All of the graph's inputs, for a preprocessed image: float32, or perhaps uint8 with `integer_pixels`."""


def whole_pixels(image: Array, dtype: DTypeLike) -> Array:
    if image.dtype == dtype:
        return image
    limits = np.iinfo(np.dtype(dtype).name)
    return np.asarray(image.astype(np.float32).round().clip(limits.min, limits.max), dtype)


@dataclass(frozen=True)
class TorchGraph:
    """A float32 module in eval mode on the CPU, from one image to a flat dict of tensors."""

    module: Any
    identity: str | None = None
    """Text that changes whenever the module's code does. Without it, a cached build is found by exporting."""
    channels_last: bool = False
    """Whether the module is known to take that memory format, in which eager convolutions are faster."""
    needs_torchscript: bool = False
    """Whether it holds one of torchvision's detectors, which are written for that tracer and fail torch.export."""
    own_runner: ClassVar[str] = "torch"
    precision: ClassVar[str] = "fp32"

    def feed(self, image: Array) -> list[Array]:
        return [image]


class Input(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | None, ...]
    """None for an axis of any length."""


@dataclass(frozen=True)
class OnnxGraph:
    path: Path
    inputs: tuple[Input, ...]
    """The image, and after it any masks of its valid pixels."""
    precision: str = "fp32"
    own_runner: ClassVar[str] = "onnxruntime"

    @property
    def batch(self) -> int:
        return (self.inputs[0].shape[0] or 1) if len(self.inputs[0].shape) == 4 else 1

    def feed(self, image: Array) -> list[Array]:
        own, *masks = self.inputs
        if own.dtype.kind in "iu":
            image = whole_pixels(image, own.dtype)
        batch = image.repeat(self.batch, axis=0) if self.batch > 1 else image
        whole = (self.batch, *image.shape[2:])
        return [
            (batch if len(own.shape) == 4 else batch[0]).astype(own.dtype, copy=False),
            *(
                np.ones([fixed or free for fixed, free in zip(m.shape, whole, strict=True)], m.dtype)
                for m in masks
            ),
        ]


@dataclass(frozen=True)
class Source:
    """What a format's loader finds."""

    graph: Graph
    settings: Mapping[str, Any] = field(default_factory=dict)
    """What the model says about itself, by the keys of `Settings`."""
    fixed_size: Size | None = None
    gray: bool | None = None
    """Whether the input has one channel, where the graph says."""
    notes: tuple[str, ...] = ()
    guesses: Mapping[str, Any] = field(default_factory=dict)
    """How models of its kind are resized, for when nothing else says."""
    integer_pixels: bool = False
    """Whether the input is rounded to whole numbers."""
    input_range: tuple[float, float] | None = None
    """The real values that the lowest and the highest code of an 8-bit input stand for."""
    adapter: Adapter | None = None
    scaling_advice: str = ""
    """A note for when nothing says how pixels are scaled, and models of its kind seldom take the default."""
    at_size: Callable[[Size], "Source"] | None = None
    """Loads it for another size than the one that it declares, if its format allows that."""


@dataclass(frozen=True)
class Model:
    name: str
    graph: Graph
    settings: Settings
    notes: tuple[str, ...] = ()
    stated: Mapping[str, Any] = field(default_factory=dict)
    """The settings that came from its own files, before any flag."""
    integer_pixels: bool = False
    adapter: Adapter | None = None
    input_range: tuple[float, float] | None = None
    scaling_known: bool = True
    """Whether a file or a flag says how pixels are scaled."""
