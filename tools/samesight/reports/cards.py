"""The picture of one image: the photograph, and what both sides made of it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from PIL import Image

from samesight.core.findings import Finding
from samesight.core.ids import ImageId, image_id
from samesight.core.task import task_of
from samesight.core.verdict import Verdict
from samesight.inputs.images import ImageFile
from samesight.reports import pictures
from samesight.reports.answers import clipped
from samesight.reports.listing import Listing, scene_of

_MOST_DRAWN_FINDINGS = 500


class Cards:
    def __init__(self, verdict: Verdict, photographs: Mapping[ImageId, ImageFile]) -> None:
        self._verdict, self._photographs = verdict, photographs
        self._task = task_of(verdict.reference.kind)
        self._stamped: set[ImageId] = set()
        self.undoing = next((cause for cause in verdict.causes if cause.undone is not None), None)
        """The cause whose results with it undone are drawn too."""

    def drawing(self, key: ImageId) -> dict[str, Any]:
        """pictures.js and shapes.js draw it."""
        drawing = self._shapes(self._verdict, key)
        undone = self.undoing.undone if self.undoing else None
        if undone is not None and key in undone.findings:
            drawing["undone"] = self._shapes(undone, key)
        return drawing | self._stamps(drawing) | self._backdrop(key, drawing["findings"])

    def _shapes(self, verdict: Verdict, key: ImageId) -> dict[str, Any]:
        every = verdict.findings[key]
        findings = [row.finding for row in Listing(verdict).ranked(key, every)[:_MOST_DRAWN_FINDINGS]]
        scene = scene_of(verdict, key, findings)
        scene = scene._replace(results=dict(scene.results), entries=[_words(each) for each in findings])
        return {"findings": scene.entries, "shortened": len(findings) < len(every)} | self._task.draw(scene)

    def _stamps(self, drawing: dict[str, Any]) -> dict[str, Any]:
        """Small pictures of its neighbours, by name, where no earlier image has brought them. Keys become names."""
        stamps = {}
        for sides in (own.get("neighbours", {}) for own in (drawing, drawing.get("undone", {}))):
            for side, nearest in sides.items():
                for key in (key for key, _ in nearest if key not in self._stamped):
                    self._stamped.add(key)
                    if photograph := self._photograph(key):
                        stamps[clipped(str(key))] = pictures.shrunk(photograph, pictures.STAMP)
                sides[side] = [(clipped(str(key)), cosine) for key, cosine in nearest]
        return {"stamps": list(stamps.items())} if stamps else {}

    def _backdrop(self, key: ImageId, entries: list[dict[str, Any]]) -> dict[str, Any]:
        if (photograph := self._photograph(key)) is None:
            return {"size": size} if (size := self._size(key)) else {}
        differing = (entry for entry in entries if entry["outcome"] != "agrees")
        shapes = (entry.get("reference") or entry.get("candidate") or {} for entry in differing)
        pixels = pictures.PHOTOGRAPH if self._task.draws_on_photograph else pictures.THUMBNAIL
        return {
            "photo": pictures.shrunk(photograph, pixels),
            "size": photograph.size,
            "patches": pictures.patches(photograph, [own["box"] for own in shapes if own.get("box")]),
        }

    def _size(self, key: ImageId) -> tuple[int, int] | None:
        info = self._verdict.reference.images.get(key) or self._verdict.candidate.images.get(key)
        return (info.width, info.height) if info else None

    def _photograph(self, key: ImageId) -> Image.Image | None:
        infos = (side.images.get(key) for side in (self._verdict.reference, self._verdict.candidate))
        recorded = [Path(info.path) for info in infos if info and info.path]
        given = [self._photographs.get(name) for name in (key, *(image_id(path.stem) for path in recorded))]
        for path in dict.fromkeys(filter(None, (*given, *recorded))):
            found = pictures.photograph(path)
            # A file of another size is not the one that was run.
            if found and self._size(key) in (None, found.size):
                return found
        return None


def _words(finding: Finding) -> dict[str, Any]:
    words = {"outcome": finding.outcome, "text": clipped(finding.text)}
    return words | {name: error for name, error in finding.errors.items() if name == "relative"}
