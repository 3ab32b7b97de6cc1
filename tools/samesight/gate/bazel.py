"""The program behind `samesight_test`. Its arguments are the rule's JSON, and `update` or a runner and a device."""

import json
import logging
import os
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from samesight.base.errors import SamesightError
from samesight.core.words import printable
from samesight.gate.devices import has_device
from samesight.gate.recording import Recording
from samesight.reports.writing import SUFFIXES, write_reports
from samesight.sides.programs.base import RUNNER
from samesight.sides.subject import Subject

_COULD_NOT_TELL = 2
_DEVICES = {"cpu": "cpu", "gpu": "cuda"}


def main(argv: Sequence[str]) -> int:
    path, *action = argv
    logging.basicConfig(format="%(message)s")
    # Whatever is not among the target's files would make it pass on one machine only.
    os.environ["HF_HUB_OFFLINE"] = "1"
    try:
        rule = json.loads(Path(path).read_bytes())
        return _update(rule) if action == ["update"] else _test(rule, Path(path).parent, *action)
    except SamesightError as error:
        if os.environ.get("SAMESIGHT_DEBUG"):
            traceback.print_exc()
        lines = [f"samesight: {error}"]
        if _lacks_a_package(error):
            lines.append("Under Bazel, add that package to the `deps` of samesight_test.")
        print(*map(printable, lines), sep="\n", file=sys.stderr)
        return _COULD_NOT_TELL


def _recording(rule: dict[str, Any], package: Path) -> Recording:
    subject = Subject.of(*(rule[key] for key in ("model", "images", "weights", "config", "settings", "data")))
    return Recording(package / rule["recording"], subject, f"bazel run {rule['update']}")


def _update(rule: dict[str, Any]) -> int:
    workspace = os.environ.get("BUILD_WORKSPACE_DIRECTORY")
    if not workspace:
        raise SamesightError(f"this writes to the source tree. Start it with: bazel run {rule['update']}")
    recording = _recording(rule, Path(workspace, rule["package"]))
    changed = recording.update(rule["against"], rule["against_set"])
    folder = Path(rule["package"], rule["recording"])
    print(
        f"Recorded the reference in {folder}. Commit that folder." if changed else f"{folder} is up to date."
    )
    return 0


def _test(rule: dict[str, Any], package: Path, on: str, device: str) -> int:
    if device != "cpu" and not has_device(device):
        raise SamesightError(f"the {device} tests were asked for, but this machine has no {device}.")
    if home := os.environ.get("TEST_TMPDIR"):
        folders = {
            "HOME": "",
            "TMPDIR": "",
            "XDG_CACHE_HOME": ".cache",
            "SAMESIGHT_CACHE": ".cache/samesight",
        }
        os.environ.update({name: str(Path(home, part)) for name, part in folders.items()})
    recording = _recording(rule, package)
    verdict = recording.check(
        on=None if on == RUNNER else on,
        device=_DEVICES.get(device),
        against=rule["against"],
        against_set=rule["against_set"],
        **rule["verdict"],
    )
    print(verdict)
    if outputs := os.environ.get("TEST_UNDECLARED_OUTPUTS_DIR"):
        reports = {kind: Path(outputs, f"report.{suffix}") for kind, suffix in SUFFIXES.items()}
        write_reports(verdict, **reports, images=recording.subject.images.values())
    write_reports(verdict, junit=os.environ.get("XML_OUTPUT_FILE"))
    return verdict.exit_status


def _lacks_a_package(error: BaseException | None) -> bool:
    return error is not None and (
        isinstance(error, ImportError) or "pip install" in str(error) or _lacks_a_package(error.__cause__)
    )
