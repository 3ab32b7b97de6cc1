"""The times that `bench` saves, and the conditions under which others can be compared with them."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from samesight.base import hardware
from samesight.base.errors import SamesightError, explained
from samesight.base.files import write_files
from samesight.commands.slowdown import REPEATS
from samesight.core.documents import as_text, read_document
from samesight.runners.base import Target
from samesight.sides.programs.base import RUNNER
from samesight.sides.subject import Subject, changed_keys

_ADVICE = "Save one for this case with --save-baseline."
_LEAST_S, _MOST_S = 1e-9, 1e6


@dataclass(frozen=True)
class Conditions:
    processor: str
    devices: Mapping[str, str]
    """By RUNNER:PRECISION."""
    model: str
    """Its name. Its content may change: that is a slow-down to catch."""
    model_digest: Sequence[str | None]
    settings: Mapping[str, Any]
    images: Mapping[str, str]


@dataclass(frozen=True)
class Baseline:
    conditions: Conditions
    seconds: Mapping[str, Sequence[float]]
    """By runner, each process's time for an image."""


def conditions_of(subject: Subject, targets: Sequence[Target], runs: int) -> Conditions:
    fingerprint = subject.fingerprint
    settings = {key: value for key, value in fingerprint["settings"].items() if key != "labels"}
    batch = {"batch": targets[0].batch} if targets[0].batch > 1 else {}
    return Conditions(
        processor=hardware.cpu_identity(),
        devices={str(target): _device_name(target.device) for target in targets},
        model=subject.name,
        model_digest=[fingerprint["model"], fingerprint["weights"]],
        settings=settings
        | {"runs": runs, "threads": targets[0].threads, "streams": targets[0].streams}
        | batch,
        images=fingerprint["images"],
    )


def conditions_of_program(subject: Subject, device: str, runs: int) -> Conditions:
    conditions = conditions_of(subject, [Target(RUNNER, "", "cpu", 0)], runs)
    settings = {key: value for key, value in conditions.settings.items() if key not in ("threads", "streams")}
    return replace(conditions, devices={RUNNER: device}, settings=settings)


def _device_name(device: str) -> str:
    kind, _, index = device.partition(":")
    return hardware.gpu_names()[int(index)] if kind == "cuda" else kind


def write_baseline(baseline: Baseline, path: Path) -> None:
    write_files({path: as_text("baseline", asdict(baseline.conditions) | {"seconds": baseline.seconds})})


def read_baseline(path: Path, now: Conditions) -> Baseline:
    """It is refused unless its times can be compared with those taken under `now`."""
    if not os.path.exists(path):  # noqa: PTH110 (pathlib raises for a name that is too long)
        raise SamesightError(f"there is no baseline at {path}. {_ADVICE}")
    document = read_document("baseline", path)
    with explained(f"{path} is damaged", _ADVICE):
        before = Conditions(**{key: document[key] for key in asdict(now)})
        seconds = {runner: _times(document["seconds"][runner]) for runner in before.devices}
        differences = _differences(before, now)
    if differences:
        raise SamesightError(f"the baseline in {path} is of {', and of '.join(differences)}. {_ADVICE}")
    return Baseline(before, seconds)


def _times(stored: Any) -> list[float]:
    times = [float(seconds) for seconds in stored] if isinstance(stored, list) else []
    if len(times) < REPEATS or not all(_LEAST_S <= seconds <= _MOST_S for seconds in times):
        raise ValueError(f"a runner needs {REPEATS} positive times")
    return times


def _differences(before: Conditions, now: Conditions) -> list[str]:
    found = []
    pairs = [(before.processor, now.processor)]
    pairs += [(before.devices.get(runner, device), device) for runner, device in now.devices.items()]
    if machine := [f"{old}, not {new}" for old, new in dict.fromkeys(pairs) if old != new]:
        found.append(f"another machine ({'; '.join(machine)})")
    if before.model != now.model:
        found.append(f"another model ({before.model}, not {now.model})")
    if absent := [runner for runner in now.devices if runner not in before.devices]:
        found.append(f"other runners ({', '.join(before.devices)}, without {', '.join(absent)})")
    settings = [
        f"--{key.replace('_', '-')} {before.settings.get(key, 'unset')}, not {now.settings.get(key, 'unset')}"
        for key in sorted({*before.settings, *now.settings})
        if before.settings.get(key) != now.settings.get(key)
    ]
    if settings:
        found.append(f"other settings ({'; '.join(settings)})")
    if before.images != now.images:
        found.append(f"other images ({changed_keys(before.images, now.images)})")
    return found
