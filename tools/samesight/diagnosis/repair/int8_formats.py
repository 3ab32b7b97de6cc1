"""What differs between the formats of repair's int8 files."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import onnx

from samesight.base.arrays import Array
from samesight.base.errors import explained, located, require
from samesight.models.loading import load_converted
from samesight.models.types import Model
from samesight.onnx_tools.int8.openvino_ir import as_ir
from samesight.runners.base import Target
from samesight.runners.choice import runner_class
from samesight.runners.onnx_based import OnnxBased
from samesight.runners.onnx_files import OnnxFiles
from samesight.sides.conversion import Conversion, Outline, Writer, Written, stamp


class OnnxFormat:
    """ONNX, and OpenVINO's IR, which is made from it."""

    is_for_another_device = False
    run = None

    def __init__(self, model: Model, target: Target, images: Sequence[Path]) -> None:
        runner = runner_class(target.runner, model.graph)
        assert issubclass(runner, OnnxBased)
        self.kernels = runner.int8_kernels
        self.weight_bits = runner.weight_bits()
        self.job = Conversion(model, "fp32", images, None, 1)
        self.graph, _ = self.job.as_onnx()
        self.float_bytes: int = self.graph.ByteSize()
        # Q/DQ nodes mean the same everywhere, and no other runtime opens a file as quickly.
        self.probing = "probe.onnx", Target("onnxruntime", "int8", "cpu", target.threads)
        self._files = OnnxFiles(model.graph, model.settings.free_axes)
        self._files.path_for(self.job.samples[0])

    def feed(self, image: Path) -> dict[str, Array]:
        return self._files.named(self.job.inputs_for(image))

    def contents(self, graph: onnx.ModelProto, path: Path) -> Mapping[Path, bytes]:
        """The model's file, and then those that go beside it."""
        stamp(graph, self.job)
        if path.suffix.lower() != ".xml":
            return {path: graph.SerializeToString()}
        require("openvino", "openvino")
        with explained(f"cannot convert {self.job.model.name} to OpenVINO IR", "Write an .onnx file."):
            return as_ir(graph, path)


class OutlinedFormat:
    """A backend's own, whose writer gives an outline of the float model."""

    is_for_another_device = True
    weight_bits = 8

    def __init__(
        self, model: Model, target: Target, images: Sequence[Path], writer: Writer, in_float: Path
    ) -> None:
        """in_float: where to keep the float model in this format."""
        assert writer.outline
        self._writer = writer
        self._outline: Outline = writer.outline(Conversion(model, "int8", images, None, 1))
        in_float.write_bytes(self._outline.content)
        with located(model.name):
            converted = replace(load_converted(in_float, model, {}), name=model.name)
        self.job = Conversion(converted, "fp32", images, None, 1)
        self.graph, self.kernels, self.run = self._outline.graph, self._outline.kernels, self._outline.tensors
        self.float_bytes = len(self._outline.content)
        self.probing = f"probe{in_float.suffix}", target

    def feed(self, image: Path) -> dict[str, Array]:
        return {self.graph.graph.input[0].name: self.job.inputs_for(image)[0]}

    def contents(self, graph: onnx.ModelProto, path: Path) -> Mapping[Path, bytes]:
        return {path: self._outline.written(graph)}

    def in_integers(self, images: Sequence[Path], activation_bits: int) -> Written:
        model = replace(self.job.model, settings=replace(self.job.model.settings, calibration=()))
        return self._writer.write(Conversion(model, "int8", images, None, 1, None, activation_bits))


Int8Format = OnnxFormat | OutlinedFormat
