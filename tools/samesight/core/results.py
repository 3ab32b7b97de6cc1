"""One image's result, of any kind, and a run's results over many images."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import Any, ClassVar, NamedTuple

from samesight.core.ids import ImageId


class Result:
    """What a model saw in one image."""

    kind: ClassVar[str]
    """The name of its task, in the registry, in files and in reports."""
    __slots__ = ()


class Answer(NamedTuple):
    """One image's result as other code gave it, with what came with it."""

    result: Result
    notes: Sequence[str] = ()
    """What was guessed in reading it, for the summary."""
    labels: Mapping[int, str] = {}
    size: tuple[int, int] | None = None
    """The image's width and height."""
    needs_size: bool = False
    """Whether its boxes were given as fractions of the image."""


@dataclass(frozen=True)
class ImageInfo:
    """Size in pixels after EXIF rotation, and where the file was."""

    width: int
    height: int
    path: str | None = None
    slot: int | None = None
    """Its index in the batch, if it ran in one of several images."""
    thumbnail: str | None = None
    """Its gray values in base64, which show near-copies. Empty for a blank image."""
    outputs: Mapping[str, Any] | None = None
    """A sample of each raw output, as `raw_outputs.sampled` makes it."""
    THUMBNAIL_SIDE: ClassVar[int] = 8


@dataclass(frozen=True)
class Timing:
    """Seconds to build or load the runner, for a first image that is not counted, and for each image."""

    compile_s: float
    warmup_s: float
    image_s: Sequence[float]
    total_s: float
    """For all the images. It is less than their sum where several ran at once."""

    @property
    def median_s(self) -> float:
        return median(self.image_s)

    @property
    def images_per_s(self) -> float:
        return len(self.image_s) / self.total_s


class Omissions(NamedTuple):
    """What another tool's format leaves out, and the other side of a comparison may make up for."""

    sizes: Callable[[ImageId, tuple[int, int]], Result] | None = None
    """For fractions of images whose size is unknown: reads one again at a width and height."""
    scores: bool = False
    boxes: bool = False
    holes: bool = False
    """Whether its masks are outer outlines alone."""
    class_base: bool = False
    """Whether it is unknown how its class ids stand to the model's."""


@dataclass(frozen=True, kw_only=True)
class Results:
    """One side of a comparison: a result for each image, and what is known about how it was made."""

    by_image: Mapping[ImageId, Result]
    """Each image's `Detections`, `Classes` or other result. Its id is its file's stem, as a number if it is one."""
    name: str = "results"
    lists_every_image: bool = True
    """False for a bare COCO list, which cannot tell an image with no detections from one never seen."""
    images: Mapping[ImageId, ImageInfo] = field(default_factory=dict)
    failures: Mapping[ImageId, str] = field(default_factory=dict)
    """The message for each image that could not be read or run."""
    labels: Mapping[int, str] = field(default_factory=dict)
    model: str | None = None
    runner: str | None = None
    device: str | None = None
    precision: str | None = None
    timing: Timing | None = None
    notes: Sequence[str] = ()
    spelled: Mapping[ImageId, str] = field(default_factory=dict)
    """The paths that ids were made from, where another tool named images by them."""
    files: frozenset[Path] = frozenset()
    """What the side read to give them, other than images. It is not stored."""
    omissions: Omissions | None = None
    doubts: Sequence[str] = ()
    """Why these results cannot show that two sides are the same."""
    rough: str = ""
    """Why they cannot tell a fault from rounding unless most findings differ, if that is so."""

    @property
    def kind(self) -> str:
        """With no result at all it is that of an empty COCO list."""
        return next((result.kind for result in self.by_image.values()), "detections")

    def __repr__(self) -> str:
        return f"<Results {self.name}: {self.kind} for {len(self.by_image)} images>"
