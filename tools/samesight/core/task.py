"""What a kind of result brings: how it is stored, judged, fixed and shown."""

import base64
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from typing import Any, Generic, TypeVar

import numpy as np
from typing_extensions import NamedTuple

from samesight.base import registry
from samesight.base.arrays import Array
from samesight.base.errors import SamesightError
from samesight.base.files import Content
from samesight.core.findings import Finding, Weighing
from samesight.core.ids import ImageId
from samesight.core.noise import Noise
from samesight.core.result_file import document
from samesight.core.results import ImageInfo, Result, Results
from samesight.core.spreading import part_of

R = TypeVar("R", bound=Result)


@dataclass(frozen=True)
class Comparison:
    """The terms on which two sides are judged."""

    noise: Noise
    min_score: float
    boxes_only: bool
    labels: Mapping[int, str]
    images: Mapping[ImageId, ImageInfo]
    wants_loss: bool

    @property
    def precision(self) -> str:
        return self.noise.precision


class Histogram(NamedTuple):
    title: str
    meaning: str
    signed: bool = False


class Scene(NamedTuple, Generic[R]):
    """One image, for the page."""

    results: Mapping[str, R]
    """Of "reference" and "candidate". A bare list may lack the image."""
    findings: Sequence[Finding]
    entries: Sequence[dict[str, Any]]
    """What the page has of each finding, to which a task may add its shapes."""
    name: Callable[[int], str]
    """Of a class."""


class Rating(NamedTuple):
    """One finding, for the page."""

    severity: float
    """Among findings of one outcome, the largest comes first."""
    reference: float | None = None
    """Each side's score from 0 to 1, if it has one."""
    candidate: float | None = None


def severity_of(finding: Finding) -> float:
    """A difference that could not even be measured is the worst."""
    return finding.errors.get("tolerances", max(map(abs, finding.errors.values()), default=math.inf))


class Task(ABC, Generic[R]):
    """A result that is a dataclass of arrays and plain values needs only `result` and `weigh`."""

    result: type[R]
    unit = "image"
    """What one finding is about."""
    verb = ""
    """For the summary, as in "8 images classified"."""
    histograms: Mapping[str, Histogram] = {}
    """By the name under which findings have that error."""
    draws_on_photograph = False
    causes: Any = None
    """A `Causes`, if it has fixes to propose."""

    @abstractmethod
    def weigh(self, pairs: Mapping[ImageId, tuple[R, R]], comparison: Comparison) -> Weighing:
        """pairs: the reference's and the candidate's result for each image. They may be on the disk, so keep none."""

    def aligned(self, reference: Results, candidate: Results) -> tuple[Results, Results]:
        """Both in the task's own convention, with a note if they were in another."""
        return reference, candidate

    def nothing(self) -> R | None:
        """The result of an image that a bare list leaves out, if the kind has such lists."""
        return None

    def implausible(self, result: R, image: ImageInfo | None) -> str:
        """Words that follow "it gives", for a result that no sound model gives and a wrong decoder does."""
        return ""

    def confidence(self, result: R) -> float | None:
        """How surely the model saw something, from 0 to 1. None for a kind that does not show it."""
        return None

    def distance(self, first: R, second: R) -> float:
        """From 0 for equal results to 1 for unrelated ones. Unlike a verdict, it shows progress."""
        ours, theirs = self._numbers(first), self._numbers(second)
        others = [theirs[name] for name in ours] if ours.keys() == theirs.keys() else theirs.values()
        return float(np.mean([*map(apart, ours.values(), others)] or [1.0]))

    def _numbers(self, result: R) -> Mapping[str, Array]:
        arrays, rest = self.to_arrays(result)
        return arrays or {
            name: np.array(value) for name, value in rest.items() if isinstance(value, int | float)
        }

    def to_arrays(self, result: R) -> tuple[Mapping[str, Array], Any]:
        """All of it, exactly: its arrays, and the rest as a value for JSON."""
        values = {entry.name: getattr(result, entry.name) for entry in fields(result)}  # type: ignore[arg-type]
        arrays = {name: value for name, value in values.items() if isinstance(value, np.ndarray)}
        return arrays, {name: value for name, value in values.items() if name not in arrays}

    def from_arrays(self, arrays: Mapping[str, Array], rest: Any) -> R:
        return self.result(**arrays, **rest)

    def to_json(self, result: R) -> Any:
        """As it stands in a result file."""
        arrays, rest = self.to_arrays(result)
        return {"arrays": encoded(arrays), "values": rest}

    def from_json(self, stored: Any) -> R:
        return self.from_arrays(decoded(stored["arrays"]), stored["values"])

    def files(self, results: Results, path: Path) -> dict[Path, Content]:
        return {path: document(results, self.to_json)}

    def describe(self, result: R, labels: Mapping[int, str]) -> str:
        """One line, for `run`."""
        arrays, rest = self.to_arrays(result)
        shapes = {name: list(values.shape) for name, values in arrays.items()}
        return ", ".join(f"{name} {value}" for name, value in (shapes or rest).items())

    def objects(self, result: R) -> Sequence[Mapping[str, Any]]:
        """For the JSON report: the rows that findings point to."""
        return ()

    def rate(self, scene: Scene[R]) -> list[Rating]:
        """Each of the scene's findings. It is asked of every image, whose results are read only if they are used."""
        return [Rating(severity_of(finding)) for finding in scene.findings]

    def rate_by_confidence(self, scene: Scene[R]) -> list[Rating]:
        """A `rate` for kinds with one finding an image."""
        scores = [self.confidence(scene.results[side]) for side in ("reference", "candidate")]
        return [Rating(severity_of(finding), *scores) for finding in scene.findings]

    def draw(self, scene: Scene[R]) -> dict[str, Any]:
        """The shapes that the page draws for this image. docs/plugins.md lists them."""
        return {}


