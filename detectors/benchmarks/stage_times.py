"""Where the time goes on the CPU, and how much of the processor's peak each stage reaches.

The stages run the compiled program's kernels, with the steps between them left to eager torch.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from timeit import repeat
from typing import Any

import torch
from torch import Tensor, nn

from detectors.compiler.lowering import Lowering, OwnConv
from detectors.compiler.package import ranges_for
from detectors.compiler.target import detect_target
from detectors.kernels.binding import Method
from detectors.model.base import DetectionModel
from detectors.model.layers import Conv, layers_of
from detectors.model.outputs import Outputs
from detectors.model.rcnn import RCNN
from detectors.model.selection import ABSENT
from detectors.operators.cpu import OPERATORS
from detectors.postprocessing import postprocess
from detectors.preprocessing import as_picture, preprocess
from samesight.plugin.testing import duration, table

_WINOGRAD_SAVING = 4
_PEAK_SIDE = 1536


def peak_gflops() -> float:
    """The best rate of a large float32 matrix product, by torch's two libraries or our own kernel."""
    matrix = torch.rand(_PEAK_SIDE, _PEAK_SIDE)
    blocked = matrix.to_mkldnn()
    layer = OwnConv(Conv(_PEAK_SIDE, _PEAK_SIDE), detect_target("fp32", "cpu"), quantises=False)
    layer.constants = layer.pack(matrix[..., None, None], matrix[0], None)
    products: list[Callable[[], object]] = [
        partial(torch.mm, matrix, matrix),
        partial(torch._C._nn.mkldnn_linear, blocked, blocked),
        partial(layer, matrix[..., None, None]),
    ]
    return 2 * _PEAK_SIDE**3 / min(min(repeat(each, number=1, repeat=40)) for each in products) / 1e9


class _Meter:
    def __init__(self) -> None:
        self.stage = ""
        self.seconds: defaultdict[str, float] = defaultdict(float)
        self.direct: defaultdict[str, float] = defaultdict(float)
        self.done: defaultdict[str, float] = defaultdict(float)

    def __call__(self, stage: str, function: Callable[..., Any], *arguments: Any) -> Any:
        self.stage, started = stage, time.perf_counter()
        result = function(*arguments)
        self.seconds[stage] += time.perf_counter() - started
        return result

    def count(self, layer: Conv, lowered: nn.Module, inputs: Any, output: Tensor) -> None:
        gflop = 2 * output.numel() * layer.depth / 1e9
        by_winograd = getattr(lowered, "filter", [None])[0] == Method.WINOGRAD
        self.direct[self.stage] += gflop
        self.done[self.stage] += gflop / _WINOGRAD_SAVING if by_winograd else gflop


def _run(model: DetectionModel, path: Path, timed: _Meter) -> None:
    assert isinstance(model, RCNN)
    heads = model.roi_heads
    picture = timed("read, resize", as_picture, path)
    images, sizes = timed("read, resize", preprocess, picture, model.config)
    stages = timed("ResNet", lambda: model.backbone.bottom_up(model.normalise(images, sizes)))
    levels = timed("FPN", model.backbone.pyramid, stages)
    del stages
    proposals, objectness = timed("proposals", model.proposal_generator, levels, sizes, OPERATORS)
    pooled = timed("RoIAlign", heads.pool_proposals, levels, proposals, OPERATORS)
    logits, deltas = timed("box head", heads.classify, pooled)
    boxes, scores, classes = timed(
        "NMS", heads.select, [logits], deltas, proposals, objectness != ABSENT, sizes, OPERATORS
    )
    present = scores != ABSENT
    masks = timed("mask head", heads.masks, levels, boxes, classes, present, OPERATORS)
    outputs = Outputs(present.sum(1, keepdim=True), boxes, scores, classes, masks)
    timed("pasting", partial(postprocess, rle=True), outputs, sizes, picture)


def stage_table(model: DetectionModel, precision: str, paths: Sequence[Path]) -> str:
    target = detect_target(precision, "cpu")
    lowering, meter = Lowering(model.config, target), _Meter()
    lowered = lowering.bind(lowering.pack(model, ranges_for(model, target, paths[:1])))
    _run(lowered, paths[0], _Meter())
    for name, layer in layers_of(model).items():
        lowering.layers[name].register_forward_hook(partial(meter.count, layer))
    for path in paths:
        _run(lowered, path, meter)
    for totals in (meter.seconds, meter.direct, meter.done):
        totals["all"] = sum(totals.values())
    peak = peak_gflops()
    rows = [[f"compiled:{precision}", "time", "direct GFLOP", "GFLOP done", f"of fp32's {peak:.0f} GFLOP/s"]]
    for stage, seconds in meter.seconds.items():
        direct, done = meter.direct[stage] / len(paths), meter.done[stage] / len(paths)
        work = [f"{direct:.0f}", f"{done:.0f}", f"{meter.done[stage] / seconds / peak:.0%}"]
        rows.append([stage, duration(seconds / len(paths)), *(work if direct else [""] * 3)])
    return table(rows)
