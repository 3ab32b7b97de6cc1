"""One runner's measurement, in a process whose memory and thread pools no other runner has touched."""

import pickle
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import psutil

from samesight.base.errors import explained
from samesight.base.files import StrPath
from samesight.core.ids import ImageId
from samesight.core.results import Results, Timing
from samesight.datasets.journal import Journal
from samesight.datasets.parts import in_memory
from samesight.datasets.running import record_side
from samesight.models.loading import load_model
from samesight.runners.base import Target
from samesight.sides.pipeline import Pipeline
from samesight.sides.programs.base import RUNNER, Program

_SAMPLE_S = 0.02


@dataclass(frozen=True)
class TimedRun:
    model: Any
    weights: StrPath | None
    config: StrPath | None
    settings: Mapping[str, Any]
    paths: Mapping[ImageId, Path]
    rounds: int
    target: Target
    decoder: str | None = None
    stop_after_building: bool = True


class Measured(NamedTuple):
    results: Results
    decoder: str | None
    peak_bytes: int | None
    """None for a program."""
    built_in_s: float | None = None
    notes: Sequence[str] = ()


class _PeakMemory(threading.Thread):
    """Samples the resident size. The system's own high-water mark would include the parent's, and loading."""

    def __init__(self) -> None:
        super().__init__(daemon=True)
        # A runtime may be in a process apart.
        self._processes = [psutil.Process(), *psutil.Process().children()]
        self.peak = self._resident()

    def _resident(self) -> int:
        return sum(process.memory_info().rss for process in self._processes)

    def run(self) -> None:
        with suppress(psutil.Error):
            while True:
                self.peak = max(self.peak, self._resident())
                time.sleep(_SAMPLE_S)


def measure_program(program: Program, paths: Mapping[ImageId, Path], rounds: int) -> Measured:
    """In this process, since a callable may not be able to leave it."""
    started = time.perf_counter()
    list(program.see(list(paths.values())[:1]))
    warmup_s, image_s = time.perf_counter() - started, list[float]()
    failures: dict[ImageId, str] = {}
    for _ in range(rounds):
        with Journal(None) as journal:
            results = record_side(program, paths, journal, RUNNER).results
        assert results.timing is not None
        image_s += results.timing.image_s
        failures |= results.failures
    timing = Timing(program.load_s, warmup_s, image_s, sum(image_s))
    return Measured(replace(in_memory(results), timing=timing, failures=failures), None, None)


def measure_pickled(pickled: bytes) -> Measured | float:
    with explained("cannot rebuild the model in another process", "Pass it as module:function."):
        job: TimedRun = pickle.loads(pickled)
    return measure(job)


def measure(job: TimedRun) -> Measured | float:
    """The measurement, or the seconds that it took to compile."""
    with Pipeline(load_model(job.model, job.weights, job.config, job.settings), job.target) as pipeline:
        pipeline.build(job.paths.values())
        if pipeline.runner.built and job.stop_after_building:
            # Another size may need a build of its own, which belongs to this figure too.
            for path in job.paths.values():
                pipeline.build([path])
            return pipeline.compile_s
        pipeline.preferred_decoder = job.decoder
        memory = _PeakMemory()
        memory.start()
        results = pipeline.record(job.paths, rounds=job.rounds, warm_up=True)
        if pipeline.runner.built and job.stop_after_building:
            return pipeline.compile_s
        return Measured(results, pipeline.decoder, memory.peak, notes=pipeline.runner.notes())
