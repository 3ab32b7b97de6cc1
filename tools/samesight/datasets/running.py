"""Recording a crew's results in a journal, from wherever an earlier run left off."""

import logging
from collections.abc import Mapping
from contextlib import closing
from dataclasses import replace
from typing import NamedTuple

from samesight.base.crashes import working_on
from samesight.base.reading import protect
from samesight.core.ids import ImageId
from samesight.core.noise import Noise
from samesight.core.results import Results, Timing
from samesight.core.task import task_of
from samesight.core.words import count_of
from samesight.datasets.crews import Crew, Files, Outcome, Solo
from samesight.datasets.journal import Earlier, Journal
from samesight.datasets.keeping import Kept
from samesight.datasets.packing import pack, unpack
from samesight.datasets.workers import ModelWorker, ProgramWorker
from samesight.inputs.sources import stamp_of
from samesight.judge import judge
from samesight.sides.failures import Failure, Failures
from samesight.sides.pipeline import Pipeline, progress_bar
from samesight.sides.side import Side
from samesight.tasks.detections.result import RECORDED_FROM

_log = logging.getLogger("samesight")


class RecordedSide(NamedTuple):
    results: Results
    """Its images are on the disk."""
    size: int
    """Their bytes."""


def record_side(
    side: Side, files: Files, journal: Journal, name: str, kept: Kept | None = None
) -> RecordedSide:
    """On this machine. kept: the reference's."""
    if isinstance(side, Pipeline):
        return record(Solo(name, ModelWorker(side, list(files.values()))), files, journal, kept)[0]
    with working_on(side.name):
        [(results, size)] = record(Solo(name, ProgramWorker(side)), files, journal)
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


def record(crew: Crew, files: Files, journal: Journal, kept: Kept | None = None) -> list[RecordedSide]:
    """Each of its sides. An image that fails is named in the results, and is tried again when a run is resumed."""
    stamps = {key: stamp_of(file) for key, file in files.items()}
    sides = {side: _Recording(crew, side, files, stamps, journal) for side in crew.sides}
    wanted, last = {side: own.missing() for side, own in sides.items()}, crew.sides[-1]
    with (
        closing(kept.see(crew, wanted) if kept else crew.see(wanted)) as arrivals,
        progress_bar(" and ".join(sides), len(files), len(files) - len(wanted[last])) as progress,
    ):
        for outcomes in arrivals:
            with journal.at_once():
                for outcome in outcomes:
                    sides[outcome.side].add(outcome)
            progress.update(sum(outcome.side == last for outcome in outcomes))
    recorded = [own.finished() for own in sides.values()]
    if kept:
        recorded[0] = recorded[0]._replace(results=kept.noted(recorded[0].results))
    return recorded


class _Recording:
    def __init__(
        self, crew: Crew, side: str, files: Files, stamps: Mapping[ImageId, str], journal: Journal
    ) -> None:
        self._crew, self._side, self._files, self._stamps, self._journal = crew, side, files, stamps, journal
        self._failures, self._identity = Failures(len(files)), ""
        earlier = journal.earlier(side, stamps)
        self._rows = {key: each.row for key, each in earlier.items()}
        if earlier and not self._is_still_true(earlier):
            _log.warning("The model no longer gives what an interrupted run recorded. Starting afresh.")
            journal.forget(side)
            self._rows = {}
        elif self._rows:
            done, total = f"{len(self._rows):,}", f"{len(files):,}"
            _log.info("Going on from an interrupted run, with %s of %s images done", done, total)

    def missing(self) -> Files:
        return {key: file for key, file in self._files.items() if key not in self._rows}

    def add(self, outcome: Outcome) -> None:
        side, key, answer, pace = outcome
        if isinstance(answer, Failure):
            self._failures.add(key, answer, bool(self._rows))
        else:
            self._identity = self._identity or self._crew.heading(side).identity
            self._rows[key] = self._journal.add(side, key, self._stamps[key], self._identity, answer, pace)

    def finished(self) -> RecordedSide:
        heading, messages = self._crew.heading(self._side), self._failures.messages
        protect(heading.origin.files, heading.origin.name)
        rows = {key: self._rows[key] for key in self._files if key in self._rows}
        image_s, paces, sizes = self._journal.costs(list(rows.values()))
        by_image, images = self._journal.stores(rows, sum(sizes))
        results = replace(
            heading.origin,
            by_image=by_image,
            images=images,
            failures={key: messages[key] for key in self._files if key in messages},
            timing=Timing(heading.compile_s, heading.warmup_s, image_s, sum(paces)),
        )
        return RecordedSide(results, sum(sizes))

    def _is_still_true(self, earlier: Mapping[ImageId, Earlier]) -> bool:
        """Runs the image with the most results again, since native code can read files unnoticed."""
        *_, sizes = self._journal.costs(list(self._rows.values()))
        key = list(self._rows)[sizes.index(max(sizes))]
        identity, [packed] = earlier[key].target, self._journal.packed([earlier[key].row])
        [[outcome]] = self._crew.see({self._side: {key: self._files[key]}})
        again, heading = outcome.answer, self._crew.heading(self._side)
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
