"""What the page knows about one image, at three levels of detail."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from samesight.core.findings import Finding, Outcome
from samesight.core.ids import ImageId, image_id
from samesight.core.task import Scene, task_of
from samesight.core.verdict import Verdict
from samesight.core.words import class_name
from samesight.inputs.images import ImageFile
from samesight.reports import pictures

_MOST_DRAWN_FINDINGS = 500
_MOST_DESCRIBED_FINDINGS = 3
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
        self._task = task_of(verdict.reference.kind)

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
        drawing |= self._task.draw(Scene(results, findings, entries, self.name))
        return drawing | self._backdrop(
            key, _PHOTOGRAPH_SIDE if self._task.draws_on_photograph else _THUMBNAIL_SIDE
        )

    def _worst_first(self, key: ImageId) -> list[Finding]:
        return sorted(self._findings[key], key=lambda finding: -_OUTCOMES.index(finding.outcome))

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


def _words(finding: Finding) -> dict[str, Any]:
    # As text, since JavaScript's numbers cannot hold every class id.
    words = {"outcome": finding.outcome, "label": str(finding.label), "text": clipped(finding.text)}
    return words | {name: error for name, error in finding.errors.items() if name == "relative"}
