"""A model, and the graphs that it can hold."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from samesight.base.arrays import Array
from samesight.base.reading import absolute
from samesight.inputs.geometry import Placement
from samesight.inputs.settings import Settings, Size
from samesight.models.graph_inputs import OF_THE_IMAGE, Input, has_channels_first, value_of

# docs/speed.md has the order on a CPU. On a GPU it follows from the kernels that each runner fuses.
_FASTEST_FIRST = {
    "cuda": [
        f"{name}:{low}"
        for low in ("fp16", "fp32")
        for name in ("compiled", "onnxruntime", "torch", "tensorrt")
    ],
    "cpu": [
        "openvino:bf16",
        "compiled:bf16",
        "openvino:fp32",
        "onnxruntime:fp32",
        "compiled:fp32",
        "torch:fp32",
    ],
}


class Graph:
    """A network with its weights, in one framework's form."""

    @property
    def own_runner(self) -> str:
        """The runner that its users would expect. It gives the reference."""
        raise NotImplementedError

    @property
    def batch(self) -> int | None:
        """How many images it takes at once, if that is fixed."""
        return None

    @property
    def runners(self) -> Mapping[str, Any]:
        """Its own `Runner` classes, which take the place of those of the same names."""
        return {}

    @property
    def built_for(self) -> tuple[str, str] | None:
        """RUNNER:PRECISION and the device, if the user has compiled it already. That is how it runs by default."""
        return None

    precision: str = "fp32"
    """The coarsest that it is stored in. No runner can be more exact."""

    def fastest_first(self, device: str) -> Sequence[str]:
        """Each RUNNER:PRECISION that may run it on "cpu" or "cuda" by default, before its own runner."""
        return ()

    def feed(self, images: Array) -> list[Array]:
        """All of its inputs, for a batch of preprocessed images: float32, or perhaps uint8 with `integer_pixels`."""
        return [images]

    def with_sizes(
        self, inputs: list[Array], placements: Sequence[Placement]
    ) -> tuple[list[Array], Sequence[Placement]]:
        """What `feed` gave, with the images' own sizes if it takes them. Then where the images lie in its outputs."""
        return inputs, placements

    def with_input(self, image: Array) -> bytes | None:
        """A copy of its file whose layers get this, the first of what `feed` gives, whatever it is fed."""
        return None

    def with_outputs(self, outputs: Mapping[str, Array]) -> bytes | None:
        """A copy of its file that has no layers, and gives these whatever it is fed."""
        return None


def filled(images: Array, batch: int | None) -> Array:
    """A batch of that length, in which copies of the last image take the spare slots."""
    return images if (batch or 0) <= len(images) else images.take(range(batch or 0), axis=0, mode="clip")


def whole_pixels(image: Array, dtype: DTypeLike) -> Array:
    if image.dtype == dtype:
        return image
    limits = np.iinfo(np.dtype(dtype).name)
    return np.asarray(image.astype(np.float32).round().clip(limits.min, limits.max), dtype)


@dataclass(frozen=True)
class TorchGraph(Graph):
    """A float32 module in eval mode on the CPU, from one image to a flat dict of tensors."""

    module: Any
    identity: str | None = None
    """Text that changes whenever the module's code does. Without it, a cached build is found by exporting."""
    channels_last: bool = False
    """Whether the module is known to take that memory format, in which eager convolutions are faster."""
    needs_torchscript: bool = False
    """Whether it holds one of torchvision's detectors, which are written for that tracer and fail torch.export."""
    own_runner = "torch"

    def fastest_first(self, device: str) -> Sequence[str]:
        return _FASTEST_FIRST[device]


# The name of a torch module's input in its ONNX export. An output's name starts with a letter, so none has it.
INPUT = "_image"


@dataclass(frozen=True)
class FileGraph(Graph):
    """A format's subclass names its `own_runner`."""

    path: Path
    inputs: tuple[Input, ...]
    """The image, and after it the others, each with its role."""
    precision: str = "fp32"

    @property
    def batch(self) -> int | None:
        return self.inputs[0].shape[0] if len(self.inputs[0].shape) == 4 else 1

    def feed(self, images: Array) -> list[Array]:
        own, *others = self.inputs
        images = filled(whole_pixels(images, own.dtype) if own.dtype.kind in "iu" else images, self.batch)
        size = Size(*(images.shape[:1:-1] if has_channels_first(own.shape) else images.shape[2:0:-1]))
        return [
            (images if len(own.shape) == 4 else images[0]).astype(own.dtype, copy=False),
            *(value_of(other, images, [Placement(size, size, size)]) for other in others),
        ]

    def with_sizes(
        self, inputs: list[Array], placements: Sequence[Placement]
    ) -> tuple[list[Array], Sequence[Placement]]:
        if not any(other.role in OF_THE_IMAGE for other in self.inputs):
            return inputs, placements
        images = inputs[0].reshape(-1, *inputs[0].shape[-3:])
        others = (value_of(other, images, placements) for other in self.inputs[1:])
        return [inputs[0], *others], [placement.at_image_scale() for placement in placements]


class OnnxGraph(FileGraph):
    own_runner = "onnxruntime"

    def fastest_first(self, device: str) -> Sequence[str]:
        # It would take the place of ONNX Runtime's fp32, against which no processor has timed it.
        return [choice for choice in _FASTEST_FIRST[device] if choice != "compiled:bf16"]

    def with_input(self, image: Array) -> bytes | None:
        from samesight.onnx_tools.pinning import with_input

        return with_input(self.path, self.inputs[0].name, image)

    def with_outputs(self, outputs: Mapping[str, Array]) -> bytes | None:
        from samesight.onnx_tools.pinning import with_outputs

        return with_outputs(self.path, outputs) if (self.batch or 1) == 1 else None


class ExportableGraph(Graph):
    """A graph of a backend's own kind that every runner of ONNX can take."""

    def as_onnx(self) -> tuple[OnnxGraph, bool]:
        """Its export, and whether that had to be made."""
        raise NotImplementedError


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
    """How models of its kind are fed, for when nothing else says."""
    integer_pixels: bool = False
    """Whether the input is rounded to whole numbers."""
    input_range: tuple[float, float] | None = None
    """The real values that the lowest and the highest code of an 8-bit input stand for."""
    scaling_advice: str = ""
    """A note for when nothing says how pixels are scaled, and models of its kind seldom take the default."""
    at_size: Callable[[Size], "Source"] | None = None
    """Loads it for another size than the one that it declares, if its format allows that."""
    needs_size: bool = False
    """Whether it may hold for one size only, which its file does not name."""
    files: Iterable[Path] = ()
    """Other files of the model that native code reads. Those that Python opens are noticed."""


@dataclass(frozen=True)
class Model:
    name: str
    graph: Graph
    settings: Settings
    notes: tuple[str, ...] = ()
    stated: Mapping[str, Any] = field(default_factory=dict)
    """The settings that came from its own files, before any flag."""
    integer_pixels: bool = False
    input_range: tuple[float, float] | None = None
    scaling_known: bool = True
    """Whether a file or a flag says how pixels are scaled."""
    read: tuple[Iterable[Path], ...] = ()
    lacks_size: bool = False
    """Whether it needs a size, and nothing has named one."""
    named: frozenset[str] = frozenset()
    """The settings that the user gave for this side."""
    assumed: tuple[str, ...] = ()
    """Those that nothing gave, and that can change what it sees."""

    @property
    def files(self) -> frozenset[Path]:
        """All that it has read so far, for its settings too. A module may import more when it first runs."""
        return frozenset(absolute(path) for group in self.read for path in group)