@cache
def task_of(kind: str) -> Task[Any]:
    if not registry.has("tasks", kind):
        known = ", ".join(registry.entries("tasks"))
        raise SamesightError(
            f"{kind!r:.40} is not a kind of result known here ({known}). Install the package that brings it."
        )
    task: Task[Any] = registry.load("tasks", kind)()
    return task


class _LinedUp(Mapping[ImageId, Any]):
    """Each pair is read when it is asked for."""

    def __init__(
        self, keys: Iterable[ImageId], sides: Sequence[tuple[Mapping[ImageId, Result], Any]]
    ) -> None:
        self._keys, self._sides = dict.fromkeys(keys), sides

    def __getitem__(self, key: ImageId) -> tuple[Any, ...]:
        self._keys[key]
        return tuple(side.get(key, nothing) for side, nothing in self._sides)

    def part(self, keys: Sequence[ImageId]) -> "_LinedUp":
        return _LinedUp(keys, [(part_of(side, keys), nothing) for side, nothing in self._sides])

    def __iter__(self) -> Iterator[ImageId]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)


def line_up(reference: Results, candidate: Results) -> tuple[Mapping[ImageId, Any], dict[ImageId, str]]:
    """Both sides' results for each image, and the reason for each image that lacks one."""
    skipped = {**candidate.failures, **reference.failures}
    sides = [(side, task_of(side.kind).nothing()) for side in (reference, candidate)]
    keys = []
    for key in sorted(
        {*reference.by_image, *candidate.by_image} - skipped.keys(), key=lambda k: (isinstance(k, str), k)
    ):
        unseen = [
            side
            for side, nothing in sides
            if key not in side.by_image and (side.lists_every_image or nothing is None)
        ]
        if unseen:
            skipped[key] = f"image {key} is not among those of {unseen[0].name}."
        else:
            keys.append(key)
    return _LinedUp(keys, [(side.by_image, nothing) for side, nothing in sides]), skipped


def encoded(arrays: Mapping[str, Array]) -> list[dict[str, Any]]:
    return [
        {"name": name, "dtype": x.dtype.str, "shape": x.shape, "data": base64.b64encode(x.tobytes()).decode()}
        for name, x in arrays.items()
    ]


def decoded(stored: Iterable[Mapping[str, Any]]) -> dict[str, Array]:
    return {
        x["name"]: np.frombuffer(base64.b64decode(x["data"]), x["dtype"]).reshape(x["shape"]) for x in stored
    }


def apart(first: Array, second: Array) -> float:
    if first.size != second.size:
        return 1.0
    first, second = (side.astype(np.float64).ravel() for side in (first, second))
    with np.errstate(all="ignore"):
        apart = np.linalg.norm(first - second) / (np.linalg.norm(first) + np.linalg.norm(second) + 1e-30)
    return float(np.nan_to_num(apart, nan=1.0))
