"""Run every test and benchmark that this machine's devices allow, and write one file with the results.

It installs nothing and uses no network. The most important steps come first, and need only torch and NumPy. A step
that lacks a package is reported as not run. The file is complete after each step, so you can stop at any time.
"""

import argparse
import json
import os
import platform
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from importlib.metadata import distributions
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

from testkit.devices import ACCELERATORS, has_device

_ROOT = Path(__file__).parents[2]
_OURS = {"detectors", "edgetpu", "npu_ops", "samesight", "testkit", "trt"}
_KEPT_CHARACTERS = 6000
_GRACE_S = 20
_MISSING_MODULE = re.compile(r"No module named '(\w+)|cannot import (\w+)\. Run")
_LIBRARIES = re.compile(
    r"torch|triton|tensorrt|cuda|cudnn|onnx|openvino|litert|tflite|numpy|mx.driving", re.I
)
_TEST_FOLDERS = {
    "gpu": [
        "detectors/compiler",
        "trt",
        "detectors/operators",
        "npu_ops",
        "detectors/model",
        "detectors/harness",
    ],
    "edgetpu": ["edgetpu"],
    "npu": ["npu_ops"],
    "cpu": ["npu_ops", "edgetpu", "trt", "detectors"],
}


class Step(NamedTuple):
    name: str
    arguments: list[str]
    """Python's."""


def steps_for(devices: Sequence[str], public_data: Path | None) -> list[Step]:
    """Each device's first run comes before any device's tests, and those before the benchmarks."""
    data = [f"--public-data={public_data.resolve()}"] if public_data else []
    first, tests, benchmarks = [], [], []
    for device in devices:
        in_torch = {"gpu": "cuda"}.get(device, device)
        if device != "edgetpu":
            first.append(_program("npu_ops.benchmarks.first_run", "--device", in_torch))
        if device in ("gpu", "cpu"):
            first.append(_program("detectors.benchmarks.first_run", "--device", in_torch))
        for folder in _TEST_FOLDERS[device] + ["tools/samesight"] * (device != "npu"):
            flags = [
                f"--device={device}",
                "-q",
                "-pno:cacheprovider",
                "--continue-on-collection-errors",
                *data,
            ]
            tests.append(Step(f"{device} tests of {folder}", ["-m", "pytest", folder, *flags]))
        if device == "gpu":
            benchmarks += [
                _program("detectors.benchmarks.gpu"),
                _program("npu_ops.benchmarks.speed", "--device", "cuda"),
                _program("trt.benchmarks.speed", "--device", "cuda:0"),
            ]
        if device == "edgetpu" and public_data:
            model = public_data.resolve() / "data/coral/mobilenet_v1_0.25_128_quant_edgetpu.tflite"
            benchmarks.append(_program("samesight", "bench", str(model)))
    return first + tests + benchmarks


def _program(module: str, *arguments: str) -> Step:
    return Step(" ".join([module, *arguments]), ["-m", module, *arguments])


def performed(step: Step, seconds: float) -> dict[str, Any]:
    """Its "outcome" is "passed", "failed", "not run" or "stopped"."""
    started = time.monotonic()
    with tempfile.TemporaryDirectory() as scratch:
        log, junit = Path(scratch, "log"), Path(scratch, "junit.xml")
        is_pytest = step.arguments[:2] == ["-m", "pytest"]
        status = _status_of([*step.arguments, *[f"--junitxml={junit}"] * is_pytest], log, seconds)
        output = log.read_text("utf-8", "replace")[-_KEPT_CHARACTERS:]
        tests = list(_tests_in(junit)) if junit.exists() else []
    # pytest's 1 stands for the tests' own outcomes, and its 5 for no tests.
    parts = (
        tests if is_pytest and junit.exists() and status in (0, 1, 5) else [*tests, _ending(status, output)]
    )
    outcomes = {part["outcome"] for part in parts}
    return {
        "name": step.name,
        "outcome": next((each for each in ("failed", "stopped", "passed") if each in outcomes), "not run"),
        "lacks": sorted({part["lacks"] for part in parts if part.get("lacks")}),
        "seconds": round(time.monotonic() - started, 1),
        "tests": tests,
        "output": output,
    }


