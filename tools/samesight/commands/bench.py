"""`samesight bench`: time each runner, and check what it computed."""

import logging
import math
import pickle
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from samesight.base.child import Child
from samesight.base.errors import SamesightError, explained
from samesight.base.files import MEGABYTE, StrPath, check_writable
from samesight.base.programs import names_program
from samesight.base.reading import planning
from samesight.commands.baseline import (
    Baseline,
    Conditions,
    conditions_of,
    conditions_of_program,
    read_baseline,
    write_baseline,
)
from samesight.commands.bench_worker import Measured, TimedRun, measure_pickled, measure_program
from samesight.commands.black_boxes import BlackBoxCheck, share_labels
from samesight.commands.check import timed
from samesight.commands.slowdown import (
    DEFAULT_MAX_SLOWDOWN,
    REPEATS,
    Speed,
    check_max_slowdown,
    seconds_per_image,
    weigh_speed,
)
from samesight.core.ids import ImageId
from samesight.core.tolerances import DEFAULT_MIN_SCORE
from samesight.core.verdict import Verdict
from samesight.core.words import count_of, duration, table
from samesight.datasets.parts import sized
from samesight.diagnosis.watching.model_files import decoder_for
from samesight.inputs.images import Images, find_images
from samesight.inputs.photographs import photographs
from samesight.judge import check_limits, judge
from samesight.models.loading import load_model
from samesight.models.types import Model
from samesight.reports.notebook import framed
from samesight.runners.base import Target
from samesight.runners.choice import (
    asks_for_fp32,
    check_choice,
    check_fit,
    chosen_target,
    reference_target,
    target_for,
    with_batch,
    with_streams,
)
from samesight.sides.pipeline import Pipeline
from samesight.sides.programs.base import RUNNER, Program
from samesight.sides.side import Job, entered
from samesight.sides.subject import Subject

_log = logging.getLogger("samesight")
DEFAULT_RUNS = 20
_MOST_RUNS = 1_000_000
_OF_PROGRAMS = (
    "A command's time is that of a whole call, with its start, shared among the call's images. "
    "A function's has the reading of the file only if it takes a path."
)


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
    peak_memory_mb: float | None
    """None for a program."""
    verdict: Verdict | None
    """None for the reference."""
    notes: Sequence[str] = ()
    """Such as which operators had no fast kernel."""


_Times = tuple[list[Row], dict[str, list[float]]]
"""The table's rows, and by runner the seconds per image of each of its processes."""


@dataclass(frozen=True)
class Benchmark:
    model: str
    threads: int | None
    """None where programs alone were run, which choose their own."""
    runs: int
    rows: Sequence[Row]
    """The reference comes first."""
    notes: Sequence[str] = ()
    """On the model, such as which of its operators stay on the CPU, and on the baseline."""
    speeds: Sequence[Speed] = ()
    """With a baseline, each runner beside it."""

    @property
    def exit_status(self) -> int:
        statuses = [row.verdict.exit_status for row in self.rows if row.verdict is not None]
        return 1 if 1 in statuses or any(speed.slower for speed in self.speeds) else max(statuses)

    @property
    def verdicts(self) -> dict[str, Verdict]:
        """By runner."""
        return {row.runner: row.verdict for row in self.rows if row.verdict is not None}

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
            "speeds": [asdict(speed) | {"slower": speed.slower, "text": str(speed)} for speed in self.speeds],
        }

    def _repr_html_(self) -> str:
        """Jupyter shows the report."""
        return framed(str(self), self.verdicts, bench=self.as_document())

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
                "-" if row.peak_memory_mb is None else f"{row.peak_memory_mb:,.0f} MB",
                "reference" if row.verdict is None else row.verdict.status,
            ]
            for row in self.rows
        ]
        details = [
            f"\n{row.verdict}" for row in self.rows if row.verdict is not None and not row.verdict.same
        ]
        title = f"{self.model}, file to result, {self.runs} runs"
        title += f" on {count_of(self.threads, 'thread')}" if self.threads else ""
        notes = [*(note for row in self.rows for note in row.notes), *self.notes]
        return "\n".join([title, "", table([head, *cells]), *map(str, self.speeds), *notes, *details])


