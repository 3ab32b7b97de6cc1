"""Running one side again with other preprocessing, and measuring how near that brings it to the other."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from samesight.causes.trials import Trial, changed
from samesight.causes.twins import pair_rows, upright
from samesight.errors import SamesightError
from samesight.inputs.images import upright_rgb
from samesight.models.types import Graph
from samesight.pipeline import Pipeline
from samesight.results.boxes import iou
from samesight.results.ids import ImageId
from samesight.results.types import Array, Classes, Detections, Result, SegmentationMap


@dataclass(frozen=True)
class _Rearranged:
    """A graph whose input is changed on its way in. The runner keeps the graph itself."""

    graph: Graph
    rearrange: Callable[[Array], Array]

    @property
    def own_runner(self) -> str:
        return self.graph.own_runner

    @property
    def precision(self) -> str:
        return self.graph.precision

    def feed(self, image: Array) -> list[Array]:
        return self.graph.feed(self.rearrange(image))


class Reruns:
    """A built pipeline's results under trials. No image is run twice in the same way."""

    def __init__(self, pipeline: Pipeline, paths: Mapping[ImageId, Path]) -> None:
        self.model, self._pipeline, self._paths = pipeline.model, pipeline, paths
        self._seen: dict[str, dict[ImageId, Result]] = {}

    def has_exif(self, keys: Iterable[ImageId]) -> bool:
        return any(_is_turned(self._paths[key]) for key in keys)

    def results(self, trials: list[Trial], keys: Iterable[ImageId]) -> dict[ImageId, Result] | None:
        """None if the model does not take such an input."""
        keys = list(keys)
        seen = self._seen.setdefault(repr(sorted(trials, key=lambda trial: trial.aspect)), {})
        if wanted := {key: self._paths[key] for key in keys if key not in seen}:
            with suppress(SamesightError), self._changed(trials), tempfile.TemporaryDirectory() as folder:
                if any(trial.ignores_exif for trial in trials):
                    wanted = {
                        key: _as_stored(path, Path(folder, f"{index}.bmp"))
                        for index, (key, path) in enumerate(wanted.items())
                    }
                seen |= self._pipeline.record(wanted).by_image
        return {key: seen[key] for key in keys} if seen.keys() >= set(keys) else None

    @contextmanager
    def _changed(self, trials: list[Trial]) -> Iterator[None]:
        pipeline, graph = self._pipeline, self.model.graph
        settings, decoder = changed(self.model.settings, trials), pipeline.decoder
        for trial in trials:
            graph = _Rearranged(graph, trial.rearrange) if trial.rearrange else graph
            pipeline.decoder = trial.changes.get("decoder", pipeline.decoder)
        pipeline.model = replace(self.model, graph=graph, settings=settings)
        try:
            yield
        finally:
            pipeline.model, pipeline.decoder = self.model, decoder


def _is_turned(path: Path) -> bool:
    # Pillow raises many types of error for damaged EXIF.
    with suppress(Exception), Image.open(path) as image:
        return bool(image.getexif().get(ExifTags.Base.Orientation, 1) != 1)
    return False


def _as_stored(path: Path, copy: Path) -> Path:
    if not _is_turned(path):
        return path
    with Image.open(path) as image:
        bare = image.copy()
    bare.info.clear()
    upright_rgb(bare).save(copy)
    return copy


def distance(first: Any, second: Any) -> float:
    """From 0 for equal results to 1 for unrelated ones. Unlike a verdict, it shows a step in the right direction."""
    if isinstance(first, Detections):
        rows = pair_rows(first, second, same_class=True)
        weights = [np.nan_to_num(side.scores.clip(0, 1)) ** 2 for side in (first, second)]
        overlap = iou(upright(first)[rows[0]], upright(second)[rows[1]])
        shared = np.sum(overlap**2 * np.minimum(weights[0][rows[0]], weights[1][rows[1]]))
        total = weights[0].sum() + weights[1].sum()
        return float(1 - 2 * shared / total) if total else 0.0
    if isinstance(first, SegmentationMap):
        return (
            float(np.mean(first.classes != second.classes))
            if first.classes.shape == second.classes.shape
            else 1.0
        )
    if isinstance(first, Classes):
        return _apart(np.sqrt(first.probabilities), np.sqrt(second.probabilities))
    named = first.arrays.keys() == second.arrays.keys()
    others = [second.arrays[name] for name in first.arrays] if named else second.arrays.values()
    return float(np.mean([*map(_apart, first.arrays.values(), others)] or [1.0]))


def _apart(first: Array, second: Array) -> float:
    if first.size != second.size:
        return 1.0
    first, second = (side.astype(np.float64).ravel() for side in (first, second))
    apart = np.linalg.norm(first - second) / (np.linalg.norm(first) + np.linalg.norm(second) + 1e-30)
    return float(np.nan_to_num(apart, nan=1.0))
