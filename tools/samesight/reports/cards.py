"""What the page knows about one image, at three levels of detail."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from samesight.inputs.images import ImageFile
from samesight.reports import pictures
from samesight.reports.document import to_json
from samesight.results.boxes import are_rotated, bounds, points
from samesight.results.ids import ImageId, image_id
from samesight.results.types import Array, Classes, Detections, SegmentationMap
from samesight.verdict.types import Finding, Outcome, Verdict
from samesight.verdict.words import class_name

_MOST_DRAWN_FINDINGS = 500
_MOST_DESCRIBED_FINDINGS = 3
_MOST_MASK_BYTES = 600_000
_MOST_LEGEND_CLASSES = 12
_PHOTOGRAPH_SIDE = 720
_THUMBNAIL_SIDE = 240
_LONGEST_TEXT = 300
_OUTCOMES = list(Outcome)


def clipped(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else text[:_LONGEST_TEXT] + "…"


class Cards:
    def __init__(self, verdict: Verdict, photographs: Mapping[ImageId, ImageFile]) -> None:
        self._findings, self._tallies = verdict.findings, verdict.tallies
        self._sides = {"reference": verdict.reference, "candidate": verdict.candidate}
        self._labels = {**verdict.candidate.labels, **verdict.reference.labels}
        self._photographs = photographs

    def name(self, label: int) -> str:
        return clipped(class_name(self._labels, label))

    def classes(self, key: ImageId) -> set[int]:
        return {finding.label for finding in self._findings[key] if finding.label is not None}

    def listing(self, key: ImageId) -> dict[str, Any]:
        """The counts, and each pair of class and outcome that the filters look for."""
        findings = self._findings[key]
        tags = {(str(finding.label), _OUTCOMES.index(finding.outcome)) for finding in findings}
        counts = list(self._tallies[key].counts.values())
        return {"id": clipped(str(key)), "counts": counts, "tags": sorted(tags), "shortened": bool(findings)}

    def description(self, key: ImageId) -> list[dict[str, Any]]:
        """The worst few differences in words."""
        worst = self._worst_first(key)[:_MOST_DESCRIBED_FINDINGS]
        return [_words(finding) for finding in worst if finding.outcome is not Outcome.AGREES]

    def drawing(self, key: ImageId) -> dict[str, Any]:
        """The photograph, with both sides' results and every finding."""
        findings = self._worst_first(key)[:_MOST_DRAWN_FINDINGS]
        entries = [_words(finding) for finding in findings]
        drawing = {"findings": entries, "shortened": len(findings) < len(self._findings[key])}
        results = {name: side.by_image[key] for name, side in self._sides.items() if key in side.by_image}
        if found := {name: each for name, each in results.items() if isinstance(each, Detections)}:
            drawing["shortened"] = not self._add_detections(entries, findings, found) or drawing["shortened"]
        if answers := [each for each in results.values() if isinstance(each, Classes)]:
            drawing["top"] = self._top(answers)
        if maps := {name: x.classes for name, x in results.items() if isinstance(x, SegmentationMap)}:
            drawing["maps"] = {name: pictures.class_map(classes) for name, classes in maps.items()}
            drawing["size"] = maps["reference"].shape[::-1]
            drawing["legend"] = self._legend(list(maps.values()))
            if maps["reference"].shape == maps["candidate"].shape:
                drawing["changed"] = pictures.changed_pixels(*maps.values())
        return drawing | self._backdrop(key, _PHOTOGRAPH_SIDE if found or maps else _THUMBNAIL_SIDE)

    def _top(self, answers: list[Classes]) -> list[list[Any]]:
        """Each class that either side ranks high: its name, and its probability on both."""
        labels = dict.fromkeys(label for answer in answers for label, _ in answer.top())
        sides = [dict(enumerate(answer.probabilities.tolist())) for answer in answers]
        return [[self.name(label), *(side.get(label) for side in sides)] for label in labels]

    def _legend(self, maps: list[Array]) -> list[list[Any]]:
        """The largest classes: name, colour, and share of the image on both sides."""
        sides = [_shares(classes) for classes in maps]
        labels = sorted(set().union(*sides), key=lambda label: -max(side.get(label, 0) for side in sides))
        return [
            [self.name(label), pictures.colour(label), *(round(side.get(label, 0), 4) for side in sides)]
            for label in labels[:_MOST_LEGEND_CLASSES]
        ]

    def _worst_first(self, key: ImageId) -> list[Finding]:
        return sorted(self._findings[key], key=lambda finding: -_OUTCOMES.index(finding.outcome))

    def _add_detections(
        self, entries: list[dict[str, Any]], findings: list[Finding], sides: Mapping[str, Detections]
    ) -> bool:
        """Put each finding's boxes and masks in its entry, and say whether all the masks fitted."""
        room = _MOST_MASK_BYTES
        for entry, finding in zip(entries, findings, strict=True):
            rows = {side: row for side in sides if (row := getattr(finding, side)) is not None}
            masks = {side: own[row] for side, row in rows.items() if (own := sides[side].masks)}
            # Both of a pair's masks or neither: one alone would look like a difference.
            room -= len(to_json(masks))
            for side, row in rows.items():
                entry[side] = {
                    "name": self.name(int(sides[side].classes[row])),
                    **_outline(sides[side].boxes[row : row + 1]),
                    "score": round(float(sides[side].scores[row]), 3),
                    "mask": masks.get(side) if room >= 0 else None,
                }
        return room >= 0

    def _backdrop(self, key: ImageId, longest_side: int) -> dict[str, Any]:
        infos = [side.images[key] for side in self._sides.values() if key in side.images]
        recorded = [Path(info.path) for info in infos if info.path]
        given = [self._photographs.get(name) for name in (key, *(image_id(path.stem) for path in recorded))]
        size = (infos[0].width, infos[0].height) if infos else None
        for path in dict.fromkeys(filter(None, (*given, *recorded))):
            found = pictures.photograph(path, longest_side)
            # A file of another size is not the one that was run.
            if found and size in (None, found[1]):
                return {"photo": found[0], "size": found[1]}
        return {"size": size} if size else {}


def _outline(box: Array) -> dict[str, Any]:
    with np.errstate(invalid="ignore", over="ignore"):
        corners = {"corners": points(box)[0].round(4).tolist()} if are_rotated(box) else {}
        return {"box": bounds(box)[0].round(4).tolist(), **corners}


def _words(finding: Finding) -> dict[str, Any]:
    # As text, since JavaScript's numbers cannot hold every class id.
    words = {"outcome": finding.outcome, "label": str(finding.label), "text": clipped(finding.text)}
    return words | {name: error for name, error in finding.errors.items() if name == "relative"}


def _shares(classes: Array) -> dict[int, float]:
    labels, counts = np.unique(classes, return_counts=True)
    return dict(zip(labels.tolist(), (counts / classes.size).tolist(), strict=True))
