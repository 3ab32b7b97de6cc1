"""Recording one side's results in a journal, from wherever an earlier run left off."""

import hashlib
import logging
import time
from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple, Protocol

from samesight.base.crashes import working_on
from samesight.base.files import digest
from samesight.base.reading import protect
from samesight.core.ids import ImageId
from samesight.core.noise import Noise
from samesight.core.results import Results, Timing
from samesight.core.task import task_of
from samesight.core.words import count_of
from samesight.datasets.journal import Entry, Journal
from samesight.datasets.packing import pack, unpack
from samesight.inputs.images import ImageFile
from samesight.inputs.sources import stamp_of
from samesight.judge import judge
from samesight.sides.failures import Failure, Failures
from samesight.sides.pipeline import Pipeline, progress_bar
from samesight.sides.programs.base import Program
from samesight.sides.side import Side
from samesight.tasks.detections.result import RECORDED_FROM

_log = logging.getLogger("samesight")
Outcomes = Generator[tuple[int, Entry | Failure], None, None]


class Heading(NamedTuple):
    origin: Results
    """Without images."""
    decoder: str | None
    compile_s: float
    warmup_s: float
    digests: tuple[str, ...]
    """Of the files that the side has read."""

    @property
    def target(self) -> str:
        return f"{self.origin.runner}:{self.origin.precision}"

    @property
    def identity(self) -> str:
        """Results that were recorded under another are those of another side."""
        return f"{self.target} {hashlib.sha256(' '.join(self.digests).encode()).hexdigest()}"


class Worker(Protocol):
    """A model on a runner, here or on a cluster, or a program."""

    def see(self, files: Sequence[ImageFile]) -> Outcomes:
        """Each file's index and outcome, in any order."""

    def heading(self) -> Heading:
        """It is known from the first outcome on."""

    def clock(self) -> float: ...


class LocalWorker:
    """samples: the set's images, or a spread of them that starts with its first, to build and calibrate on."""

    def __init__(self, pipeline: Pipeline, samples: Sequence[ImageFile], warm_up: bool = False) -> None:
        self.pipeline, self._samples, self._wants_warm_up = pipeline, samples, warm_up
        self._warmup_s: float | None = None
        self._digest = cache(digest)
        pipeline.build(samples)

    def see(self, files: Sequence[ImageFile]) -> Outcomes:
        if self._wants_warm_up and self._warmup_s is None:
            self._warmup_s = self.pipeline.warm_up(self._samples)
        return self._outcomes(files)

    def _outcomes(self, files: Sequence[ImageFile]) -> Outcomes:
        with closing(self.pipeline.see(files)) as outcomes:
            for index, seen in enumerate(outcomes):
                yield index, seen if isinstance(seen, Failure) else Entry(pack(seen.result), *seen[1:])

    def heading(self) -> Heading:
        pipeline = self.pipeline
        origin = pipeline.origin()
        digests = tuple(map(self._digest, sorted(origin.files)))
        return Heading(origin, pipeline.decoder, pipeline.compile_s, self._warmup_s or 0.0, digests)

    def clock(self) -> float:
        return self.pipeline.clock()


class ProgramWorker:
    def __init__(self, program: Program) -> None:
        self._program, self._digest = program, cache(digest)

    def see(self, files: Sequence[ImageFile]) -> Outcomes:
        with closing(self._program.see(files)) as outcomes:
            for index, seen in outcomes:
                yield index, seen if isinstance(seen, Failure) else Entry(pack(seen.result), *seen[1:])

    def heading(self) -> Heading:
        origin = self._program.origin()
        # It may have read a temporary file of its own.
        origin = replace(origin, files=frozenset(filter(Path.is_file, origin.files)))
        digests = (*map(self._digest, sorted(origin.files)), *self._program.remote_digests())
        return Heading(origin, None, self._program.load_s, 0.0, digests)

    def clock(self) -> float:
        return time.perf_counter()


class RecordedSide(NamedTuple):
    results: Results
    """Its images are on the disk."""
    size: int
    """Their bytes."""


