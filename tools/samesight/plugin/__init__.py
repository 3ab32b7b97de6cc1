"""What a task, decoder, format, runner, cause or writer is written against. docs/plugins.md shows each.

Its submodules hold helpers. Any other module of samesight is private.
"""

from typing import TYPE_CHECKING

from samesight.base.lazy import on_first_use

__all__ = [
    "Array",
    "Case",
    "Comparison",
    "Conversion",
    "Credit",
    "Decoder",
    "ExportableGraph",
    "FileGraph",
    "Finding",
    "Fix",
    "Graph",
    "Histogram",
    "Input",
    "Isolated",
    "OnnxBased",
    "OnnxGraph",
    "Outcome",
    "Pairs",
    "Placement",
    "Rating",
    "Result",
    "Runner",
    "Scene",
    "Settings",
    "Size",
    "Source",
    "StrPath",
    "Target",
    "Task",
    "TorchGraph",
    "Weighing",
    "Writer",
    "Written",
    "cache",
    "explained",
    "located",
    "refuse_weights",
    "require",
    "source_of",
]

if TYPE_CHECKING:
    from samesight.base import cache
    from samesight.base.arrays import Array
    from samesight.base.errors import explained, located, require
    from samesight.base.files import StrPath
    from samesight.core.findings import Finding, Outcome, Weighing
    from samesight.core.fixes import Case, Fix, Pairs
    from samesight.core.loss import Credit
    from samesight.core.results import Result
    from samesight.core.task import Comparison, Histogram, Rating, Scene, Task
    from samesight.decoders.base import Decoder
    from samesight.inputs.geometry import Placement
    from samesight.inputs.settings import Settings, Size
    from samesight.models.graph_inputs import Input
    from samesight.models.signature import refuse_weights, source_of
    from samesight.models.types import ExportableGraph, FileGraph, Graph, OnnxGraph, Source, TorchGraph
    from samesight.runners.base import Runner, Target
    from samesight.runners.isolated import Isolated
    from samesight.runners.onnx_based import OnnxBased
    from samesight.sides.conversion import Conversion, Writer, Written
else:
    __getattr__ = on_first_use(__name__, __file__)
