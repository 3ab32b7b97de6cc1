"""Writing int8 files of one model, and running each as a user would: loaded afresh."""

import logging
import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from samesight.base.arrays import Array
from samesight.base.errors import explained, located, require
from samesight.base.files import write_files
from samesight.core.results import Results
from samesight.core.task import task_of
from samesight.core.verdict import Verdict
from samesight.core.words import count_of
from samesight.diagnosis.repair.trials import Paths, Trials, now
from samesight.inputs.images import find_images
from samesight.models.loading import load_converted
from samesight.onnx_tools.files import read_onnx
from samesight.onnx_tools.int8.mending import Mended, mends_of
from samesight.onnx_tools.int8.openvino_ir import as_ir
from samesight.onnx_tools.int8.quantiser import Quantiser
from samesight.runners.base import Target
from samesight.runners.choice import runner_class
from samesight.runners.onnx_based import OnnxBased
from samesight.runners.onnx_files import OnnxFiles
from samesight.runners.open_vino import OpenVino
from samesight.sides.conversion import Conversion, stamp
from samesight.sides.pipeline import Pipeline

_log = logging.getLogger("samesight")
_MOST_CALIBRATED, _PROBED, _TIMED_ROUNDS = 200, 6, 10
# Under this, a distance is float32's own rounding.
_LEAST_DISTANCE = 1e-5


class Int8Trials:
    def __init__(self, trials: Trials, name: str, scratch: Path, broken: Path | None = None) -> None:
        """name: that of the file, whose suffix says its format. broken: another tool's int8 file to start from."""
        self.trials, self._name, self._scratch = trials, name, scratch
        model, target = trials.model, trials.target
        runner = runner_class(target.runner, model.graph)
        assert issubclass(runner, OnnxBased)
        self.kernels = runner.int8_kernels
        # The file will run without the option that keeps ONNX Runtime from saturating as OpenVINO does.
        self.weight_bits = OpenVino.weight_bits() if self.kernels.unsigned else 8
        self._job = Conversion(model, "fp32", list(trials.searched.values()), None, 1)
        source, _ = self._job.as_onnx()
        self.float_bytes: int = source.ByteSize()
        named = model.settings.calibration
        images = list(find_images(named).values()) if named else self._job.images
        images = images[:: math.ceil(len(images) / _MOST_CALIBRATED)]
        _log.info("Calibrating int8 on %s", count_of(len(images), "image"))
        files = OnnxFiles(model.graph, model.settings.free_axes)
        files.path_for(self._job.samples[0])

        def feed(path: Path) -> dict[str, Array]:
            return files.named(self._job.inputs_for(path))

        with (
            located(model.name),
            explained("cannot calibrate it", "Check it with onnx.checker, or use fp32."),
        ):
            self._quantiser = Quantiser(source, images, feed, self.kernels, self.weight_bits, target.threads)
        self.arithmetic, self.work = self._quantiser.arithmetic, self._quantiser.work
        self._written = 0
        self.mends: list[Mended] = []
        if broken:
            _log.info("Measuring the ranges of %s", broken)
            theirs = read_onnx(broken)
            with located(str(broken)), explained("cannot mend it", "Leave out --against, to start afresh."):
                self.mends += mends_of(theirs, source, map(feed, images), target.threads)

    def quantised(self, in_float: Collection[str], equalised: bool) -> onnx.ModelProto:
        return self._quantiser.model(in_float, equalised)

    def write(self, graph: onnx.ModelProto) -> list[Path]:
        """The model's file, and then those that go beside it."""
        stamp(graph, self._job)
        self._written += 1
        path = self._scratch / str(self._written) / self._name
        contents: Mapping[Path, bytes] = {path: graph.SerializeToString()}
        if path.suffix.lower() == ".xml":
            require("openvino", "openvino")
            with explained(f"cannot convert {self.trials.model.name} to OpenVINO IR", "Write an .onnx file."):
                contents = as_ir(graph, path)
        write_files(contents)
        return list(contents)

    def verdict(self, file: Path, paths: Paths) -> Verdict:
        return self.trials.verdict_of(self._pipeline(file), paths)

    def on_all(self, searched: Verdict, unseen: Verdict) -> Verdict:
        first, second = searched.candidate, unseen.candidate
        both = replace(
            second,
            by_image={**first.by_image, **second.by_image},
            images={**first.images, **second.images},
            failures={**first.failures, **second.failures},
        )
        return self.trials.judged(self.trials.searched | self.trials.unseen, both)

    def disturbance(self, layers: Collection[str]) -> float:
        """How far the results move with only these layers in int8, in squares, since errors add so.

        The mean is geometric: a detection that happens to flip would outweigh all the rest.
        """
        file, searched = self._scratch / "probe.onnx", self.trials.searched
        graph = self._quantiser.with_only(layers)
        stamp(graph, self._job)
        file.write_bytes(graph.SerializeToString())
        some = dict(list(searched.items())[:: math.ceil(len(searched) / _PROBED)])
        # Q/DQ nodes mean the same everywhere, and no other runtime opens a file as quickly.
        target = Target("onnxruntime", "int8", "cpu", self.trials.target.threads)
        with self._pipeline(file, target) as pipeline:
            moved: Results = pipeline.record(some)
        exact, task = self.trials.reference.by_image, task_of(moved.kind)
        distances = [
            task.distance(exact[key], moved.by_image[key]) if key in moved.by_image else 1 for key in some
        ]
        return float(np.exp(2 * np.log(np.nan_to_num(distances, nan=1).clip(_LEAST_DISTANCE)).mean()))

    def seconds(self, files: Sequence[Path]) -> list[float]:
        """For the network alone on one image: the float model's, and then each file's.

        They take turns, and each one's quickest run counts, so that other work on the machine harms each alike.
        """
        inputs, quickest = self._job.inputs_for(self._job.images[0]), [math.inf] * (1 + len(files))
        with ExitStack() as stack, explained(f"cannot time {self.trials.model.name} on {self.trials.target}"):
            pipelines = (self.trials.pipeline(None), *map(self._pipeline, files))
            runners = [stack.enter_context(pipeline).runner for pipeline in pipelines]
            for index, runner in list(enumerate(runners)) * _TIMED_ROUNDS:
                runner.prepare(inputs)
                started = now()
                runner.run(inputs)
                quickest[index] = min(quickest[index], now() - started)
        return quickest

    def _pipeline(self, file: Path, target: Target | None = None) -> Pipeline:
        port = replace(load_converted(file, self.trials.model, {}), name=self._name)
        pipeline = Pipeline(port, target or self.trials.target)
        pipeline.decoder = self.trials.decoder
        return pipeline
