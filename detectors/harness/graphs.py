"""A detector, or its ONNX export, as a graph of the harness."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from detectors.compiler.package import Package
from detectors.model.base import DetectionModel
from detectors.preprocessing import check_size, padded
from samesight import SamesightError
from samesight.plugin import Array, ExportableGraph, Input, OnnxGraph, Runner
from samesight.plugin.vision import whole_pixels

EXPORT_INPUTS = (
    Input("images", np.dtype(np.uint8), (None, None, None, 3)),
    Input("sizes", np.dtype(np.int64), (None, 2), "input-height-width"),
)
# docs/speed.md has the order on a CPU.
_FASTEST_FIRST = {
    "cuda": ("compiled:fp16", "compiled:fp32", "torch:fp16", "torch:fp32"),
    "cpu": ("compiled:bf16", "compiled:fp32", "openvino:fp32", "onnxruntime:fp32", "torch:fp32"),
}


def _inputs(images: Array) -> list[Array]:
    if images.shape[3] != 3:
        raise SamesightError("this detector takes (height, width, 3) images. Leave out --layout.")
    check_size(*images.shape[1:3])
    return list(padded(list(whole_pixels(images, np.uint8))))


@dataclass(frozen=True)
class Detector(ExportableGraph):
    model: DetectionModel
    package: Package | None = None
    own_runner = "torch"

    @property
    def runners(self) -> Mapping[str, type[Runner]]:
        from detectors.harness.runners import RUNNERS

        return RUNNERS

    @property
    def built_for(self) -> tuple[str, str] | None:
        target = self.package and self.package.target
        return (f"compiled:{target.precision}", target.device) if target else None

    def fastest_first(self, device: str) -> Sequence[str]:
        return _FASTEST_FIRST[device]

    def as_onnx(self) -> tuple["Export", bool]:
        from detectors.harness.exports import cached_export

        path, built = cached_export(self.model)
        return Export(path, EXPORT_INPUTS), built

    def layer_pair(self, sides: Any) -> Any:
        """For the runners in torch. The others run its export."""
        from detectors.harness.layers import DetectorPair

        port = getattr(sides.runner, "_model", None)
        return port and DetectorPair(self.model, port, sides.runner.target, sides.inputs[0])

    def feed(self, images: Array) -> list[Array]:
        return _inputs(images)


class Export(OnnxGraph):
    def stages_of(self, nodes: Sequence[tuple[str, str]]) -> list[str]:
        from detectors.harness.layers import stages_of

        return stages_of(nodes)

    def feed(self, images: Array) -> list[Array]:
        return _inputs(images)
