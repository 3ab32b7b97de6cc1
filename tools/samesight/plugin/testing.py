"""Parts of the harness for a plug-in's tests and benchmarks. Unlike the rest, they may change in any release."""

from typing import TYPE_CHECKING

from samesight.base.lazy import on_first_use

__all__ = [
    "ImageId",
    "Pipeline",
    "Search",
    "choose",
    "decode",
    "duration",
    "fastest_target",
    "find_layer",
    "iou",
    "judge",
    "load_model",
    "load_pair",
    "main",
    "masks",
    "named_target",
    "plan_keeping",
    "save_results",
    "table",
    "to_coco",
]

if TYPE_CHECKING:
    from samesight.cli import main
    from samesight.core.ids import ImageId
    from samesight.core.plan import plan_keeping
    from samesight.core.words import duration, table
    from samesight.decoders.choice import choose, decode
    from samesight.diagnosis.layers.finding import find_layer
    from samesight.diagnosis.repair.search import Search
    from samesight.judge import judge
    from samesight.models.loading import load_model, load_pair
    from samesight.runners.choice import fastest_target, named_target
    from samesight.sides.pipeline import Pipeline
    from samesight.tasks.detections import masks
    from samesight.tasks.detections.boxes import iou
    from samesight.tasks.detections.coco import to_coco
    from samesight.tasks.store import save_results
else:
    __getattr__ = on_first_use(__name__, __file__)
