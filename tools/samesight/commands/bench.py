"""`samesight bench`: time each runner, and check what it computed."""

import logging
import math
import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from samesight.commands.bench_worker import Job, Measured
from samesight.commands.check import timed
from samesight.errors import SamesightError, explained
from samesight.files import MEGABYTE, StrPath
from samesight.inputs.images import Images, find_images
from samesight.inputs.photographs import photographs
from samesight.models.loading import load_model
from samesight.reports.terminal import duration, table
from samesight.runners.base import Target
from samesight.runners.choice import (
    asks_for_fp32,
    check_choice,
    check_fit,
    chosen_target,
    reference_target,
    target_for,
    with_streams,
)
from samesight.verdict.judge import check_min_score, judge
from samesight.verdict.tolerances import DEFAULT_MIN_SCORE
from samesight.verdict.types import Verdict

_log = logging.getLogger("samesight")
DEFAULT_RUNS = 20
_MOST_RUNS = 1_000_000


@dataclass(frozen=True)
class Row:
    """One runner's figures. Latencies are from file to result, with the next file being decoded meanwhile."""

    runner: str
    device: str
    compile_s: float
    cached: bool
    """Whether `compile_s` is only the time to load: nothing had to be built."""
    warmup_s: float
    median_s: float
    p99_s: float
    images_per_s: float
    peak_memory_mb: float
    verdict: Verdict | None
    """None for the reference."""


@dataclass(frozen=True)
class Benchmark:
    model: str
    threads: int
    runs: int
    rows: Sequence[Row]
    """The reference comes first."""
    notes: Sequence[str] = ()
    """On the model, such as which of its operators stay on the CPU."""

    @property
    def exit_status(self) -> int:
        statuses = [row.verdict.exit_status for row in self.rows if row.verdict is not None]
        return 1 if 1 in statuses else max(statuses)

    def as_document(self) -> dict[str, Any]:
        rows = [
            asdict(replace(row, verdict=None))
            | {"verdict": None if row.verdict is None else row.verdict.status}
            for row in self.rows
        ]
        head = {"format": "samesight-bench", "version": 1}
        return head | {
            "model": self.model,
            "threads": self.threads,
            "runs": self.runs,
            "rows": rows,
            "notes": list(self.notes),
        }

    def __str__(self) -> str:
        head = [
            "runner",
            "device",
            "compile",
            "warm-up",
            "median",
            "p99",
            "images/s",
            "speed-up",
            "peak memory",
            "verdict",
        ]
        cells = [
            [
                row.runner,
                row.device,
                *map(duration, (row.compile_s, row.warmup_s, row.median_s, row.p99_s)),
                f"{row.images_per_s:.2f}",
                f"{row.images_per_s / self.rows[0].images_per_s:.2f}x",
                f"{row.peak_memory_mb:,.0f} MB",
                "reference" if row.verdict is None else row.verdict.status,
            ]
            for row in self.rows
        ]
        details = [
            f"\n{row.verdict}" for row in self.rows if row.verdict is not None and not row.verdict.same
        ]
        title = f"{self.model}, file to result, {self.runs} runs on {self.threads} threads"
        return "\n".join([title, "", table([head, *cells]), *self.notes, *details])


def bench(
    model: Any,
    images: Images | None = None,
    *,
    on: str | Sequence[str] | None = None,
    runs: int = DEFAULT_RUNS,
    min_score: float = DEFAULT_MIN_SCORE,
    device: str | None = None,
    threads: int | None = None,
    streams: int = 1,
    weights: StrPath | None = None,
    config: StrPath | None = None,
    **settings: Any,
) -> Benchmark:
    """Time the reference and each runner in `on`, one after another and each in a process of its own.

    images: by default, the demo's photographs.
    runs: the least number of timed runs. Every image is run equally often.
    streams: how many images run at once. More give more images a second, and each takes longer.
    """
    check_min_score(min_score)
    if not 1 <= runs <= _MOST_RUNS:
        raise SamesightError(f"--runs is {runs}. Give a number from 1 to {_MOST_RUNS:,}.")
    paths = find_images(images or photographs())
    choices = [on] if isinstance(on, str) else on or []
    for choice in choices:
        check_choice(choice, device, threads)
    loaded = load_model(model, weights, config, settings)
    try:
        # Beside a runner that follows the plan, one in fp32 is there to be compared with.
        plain = [] if all(map(asks_for_fp32, choices)) else list(filter(asks_for_fp32, choices))
        targets = [
            chosen_target(choice, loaded.graph, device, threads)
            if choice in plain
            else target_for(loaded, choice, device, threads)
            for choice in choices or [""]
        ]
    except SamesightError as error:
        # They come from the file alone, and are of use to someone who is away from the device.
        raise SamesightError(" ".join([str(error), *loaded.notes])) from error
    targets = [with_streams(target, streams, len(paths)) for target in targets]
    for target in targets:
        check_fit(loaded, target)
    first = reference_target(loaded.graph, targets[0])
    job = Job(model, weights, config, settings, paths, math.ceil(runs / len(paths)), first)
    reference = _measure(job)
    rows = [_row(first, reference, None)]
    # The reference is not timed twice, unless it is all that there is to check.
    for target in [target for target in dict.fromkeys(targets) if target != first] or [first]:
        measured = _measure(replace(job, target=target, decoder=reference.decoder))
        rows.append(
            _row(target, measured, timed(judge(reference.results, measured.results, min_score=min_score)))
        )
    return Benchmark(loaded.name, first.threads, job.rounds * len(paths), rows, loaded.notes)


def _measure(job: Job) -> Measured:
    _log.info("Timing %s", job.target)
    answer = _in_child(job)
    if isinstance(answer, Measured):
        return answer
    # It had to compile, and the compiler's memory is not the runner's. A new process loads the build.
    measured = _in_child(replace(job, stop_after_building=False))
    assert isinstance(measured, Measured)
    return measured._replace(built_in_s=answer)


def _in_child(job: Job) -> Measured | float:
    with explained(f"cannot time {job.target} in another process"), tempfile.TemporaryDirectory() as folder:
        mailbox = Path(folder, "job")
        mailbox.write_bytes(pickle.dumps(job))
        # The child must find the user's module, and this package, where the parent does.
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        command = [
            sys.executable,
            "-c",
            "from samesight.commands.bench_worker import main; main()",
            str(mailbox),
        ]
        status = subprocess.run(command, env=environment, check=False).returncode
        if status:
            raise SamesightError(
                f"the process that ran {job.target} died with status {status}. Check free memory."
            )
        answer: Measured | float | SamesightError = pickle.loads(mailbox.read_bytes())
    if isinstance(answer, SamesightError):
        raise answer
    return answer


def _row(target: Target, measured: Measured, verdict: Verdict | None) -> Row:
    timing = measured.results.timing
    assert timing is not None
    return Row(
        runner=str(target),
        device=target.device,
        compile_s=measured.built_in_s or timing.compile_s,
        cached=measured.built_in_s is None,
        warmup_s=timing.warmup_s,
        median_s=timing.median_s,
        p99_s=float(np.quantile(timing.image_s, 0.99)),
        images_per_s=timing.images_per_s,
        peak_memory_mb=measured.peak_bytes / MEGABYTE,
        verdict=verdict,
    )
