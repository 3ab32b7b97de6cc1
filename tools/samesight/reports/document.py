"""The JSON report. docs/formats.md describes it."""

import json
import math
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from typing import Any

from samesight.base.files import json_in_pieces
from samesight.core.findings import Cause
from samesight.core.ids import ImageId
from samesight.core.loss import Loss
from samesight.core.results import Result, Results
from samesight.core.task import task_of
from samesight.core.trail import Layer, Measure, Trail
from samesight.core.verdict import Verdict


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
        "faults": list(verdict.faults),
        "loss": verdict.loss and _loss(verdict.loss),
        "causes": [_cause(cause) for cause in verdict.causes],
        "parts": dict(verdict.parts),
        "clues": list(verdict.clues),
        "layers": verdict.trail and _trail(verdict.trail),
        "accuracy": verdict.accuracy and asdict(verdict.accuracy),
        "notes": list(dict.fromkeys(verdict.notes)),
        "kind": verdict.reference.kind,
        "precision": verdict.precision,
        "noise": {key: getattr(verdict.noise, key) for key in ("scale", "measured", "open_ended")},
        "min_score": verdict.min_score,
        "counts": verdict.counts,
        "measures": dict(verdict.measures),
        "speedup": verdict.speedup,
        "reference": side_of(verdict.reference),
        "candidate": side_of(verdict.candidate),
        "skipped": [{"id": key, "message": message} for key, message in verdict.skipped.items()],
    }


def _loss(loss: Loss) -> dict[str, Any]:
    figures = {key: getattr(loss, key) for key in ("metric", "estimate", "low", "high", "budget", "measured")}
    groups = {"by_class": loss.by_class, "by_size": loss.by_size}
    return figures | {
        key: {name: own._asdict() for name, own in group.items()} for key, group in groups.items()
    }


def _cause(cause: Cause) -> dict[str, Any]:
    return {
        "id": cause.id,
        "part": cause.part,
        "page": cause.page,
        "text": cause.text,
        "agreement_before": cause.before,
        "agreement_after": cause.after,
        "complete": cause.complete,
        "flags": list(cause.flags),
        "details": dict(cause.details),
    }


def side_of(results: Results) -> dict[str, Any]:
    origin = {key: getattr(results, key) for key in ("name", "model", "runner", "device", "precision")}
    figures = ("compile_s", "warmup_s", "median_s", "images_per_s")
    return origin | {"timing": results.timing and {key: getattr(results.timing, key) for key in figures}}


def _image(verdict: Verdict, key: ImageId) -> dict[str, Any]:
    listed = verdict.disagreements(key)
    sides = [_objects(side.by_image.get(key)) for side in (verdict.reference, verdict.candidate) if listed]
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


def _objects(result: Result | None) -> dict[int | None, Any]:
    """By row."""
    return {} if result is None else dict(enumerate(task_of(result.kind).objects(result)))


def _trail(trail: Trail) -> dict[str, Any]:
    first = trail.first and trail.departure and _layer(trail.first, trail.departure)
    return {
        "image": trail.image,
        "first": first,
        "piece": list(trail.subgraph or ()),
        "hidden_by_exposure": trail.hidden,
        "tolerance": trail.tolerance,
        "runs": trail.runs,
        "layers": list(map(_layer, trail.layers, trail.measures)),
        "ranking": trail.ranking
        and trail.ranking._asdict() | {"costs": [cost._asdict() for cost in trail.ranking.costs]},
    }


def _layer(layer: Layer, found: Measure) -> dict[str, Any]:
    return {
        "name": layer.name,
        "kind": layer.kind,
        "stage": layer.stage,
        "unpaired": layer.unpaired,
        **found._asdict(),
    }
