"""Prints every public name with its parameters, and every flag, of the samesight that is on the path.

PYTHONPATH=RELEASE/tools:RELEASE python tools/promises/public_names.py > tools/promises/version_N/names.txt
"""

import contextlib
import importlib
import inspect
import io
import re
from collections.abc import Iterator
from typing import Any

from samesight.cli import main

_PACKAGES = ["samesight", "detectors", "detectors.testing", "edgetpu", "npu_ops", "trt"]
_PACKAGES += [f"npu_ops.{name}" for name in ("detection", "detectron2", "mmcv", "testing")]
_SHOWN_IN_DOCS = """
    edgetpu.basic.basic_engine.BasicEngine edgetpu.classification.engine.ClassificationEngine
    edgetpu.detection.engine.DetectionEngine trt.caffe.importer.import_caffe trt.caffe.mean.read_mean
    trt.uff.importer.import_uff
"""
_COMMANDS = ["demo", "run", "check", "compare", "explain", "repair", "bench", "convert", "doctor"]


def public_names() -> Iterator[str]:
    names = [
        f"{package}.{name}"
        for package in _PACKAGES
        for name in getattr(importlib.import_module(package), "__all__", ())
    ]
    for name in sorted([*names, *_SHOWN_IN_DOCS.split()]):
        module, _, attribute = name.rpartition(".")
        found = getattr(importlib.import_module(module), attribute)
        yield _described(name, found)
        for member, value in _members(found).items() if isinstance(found, type) else ():
            if not member.startswith("_") and (inspect.isfunction(value) or isinstance(value, property)):
                yield _described(f"{name}.{member}", value)
    for command in _COMMANDS:
        with contextlib.redirect_stdout(io.StringIO()) as printed, contextlib.suppress(SystemExit):
            main([command, "--help"])
        yield " ".join(
            [
                f"samesight-{command}",
                *sorted(set(re.findall(r"(?m)(?:^  |, )(--[a-z-]+)", printed.getvalue()))),
            ]
        )


def _members(owner: type) -> dict[str, Any]:
    """With those that it inherits from our own classes."""
    ours = [base for base in owner.__mro__ if base.__module__.partition(".")[0] in _PACKAGES]
    return {name: value for base in reversed(ours) for name, value in vars(base).items()}


def _described(name: str, value: Any) -> str:
    """Parameters that can be given by position have it before their name."""
    try:
        parameters = inspect.signature(value).parameters.values()
    except (TypeError, ValueError):
        return name
    words = (
        f"{i}:{own.name}" if own.kind is own.POSITIONAL_OR_KEYWORD else own.name
        for i, own in enumerate(parameters)
    )
    return " ".join([name, *words])


if __name__ == "__main__":
    print(*public_names(), sep="\n")
