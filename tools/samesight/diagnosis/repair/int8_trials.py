"""Writing int8 files of one model, and running each as a user would: loaded afresh."""

import logging
import math
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx

from samesight.base.errors import explained, located
from samesight.base.files import write_files
from samesight.core.results import Results
from samesight.core.task import task_of
from samesight.core.verdict import Verdict
from samesight.core.words import count_of
from samesight.diagnosis.repair.int8_formats import Int8Format, OnnxFormat, OutlinedFormat
from samesight.diagnosis.repair.trials import Paths, Trials, now
from samesight.models.loading import load_converted
from samesight.onnx_tools.files import read_onnx
from samesight.onnx_tools.int8.mending import Mended, mends_of
from samesight.onnx_tools.int8.quantiser import Quantiser
from samesight.runners.base import Target
from samesight.sides.conversion import Writer
from samesight.sides.pipeline import Pipeline

_log = logging.getLogger("samesight")
_MOST_CALIBRATED, _PROBED = 200, 6
# Quick models get more rounds, since a pause of the process outweighs their whole run.
_LEAST_ROUNDS, _MOST_ROUNDS, _TIMED_SECONDS = 10, 50, 2.0
# Under this, a distance is float32's own rounding.
_LEAST_DISTANCE = 1e-5


class Int8Trials:
    def __init__(self, trials: Trials, name: str, scratch: Path, writer: Writer | None = None) -> None:
        """name: that of the file, whose suffix says its format. writer: that of a backend's format."""
        self.trials, self._name, self._scratch, self._written = trials, name, scratch, 0
        given = trials.model, trials.target, list(trials.searched.values())
        self.format: Int8Format = (
            OutlinedFormat(*given, writer, scratch / f"float{Path(name).suffix}")
            if writer
            else OnnxFormat(*given)
        )
        self._faults: dict[Path, str] = {}
        self._calibration = trials.calibration[:: math.ceil(len(trials.calibration) / _MOST_CALIBRATED)]

    @cached_property
    def quantiser(self) -> Quantiser:
        _log.info("Calibrating int8 on %s", count_of(len(self._calibration), "image"))
        own, threads = self.format, self.trials.target.threads
        with (
            located(self.trials.model.name),
            explained("cannot calibrate it", "Check the model, or use fp32."),
        ):
            return Quantiser(
                own.graph, self._calibration, own.feed, own.kernels, own.weight_bits, threads, own.run
            )

    def mends(self, broken: Path) -> list[Mended]:
        """Of another tool's int8 file."""
        _log.info("Measuring the ranges of %s", broken)
        theirs, batches = read_onnx(broken), map(self.format.feed, self._calibration)
        with located(str(broken)), explained("cannot fix it", "Leave out --against, to start afresh."):
            return list(mends_of(theirs, self.format.graph, batches, self.trials.target.threads))

    def write(self, graph: onnx.ModelProto) -> list[Path]:
        """The model's file, and then those that go beside it."""
        contents = self.format.contents(graph, self._new_path())
        write_files(contents)
        return list(contents)

    def write_in_integers(self, activation_bits: int) -> tuple[list[Path], Sequence[str]]:
        """The file that has no operator in float, and its writer's notes."""
        assert isinstance(self.format, OutlinedFormat)
        path, written = self._new_path(), self.format.in_integers(self._calibration, activation_bits)
        write_files({path: written.content})
        if written.left_in_float:
            self._faults[path] = f"The quantiser left these operators in float: {written.left_in_float}."
        return [path], written.notes

    def _new_path(self) -> Path:
        self._written += 1
        return self._scratch / str(self._written) / self._name

    def verdict(self, file: Path, paths: Paths) -> Verdict:
        verdict = self.trials.verdict_of(self._pipeline(file), paths)
        return (
            verdict.decided(faults=[*verdict.faults, self._faults[file]]) if file in self._faults else verdict
        )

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
        (name, target), searched = self.format.probing, self.trials.searched
        [(file, content)] = self.format.contents(
            self.quantiser.with_only(layers), self._scratch / name
        ).items()
        file.write_bytes(content)
        some = dict(list(searched.items())[:: math.ceil(len(searched) / _PROBED)])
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
        job, in_fp32 = self.format.job, replace(self.trials.target, precision="fp32")
        inputs, quickest = job.inputs_for(job.images[0]), [math.inf] * (1 + len(files))
        with ExitStack() as stack, explained(f"cannot time {self.trials.model.name} on {self.trials.target}"):
            pipelines = (Pipeline(job.model, in_fp32), *map(self._pipeline, files))
            runners = [stack.enter_context(pipeline).runner for pipeline in pipelines]
            until = now() + _TIMED_SECONDS
            for turn in range(_MOST_ROUNDS):
                if turn >= _LEAST_ROUNDS and now() > until:
                    break
                for index, runner in enumerate(runners):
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
