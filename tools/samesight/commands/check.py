"""`samesight check`: run a model as it was trained and as it will ship, and compare."""

import tempfile
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from samesight.base.errors import SamesightError
from samesight.base.files import StrPath
from samesight.base.limits import check_model_sizes
from samesight.core.findings import Status
from samesight.core.ids import ImageId
from samesight.core.noise import FLOOR, Noise
from samesight.core.results import Results
from samesight.core.tolerances import DEFAULT_MAX_LOSS, DEFAULT_MIN_SCORE
from samesight.core.verdict import Verdict
from samesight.datasets.journal import Journal
from samesight.datasets.parts import images_that_fit, in_memory
from samesight.datasets.running import LocalWorker, RecordedSide, record
from samesight.diagnosis.causes.ports import examined_port, examined_results
from samesight.diagnosis.causes.reruns import Reruns
from samesight.diagnosis.causes.sampling import worst_and_others
from samesight.diagnosis.causes.search import with_causes
from samesight.diagnosis.layers.finding import check_saveable, with_trail
from samesight.diagnosis.probing import Weigh, measured_noise
from samesight.inputs.images import ImageFile, Images
from samesight.inputs.sources import LocalCopies, find_anywhere, sources_of
from samesight.judge import check_limits, judge
from samesight.runners.choice import check_choice
from samesight.sides.pipeline import Pipeline
from samesight.sides.side import Job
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
    annotations: StrPath | None = None,
    layers: bool = False,
    save: StrPath | None = None,
    device: str | None = None,
    threads: int | None = None,
    streams: int | None = None,
    batch: int | None = None,
    ray: str | None = None,
    weights: StrPath | None = None,
    config: StrPath | None = None,
    **settings: Any,
) -> Verdict:
    """Compare a model in fp32 on its own framework with the same model, or a converted one, on `on`.

    against: a port of the model, in any form that `model` can take. It gets the model's settings, except where
    its file or `against_set` says otherwise. Or it is a result file that the port wrote for these images.
    causes: whether to look for the causes of "different", which with `against` runs a side again.
    layers: whether to look for the first layer that departs, as `explain` does. save: a folder for that subgraph.
    The other arguments are those of `run` and `compare`.
    """
    check_limits(min_score, max_loss)
    check_model_sizes(model, weights, against)
    noise = Noise.stated(precision) if precision else None
    if against_set and against is None:
        raise SamesightError("--against-set describes a converted model. Name that with --against.")
    if save is not None:
        check_saveable(Path(save), layers and not names_results(against))
        if ray:
            raise SamesightError(f"--save needs the search for a layer. {_ONLY_HERE}")
    truth = None if annotations is None else read_annotations(annotations)
    sources = sources_of(images)
    files = find_anywhere(sources)
    if on and not ray:
        check_choice(on, device, threads)
    recorded = load_results(against) if names_results(against) else None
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
    )
    weigh = partial(judge, min_score=min_score, max_loss=max_loss, boxes_only=boxes_only)
    with Journal(job.facts("check", sources)) as journal:
        checking = _Check(job, files, journal, recorded, weigh, noise, causes, boxes_only)
        verdict = checking.on_cluster(ray) if ray else checking.here(layers, save)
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

    def here(self, layers: bool, save: StrPath | None) -> Verdict:
        job, files, samples = self.job, self.files, list(self.files.values())
        original, port = job.models()
        with ExitStack() as stack:
            paths = LocalCopies(files, Path(stack.enter_context(tempfile.TemporaryDirectory())))
            first = stack.enter_context(Pipeline(original, job.reference_target(original, port, len(files))))
            if self.recorded:
                own = in_memory(record(LocalWorker(first, samples), files, self.journal, "reference").results)
                again = Reruns(first, paths)
                noise = self.noise or measured_noise(own, self.recorded, [again, None], self.weigh)
                verdict = self.weigh(own, self.recorded, noise=noise)
                return examined_results(verdict, again, self.boxes_only, self.causes)
            second = stack.enter_context(Pipeline(port, job.target(port, len(files))))
            # A port that cannot be built says so before the reference takes its time.
            worker = LocalWorker(second, samples, warm_up=True)
            reference = record(LocalWorker(first, samples, warm_up=True), files, self.journal, "reference")
            second.preferred_decoder = first.decoder
            candidate = record(worker, files, self.journal, "candidate")

            reruns = [Reruns(side, paths) for side in (first, second)]

            def examine(verdict: Verdict) -> Verdict:
                if job.against is not None:
                    used = replace(original.settings, decoder=first.decoder or "auto")
                    verdict = examined_port(verdict, reruns[1], used, self.boxes_only, self.causes)
                elif self.causes:
                    # One model gets the same input on both sides, so its preprocessing cannot be the cause.
                    verdict = with_causes(verdict, self.boxes_only)
                return (
                    with_trail(verdict, (original, port), second.runner, paths, save) if layers else verdict
                )

            noise = self.noise or measured_noise(reference.results, candidate.results, reruns, self.weigh)
            return timed(self._judged(reference, candidate, noise, examine))

    def on_cluster(self, address: str) -> Verdict:
        from samesight.datasets.cluster import ClusterWorker, connected

        samples = list(self.files.values())
        with connected(address, self.job):
            first = ClusterWorker(self.job, samples, is_reference=True)
            reference = record(first, self.files, self.journal, "reference")
            if self.recorded:
                return self._from_results(
                    self.weigh(in_memory(reference.results), self.recorded, noise=self.noise)
                )
            second = ClusterWorker(self.job, samples, preferred_decoder=first.heading().decoder)
            candidate = record(second, self.files, self.journal, "candidate")
        return self._judged(reference, candidate, self.noise, self._from_results)

    def _judged(
        self,
        first: RecordedSide,
        second: RecordedSide,
        noise: Noise | None,
        examine: Callable[[Verdict], Verdict],
    ) -> Verdict:
        """All the images are judged together. Only what looks further gets a part of a large set."""
        fitting = images_that_fit(first, second)
        if fitting is None:
            return examine(self.weigh(in_memory(first.results), in_memory(second.results), noise=noise))
        whole = self.weigh(first.results, second.results, noise=noise)
        keys = worst_and_others(whole, list(whole.findings), fitting)
        part = self.weigh(in_memory(first.results, keys), in_memory(second.results, keys), noise=noise)
        # It is asked what the whole has shown.
        seen = examine(
            part.decided(faults=whole.faults, doubts=whole.doubts, loss=whole.loss, notes=whole.notes)
        )
        sample = [f"Causes were sought in {len(keys):,} of the images."] if seen.causes or seen.clues else []
        return whole.decided(
            faults=seen.faults,
            causes=seen.causes,
            clues=seen.clues,
            trail=seen.trail,
            notes=[*seen.notes, *sample],
        )

    def _from_results(self, verdict: Verdict) -> Verdict:
        explained = with_causes(verdict, self.boxes_only) if self.causes else verdict
        if verdict.status is Status.DIFFERENT:
            left_open = self.causes and not any(cause.complete for cause in explained.causes)
        else:
            has_own_input = self.job.against is not None or self.recorded is not None
            left_open = has_own_input and verdict.measures.get("noise", 0) > FLOOR
        return replace(explained, notes=[*explained.notes, _ONLY_HERE]) if left_open else explained


def timed(verdict: Verdict) -> Verdict:
    """The verdict with its speed-up, for two sides that ran one after the other with the same threads."""
    return replace(verdict, speedup=_rate(verdict.candidate) / _rate(verdict.reference))


def _rate(results: Results) -> float:
    assert results.timing is not None
    return results.timing.images_per_s
