"""A reference program's double: a model that gives its results with our code around it, and can be fed otherwise."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from samesight.base.errors import SamesightError, explained
from samesight.core.fixes import CANDIDATE, REFERENCE, TIGHT, Case
from samesight.core.ids import ImageId
from samesight.core.results import Results
from samesight.diagnosis.causes import readings
from samesight.diagnosis.causes.imitation import Imitation
from samesight.diagnosis.causes.proof import judged
from samesight.diagnosis.causes.reruns import Reruns
from samesight.diagnosis.causes.search import with_causes
from samesight.diagnosis.causes.trials import changed, usual
from samesight.diagnosis.probing import Weigh
from samesight.diagnosis.watching.borrowing import Lender
from samesight.diagnosis.watching.model_files import decoder_for, is_runnable, model_files
from samesight.diagnosis.watching.stages import ALIKE
from samesight.inputs.settings import Settings, Size
from samesight.models.loading import load_model
from samesight.models.types import Model
from samesight.runners.choice import named_target
from samesight.sides.pipeline import Pipeline
from samesight.sides.programs.base import Program
from samesight.sides.side import results_on
from samesight.tasks.detections.result import Detections

_log = logging.getLogger("samesight")
_OF_THE_INPUT = (
    *("size", "resize", "max_size", "rounding", "multiple", "pad_multiple", "crop_fraction"),
    *("pad_value", "pad_position", "filter", "channels", "scale", "mean", "std"),
)
_MOST_FILES, _SCREENED = 3, 6


class Double(NamedTuple):
    pipeline: Pipeline
    results: Results


def fed_as(own: Settings, fitted: Settings) -> Settings:
    return replace(own, **{key: getattr(fitted, key) for key in _OF_THE_INPUT})


class Doubles(ExitStack):
    """A double lasts until this is closed."""

    def __init__(
        self, case: Case, keys: Sequence[ImageId], paths: Mapping[ImageId, Path], weigh: Weigh
    ) -> None:
        """keys: the images that differ, the worst first."""
        super().__init__()
        self._case, self._paths, self._weigh = case, paths, weigh
        self._screened = keys[:_SCREENED]
        self._gauge = case.causes.gauge(case)
        self.blame: dict[str, str] = {}
        """The part, if the port's file was found to make the difference."""

    def found(self, reference: Program, port: Program | None, fitted: Settings | None) -> Double | None:
        """fitted: the reference's preprocessing, if that was seen."""
        for model, is_the_ports in self._models(reference, port, fitted):
            with suppress(SamesightError), explained(f"cannot run {model.name}"), ExitStack() as trying:
                graph, threads = model.graph, reference.options.get("threads")
                pipeline = trying.enter_context(
                    Pipeline(model, named_target(graph.own_runner, "cpu", threads, graph))
                )
                if double := self._tried(pipeline, is_the_ports, is_fed_alike=fitted is not None):
                    self.push(trying.pop_all())
                    return double
            if self.blame:
                break
        return None

    def _models(
        self, reference: Program, port: Program | None, fitted: Settings | None
    ) -> Iterator[tuple[Model, bool]]:
        """The quickest to run first, each with whether it is only the port's."""
        ours, its_own = model_files(reference), list[Model]()
        for key, path in list((ours | (model_files(port) if port else {})).items())[:_MOST_FILES]:
            if model := _loaded(path, fitted):
                its_own += [model] * (key in ours)
                yield model, key not in ours
        if not (fitted and reference.stays_loaded):
            return
        lender = self.enter_context(closing(Lender(reference)))
        name, settings = f"the network of {reference.name}", fed_as(Settings(), fitted)
        with suppress(SamesightError):
            for graph in lender.networks(Size(*self._case.sizes[self._screened[0]])) if not its_own else ():
                its_own.append(Model(name, graph, settings, assumed=("filter",)))
                yield its_own[-1], False
        # No decoder of ours reads the outputs as the program does.
        for model in its_own[:1]:
            settings = replace(model.settings, decoder=lender.decoder())
            yield replace(model, settings=settings, named=frozenset({"decoder"})), False

    def _tried(self, pipeline: Pipeline, is_the_ports: bool, is_fed_alike: bool) -> Double | None:
        reference, name = self._case.verdict.reference, pipeline.model.name
        if not pipeline.decoder:
            pipeline.preferred_decoder = decoder_for(reference)
        if (some := self._results(pipeline, self._screened)) is None:
            return None
        _log.info("Fitting %s to the reference's results", name)
        most = TIGHT * self._gap(reference, CANDIDATE)
        # A converter may have built another scaling or order of channels into the port's.
        if self._tune(pipeline, some, is_the_ports or not is_fed_alike) > most:
            if is_the_ports and is_fed_alike and self._gap(some, CANDIDATE) <= most:
                evidence = f"From the reference's input tensors, {name} gives the port's results too."
                self.blame = {"network": evidence}
            return None
        results = self._results(pipeline, list(self._case.pairs))
        # Whatever cause it had itself would be put on the port.
        if results is None or with_causes(self._weigh(self._among(reference, results), results)).causes:
            return None
        return Double(pipeline, replace(results, labels=reference.labels or results.labels))

    def _tune(self, pipeline: Pipeline, results: Results, with_input: bool) -> float:
        """Gives it the settings that come nearest to the reference's results, and says how near."""
        model = pipeline.model
        if (gap := self._gap(results, REFERENCE)) <= ALIKE:
            return gap
        pairs = {key: (own, self._case.pairs[key][REFERENCE]) for key, own in results.by_image.items()}
        imitation = Imitation(
            replace(self._case, verdict=judged(self._case, pairs)), Reruns(pipeline, self._paths)
        )
        trials = [*readings.of_thresholds()] if results.kind == Detections.kind else []
        trials += [x for x in usual(model, False) if x.id != "input_layout"] if with_input else []
        account = imitation.search(trials, []) if imitation.screened else []
        if not account or imitation.share(account) > TIGHT:
            return gap
        pipeline.model = replace(model, settings=changed(model.settings, account))
        return gap * imitation.share(account, imitation.keys)

    def _results(self, pipeline: Pipeline, keys: Sequence[ImageId]) -> Results | None:
        results = results_on(pipeline, {key: self._paths[key] for key in keys})
        is_whole = len(results.by_image) == len(keys) and results.kind == self._case.verdict.reference.kind
        return results if is_whole else None

    def _gap(self, results: Results, side: int) -> float:
        pairs = ((results.by_image[key], self._case.pairs[key][side]) for key in self._screened)
        return float(np.mean([*map(self._gauge.gap, pairs)]))

    def _among(self, reference: Results, results: Results) -> Results:
        return replace(
            reference, by_image={key: self._case.pairs[key][REFERENCE] for key in results.by_image}
        )


def _loaded(path: Path, fitted: Settings | None) -> Model | None:
    with suppress(SamesightError):
        if is_runnable(path):
            model = load_model(path, None, None, {"size": str(fitted.size)} if fitted and fitted.size else {})
            settings = fed_as(model.settings, fitted) if fitted else model.settings
            return replace(model, settings=settings, assumed=("filter",), notes=())
    return None
