"""A reference's results in the user's source tree, and the check of a runner or a port against them."""

import filecmp
import logging
import os
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from samesight.base.errors import SamesightError, explained
from samesight.base.files import pieces_of, write_files
from samesight.base.programs import names_program
from samesight.commands.black_boxes import BlackBoxCheck, share_labels
from samesight.commands.compare import compare
from samesight.commands.large_sets import examined
from samesight.core.documents import as_text, read_document
from samesight.core.noise import Noise
from samesight.core.on_demand import OnDemand
from samesight.core.result_file import sidecar_path
from samesight.core.results import Results
from samesight.core.tolerances import DEFAULT_MAX_LOSS, DEFAULT_MIN_SCORE
from samesight.core.verdict import Verdict
from samesight.datasets.journal import Journal
from samesight.datasets.parts import images_that_fit, in_memory, sized
from samesight.datasets.running import RecordedSide, record_side
from samesight.diagnosis.causes.instability import withheld
from samesight.diagnosis.causes.ports import examined_port, needs_original
from samesight.diagnosis.causes.reruns import Reruns
from samesight.diagnosis.causes.search import with_causes
from samesight.diagnosis.probing import Weigh, measured_noise
from samesight.diagnosis.stability import with_sides_tried
from samesight.diagnosis.watching.model_files import decoder_for
from samesight.gate import originals
from samesight.inputs.settings import parse_settings
from samesight.judge import check_limits, judge
from samesight.models.loading import load_model, load_pair
from samesight.models.types import Model
from samesight.runners.choice import named_target, runner_class, target_for
from samesight.sides.pipeline import Pipeline
from samesight.sides.programs.naming import program_of
from samesight.sides.side import Job, Side, entered
from samesight.sides.subject import Subject, changes
from samesight.tasks.detections.result import RECORDED_FROM
from samesight.tasks.store import load_results, names_results, save_results

_log = logging.getLogger("samesight")
_INPUTS, _RESULTS = "inputs.json", "results.json"


class _Stored(NamedTuple):
    results: Results
    original: Model | None
    """None for a program."""
    decoder: str | None
    scaling_from_port: Mapping[str, Any]
    changed: Mapping[str, str]
    """What differs from the inputs that were recorded."""


