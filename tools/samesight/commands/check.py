"""`samesight check`: run a model as it was trained and as it will ship, and compare."""

import tempfile
from collections.abc import Callable, Collection, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from samesight.base.errors import SamesightError
from samesight.base.files import StrPath
from samesight.base.limits import check_model_sizes
from samesight.base.programs import names_program
from samesight.commands.black_boxes import BlackBoxCheck
from samesight.commands.large_sets import examined
from samesight.core.findings import Status
from samesight.core.ids import ImageId
from samesight.core.noise import FLOOR, Noise
from samesight.core.results import Results
from samesight.core.tolerances import DEFAULT_MAX_LOSS, DEFAULT_MIN_SCORE
from samesight.core.verdict import Verdict
from samesight.datasets.crews import REFERENCE, Duo
from samesight.datasets.journal import Journal
from samesight.datasets.keeping import Kept
from samesight.datasets.parts import images_that_fit, in_memory, sized
from samesight.datasets.running import RecordedSide, record
from samesight.diagnosis.causes.acceptance import with_accepted
from samesight.diagnosis.causes.instability import withheld
from samesight.diagnosis.causes.network.search import unless_in_training, with_network_causes
from samesight.diagnosis.causes.ports import examined_port, with_network_placed
from samesight.diagnosis.causes.reruns import Reruns
from samesight.diagnosis.causes.search import with_causes
from samesight.diagnosis.layers.finding import check_saveable, with_trail
from samesight.diagnosis.probing import Weigh, measured_noise
from samesight.diagnosis.stability import with_sides_tried
from samesight.diagnosis.views import with_loss_by_views
from samesight.diagnosis.watching.model_files import decoder_for
from samesight.inputs.images import ImageFile, Images
from samesight.inputs.sources import LocalCopies, find_anywhere, sources_of
from samesight.judge import check_limits, judge
from samesight.runners.choice import check_choice
from samesight.sides.pipeline import Pipeline
from samesight.sides.side import Job, Side, entered
from samesight.tasks.detections.accuracy.annotations import read_annotations
from samesight.tasks.detections.accuracy.measuring import with_accuracy
from samesight.tasks.store import load_results, names_results

_ONLY_HERE = (
    "Preprocessing and layers are not tried on Ray. Run `explain` on some of the worst images without --ray."
)


def check(
    model: Any,
    images: Images,
    *,
    on: str | None = None,
    against: Any = None,
    against_set: Mapping[str, Any] | None = None,
    min_score: float = DEFAULT_MIN_SCORE,
    max_loss: float = DEFAULT_MAX_LOSS,
    precision: str | None = None,
    boxes_only: bool = False,
    causes: bool = True,
    accept: Collection[str] = (),
    annotations: StrPath | None = None,
    layers: bool = False,
    save: StrPath | None = None,
    fresh: bool = False,
    device: str | None = None,
    threads: int | None = None,
    streams: int | None = None,
    batch: int | None = None,
    ray: str | None = None,
    timeout: float | None = None,
    weights: StrPath | None = None,
    config: StrPath | None = None,
    **settings: Any,
) -> Verdict:
    """Compare a model in fp32 with its export, with a program that runs it, or with itself on the runner `on`.

    against: a port of the model, in any form that `model` can take. It gets the model's settings, except where
    its file or `against_set` says otherwise. Or it is a program, or a result file that one wrote for these images.
    causes: whether to look for the causes of "different", which with `against` runs a side again.
    layers: whether to look for the first layer that differs, as `explain` does. save: a folder for that subgraph.
    fresh: whether to run the reference again, and ignore its cached results.
    The other arguments are those of `run` and `compare`.
    """
    check_limits(min_score, max_loss)
    check_model_sizes(model, weights, against)
    noise = Noise.stated(precision) if precision else None
    if against_set and against is None:
        raise SamesightError("--against-set describes a converted model. Name that with --against.")
    is_recorded = names_results(against) and not names_program(against)
    has_black_box = is_recorded or names_program(model) or names_program(against)
    if names_program(model) and against is None:
        raise SamesightError(
            "a program has no runner but its own to be compared with. Name the original model as MODEL, "
            "and the program with --against."
        )
    if save is not None:
        check_saveable(Path(save), layers and not has_black_box)
        if ray:
            raise SamesightError(f"--save needs the search for a layer. {_ONLY_HERE}")
    truth = None if annotations is None else read_annotations(annotations)
    sources = sources_of(images)
    files = find_anywhere(sources)
    recorded = load_results(against) if is_recorded else None
    if recorded and (on or against_set):
        raise SamesightError(
            f"{against} holds results, which cannot be run. Leave out --on and --against-set."
        )
    job = Job(
        model=model,
        weights=weights,
        config=config,
        settings=settings,
        on=on,
        device=device,
        threads=threads,
        streams=streams,
        batch=batch,
        against=None if recorded else against,
        against_set=against_set or {},
        reference_only=recorded is not None,
        timeout=timeout,
    )
    job.check_options(ray)
    if on and not ray:
        check_choice(on, device, threads)
    weigh = partial(judge, min_score=min_score, max_loss=max_loss, boxes_only=boxes_only)
    with Journal(job.facts("check", sources)) as journal:
        checking = _Check(
            job, files, journal, recorded, weigh, noise, causes or bool(accept), boxes_only, fresh
        )
        if ray:
            verdict = checking.on_cluster(ray)
        else:
            verdict = checking.with_black_box() if has_black_box else checking.here(layers, save)
        verdict = with_accepted(verdict, accept, partial(weigh, noise=verdict.noise))
        return with_accuracy(verdict, truth, boxes_only)


