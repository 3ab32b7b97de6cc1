"""The self-contained page. This module chooses what fits in it, and page.js draws that."""

from collections.abc import Mapping
from importlib.resources import files
from pathlib import Path
from string import Template
from typing import Any

import numpy as np

from samesight.reports import pictures
from samesight.reports.document import count_outcomes, overview, to_json
from samesight.reports.terminal import basis, sensitivity
from samesight.results.ids import ImageId, image_id
from samesight.results.types import Classes, Detections, Result, SegmentationMap
from samesight.verdict.types import Finding, Outcome, Verdict
from samesight.verdict.words import class_name

# The page stays under 20 MB. Worst first, images are drawn while the first budget lasts, described in words
# while the second does, and listed with their counts while the third does.
_DRAWN_BYTES = 12_000_000
_DESCRIBED_BYTES = 2_500_000
_LISTED_BYTES = 3_500_000
_MOST_DRAWN_FINDINGS = 500
_MOST_DESCRIBED_FINDINGS = 3
_MOST_SKIPPED = 200
_MOST_MASK_BYTES = 600_000
_LONGEST_TEXT = 300
_BINS = 30
_OUTCOMES = list(Outcome)
_PLOTS = {
    "box": "Box error: the edge that moved most, px",
    "score": "Score error: candidate − reference",  # noqa: RUF001
    "mask": "Mask error: 1 − IoU",  # noqa: RUF001
    "log_probability": "Largest change in a top class's log-probability",
    "pixels": "Share of pixels that changed",
    "relative": "Error relative to the tensor's size",
}


def page(verdicts: Mapping[str, Verdict], photographs: Mapping[ImageId, Path] | None = None) -> str:
    """One page, with a tab for each titled verdict."""
    sections = [
        _section(title, verdict, photographs or {}, 1 / len(verdicts)) for title, verdict in verdicts.items()
    ]
    assets = {
        kind: files(__package__).joinpath(f"page.{kind}").read_text("utf-8") for kind in ("html", "css", "js")
    }
    return Template(assets["html"]).substitute(css=assets["css"], js=assets["js"], data=_embedded(sections))


def _embedded(value: Any) -> str:
    """With no "<" left, no label can close the script element that holds it."""
    return to_json(value).replace("<", "\\u003c")


def _section(
    title: str, verdict: Verdict, photographs: Mapping[ImageId, Path], share: float
) -> dict[str, Any]:
    labels = {**verdict.candidate.labels, **verdict.reference.labels}
    budgets = [budget * share for budget in (_DRAWN_BYTES, _DESCRIBED_BYTES, _LISTED_BYTES)]
    images, named = [], set()
    for key in verdict.worst_first():
        findings = sorted(verdict.findings[key], key=lambda finding: -_OUTCOMES.index(finding.outcome))
        tags = {(finding.label, _OUTCOMES.index(finding.outcome)) for finding in findings}
        entry: dict[str, Any] = {
            "id": str(key),
            "counts": list(count_outcomes(findings).values()),
            "tags": list(tags),
        }
        budgets[2] -= len(_embedded(entry))
        if budgets[2] < 0:
            break
        if budgets[0] > 0:
            detail = _drawing(verdict, key, findings[:_MOST_DRAWN_FINDINGS], photographs, labels)
            budgets[0] -= len(_embedded(detail))
            entry |= detail
        elif budgets[1] > 0:
            entry["findings"] = [_words(f) for f in findings[:_MOST_DESCRIBED_FINDINGS] if f.difference]
            budgets[1] -= len(_embedded(entry["findings"]))
        named |= {label for label, _ in tags if label is not None}
        images.append(entry)
    head = overview(verdict)
    return head | {
        "title": title,
        "basis": basis(verdict),
        "sensitivity": sensitivity(verdict),
        "skipped": head["skipped"][:_MOST_SKIPPED],
        "classes": [[label, class_name(labels, label)[:_LONGEST_TEXT]] for label in sorted(named)],
        "plots": _plots(verdict),
        "images": images,
        "unlisted": len(verdict.findings) - len(images),
    }


def _words(finding: Finding) -> dict[str, Any]:
    return {"outcome": finding.outcome, "label": finding.label, "text": finding.text[:_LONGEST_TEXT]}


def _drawing(
    verdict: Verdict,
    key: ImageId,
    findings: list[Finding],
    photographs: Mapping[ImageId, Path],
    labels: Mapping[int, str],
) -> dict[str, Any]:
    results = {
        name: side.by_image.get(key)
        for name, side in (("reference", verdict.reference), ("candidate", verdict.candidate))
    }
    drawing = _backdrop(verdict, key, photographs)
    drawing["findings"] = [_words(finding) for finding in findings]
    mask_bytes = 0
    for name, result in results.items():
        if isinstance(result, Classes):
            drawing.setdefault("top", {})[name] = [
                [class_name(labels, c)[:_LONGEST_TEXT], p] for c, p in result.top()
            ]
        if isinstance(result, SegmentationMap):
            drawing.setdefault("maps", {})[name] = pictures.class_map(result.classes)
            drawing.setdefault("size", result.classes.shape[::-1])
        for finding, entry in zip(findings, drawing["findings"], strict=True):
            if isinstance(result, Detections) and (row := getattr(finding, name)) is not None:
                entry[name] = {
                    "box": result.boxes[row].round(4).tolist(),
                    "score": round(result.scores[row], 3),
                }
                if result.masks and result.masks[row] is not None:
                    mask_bytes += len(to_json(result.masks[row]))
                    entry[name]["mask"] = result.masks[row] if mask_bytes < _MOST_MASK_BYTES else None
    return drawing | _changed(*results.values())


def _changed(reference: Result | None, candidate: Result | None) -> dict[str, str]:
    maps = [side.classes for side in (reference, candidate) if isinstance(side, SegmentationMap)]
    return {"changed": pictures.changed_pixels(*maps)} if maps and maps[0].shape == maps[1].shape else {}


def _backdrop(verdict: Verdict, key: ImageId, photographs: Mapping[ImageId, Path]) -> dict[str, Any]:
    infos = [side.images[key] for side in (verdict.reference, verdict.candidate) if key in side.images]
    recorded = [Path(info.path) for info in infos if info.path]
    given = [photographs.get(name) for name in (key, *(image_id(path.stem) for path in recorded))]
    size = (infos[0].width, infos[0].height) if infos else None
    for path in (*given, *recorded):
        found = pictures.photograph(path) if path and path.is_file() else None
        # A file of another size is not the one that was run.
        if found and size in (None, found[1]):
            return {"photo": found[0], "size": found[1]}
    return {"size": size} if size else {}


def _plots(verdict: Verdict) -> list[dict[str, Any]]:
    plots = []
    for name, title in _PLOTS.items():
        values = np.array(
            [f.errors[name] for found in verdict.findings.values() for f in found if name in f.errors]
        )
        if len(values):
            # A few outliers would squeeze the rest into one bar, so the outer bars take them in.
            reach = (
                float(np.quantile(np.abs(values), 0.98, method="higher"))
                or float(np.abs(values).max())
                or 1.0
            )
            low = -reach if name == "score" else 0.0
            counts, _ = np.histogram(values.clip(low, reach), _BINS + 1, (low, reach))
            median = float(np.median(values))
            plots.append(
                {"title": title, "low": low, "high": reach, "counts": counts.tolist(), "median": median}
            )
    return plots
