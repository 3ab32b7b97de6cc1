"""Running one side again with other preprocessing, and measuring how near that brings it to the other."""

import logging
from collections import OrderedDict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from copy import copy
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from samesight.base.arrays import Array
from samesight.base.errors import SamesightError, explained
from samesight.core.ids import ImageId
from samesight.core.results import ImageInfo, Result, Results
from samesight.core.task import task_of
from samesight.decoders.base import Outputs
from samesight.diagnosis.causes.feeding import Photograph, input_for, rearranged
from samesight.diagnosis.causes.trials import Decode, Trial, changed
from samesight.inputs.geometry import Placement
from samesight.inputs.settings import Settings
from samesight.models.types import Graph
from samesight.sides.decoding import Decoding
from samesight.sides.pipeline import Pipeline

_log = logging.getLogger("samesight")
_MOST_KEPT_BYTES = 2**28
_REPORTED_RUNS = 100
# Most trials are run on the same six.
_MOST_DECODED = 6


class _Rearranged(Graph):
    """A graph whose input is changed on its way in. The runner keeps the graph itself."""

    def __init__(self, graph: Graph, rearrange: Callable[[Array], Array]) -> None:
        self._graph, self._rearrange = graph, rearrange

    @property
    def batch(self) -> int | None:
        return self._graph.batch

    def feed(self, images: Array) -> list[Array]:
        return self._graph.feed(np.concatenate([self._rearrange(image[None]) for image in images]))

    def with_sizes(
        self, inputs: list[Array], placements: Sequence[Placement]
    ) -> tuple[list[Array], Sequence[Placement]]:
        return self._graph.with_sizes(inputs, placements)


class Reruns:
    """A built pipeline's results under trials. No image is run twice in the same way."""

    def __init__(self, pipeline: Pipeline, paths: Mapping[ImageId, Path]) -> None:
        self.model, self.pipeline, self.paths = pipeline.model, pipeline, paths
        self._seen: dict[str, tuple[dict[ImageId, Result], dict[ImageId, ImageInfo]]] = {}
        self._outputs: OrderedDict[tuple[str, ImageId], tuple[Outputs, Placement]] = OrderedDict()
        self._decoding = Decoding(self.model)
        self._base: list[Trial] = []
        self._photographs = lru_cache(_MOST_DECODED)(Photograph)
        self.runs = 0
        """Of the model, on one image each."""

    def under(self, base: list[Trial]) -> "Reruns":
        """The same, with these trials in every run that has no other of their aspect."""
        other = copy(self)
        other._base = base
        return other

    def afresh(self) -> "Reruns":
        """The same, for another search, whose runs are counted from none."""
        other = copy(self)
        other.runs = 0
        return other

    def photograph(self, key: ImageId) -> Photograph:
        return self._photographs(self.paths[key], self.model.settings.bit_depth)

    @property
    def settings(self) -> Settings:
        return changed(self.model.settings, self._base)

    def _with_base(self, trials: list[Trial]) -> list[Trial]:
        aspects = {trial.aspect for trial in trials if not trial.reading}
        return [*(trial for trial in self._base if trial.aspect not in aspects), *trials]

    def _count(self, runs: int) -> None:
        if (self.runs + runs) // _REPORTED_RUNS > self.runs // _REPORTED_RUNS:
            _log.info("Still trying, after %d runs of the model", self.runs + runs)
        self.runs += runs

    def has_exif(self, keys: Iterable[ImageId]) -> bool:
        return any(Photograph(self.paths[key]).is_turned for key in keys)

    def results(self, trials: list[Trial], keys: Iterable[ImageId]) -> Results | None:
        """None if the model does not take such an input."""
        keys, trials = list(keys), self._with_base(trials)
        seen, infos = self._seen.setdefault(_name(trials), ({}, {}))
        wanted = {key: self.paths[key] for key in keys if key not in seen}
        if any(x.picture or x.shares or x.stride or x.reading or x.ignores_exif or x.given for x in trials):
            with suppress(SamesightError), explained("a trial failed"):
                seen.update((key, self._read(trials, key)) for key in wanted)
        elif wanted:
            self._count(len(wanted))
            with suppress(SamesightError), self._changed(trials, rearranges=True):
                recorded = self.pipeline.record(wanted)
                seen |= recorded.by_image
                infos |= recorded.images
        return (
            Results(by_image={key: seen[key] for key in keys}, images=infos)
            if seen.keys() >= set(keys)
            else None
        )

    def outputs(self, trials: list[Trial], key: ImageId) -> tuple[Outputs, Placement]:
        """The latest are kept, since there are many ways to read them."""
        trials = [trial for trial in self._with_base(trials) if not trial.reading]
        name = _name(trials), key
        if name not in self._outputs:
            self._outputs[name] = self._run(trials, key)
        self._outputs.move_to_end(name)
        found = self._outputs[name]
        while sum(x.nbytes for own, _ in self._outputs.values() for x in own.values()) > _MOST_KEPT_BYTES:
            self._outputs.popitem(last=False)
        return found

    def _run(self, trials: list[Trial], key: ImageId) -> tuple[Outputs, Placement]:
        model = self.model
        self._count(1)
        with self._changed(trials):
            return self.pipeline.outputs_for(
                *input_for(self.photograph(key), model.settings, trials, model.integer_pixels)
            )

    def decoded(self, outputs: Outputs, placement: Placement, settings: Settings) -> Result:
        self._decoding.decoder = self.pipeline.decoder
        return self._decoding.decoded(outputs, placement, settings)[0]

    def _read(self, trials: list[Trial], key: ImageId) -> Result:
        decode: Decode = self.decoded
        for trial in sorted(trials, key=lambda trial: trial.aspect):
            decode = partial(trial.reading, decode) if trial.reading else decode
        return decode(*self.outputs(trials, key), changed(self.model.settings, trials))

    @contextmanager
    def _changed(self, trials: list[Trial], rearranges: bool = False) -> Iterator[None]:
        """rearranges: whether the pipeline makes the inputs itself, and so must do to them what the trials do."""
        pipeline, graph = self.pipeline, self.model.graph
        settings, decoder = changed(self.model.settings, trials), pipeline.decoder
        if rearranges and any(trial.rearrange for trial in trials):
            graph = _Rearranged(graph, partial(rearranged, trials=trials))
        for trial in trials:
            pipeline.decoder = trial.changes.get("decoder", pipeline.decoder)
        pipeline.model = replace(self.model, graph=graph, settings=settings)
        try:
            yield
        finally:
            pipeline.model, pipeline.decoder = self.model, decoder


def _name(trials: list[Trial]) -> str:
    return repr(sorted(trials, key=lambda trial: trial.aspect))


def distance(first: Result, second: Result) -> float:
    return task_of(first.kind).distance(first, second)
