"""Making each model's files and ports, and running them once, into a folder that later runs read."""

import shutil
import sys
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from samesight.benchmarks.published.catalogue import Port, Published, ports_of
from samesight.benchmarks.published.labelled import labelled
from samesight.benchmarks.published.quantisers import QUANTISERS
from samesight.commands.convert import convert
from samesight.core.results import Results
from samesight.inputs.images import open_image
from samesight.inputs.preprocess import preprocess
from samesight.models.graph_inputs import value_of
from samesight.models.types import FileGraph, Model
from samesight.sides.pipeline import Pipeline
from samesight.sides.side import Job
from samesight.tasks.store import load_results, save_results


class Study:
    """One model on its half of the photographs. Its reference is the port None."""

    def __init__(
        self, model: Published, public_data: Path, more: Path, kept: Path, threads: int | None
    ) -> None:
        self.model, self._public_data, self._more, self._threads = model, public_data, more, threads
        self.images = labelled(model.labels, model.held_out, public_data, more)
        self.folder = kept / model.name
        self.folder.mkdir(parents=True, exist_ok=True)

    @cached_property
    def reference(self) -> Path:
        source = self.model.source
        for path in (self._public_data / source, self._more / source):
            if path.exists():
                return path
        path = self.folder / (source if source.endswith(".xml") else "float.onnx")
        if not path.exists() and path.suffix == ".xml":
            _without_activation_rounding(self._public_data / str(self.model.own_ports[0].file), path)
        elif not path.exists():
            convert(source, out=path, **self.model.settings)
        return path

    @cached_property
    def _original(self) -> Model:
        return self._job(None).models()[0]

    @property
    def ports(self) -> list[Port]:
        return list(ports_of(self.model, self.reference, self._original.settings))

    def pipeline(self, port: Port | None, stack: ExitStack) -> Pipeline:
        job = self._job(port)
        original, converted = job.models()
        target = job.target(converted, 1) if port else job.reference_target(original, converted, 1)
        pipeline = stack.enter_context(Pipeline(converted, target))
        pipeline.preferred_decoder = (
            None if original.settings.decoder == "auto" else original.settings.decoder
        )
        pipeline.warm_up(list(self.images.paths.values()))
        return pipeline

    def results(self, port: Port | None) -> Results:
        path = self.folder / f"{port.name if port else 'reference'}.json"
        if not path.exists():
            print(f"recording {self.model.name}: {path.stem}", file=sys.stderr)
            with ExitStack() as stack:
                save_results(self.pipeline(port, stack).record(self.images.paths), path)
        return load_results(path)

    def _job(self, port: Port | None) -> Job:
        return Job(
            model=self.reference,
            weights=None,
            config=None,
            settings={**self.model.settings, "calibration": self.images.calibration},
            on=port and port.on,
            device="cpu",
            threads=self._threads,
            streams=None,
            against=port and self._file(port),
            against_set=port.fault if port else {},
            reference_only=port is None,
        )

    def _file(self, port: Port) -> Path:
        if port.file not in QUANTISERS:
            return self._public_data / port.file if port.file else self.reference
        path, graph = self.folder / f"{port.file}.onnx", self._original.graph
        assert isinstance(graph, FileGraph)
        if not path.exists():
            image, *others = graph.inputs
            inputs = (
                preprocess(open_image(each), self._original.settings) for each in self.images.calibration
            )
            feeds = [
                {image.name: pixels} | {each.name: value_of(each, pixels, [placement]) for each in others}
                for pixels, placement in inputs
            ]
            QUANTISERS[port.file](self.reference, path, feeds)
        return path


def _without_activation_rounding(folder: Path, out: Path) -> None:
    """The float model that an int8 IR stands for, whose weights stay on their grid."""
    import openvino.passes

    model = openvino.Core().read_model(folder / out.name)
    for node in model.get_ordered_ops():
        if node.get_type_name() == "FakeQuantize":
            node.output(0).replace(node.input_value(0))
    manager = openvino.passes.Manager()
    manager.register_pass(openvino.passes.ConstantFolding())
    manager.run_passes(model)
    shutil.copy(folder / "metadata.yaml", out.parent)
    openvino.save_model(model, out, compress_to_fp16=False)