@dataclass(frozen=True)
class _Check:
    job: Job
    files: Mapping[ImageId, ImageFile]
    journal: Journal
    recorded: Results | None
    """The candidate's results, if it is not run."""
    weigh: Weigh
    noise: Noise | None
    """If the user has stated it."""
    causes: bool
    boxes_only: bool
    fresh: bool

    def with_black_box(self) -> Verdict:
        job, files = self.job, self.files
        with ExitStack() as stack:
            paths = LocalCopies(files, Path(stack.enter_context(tempfile.TemporaryDirectory())))
            reference = entered(stack, job.reference(len(files)))
            kept = self._kept(stack, reference)
            candidate = self.recorded or entered(stack, job.port(len(files)))
            checking = BlackBoxCheck(files, paths, self.weigh, self.noise, self.boxes_only, self.causes, kept)
            return checking.run(reference, candidate, self.journal)

    def here(self, layers: bool, save: StrPath | None) -> Verdict:
        job, files, samples = self.job, self.files, list(self.files.values())
        original, port = job.models()
        with ExitStack() as stack:
            paths = LocalCopies(files, Path(stack.enter_context(tempfile.TemporaryDirectory())))
            first = stack.enter_context(Pipeline(original, job.reference_target(original, port, len(files))))
            kept = self._kept(stack, first)
            second = stack.enter_context(Pipeline(port, job.target(port, len(files))))
            reference, candidate = record(
                Duo(first, second, samples, warm_up=True), files, self.journal, kept
            )
            reruns = [Reruns(side, paths) for side in (first, second)]

            def examine(verdict: Verdict) -> Verdict:
                verdict = with_sides_tried(
                    verdict, [(reference.results, first), (candidate.results, second)], files, kept
                )
                if (unjudged := withheld(verdict)) is not None:
                    return unless_in_training(verdict, unjudged, reruns[1], reruns[0], self.boxes_only)
                if job.against is not None:
                    used = replace(original.settings, decoder=first.decoder or "auto")
                    verdict = examined_port(
                        verdict, reruns[1], used, self.boxes_only, self.causes, reruns[0], layers
                    )
                elif self.causes:
                    verdict = with_network_causes(verdict, reruns[1], reruns[0], self.boxes_only)
                    # One model gets the same input on both sides, so its preprocessing cannot be the cause.
                    verdict = (
                        verdict if verdict.causes or verdict.clues else with_causes(verdict, self.boxes_only)
                    )
                verdict = with_network_placed(verdict, reruns[0], reruns[1]) if self.causes else verdict
                return with_trail(verdict, reruns[0], reruns[1], self.boxes_only, save) if layers else verdict

            noise = self.noise or measured_noise(
                reference.results, candidate.results, reruns, self.weigh, kept
            )
            weigh = partial(self.weigh, noise=noise)
            verdict = with_loss_by_views(_weighed(reference, candidate, weigh), reruns[0], kept)
            verdict = examined(verdict, weigh, examine)
            return verdict if kept and kept.used else timed(verdict)

    def on_cluster(self, address: str) -> Verdict:
        from samesight.datasets.actors import ClusterCrew
        from samesight.datasets.cluster import connected

        sides, decoder = ([REFERENCE], decoder_for(self.recorded)) if self.recorded else (Duo.sides, None)
        with connected(address, self.job):
            # Its actors then make room for the workers that judge.
            with ClusterCrew(self.job, sides, self.files, decoder) as crew:
                recorded = record(crew, self.files, self.journal)
            candidate = sized(self.recorded) if self.recorded else recorded[1]
            weigh = partial(self.weigh, noise=self.noise)
            verdict = _weighed(recorded[0], candidate, weigh)
            if self.causes and verdict.status is Status.DIFFERENT:
                return examined(verdict, weigh, self._from_results)
            # No cause is sought, so no part of the set has to be read and judged again.
            return self._from_results(verdict)

    def _kept(self, stack: ExitStack, reference: Side) -> Kept | None:
        """A program, or an object in memory, may depend on anything."""
        if not isinstance(reference, Pipeline) or self.job.has_reference_in_memory:
            return None
        kept = Kept.of(reference, self.fresh)
        return kept and stack.enter_context(kept)

    def _from_results(self, verdict: Verdict) -> Verdict:
        explained = with_causes(verdict, self.boxes_only) if self.causes else verdict
        if verdict.status is Status.DIFFERENT:
            left_open = self.causes and not any(cause.complete for cause in explained.causes)
        else:
            has_own_input = self.job.against is not None or self.recorded is not None
            left_open = has_own_input and verdict.measures.get("noise", 0) > FLOOR
        return replace(explained, notes=[*explained.notes, _ONLY_HERE]) if left_open else explained


def _weighed(
    first: RecordedSide, second: RecordedSide, weigh: Callable[[Results, Results], Verdict]
) -> Verdict:
    sides = [first.results, second.results]
    return weigh(*(map(in_memory, sides) if images_that_fit(first, second) is None else sides))


def timed(verdict: Verdict) -> Verdict:
    """The verdict with its speed-up, for two sides that ran one after the other with the same threads."""
    return replace(verdict, speedup=_rate(verdict.candidate) / _rate(verdict.reference))


def _rate(results: Results) -> float:
    assert results.timing is not None
    return results.timing.images_per_s