def _status_of(arguments: Sequence[str], log: Path, seconds: float) -> int | None:
    """None if the time ran out."""
    paths = [str(_ROOT), str(_ROOT / "tools"), *filter(None, [os.environ.get("PYTHONPATH")])]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths), "PYTHONUNBUFFERED": "1"}
    environment |= {"HF_HUB_OFFLINE": "1", "PIP_NO_INDEX": "1", "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    environment.setdefault("SAMESIGHT_CACHE", str(log.with_name("cache")))
    with (
        log.open("wb") as file,
        subprocess.Popen(
            [sys.executable, *arguments], cwd=_ROOT, env=environment, stdout=file, stderr=file
        ) as child,
    ):
        try:
            return child.wait(seconds)
        except subprocess.TimeoutExpired:
            # pytest then still writes what it has.
            child.send_signal(signal.SIGINT if os.name == "posix" else signal.SIGTERM)
            try:
                child.wait(_GRACE_S)
            except subprocess.TimeoutExpired:
                child.kill()
            return None


def _ending(status: int | None, output: str) -> dict[str, str]:
    if status is None or status == 0:
        return {"outcome": "stopped" if status is None else "passed"}
    return _fault(output) if status > 0 else {"outcome": "failed"}


def _fault(text: str) -> dict[str, str]:
    """Only the last error counts, since a warning before it may name a missing package too."""
    last = text.strip().rpartition("\n")[2]
    if "LocalEntryNotFoundError" in last:
        return {"outcome": "not run", "lacks": "a model from Hugging Face"}
    found = _MISSING_MODULE.search(last) or re.search(r"No module named (pytest)$()", last)
    name = found and (found[1] or found[2])
    return {"outcome": "not run", "lacks": name} if name and name not in _OURS else {"outcome": "failed"}


def _tests_in(junit: Path) -> Iterator[dict[str, str]]:
    for case in ElementTree.parse(junit).iter("testcase"):
        # A test that was interrupted has no name.
        if not case.get("name"):
            continue
        result = {"name": f"{case.get('classname')}::{case.get('name')}", "outcome": "passed"}
        for child in case:
            if child.tag == "skipped":
                result |= {"outcome": "not run", "why": child.get("message", "")}
            elif child.tag in ("failure", "error"):
                text = child.text or ""
                errors = "\n".join(re.findall(r"^E .*", text, re.MULTILINE))
                result |= _fault(errors) | {"why": text[-_KEPT_CHARACTERS:]}
        yield result


def _machine() -> dict[str, Any]:
    names = {each.metadata["Name"] or "": each.version for each in distributions()}
    return {
        "system": platform.platform(),
        "python": platform.python_version(),
        "commit": _said_by("git", "-C", str(_ROOT), "describe", "--always", "--dirty"),
        "gpus": _said_by(
            "nvidia-smi", "--query-gpu=name,driver_version,memory.total", "--format=csv,noheader"
        ),
        "nvcc": _said_by("nvcc", "--version"),
        "packages": {name: names[name] for name in sorted(names) if _LIBRARIES.search(name)},
    }


def _said_by(*command: str) -> str:
    try:
        return subprocess.run(
            command, capture_output=True, text=True, errors="replace", timeout=_GRACE_S
        ).stdout.strip()
    except (OSError, subprocess.TimeoutExpired):
        return ""


def _write(report: dict[str, Any], path: Path) -> None:
    """Without the user's folders, since the file is for sending."""
    text = json.dumps(report, indent=1)
    for folder, short in ((_ROOT, "."), (Path.home(), "~")):
        text = text.replace(json.dumps(f"{folder}{os.sep}")[1:-1], f"{short}/")
    draft = path.with_name(f"{path.name}.tmp")
    draft.write_text(text, "utf-8")
    draft.replace(path)


def main(arguments: Sequence[str] | None = None) -> int:
    """0 if something passed and nothing failed, 1 if something failed, and 2 if nothing could be told."""
    parser = argparse.ArgumentParser("tools/check_devices", description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("devices.json"), help="default: %(default)s")
    parser.add_argument("--minutes", type=float, default=60, help="when to stop; default: %(default)s")
    parser.add_argument(
        "--device", choices=(*ACCELERATORS, "cpu"), help="default: each accelerator, or else cpu"
    )
    parser.add_argument("--public-data", type=Path, metavar="FOLDER", help="as for pytest")
    options = parser.parse_args(arguments)
    if options.device and not has_device(options.device):
        parser.error(f"this machine has no {options.device}. Check its driver, or leave out --device.")
    if not options.minutes > 0:
        parser.error(f"--minutes is {options.minutes}. Give a number above 0.")
    devices = [options.device] if options.device else list(filter(has_device, ACCELERATORS)) or ["cpu"]
    end, steps = time.monotonic() + 60 * options.minutes, steps_for(devices, options.public_data)
    results: list[dict[str, Any]] = [{"name": step.name, "outcome": "not reached"} for step in steps]
    report = {"version": 1, "devices": devices, "machine": _machine(), "steps": results}
    try:
        _write(report, options.out)
    except OSError as error:
        parser.error(f"cannot write {options.out}: {error.strerror}. Name another --out.")
    for index, step in enumerate(steps):
        if time.monotonic() >= end:
            break
        print(step.name, end=": ", flush=True)
        result = results[index] = performed(step, end - time.monotonic())
        _write(report, options.out)
        lacks = f"; it lacks {', '.join(result['lacks'])}" if result["lacks"] else ""
        print(f"{result['outcome']} ({result['seconds']:.0f} s){lacks}")
    print(f"The results are in {options.out}.")
    outcomes = {result["outcome"] for result in results}
    return 1 if "failed" in outcomes else 0 if "passed" in outcomes else 2
