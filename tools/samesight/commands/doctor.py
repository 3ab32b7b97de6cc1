"""`samesight doctor`: what this machine can run, and what to install for the rest."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.metadata import distributions
from importlib.util import find_spec
from itertools import product
from typing import NamedTuple

from samesight import __version__
from samesight.base import hardware, registry
from samesight.base.cache import cache_root
from samesight.base.errors import SamesightError, install_hint
from samesight.core.words import table
from samesight.runners.base import PRECISIONS
from samesight.runners.choice import runner_class

# For each kind of model: the extra that reads it, and the modules that must be there.
_FORMATS = {
    "Hugging Face": ("huggingface", ("torch", "transformers", "timm")),
    "module:function": ("torch", ("torch",)),
    ".onnx": ("onnxruntime", ("onnx",)),
    "Detectron2": ("detectors", ("torch", "safetensors", "setuptools")),
    "Caffe, UFF": ("trt", ("onnx", "onnx_ir")),
    ".tflite": ("edgetpu", ("ai_edge_litert",)),
}
_BACKENDS = ("detectors", "edgetpu", "npu_ops", "trt")
_PRECISIONS = (*PRECISIONS, "int8")


class Support(NamedTuple):
    runner: str
    device: str
    precision: str
    state: str
    """One of "native", "emulated" and "missing"."""
    advice: str = ""
    """Empty where the runner has no such precision on any machine."""


@dataclass(frozen=True)
class Diagnosis:
    devices: dict[str, str]
    """A description of each device that is there."""
    runners: list[Support]
    formats: dict[str, str]
    """For each kind of model, what to install, or "" if nothing."""
    others: dict[str, str] = field(default_factory=dict)
    """The state of the backends' own kinds of device, such as Edge TPUs."""
    clashes: list[str] = field(default_factory=list)
    """A sentence for each other distribution that installs a package under a backend's name."""

    def __str__(self) -> str:
        devices = [[name, about] for name, about in self.devices.items()]
        if len(devices) == 1:
            devices.append(["cuda", "missing: install NVIDIA's driver, on a machine with one of their GPUs"])
        devices += [[name, about] for name, about in self.others.items()]
        rows: dict[tuple[str, str], list[str]] = {}
        for support in self.runners:
            rows.setdefault((support.runner, support.device), []).append(
                "-" if support.state == "missing" and not support.advice else support.state
            )
        advice = dict.fromkeys(
            f"{support.runner}: {support.advice}" for support in self.runners if support.advice
        )
        formats = [[name, f"missing: run {hint}" if hint else "ready"] for name, hint in self.formats.items()]
        parts = [
            f"samesight {__version__}, with its cache in {cache_root()}",
            "\n".join(self.clashes),
            table([["device", ""], *devices]),
            table([["runner", "device", *_PRECISIONS], *([*key, *states] for key, states in rows.items())]),
            "\n".join(advice),
            table([["models", ""], *formats]),
        ]
        return "\n\n".join(part for part in parts if part)


def doctor() -> Diagnosis:
    """List this machine's devices, and each runner's precisions on each of them."""
    native = ", ".join(filter(hardware.cpu_has, _PRECISIONS))
    devices = {"cpu": f"{hardware.cpu_name()}, {hardware.default_threads()} threads, {native}"}
    devices |= {f"cuda:{index}": name for index, name in enumerate(hardware.gpu_names())}
    others: dict[str, str] = {}
    for name in registry.entries("devices"):
        try:
            others |= registry.load("devices", name)()
        except SamesightError as error:
            others[name] = f"missing: {error}"
    runners = [
        support for runner in registry.entries("runners") for support in _supports(runner, list(devices))
    ]
    formats = {
        name: "" if all(map(find_spec, modules)) else install_hint(extra)
        for name, (extra, modules) in _FORMATS.items()
    }
    return Diagnosis(devices, runners, formats, others, _clashes())


def _clashes() -> list[str]:
    """Each is on PyPI under the name of its package."""
    return [
        f"The distribution {name} is installed, and pip mixes its files with those of samesight's backend. "
        f"Run pip uninstall {name}, and install samesight again."
        for name in _BACKENDS
        if any(distributions(name=name))
    ]


def _supports(name: str, devices: list[str]) -> Iterator[Support]:
    try:
        runner = runner_class(name)
        own = runner.own_device(None)
    except SamesightError as error:
        yield from (Support(name, "none", precision, "missing", str(error)) for precision in _PRECISIONS)
        return
    # Where a runner that needs a GPU has none, its check on the CPU says so.
    usable = [device for device in devices if device.partition(":")[0] in runner.devices] or devices
    for device, precision in product([own] if own else usable, _PRECISIONS):
        state, advice = "missing", ""
        try:
            if precision in runner.precisions:
                state = "native" if runner.check(device, precision) else "emulated"
        except SamesightError as error:
            advice = str(error)
        yield Support(name, device, precision, state, advice)