def record_side(side: Side, files: Mapping[ImageId, ImageFile], journal: Journal, name: str) -> RecordedSide:
    """On this machine."""
    if isinstance(side, Pipeline):
        return record(LocalWorker(side, list(files.values())), files, journal, name)
    with working_on(side.name):
        results, size = record(ProgramWorker(side), files, journal, name)
    nothing = task_of(results.kind).nothing()
    if side.omits_empty and nothing is not None:
        # Counted here, so that an interrupted run's are too.
        empty = pack(nothing)
        if absent := sum(pack(result) == empty for result in results.by_image.values()):
            note = (
                f"{side.name} has no results for {absent:,} of {count_of(len(results.by_image), 'image')}, "
                "which in its format means no objects."
            )
            results = replace(results, notes=[*results.notes, note])
    return RecordedSide(results, size)


def record(worker: Worker, files: Mapping[ImageId, ImageFile], journal: Journal, side: str) -> RecordedSide:
    """An image that fails is named in the results, and is tried again when a run is resumed."""
    known = ((key, journal.row_of(side, key, stamp_of(file))) for key, file in files.items())
    rows = {key: row for key, row in known if row is not None}
    if rows and not _still_true(worker, files, rows, journal):
        _log.warning("The model no longer gives what an interrupted run recorded. Starting afresh.")
        journal.forget(side)
        rows = {}
    elif rows:
        _log.info(
            "Going on from an interrupted run, with %s of %s images done", f"{len(rows):,}", f"{len(files):,}"
        )
    keys = [key for key in files if key not in rows]
    failures = Failures(len(files))
    with (
        closing(worker.see([files[key] for key in keys])) as outcomes,
        progress_bar(side, len(files), len(rows)) as progress,
    ):
        identity, before = None, worker.clock()
        for index, outcome in outcomes:
            key, now = keys[index], worker.clock()
            if isinstance(outcome, Failure):
                failures.add(key, outcome, bool(rows))
            else:
                identity = identity or worker.heading().identity
                rows[key] = journal.add(
                    side, key, stamp_of(files[key]), identity, outcome, max(now - before, 1e-9)
                )
            before = now
            progress.update()
    return _recording(
        worker.heading(), {key: rows[key] for key in files if key in rows}, journal, files, failures
    )


def _recording(
    heading: Heading,
    rows: Mapping[ImageId, int],
    journal: Journal,
    files: Mapping[ImageId, ImageFile],
    failures: Failures,
) -> RecordedSide:
    protect(heading.origin.files, heading.origin.name)
    image_s, total_s, total_size = [], 0.0, 0
    for row in rows.values():
        seconds, pace, size = journal.columns("seconds, pace, size", row)
        image_s.append(seconds)
        total_s, total_size = total_s + pace, total_size + size
    by_image, images = journal.stores(rows)
    results = replace(
        heading.origin,
        by_image=by_image,
        images=images,
        failures={key: failures.messages[key] for key in files if key in failures.messages},
        timing=Timing(heading.compile_s, heading.warmup_s, image_s, total_s),
    )
    return RecordedSide(results, total_size)


def _still_true(
    worker: Worker, files: Mapping[ImageId, ImageFile], rows: Mapping[ImageId, int], journal: Journal
) -> bool:
    """Runs the image with the most results again, since native code can read files unnoticed."""
    key = max(rows, key=lambda key: journal.columns("size", rows[key]))
    identity, packed = journal.columns("target, result", rows[key])
    [(_, again)] = worker.see([files[key]])
    heading = worker.heading()
    if isinstance(again, Failure) or heading.identity != identity:
        return False
    if again.packed == packed:
        return True
    # Another number of threads, or a GPU, may sum in another order.
    sides = [replace(heading.origin, by_image={key: unpack(each)}) for each in (packed, again.packed)]
    noise = Noise.stated(heading.origin.precision).bounded()
    return (
        sides[0].kind == sides[1].kind
        and judge(*sides, noise=noise, min_score=RECORDED_FROM, max_loss=None).same
    )
