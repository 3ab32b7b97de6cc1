"""What the `samesight_check` fixture does when it is called."""

import os
import re
import shlex
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pytest

from samesight.base.errors import SamesightError
from samesight.base.files import StrPath
from samesight.commands.compare import compare
from samesight.core.tolerances import DEFAULT_MAX_LOSS, DEFAULT_MIN_SCORE
from samesight.core.verdict import Verdict
from samesight.gate.devices import ACCELERATORS
from samesight.gate.recording import Recording
from samesight.inputs.images import Images
from samesight.reports.writing import SUFFIXES, leave_for_bazel, write_reports
from samesight.runners.choice import runner_for
from samesight.sides.subject import Subject

_LONGEST_NAME = 200


class Checker:
    def __init__(self, item: pytest.Function, updated: dict[Path, Any], lacks_device: bool) -> None:
        """updated: the fingerprint of each recording that this run of pytest has made."""
        self._item, self._updated, self._lacks_device = item, updated, lacks_device
        self._checks = 0

    def __call__(
        self,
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
        device: str | None = None,
        threads: int | None = None,
        timeout: float | None = None,
        weights: StrPath | None = None,
        config: StrPath | None = None,
        data: StrPath | Iterable[StrPath] = (),
        recording: StrPath | None = None,
        **settings: Any,
    ) -> Verdict:
        __tracebackhide__ = True
        try:
            stored = self._recording(Subject.of(model, images, weights, config, settings, data), recording)
            if self._item.config.getoption("samesight_update"):
                self._update(stored, against, against_set, timeout)
            if self._lacks_device:
                # The test goes on to its other recordings, and is reported as skipped.
                return compare(stored.reference(), stored.reference())
            verdict = stored.check(
                on=on,
                against=against,
                against_set=against_set,
                device=device or self._device(on),
                threads=threads,
                timeout=timeout,
                min_score=min_score,
                max_loss=max_loss,
                precision=precision,
                boxes_only=boxes_only,
            )
            self._report(verdict, stored.subject)
        except SamesightError as error:
            if os.environ.get("SAMESIGHT_DEBUG"):
                raise
            raise pytest.fail.Exception(f"samesight: {error}", pytrace=False) from None
        if not verdict.same:
            raise AssertionError(str(verdict))
        return verdict

    def _recording(self, subject: Subject, folder: StrPath | None) -> Recording:
        """By default a test's parameters share one for each model, as they mostly name runners."""
        item = self._item
        classes = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
        names = [*classes, item.originalname]
        default = Path("recordings", item.path.stem, _file_name("-".join([*names, subject.name])))
        test = "::".join([os.path.relpath(item.path, item.config.invocation_params.dir), *names])
        command = shlex.join(["pytest", test, "--samesight-update"])
        return Recording(item.path.parent / (folder or default), subject, command)

    def _update(
        self, stored: Recording, against: Any, against_set: Mapping[str, Any] | None, timeout: float | None
    ) -> None:
        now = stored.subject.fingerprint
        if stored.folder not in self._updated:
            stored.update(against, against_set, timeout)
        if self._updated.setdefault(stored.folder, now) != now:
            raise SamesightError(
                f"two checks with other models, settings or images would share {stored.folder}. "
                "Give each a folder of its own with `recording`."
            )

    def _device(self, on: str | None) -> str | None:
        """The marker's, so that a GPU's test never passes on the CPU, nor another test on a GPU."""
        marked = [name for name in ACCELERATORS if self._item.get_closest_marker(name)]
        if "gpu" in marked:
            return "cuda"
        return None if marked or (on and "cpu" not in runner_for(on).devices) else "cpu"

    def _report(self, verdict: Verdict, subject: Subject) -> None:
        leave_for_bazel(verdict)
        self._checks += 1
        config = self._item.config
        if folder := config.getoption("samesight_reports"):
            name = _file_name(self._item.nodeid) + (f"-{self._checks}" if self._checks > 1 else "")
            stem = config.invocation_params.dir / folder / name
            files = {kind: f"{stem}.{suffix}" for kind, suffix in SUFFIXES.items()}
            write_reports(verdict, **files, images=subject.images.values())


def _file_name(text: str) -> str:
    return re.sub(r"[^\w.-]+", "_", text).strip("_")[-_LONGEST_NAME:]
