"""The verdict on more results than should be in memory at once."""

import math
import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from statistics import median
from typing import NamedTuple

from samesight.base.files import MEGABYTE
from samesight.core.findings import Status
from samesight.core.ids import ImageId
from samesight.core.results import Results
from samesight.core.statistics import one_of
from samesight.core.verdict import Verdict
from samesight.core.words import count_of
from samesight.datasets.disk_store import Database, DiskStore
from samesight.datasets.running import RecordedSide

_MOST_IMAGES = 500
_MOST_BYTES = 32 * MEGABYTE
# The verdict's error rates were measured on sets of this size.
_FEWEST_IMAGES = 20
_SUMMED = ("excusable", "excusable_losses")
Weigh = Callable[[Results, Results], Verdict]
Explain = Callable[[Verdict], Verdict]


class _Summary(NamedTuple):
    status: Status
    has_findings: bool
    measures: dict[str, float]


def count_parts(*sides: RecordedSide) -> int:
    images = max(len(side.results.by_image) for side in sides)
    wanted = max(images / _MOST_IMAGES, sum(side.size for side in sides) / _MOST_BYTES)
    return max(min(math.ceil(wanted), images // _FEWEST_IMAGES), 1)


def in_memory(results: Results, keys: Iterable[ImageId] | None = None) -> Results:
    kept = list(results.by_image if keys is None else keys)
    return replace(
        results,
        by_image={key: results.by_image[key] for key in kept},
        images={key: results.images[key] for key in kept},
        failures=results.failures if keys is None else {},
    )


def judge_in_parts(first: RecordedSide, second: RecordedSide, weigh: Weigh, explain: Explain) -> Verdict:
    """The images are dealt into parts in turn, so that each is like the whole. `explain` sees one that differs."""
    reference, candidate = first.results, second.results
    keys = [key for key in reference.by_image if key in candidate.by_image]
    parts = min(count_parts(first, second), len(keys))
    if parts <= 1:
        return explain(weigh(in_memory(reference), in_memory(candidate)))
    database = Database(None, "Free some space, or set TMPDIR to another folder.")
    database.ask("CREATE TABLE findings (found BLOB)")
    summaries: list[_Summary] = []
    telling, heaviest = None, -math.inf
    with one_of(parts):
        for start in range(parts):
            verdict = weigh(*(in_memory(side, keys[start::parts]) for side in (reference, candidate)))
            for row in range(start, len(keys), parts):
                found = pickle.dumps(verdict.findings[keys[row]])
                database.ask("INSERT INTO findings (rowid, found) VALUES (?, ?)", [row, found])
            summaries.append(_Summary(verdict.status, any(verdict.findings.values()), dict(verdict.measures)))
            if _weight(summaries[-1]) > heaviest:
                telling, heaviest = verdict, _weight(summaries[-1])
        assert telling is not None
        telling = explain(telling)
    rows = {key: row for row, key in enumerate(keys)}
    whole = replace(
        telling,
        findings=DiskStore(database, rows, "SELECT found FROM findings WHERE rowid = ?", pickle.loads),
        measures=_measures(summaries),
        notes=[*telling.notes, _note(summaries, telling.status)],
        reference=reference,
        candidate=candidate,
    )
    return _with_skipped(whole, {**candidate.failures, **reference.failures})


def _weight(part: _Summary) -> int:
    """Which part speaks for the whole. One in which neither side found anything says least."""
    return [Status.SAME, Status.UNKNOWN, Status.DIFFERENT].index(part.status) if part.has_findings else -1


def _measures(summaries: Sequence[_Summary]) -> dict[str, float]:
    values = defaultdict(list)
    for part in summaries:
        for name, value in part.measures.items():
            values[name].append(value)
    return {name: sum(each) if name in _SUMMED else median(each) for name, each in values.items()}


def _note(summaries: Sequence[_Summary], status: Status) -> str:
    note = f"The images were judged in {len(summaries):,} parts"
    if status is Status.SAME:
        return f"{note}."
    alike = sum(part.status is status for part in summaries)
    return f'{note}, with "{status}" for {alike:,}. The figures in the reasons are of the first such part.'


def _with_skipped(verdict: Verdict, skipped: dict[ImageId, str]) -> Verdict:
    if not skipped or verdict.status is Status.DIFFERENT:
        return replace(verdict, skipped=skipped)
    rest = f" The other {len(verdict.findings):,} are the same." if verdict.same else ""
    reason = f"{count_of(len(skipped), 'image')} could not be compared.{rest}"
    return replace(verdict, skipped=skipped, status=Status.UNKNOWN, reasons=[*verdict.reasons, reason])