@dataclass(frozen=True)
class Recording:
    folder: Path
    subject: Subject
    update_command: str

    def update(
        self, against: Any = None, against_set: Mapping[str, Any] | None = None, timeout: float | None = None
    ) -> bool:
        """Run the reference on the CPU and store its results. Returns whether any file changed."""
        subject = self.subject
        scaling: dict[str, Any]
        if names_program(subject.model):
            results, described, scaling = (
                self._program_results(timeout),
                {"original": None, "decoder": None},
                {},
            )
        else:
            results, described, scaling = self._model_results(against, against_set or {})
        if results.failures:
            raise SamesightError(f"nothing was recorded: {next(iter(results.failures.values()))}")
        for note in results.notes:
            _log.warning("%s", note)
        content = {
            "fingerprint": subject.fingerprint,
            **({"files": files} if (files := subject.files_of(results.files)) else {}),
            **described,
            "scaling_from_port": scaling,
        }
        with (
            explained(f"cannot write the recording in {self.folder}", "Check that it is a writable folder."),
            tempfile.TemporaryDirectory() as scratch,
        ):
            write_files({Path(scratch, _INPUTS): as_text("recording", content)})
            # Another processor rounds otherwise, and its last digits are not worth a commit.
            if not self._holds(results, scaling):
                save_results(self._portable(results), Path(scratch, _RESULTS))
            drafts = {self.folder / draft.name: draft for draft in Path(scratch).iterdir()}
            new = {path: pieces_of(draft) for path, draft in drafts.items() if not _is_copy(path, draft)}
            write_files(new)
            sidecar = sidecar_path(self.folder / _RESULTS)
            if self.folder / _RESULTS in drafts and sidecar not in drafts:
                sidecar.unlink(missing_ok=True)
        return bool(new)

    def _model_results(
        self, against: Any, against_set: Mapping[str, Any]
    ) -> tuple[Results, dict[str, Any], dict[str, Any]]:
        """With what a port inherits, and the scaling that it took from the port."""
        subject = self.subject
        model = load_model(subject.model, subject.weights, None, subject.reference_settings)
        if "cpu" not in runner_class(model.graph.own_runner, model.graph).devices:
            raise _no_reference(model.name)
        scaling = originals.scaling_shown(model, against, against_set)
        with _on_the_cpu(model, scaling) as pipeline:
            results = self._run(pipeline).results
        return results, {"original": originals.described(model), "decoder": pipeline.decoder}, scaling

    def _program_results(self, timeout: float | None) -> Results:
        program = program_of(
            self.subject.model, {**self.subject.settings, "timeout": timeout, "device": "cpu"}
        )
        if program.is_remote:
            raise _no_reference(program.name)
        with program:
            return self._run(program).results

    def reference(self) -> Results:
        return self._load().results

    def check(
        self,
        *,
        on: str | None = None,
        against: Any = None,
        against_set: Mapping[str, Any] | None = None,
        device: str | None = None,
        threads: int | None = None,
        min_score: float = DEFAULT_MIN_SCORE,
        max_loss: float = DEFAULT_MAX_LOSS,
        precision: str | None = None,
        boxes_only: bool = False,
        timeout: float | None = None,
    ) -> Verdict:
        """As `samesight.check`, with the recording for its reference. `against` may be results in memory too."""
        check_limits(min_score, max_loss)
        if against_set and against is None:
            raise SamesightError("`against_set` describes a converted model. Name that with `against`.")
        subject, stored, port_settings = self.subject, self._load(), against_set or {}
        if "images" in stored.changed:
            raise SamesightError(self._staleness(stored.changed))
        terms: dict[str, Any] = {"min_score": min_score, "max_loss": max_loss, "boxes_only": boxes_only}
        if against is not None and not (names_program(against) or _is_model(against)):
            if on or against_set:
                raise SamesightError(
                    "`against` holds results, which cannot be run. Leave out `on` and `against_set`."
                )
            return self._unless_stale(compare(stored.results, against, precision=precision, **terms), stored)
        job = Job(
            model=subject.model,
            weights=subject.weights,
            config=None,
            settings=subject.settings,
            on=on,
            device=None,
            threads=threads,
            streams=None,
            against=against,
            against_set=port_settings,
            timeout=timeout,
        )
        job.check_options()
        if job.has_program:
            noise = Noise.stated(precision) if precision else None
            checking = BlackBoxCheck(
                subject.images, subject.images, partial(judge, **terms), noise, boxes_only
            )
            # The device is the test's, and so no mistake where a program chooses its own.
            return self._unless_stale(
                self._with_program(replace(job, device=device), checking, stored), stored
            )
        if stored.original is None:
            raise SamesightError(self._staleness(stored.changed))
        if originals.scaling_shown(stored.original, against, port_settings) != stored.scaling_from_port:
            raise SamesightError(self._staleness({"against": "the range of the port's quantised input"}))
        if against is None:
            model = load_model(subject.model, subject.weights, None, subject.settings)
            # It is fed as it was when it was recorded, whatever would be assumed today.
            then = {key: getattr(stored.original.settings, key) for key in model.assumed}
            original = model = replace(model, settings=replace(model.settings, **then))
        else:
            original, model = load_pair(stored.original, against, port_settings)
        with Pipeline(model, target_for(model, on, device, threads, is_port=against is not None)) as pipeline:
            pipeline.preferred_decoder = stored.decoder
            results, reruns = self._run(pipeline).results, Reruns(pipeline, subject.images)
            weigh: Weigh = partial(judge, **terms)
            noise = (
                Noise.stated(precision)
                if precision
                else measured_noise(stored.results, results, [None, reruns], weigh)
            )
            used = replace(original.settings, decoder=stored.decoder or "auto")

            def examine(verdict: Verdict) -> Verdict:
                verdict = with_sides_tried(verdict, [None, (results, pipeline)], subject.images)
                if (unjudged := withheld(verdict)) is not None:
                    return unjudged
                if against is None:
                    return with_causes(verdict, boxes_only)
                with ExitStack() as stack:
                    # Loading the model may take longer than all the rest.
                    is_needed = needs_original(verdict, model, used)
                    again, notes = self._model_again(stack, stored) if is_needed else (None, [])
                    reference = Reruns(again, subject.images) if again else None
                    verdict = examined_port(verdict, reruns, used, boxes_only, original=reference)
                return replace(verdict, notes=[*verdict.notes, *notes])

            weigh = partial(weigh, noise=noise)
            verdict = examined(weigh(stored.results, results), weigh, examine)
        return self._unless_stale(verdict, stored)

    def _with_program(self, job: Job, checking: BlackBoxCheck, stored: _Stored) -> Verdict:
        subject = self.subject
        with ExitStack() as stack:
            port = entered(stack, job.port(len(subject.images)))
            share_labels(stored.results, port)
            if isinstance(port, Pipeline):
                port.preferred_decoder = decoder_for(stored.results)
            candidate = self._run(port)
            # A program's input is its own, so only the model can show a fault in it that passes for rounding.
            again, notes = self._model_again(stack, stored)
            verdict = checking.judged([sized(stored.results), candidate], [again, port])
        return replace(verdict, notes=[*verdict.notes, *notes])

    def _model_again(self, stack: ExitStack, stored: _Stored) -> tuple[Pipeline | None, list[str]]:
        """The recorded model, if it is unchanged and this machine can run it. If it cannot, a note."""
        subject = self.subject
        if names_program(subject.model) or stored.changed:
            return None, []
        try:
            model = load_model(subject.model, subject.weights, None, subject.reference_settings)
            again = stack.enter_context(_on_the_cpu(model, stored.scaling_from_port))
            again.preferred_decoder = stored.decoder
            again.build(subject.images.values())
        except SamesightError as error:
            return None, [f"Some causes were not tried, for lack of the model: {error}"]
        return again, []

    def _run(self, side: Side) -> RecordedSide:
        """Those of a large set stay in a temporary file."""
        title = side.label if isinstance(side, Pipeline) else "program"
        with Journal(None) as journal:
            recorded = record_side(side, self.subject.images, journal, title)
        return (
            recorded if images_that_fit(recorded) else recorded._replace(results=in_memory(recorded.results))
        )

    def _unless_stale(self, verdict: Verdict, stored: _Stored) -> Verdict:
        """A stale recording never passes, but it can still show what the change did."""
        if not stored.changed:
            return verdict
        if verdict.same:
            raise SamesightError(f"the results are the same, but {self._staleness(stored.changed)}")
        return replace(verdict, notes=[*verdict.notes, f"Also, {self._staleness(stored.changed)}"])

    def _holds(self, results: Results, scaling: Mapping[str, Any]) -> bool:
        with suppress(SamesightError):
            stored = self._load()
            if not stored.changed and (stored.scaling_from_port, stored.results.labels) == (
                scaling,
                results.labels,
            ):
                return compare(
                    stored.results, results, min_score=RECORDED_FROM, precision="fp32", causes=False
                ).same
        return False

    def _portable(self, results: Results) -> Results:
        """With nothing of this machine or this run in them."""
        return replace(
            results,
            by_image=OnDemand(sorted(results.by_image, key=str), results.by_image.__getitem__),
            model=self.subject.name,
            timing=None,
            images={key: replace(info, path=None, slot=None) for key, info in results.images.items()},
        )

    def _load(self) -> _Stored:
        now = self.subject.fingerprint
        if not os.path.exists(self.folder / _INPUTS):  # noqa: PTH110 (pathlib raises for a name that is too long)
            raise SamesightError(f"there is no recording in {self.folder} yet. {self._advice}")
        try:
            document = read_document("recording", self.folder / _INPUTS)
            with explained(f"{self.folder / _INPUTS} is damaged"):
                changed = changes(document["fingerprint"], now)
                if files := self.subject.changed_files(document.get("files", {})):
                    changed["files"] = f"the model's files ({files})"
                described = document["original"]
                original = None if described is None else originals.restored(described, self.subject)
                scaling = dict(document["scaling_from_port"])
                decoder = parse_settings({"decoder": document["decoder"]}, str(self.folder / _INPUTS)).get(
                    "decoder"
                )
            results = load_results(self.folder / _RESULTS)
            # A bare list would be judged with wider tolerances.
            if results.runner is None:
                raise SamesightError(
                    f"{sidecar_path(self.folder / _RESULTS)} is missing, or {_RESULTS} was edited."
                )
        except SamesightError as error:
            raise SamesightError(f"cannot use the recording: {error} {self._advice}") from error
        runner = "" if original is None else f" on {results.runner}:{results.precision}"
        name = f"{results.model}{runner}, recorded in {self.folder}"
        return _Stored(replace(results, name=name), original, decoder, scaling, changed)

    def _staleness(self, changed: Mapping[str, str]) -> str:
        return f"the recording in {self.folder} is stale: {' and '.join(changed.values())} changed. {self._advice}"

    @property
    def _advice(self) -> str:
        return f"Record the reference with: {self.update_command}"


def _no_reference(name: str) -> SamesightError:
    return SamesightError(
        f"{name} runs only on its device, so it cannot be a reference. "
        "Give it as `against`, and the model that it was made from as `model`."
    )


def _on_the_cpu(model: Model, scaling: Mapping[str, Any]) -> Pipeline:
    scaled = replace(model, settings=replace(model.settings, **parse_settings(scaling)))
    return Pipeline(scaled, named_target(model.graph.own_runner, "cpu", None, model.graph))


def _is_copy(path: Path, draft: Path) -> bool:
    return path.exists() and filecmp.cmp(path, draft, shallow=False)


def _is_model(against: Any) -> bool:
    if isinstance(against, str | os.PathLike):
        return not names_results(against)
    return hasattr(against, "state_dict")
