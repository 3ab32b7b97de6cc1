"""Running one side again with other preprocessing, and measuring how near that brings it to the other."""

import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from samesight.base.arrays import Array
from samesight.base.errors import SamesightError
from samesight.core.ids import ImageId
from samesight.core.results import ImageInfo, Result, Results
from samesight.core.task import task_of
from samesight.diagnosis.causes.trials import Trial, changed
from samesight.inputs.images import upright_rgb
from samesight.models.types import Graph
from samesight.sides.pipeline import Pipeline


class _Rearranged(Graph):
    """A graph whose input is changed on its way in. The runner keeps the graph itself."""

    def __init__(self, graph: Graph, rearrange: Callable[[Array], Array]) -> None:
        self._graph, self._rearrange = graph, rearrange

    @property
    def batch(self) -> int | None:
        return self._graph.batch

    def feed(self, images: Array) -> list[Array]:
        return self._graph.feed(np.concatenate([self._rearrange(image[None]) for image in images]))


class Reruns:
    """A built pipeline's results under trials. No image is run twice in the same way."""

    def __init__(self, pipeline: Pipeline, paths: Mapping[ImageId, Path]) -> None:
        self.model, self.pipeline, self.paths = pipeline.model, pipeline, paths
        self._seen: dict[str, tuple[dict[ImageId, Result], dict[ImageId, ImageInfo]]] = {}

    def has_exif(self, keys: Iterable[ImageId]) -> bool:
        return any(_is_turned(self.paths[key]) for key in keys)

    def results(self, trials: list[Trial], keys: Iterable[ImageId]) -> Results | None:
        """None if the model does not take such an input."""
        keys = list(keys)
        seen, infos = self._seen.setdefault(repr(sorted(trials, key=lambda trial: trial.aspect)), ({}, {}))
        if wanted := {key: self.paths[key] for key in keys if key not in seen}:
            with suppress(SamesightError), self._changed(trials), tempfile.TemporaryDirectory() as folder:
                if any(trial.ignores_exif for trial in trials):
                    wanted = {
                        key: _as_stored(path, Path(folder, f"{index}.bmp"))
                        for index, (key, path) in enumerate(wanted.items())
                    }
                recorded = self.pipeline.record(wanted)
                seen |= recorded.by_image
                infos |= recorded.images
        return (
            Results(by_image={key: seen[key] for key in keys}, images=infos)
            if seen.keys() >= set(keys)
            else None
        )

    @contextmanager
    def _changed(self, trials: list[Trial]) -> Iterator[None]:
        pipeline, graph = self.pipeline, self.model.graph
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


def distance(first: Result, second: Result) -> float:
    return task_of(first.kind).distance(first, second)
