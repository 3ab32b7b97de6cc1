"""The four kinds of result, and a run's results over many images."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import median
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from samesight.errors import SamesightError, explained
from samesight.results.ids import ImageId
from samesight.results.masks import Mask, as_masks

Array = NDArray[Any]
Floats = NDArray[np.float64]
Indices = NDArray[np.int64]

RECORDED_FROM = 0.05
"""The score from which a run keeps a detection: those below the verdict's threshold explain those above."""


def as_array(values: Any, dtype: type | None = None) -> Array:
    """A NumPy array from anything like one, including a torch tensor on any device and in bfloat16."""
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = (values.float() if "bfloat16" in str(values.dtype) else values).numpy()
    return np.asarray(values, dtype)


class Detections:
    """What a detector found in one image.

    boxes: (N, 4) x0 y0 x1 y1, in the original image's pixels; or for rotated boxes (N, 5) cx cy w h and a clockwise
    angle in radians. scores: (N,). classes: (N,) integers.
    masks: one for each box, as (height, width) arrays that are inside above 0.5, or as COCO segmentations.
    """

    kind: ClassVar[str] = "detections"
    __slots__ = ("boxes", "classes", "masks", "scores")

    def __init__(
        self,
        boxes: ArrayLike,
        scores: ArrayLike,
        classes: ArrayLike,
        masks: Sequence[Any] | Array | None = None,
    ) -> None:
        with explained("boxes, scores and classes must be numbers"):
            corners = as_array(boxes, np.float64)
            self.boxes: Floats = corners if corners.size else corners.reshape(0, 4)
            self.scores: Floats = as_array(scores, np.float64)
            labels = as_array(classes, np.float64)
        if not ((labels == labels.round()) & (np.abs(labels) < 2**53)).all():
            raise SamesightError("classes must be whole numbers. Check the order: boxes, scores, classes.")
        self.classes: Indices = labels.astype(np.int64)
        self.masks: list[Mask | None] | None = None
        if masks is not None:
            with explained("masks must be arrays or COCO segmentations"):
                self.masks = as_masks([as_array(mask) if hasattr(mask, "shape") else mask for mask in masks])
        count = self.scores.size
        shapes = (self.boxes.shape, self.scores.shape, self.classes.shape)
        if shapes not in [((count, width), (count,), (count,)) for width in (4, 5)]:
            raise SamesightError(
                f"boxes, scores and classes must be (N, 4), (N,) and (N,), or rotated boxes (N, 5), not {shapes}."
            )
        if self.masks is not None and len(self.masks) != count:
            raise SamesightError(f"{count} boxes came with {len(self.masks)} masks. Give one for each.")

    def __len__(self) -> int:
        return len(self.scores)

    def __repr__(self) -> str:
        return f"Detections(boxes={self.boxes!r}, scores={self.scores!r}, classes={self.classes!r})"


class Classes:
    """A classifier's answer for one image. probabilities: (C,), by class index."""

    kind: ClassVar[str] = "classes"
    __slots__ = ("probabilities",)

    def __init__(self, probabilities: ArrayLike) -> None:
        with explained("probabilities must be numbers"):
            self.probabilities: Floats = as_array(probabilities, np.float64)
        finite = self.probabilities[np.isfinite(self.probabilities)]
        if self.probabilities.ndim != 1 or ((finite < 0) | (finite > 1.01)).any():
            raise SamesightError("probabilities must be one row of numbers from 0 to 1. Apply softmax first.")

    def top(self, count: int = 5) -> list[tuple[int, float]]:
        """The most probable classes with their probabilities, best first."""
        order = np.argsort(-self.probabilities, kind="stable")[:count]
        return [(int(index), float(self.probabilities[index])) for index in order]

    def __repr__(self) -> str:
        return f"Classes(top={self.top()})"


class SegmentationMap:
    """A class for each pixel of one image.

    classes: (height, width) integers; -1 where the output was NaN.
    near_ties: the share of pixels whose two best scores were nearly tied, where the scores were seen.
    """

    kind: ClassVar[str] = "segmentation"
    NOT_FINITE: ClassVar[int] = -1
    __slots__ = ("classes", "near_ties")

    def __init__(self, classes: ArrayLike, near_ties: float | None = None) -> None:
        if near_ties is not None and not 0 <= near_ties <= 1:
            raise SamesightError(f"near_ties is {near_ties}. Give a share from 0 to 1.")
        self.near_ties = None if near_ties is None else float(near_ties)
        with explained("a segmentation map must be (height, width) integers"):
            values = as_array(classes)
        if values.ndim != 2 or values.dtype.kind not in "biu" or not values.size:
            raise SamesightError(
                f"a segmentation map must be (height, width) integers, not {values.dtype} {values.shape}."
            )
        lowest, highest = int(values.min()), int(values.max())
        if lowest < self.NOT_FINITE or highest >= 2**31:
            raise SamesightError(
                f"a segmentation map's classes run from {lowest} to {highest}. Use class ids."
            )
        narrowest = np.result_type(np.min_scalar_type(lowest), np.min_scalar_type(highest))
        self.classes: Array = values.astype(narrowest, copy=False)

    def __repr__(self) -> str:
        return f"SegmentationMap(classes={self.classes!r})"


class Tensors:
    """A model's raw outputs for one image, by name."""

    kind: ClassVar[str] = "tensors"
    __slots__ = ("arrays",)

    def __init__(self, arrays: Mapping[str, ArrayLike]) -> None:
        with explained("tensors must be arrays by name"):
            self.arrays: dict[str, Array] = {str(name): as_array(values) for name, values in arrays.items()}
        for name, values in self.arrays.items():
            if values.dtype.kind not in "biuf":
                raise SamesightError(f"the tensor {name!r} holds {values.dtype}. Only real numbers compare.")

    def __repr__(self) -> str:
        return f"Tensors({ {name: values.shape for name, values in self.arrays.items()} })"


Result = Detections | Classes | SegmentationMap | Tensors


@dataclass(frozen=True)
class ImageInfo:
    """Size in pixels after EXIF rotation, and where the file was."""

    width: int
    height: int
    path: str | None = None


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


@dataclass(frozen=True, kw_only=True)
class Results:
    """One side of a comparison: a result for each image, and what is known about how it was made."""

    by_image: Mapping[ImageId, Result]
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

    @property
    def kind(self) -> str:
        return next((result.kind for result in self.by_image.values()), Detections.kind)

    def __repr__(self) -> str:
        return f"<Results {self.name}: {self.kind} for {len(self.by_image)} images>"
