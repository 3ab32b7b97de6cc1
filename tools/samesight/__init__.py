"""Run a vision model on the accelerator you have, and show that it still sees the same things."""

from typing import TYPE_CHECKING

from samesight.base import lazy as _lazy
from samesight.base import telemetry as _telemetry

__version__ = "0.1.0"
_telemetry.switch_off()

__all__ = [
    "Cause",
    "Classes",
    "DenseMap",
    "Detections",
    "Embedding",
    "Keypoints",
    "Results",
    "SamesightError",
    "SegmentationMap",
    "Tensors",
    "Text",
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
    from samesight.tasks.dense.result import DenseMap
    from samesight.tasks.detections.result import Detections
    from samesight.tasks.embeddings.result import Embedding
    from samesight.tasks.keypoints.result import Keypoints
    from samesight.tasks.segmentation.result import SegmentationMap
    from samesight.tasks.store import load_results
    from samesight.tasks.tensors.result import Tensors
    from samesight.tasks.text.result import Text

else:
    __getattr__ = _lazy.on_first_use(__name__, __file__)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