def bench(
    model: Any,
    images: Images | None = None,
    *,
    on: str | Sequence[str] | None = None,
    against: Any = None,
    runs: int = DEFAULT_RUNS,
    min_score: float = DEFAULT_MIN_SCORE,
    device: str | None = None,
    threads: int | None = None,
    streams: int = 1,
    batch: int | None = None,
    timeout: float | None = None,
    baseline: StrPath | None = None,
    save_baseline: StrPath | None = None,
    max_slowdown: float | None = None,
    weights: StrPath | None = None,
    config: StrPath | None = None,
    **settings: Any,
) -> Benchmark:
    """Time the reference and each runner in `on`, one after another and each in a process of its own.

    against: a program, which is timed in place of runners. A `model` that is one is checked against itself.
    images: by default, the demo's photographs.
    runs: the least number of timed runs. Every image is run equally often.
    streams: how many images run at once. More give more images a second, and each takes longer.
    batch: how many images are in one input. Its time is shared out among them.
    baseline: a file that `save_baseline` wrote. A runner that has become slower makes the exit status 1.
    save_baseline: where to save the times, unless the benchmark fails.
    max_slowdown: the percentage that is accepted beyond the noise; by default 5.
    """
    check_limits(min_score)
    if max_slowdown is not None and baseline is None:
        raise SamesightError("--max-slowdown needs times to compare with. Name them with --baseline.")
    max_slowdown = DEFAULT_MAX_SLOWDOWN if max_slowdown is None else max_slowdown
    check_max_slowdown(max_slowdown)
    if save_baseline is not None:
        check_writable(Path(save_baseline))
    if not 1 <= runs <= _MOST_RUNS:
        raise SamesightError(f"--runs is {runs}. Give a number from 1 to {_MOST_RUNS:,}.")
    paths = find_images(images or photographs())
    choices = [on] if isinstance(on, str) else on or []
    if against is not None and not names_program(against):
        raise SamesightError("bench takes a program as --against. Name a converted model as MODEL.")
    sides = Job(
        model=model,
        weights=weights,
        config=config,
        settings=settings,
        on=choices[0] if choices else None,
        device=device,
        threads=threads,
        streams=None if streams == 1 else streams,
        batch=batch,
        against=against,
        timeout=timeout,
    )
    sides.check_options()
    rounds = math.ceil(runs / len(paths))
    baselines = _Baselines(baseline, save_baseline, max_slowdown)
    if sides.has_program:
        with planning({"--save-baseline": save_baseline}):
            return _bench_program(sides, paths, rounds, min_score, baselines)
    for choice in choices:
        check_choice(choice, device, threads)
    with planning({"--save-baseline": save_baseline}):
        loaded = load_model(model, weights, config, settings)
    targets = [
        with_batch(each, batch, loaded)
        for each in _targets(loaded, choices, device, threads, streams, len(paths))
    ]
    first = reference_target(loaded.graph, targets[0])
    job = TimedRun(model, weights, config, settings, paths, rounds, first)
    benchmark = Benchmark(loaded.name, first.threads, job.rounds * len(paths), (), loaded.notes)
    if not baselines.are_used:
        # The reference is not timed twice, unless it is all that there is to check.
        others = [target for target in targets if target != first] or [first]
        return replace(benchmark, rows=_time(job, others, 1, min_score)[0])

    now = conditions_of(Subject.of(model, paths.values(), weights, config, settings), targets, benchmark.runs)
    return baselines.around(benchmark, now, partial(_time, job, targets, REPEATS, min_score))


@dataclass(frozen=True)
class _Baselines:
    given: StrPath | None
    to_save: StrPath | None
    max_slowdown: float

    @property
    def are_used(self) -> bool:
        return self.given is not None or self.to_save is not None

    def around(self, benchmark: Benchmark, now: Conditions, time: Callable[[], _Times]) -> Benchmark:
        before = None if self.given is None else read_baseline(Path(self.given), now)
        rows, seconds = time()
        benchmark, measured = replace(benchmark, rows=rows), Baseline(now, seconds)
        if before:
            benchmark = _beside(benchmark, before, measured, self.max_slowdown)
        return benchmark if self.to_save is None else _saved(benchmark, measured, Path(self.to_save))


