"""A reference's results in the user's source tree, and the check of a runner or a port against them."""

import logging
import os
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from samesight.base.errors import SamesightError, explained
from samesight.base.files import write_files
from samesight.commands.compare import compare
from samesight.core.documents import as_text, read_document
from samesight.core.noise import Noise
from samesight.core.result_file import sidecar_path
from samesight.core.results import Results
from samesight.core.tolerances import DEFAULT_MAX_LOSS, DEFAULT_MIN_SCORE
from samesight.core.verdict import Verdict
from samesight.diagnosis.causes.ports import examined_port
from samesight.diagnosis.causes.reruns import Reruns
from samesight.diagnosis.causes.search import with_causes
from samesight.diagnosis.probing import Weigh, measured_noise
from samesight.gate import originals
from samesight.inputs.settings import parse_settings
from samesight.judge import check_limits, judge
from samesight.models.loading import load_model, load_pair
from samesight.models.types import Model
from samesight.runners.choice import named_target, runner_class, target_for
from samesight.sides.pipeline import Pipeline
from samesight.sides.subject import Subject, changes
from samesight.tasks.detections.result import RECORDED_FROM
from samesight.tasks.store import load_results, names_results, save_results

_log = logging.getLogger("samesight")
_INPUTS, _RESULTS = "inputs.json", "results.json"


class _Stored(NamedTuple):
    results: Results
    original: Model
    decoder: str | None
    scaling_from_port: Mapping[str, Any]
    changed: Mapping[str, str]
    """What differs from the inputs that were recorded."""


@dataclass(frozen=True)
class Recording:
    folder: Path
    subject: Subject
    update_command: str

    def update(self, against: Any = None, against_set: Mapping[str, Any] | None = None) -> bool:
        """Run the reference on the CPU and store its results. Returns whether any file changed."""
        subject = self.subject
        model = load_model(subject.model, subject.weights, None, subject.reference_settings)
        if "cpu" not in runner_class(model.graph.own_runner, model.graph).devices:
            raise SamesightError(
                f"{model.name} runs only on its device, so it cannot be a reference. "
                "Give it as `against`, and the model that it was made from as `model`."
            )
        scaling = originals.scaling_shown(model, against, against_set or {})
        scaled = replace(model, settings=replace(model.settings, **parse_settings(scaling)))
        with Pipeline(scaled, named_target(model.graph.own_runner, "cpu", None, model.graph)) as pipeline:
            results = pipeline.record(subject.images)
        if results.failures:
            raise SamesightError(f"nothing was recorded: {next(iter(results.failures.values()))}")
        for note in results.notes:
            _log.warning("%s", note)
        content = {
            "fingerprint": subject.fingerprint,
            **({"files": files} if (files := subject.files_of(model)) else {}),
            "original": originals.described(model),
            "decoder": pipeline.decoder,
            "scaling_from_port": scaling,
        }
        contents = {self.folder / _INPUTS: as_text("recording", content).encode()}
        # Another processor rounds otherwise, and its last digits are not worth a commit.
        if not self._holds(results, scaling):
            contents |= self._as_files(results)
        with explained(f"cannot write the recording in {self.folder}", "Check that it is a writable folder."):
            new = {path: data for path, data in contents.items() if not _contains(path, data)}
            write_files(new)
            sidecar = sidecar_path(self.folder / _RESULTS)
            if self.folder / _RESULTS in contents and sidecar not in contents:
                sidecar.unlink(missing_ok=True)
        return bool(new)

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
    ) -> Verdict:
        """As `samesight.check`, with the recording for its reference. `against` may be results in memory too."""
        check_limits(min_score, max_loss)
        if against_set and against is None:
            raise SamesightError("`against_set` describes a converted model. Name that with `against`.")
        subject, stored, port_settings = self.subject, self._load(), against_set or {}
        if "images" in stored.changed:
            raise SamesightError(self._staleness(stored.changed))
        terms: dict[str, Any] = {"min_score": min_score, "max_loss": max_loss, "boxes_only": boxes_only}
        if against is not None and not _is_model(against):
            if on or against_set:
                raise SamesightError(
                    "`against` holds results, which cannot be run. Leave out `on` and `against_set`."
                )
            return self._unless_stale(compare(stored.results, against, precision=precision, **terms), stored)
        if originals.scaling_shown(stored.original, against, port_settings) != stored.scaling_from_port:
            raise SamesightError(self._staleness({"against": "the range of the port's quantised input"}))
        if against is None:
            original = model = load_model(subject.model, subject.weights, None, subject.settings)
        else:
            original, model = load_pair(stored.original, against, port_settings)
        with Pipeline(model, target_for(model, on, device, threads, is_port=against is not None)) as pipeline:
            pipeline.preferred_decoder = stored.decoder
            pipeline.build(subject.images.values())
            results, reruns = pipeline.record(subject.images), Reruns(pipeline, subject.images)
            weigh: Weigh = partial(judge, **terms)
            noise = (
                Noise.stated(precision)
                if precision
                else measured_noise(stored.results, results, [None, reruns], weigh)
            )
            verdict = weigh(stored.results, results, noise=noise)
            if against is None:
                verdict = with_causes(verdict, boxes_only)
            else:
                used = replace(original.settings, decoder=stored.decoder or "auto")
                verdict = examined_port(verdict, reruns, used, boxes_only)
        return self._unless_stale(verdict, stored)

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

    def _as_files(self, results: Results) -> dict[Path, bytes]:
        """With nothing of this machine or this run in them."""
        portable = replace(
            results,
            by_image={key: results.by_image[key] for key in sorted(results.by_image, key=str)},
            model=self.subject.name,
            timing=None,
            images={key: replace(info, path=None, slot=None) for key, info in results.images.items()},
        )
        with tempfile.TemporaryDirectory() as scratch:
            save_results(portable, Path(scratch, _RESULTS))
            return {self.folder / path.name: path.read_bytes() for path in Path(scratch).iterdir()}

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
                original = originals.restored(document["original"], self.subject)
                scaling = dict(document["scaling_from_port"])
                decoder = parse_settings({"decoder": document["decoder"]}, str(self.folder / _INPUTS)).get(
                    "decoder"
                )
            results = load_results(self.folder / _RESULTS)
            # A bare list would be judged with wider tolerances.
            if results.precision is None:
                raise SamesightError(
                    f"{sidecar_path(self.folder / _RESULTS)} is missing, or {_RESULTS} was edited."
                )
        except SamesightError as error:
            raise SamesightError(f"cannot use the recording: {error} {self._advice}") from error
        name = f"{results.model} on {results.runner}:{results.precision}, recorded in {self.folder}"
        return _Stored(replace(results, name=name), original, decoder, scaling, changed)

    def _staleness(self, changed: Mapping[str, str]) -> str:
        return f"the recording in {self.folder} is stale: {' and '.join(changed.values())} changed. {self._advice}"

    @property
    def _advice(self) -> str:
        return f"Record the reference with: {self.update_command}"


def _contains(path: Path, data: bytes) -> bool:
    return path.exists() and path.read_bytes() == data


def _is_model(against: Any) -> bool:
    if isinstance(against, str | os.PathLike):
        return not names_results(against)
    return hasattr(against, "state_dict")
