"""Run a vision model on the accelerator you have, and show that it still sees the same things."""

import importlib
from typing import TYPE_CHECKING, Any

from samesight.base import telemetry as _telemetry

__version__ = "0.1.0"
_telemetry.switch_off()

# Names are imported when first used, so that `import samesight` and `samesight --help` stay instant.
_HOMES = {
    "assert_piece": "diagnosis.layers.finding",
    "assert_same": "commands.compare",
    "bench": "commands.bench",
    "check": "commands.check",
    "compare": "commands.compare",
    "convert": "commands.convert",
    "demo": "commands.demo",
    "doctor": "commands.doctor",
    "explain": "commands.explain",
    "repair": "commands.repair",
    "run": "commands.run",
    "load_image": "inputs.images",
    "load_labels": "inputs.labels",
    "load_results": "tasks.store",
    "write_reports": "reports.writing",
    "Cause": "core.findings",
    "Classes": "tasks.classes.result",
    "Detections": "tasks.detections.result",
    "Results": "core.results",
    "SegmentationMap": "tasks.segmentation.result",
    "Tensors": "tasks.tensors.result",
    "SamesightError": "base.errors",
    "Verdict": "core.verdict",
}

__all__ = [
    "Cause",
    "Classes",
    "Detections",
    "Results",
    "SamesightError",
    "SegmentationMap",
    "Tensors",
    "Verdict",
    "assert_piece",
    "assert_same",
    "bench",
    "check",
    "compare",
    "convert",
    "demo",
    "doctor",
    "explain",
    "load_image",
    "load_labels",
    "load_results",
    "repair",
    "run",
    "write_reports",
]

if TYPE_CHECKING:
    from samesight.base.errors import SamesightError
    from samesight.commands.bench import bench
    from samesight.commands.check import check
    from samesight.commands.compare import assert_same, compare
    from samesight.commands.convert import convert
    from samesight.commands.demo import demo
    from samesight.commands.doctor import doctor
    from samesight.commands.explain import explain
    from samesight.commands.repair import repair
    from samesight.commands.run import run
    from samesight.core.findings import Cause
    from samesight.core.results import Results
    from samesight.core.verdict import Verdict
    from samesight.diagnosis.layers.finding import assert_piece
    from samesight.inputs.images import load_image
    from samesight.inputs.labels import load_labels
    from samesight.reports.writing import write_reports
    from samesight.tasks.classes.result import Classes
    from samesight.tasks.detections.result import Detections
    from samesight.tasks.segmentation.result import SegmentationMap
    from samesight.tasks.store import load_results
    from samesight.tasks.tensors.result import Tensors


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'samesight' has no attribute {name!r}")
    return getattr(importlib.import_module(f"samesight.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
