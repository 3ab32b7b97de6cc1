"""The JSON report. docs/formats.md describes it."""

import json
import math
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np

from samesight.files import json_in_pieces
from samesight.reports import layers
from samesight.results.boxes import as_bboxes
from samesight.results.ids import ImageId
from samesight.results.types import Detections, Result, Results
from samesight.verdict.types import Cause, Outcome, Verdict


def to_json(document: Any, indent: int | None = None) -> str:
    """Strict JSON, in which a number that is not finite is null."""
    dump = partial(json.dumps, indent=indent, separators=None if indent else (",", ":"), allow_nan=False)
    try:
        return dump(document)
    except ValueError:
        return dump(_finite(document))


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def report(verdict: Verdict) -> Iterator[str]:
    """Its text, an image at a time."""
    images = (to_json(_image(verdict, key)) for key in verdict.worst_first())
    return json_in_pieces(_finite(overview(verdict)), "images", images)


def overview(verdict: Verdict) -> dict[str, Any]:
    return {
        "format": "samesight-report",
        "version": 1,
        "verdict": verdict.status,
        "reasons": list(verdict.reasons),
        "causes": [_cause(cause) for cause in verdict.causes],
        "clues": list(verdict.clues),
        "layers": verdict.trail and layers.document(verdict.trail),
        "accuracy": verdict.accuracy and asdict(verdict.accuracy),
        "notes": list(dict.fromkeys(verdict.notes)),
        "kind": verdict.reference.kind,
        "precision": verdict.precision,
        "min_score": verdict.min_score,
        "counts": verdict.counts,
        "measures": dict(verdict.measures),
        "speedup": verdict.speedup,
        "reference": _side(verdict.reference),
        "candidate": _side(verdict.candidate),
        "skipped": [{"id": key, "message": message} for key, message in verdict.skipped.items()],
    }


def _cause(cause: Cause) -> dict[str, Any]:
    return {
        "id": cause.id,
        "text": cause.text,
        "agreement_before": cause.before,
        "agreement_after": cause.after,
        "complete": cause.complete,
        "flags": list(cause.flags),
        "details": dict(cause.details),
    }


def _side(results: Results) -> dict[str, Any]:
    origin = {key: getattr(results, key) for key in ("name", "model", "runner", "device", "precision")}
    figures = ("compile_s", "warmup_s", "median_s", "images_per_s")
    return origin | {"timing": results.timing and {key: getattr(results.timing, key) for key in figures}}


def _image(verdict: Verdict, key: ImageId) -> dict[str, Any]:
    findings = verdict.findings[key]
    listed = [finding for finding in findings if finding.outcome is not Outcome.AGREES]
    sides = [_detections(side.by_image.get(key)) for side in (verdict.reference, verdict.candidate) if listed]
    differences = [
        {
            "outcome": finding.outcome,
            "difference": finding.difference,
            "text": finding.text,
            "class": finding.label,
            "errors": dict(finding.errors),
            "reference": sides[0].get(finding.reference),
            "candidate": sides[1].get(finding.candidate),
        }
        for finding in listed
    ]
    return {"id": key, "counts": verdict.tallies[key].counts, "differences": differences}


def _detections(result: Result | None) -> dict[int | None, dict[str, Any]]:
    """By row."""
    if not isinstance(result, Detections):
        return {}
    with np.errstate(over="ignore"):
        columns = (result.classes.tolist(), as_bboxes(result.boxes).round(4).tolist(), result.scores.tolist())
    return {
        row: {"category_id": label, "bbox": box, "score": score}
        for row, (label, box, score) in enumerate(zip(*columns, strict=True))
    }