def _bench_program(
    job: Job, paths: Mapping[ImageId, Path], rounds: int, min_score: float, baselines: _Baselines
) -> Benchmark:
    with ExitStack() as stack:
        program = entered(stack, job.port(len(paths)))
        first = program if job.against is None else entered(stack, job.reference(len(paths)))
        assert isinstance(program, Program)
        share_labels(first, program)
        checking = BlackBoxCheck(paths, paths, partial(judge, min_score=min_score), None, False, causes=False)

        def time(repeats: int) -> _Times:
            every = [measure_program(program, paths, rounds) for _ in range(repeats)]
            if isinstance(first, Pipeline):
                first.preferred_decoder = decoder_for(every[0].results)
                reference = Measured(first.record(paths, rounds=rounds, warm_up=True), None, None)
                rows = [_row(first.label, first.target.device, reference, None)]
            else:
                reference = measure_program(first, paths, rounds)
                rows = [_row(f"reference {RUNNER}", first.device, reference, None)]
            verdicts = [
                timed(checking.judged([sized(reference.results), sized(each.results)], [first, program]))
                for each in every
            ]
            worst = next((index for index, verdict in enumerate(verdicts) if not verdict.same), 0)
            rows.append(_row(RUNNER, program.device, every[worst], verdicts[worst]))
            return rows, {RUNNER: list(map(_seconds, every))}

        name = program.name if job.against is None else f"{first.origin().model} against {program.name}"
        threads = first.target.threads if isinstance(first, Pipeline) else None
        benchmark = Benchmark(name, threads, rounds * len(paths), (), [_OF_PROGRAMS])
        if not baselines.are_used:
            return replace(benchmark, rows=time(1)[0])
        named = job.model if job.against is None else job.against
        subject = Subject.of(named, paths.values(), None, job.config, job.settings)
        now = conditions_of_program(subject, program.device, benchmark.runs)
        return baselines.around(benchmark, now, partial(time, REPEATS))


def _targets(
    loaded: Model, choices: Sequence[str], device: str | None, threads: int | None, streams: int, images: int
) -> list[Target]:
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
    targets = [with_streams(target, streams, images, loaded.graph) for target in targets]
    for target in targets:
        check_fit(loaded, target)
    return list(dict.fromkeys(targets))


def _time(job: TimedRun, targets: Sequence[Target], repeats: int, min_score: float) -> _Times:
    reference = _measure(job)
    rows: dict[Target, Row] = {}
    seconds: dict[str, list[float]] = {str(target): [] for target in targets}
    # In turns, so that a busy spell does not fall on all of one runner's processes.
    for target in list(targets) * repeats:
        measured = _measure(replace(job, target=target, decoder=reference.decoder))
        verdict = timed(judge(reference.results, measured.results, min_score=min_score))
        if target not in rows or not verdict.same:
            rows[target] = _row(target.label(measured.results.precision), target.device, measured, verdict)
        seconds[str(target)].append(_seconds(measured))
    first = _row(job.target.label(reference.results.precision), job.target.device, reference, None)
    return [first, *rows.values()], seconds


def _seconds(measured: Measured) -> float:
    assert measured.results.timing is not None
    return seconds_per_image(measured.results.timing.image_s, len(measured.results.images))


def _beside(benchmark: Benchmark, before: Baseline, now: Baseline, max_slowdown: float) -> Benchmark:
    # The file keeps what was asked of each runner, and a row says what ran. The first row is the reference's.
    speeds = [
        weigh_speed(row.runner, before.seconds[asked], seconds, max_slowdown)
        for row, (asked, seconds) in zip(benchmark.rows[1:], now.seconds.items(), strict=True)
    ]
    changed = before.conditions.model_digest != now.conditions.model_digest
    notes = ["The model or its weights have changed since the baseline was saved."] if changed else []
    return replace(benchmark, speeds=speeds, notes=[*benchmark.notes, *notes])


def _saved(benchmark: Benchmark, measured: Baseline, path: Path) -> Benchmark:
    if benchmark.exit_status:
        note = f"The benchmark failed, so no baseline was saved to {path}."
    else:
        write_baseline(measured, path)
        note = f"Saved the baseline to {path}."
    return replace(benchmark, notes=[*benchmark.notes, note])


def _measure(job: TimedRun) -> Measured:
    _log.info("Timing %s", job.target)
    answer = _in_child(job)
    if isinstance(answer, Measured):
        return answer
    # It had to compile, and the compiler's memory is not the runner's. A new process loads the build.
    measured = _in_child(replace(job, stop_after_building=False))
    assert isinstance(measured, Measured)
    return measured._replace(built_in_s=answer)


def _in_child(job: TimedRun) -> Measured | float:
    with (
        explained(f"cannot time {job.target} in another process", "Check free memory."),
        Child("it", quiet=False) as child,
    ):
        return child.call(measure_pickled, pickle.dumps(job))


def _row(runner: str, device: str, measured: Measured, verdict: Verdict | None) -> Row:
    timing = measured.results.timing
    assert timing is not None
    return Row(
        runner=runner,
        device=device,
        compile_s=measured.built_in_s or timing.compile_s,
        cached=measured.built_in_s is None,
        warmup_s=timing.warmup_s,
        median_s=timing.median_s,
        p99_s=float(np.quantile(timing.image_s, 0.99)),
        images_per_s=timing.images_per_s,
        peak_memory_mb=None if measured.peak_bytes is None else measured.peak_bytes / MEGABYTE,
        verdict=verdict,
        notes=measured.notes,
    )
