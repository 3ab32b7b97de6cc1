"""Every difference as a row, worst first, and a row for each image that has none."""

import base64
import gzip
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from samesight.core.findings import Finding, Outcome
from samesight.core.ids import ImageId
from samesight.core.on_demand import OnDemand
from samesight.core.task import Rating, Scene, task_of
from samesight.core.verdict import Verdict
from samesight.core.words import class_name, difference_name
from samesight.reports.answers import clipped
from samesight.reports.document import to_json

OUTCOMES = list(Outcome)
# What a browser unpacks and parses in a second.
MOST_ROWS, _MOST_TEXT = 250_000, 32_000_000


class Row(NamedTuple):
    outcome: int
    """Its place in `OUTCOMES`."""
    rating: Rating
    key: ImageId
    place: int | None
    """Among the image's findings, worst first. None for a row that stands for all of them."""
    finding: Finding


def scene_of(verdict: Verdict, key: ImageId, findings: Sequence[Finding]) -> Scene[Any]:
    """With no entries. Its results are read when they are asked for."""
    sides = {"reference": verdict.reference, "candidate": verdict.candidate}
    present = [name for name, side in sides.items() if key in side.by_image]
    results: Any = OnDemand(present, lambda name: sides[str(name)].by_image[key])

    def name(label: int) -> str:
        return clipped(verdict.reference.labels.get(label) or class_name(verdict.candidate.labels, label))

    return Scene(results, findings, (), name)


class Listing:
    def __init__(self, verdict: Verdict) -> None:
        self._verdict, self._task = verdict, task_of(verdict.reference.kind)

    def ranked(self, key: ImageId, findings: Sequence[Finding]) -> list[Row]:
        """Worst first, so that a difference has one place whether or not what agrees is among them."""
        ratings = self._task.rate(scene_of(self._verdict, key, findings)) if findings else []
        rows = [
            Row(OUTCOMES.index(finding.outcome), rating, key, None, finding)
            for finding, rating in zip(findings, ratings, strict=True)
        ]
        return [Row(*row[:3], place, row.finding) for place, row in enumerate(sorted(rows, key=_order))]

    def rows(self, most: int) -> list[Row]:
        """Of the worst images, until there are so many."""
        kept = set()
        for key in self._verdict.worst_first():
            if most <= 0:
                break
            kept.add(key)
            most -= self._count(key)
        # In the images' own order, which is the quickest for results on the disk.
        return sorted(
            (row for key in self._verdict.tallies if key in kept for row in self._of(key)), key=_order
        )

    def packed(self, rows: Sequence[Row], room: float) -> tuple[dict[str, Any], list[ImageId]]:
        """As many as fit in so many bytes, for the page; and their images, in the order in which they first come."""
        while True:
            keys = list(dict.fromkeys(row.key for row in rows))
            text = to_json(self._table(rows, keys)).encode()
            packed = base64.b64encode(gzip.compress(text, 5, mtime=0)).decode()
            share = min(room / len(packed), _MOST_TEXT / len(text))
            if share >= 1 or not rows:
                unlisted = sum(map(self._count, self._verdict.tallies)) - len(rows)
                return {"listing": packed, "unlisted": unlisted}, keys
            rows = rows[: int(0.95 * share * len(rows))]

    def _count(self, key: ImageId) -> int:
        tally = self._verdict.tallies[key]
        return max(tally.total - tally.agree, 1)

    def _of(self, key: ImageId) -> Iterator[Row]:
        tally = self._verdict.tallies[key]
        if tally.total > tally.agree:
            yield from self.ranked(key, self._verdict.disagreements(key))
        elif tally.total == 1 and self._verdict.unit == "image":
            yield from self.ranked(key, self._verdict.findings[key])
        else:
            yield Row(0, Rating(tally.largest_error), key, None, Finding(Outcome.AGREES))

    def _table(self, rows: Sequence[Row], keys: Sequence[ImageId]) -> dict[str, Any]:
        """listing.js reads it."""
        tallies, places = self._verdict.tallies, {key: place for place, key in enumerate(keys)}
        labels = {**self._verdict.candidate.labels, **self._verdict.reference.labels}
        classes = dict.fromkeys(row.finding.label for row in rows if row.finding.label is not None)
        return {
            "images": [[clipped(str(key)), *tallies[key].counts.values()] for key in keys],
            # As text, since JavaScript's numbers cannot hold every class id.
            "classes": [[str(label), clipped(class_name(labels, label))] for label in classes],
            "kinds": [
                [kind, clipped(difference_name(kind).replace("_", " "))]
                for kind in {row.finding.difference: 0 for row in rows}
                if kind
            ],
            "rows": [
                [
                    places[key],
                    place,
                    outcome,
                    finding.difference,
                    "" if finding.label is None else str(finding.label),
                    round(max(rating.reference or 0, rating.candidate or 0), 3),
                    clipped(finding.text),
                ]
                for outcome, rating, key, place, finding in rows
            ],
        }


def _order(row: Row) -> tuple[int, float]:
    return -row.outcome, -math.inf if math.isnan(row.rating.severity) else -row.rating.severity
