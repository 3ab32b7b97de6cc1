"""The numbers of the page's plots."""

import math
from collections.abc import Mapping
from itertools import islice
from typing import Any

import numpy as np

from samesight.core.ids import ImageId
from samesight.core.loss import Interval
from samesight.core.task import task_of
from samesight.core.trail import Trail
from samesight.core.verdict import Verdict
from samesight.reports.answers import clipped
from samesight.reports.listing import OUTCOMES, scene_of

_BINS = 31  # Odd, so that a signed error has a bar centred on zero.
# Of more, evenly spaced ones are drawn.
_MOST_FINDINGS, _MOST_SCORES = 50_000, 2000
_MOST_GROUPS, _MOST_LAYERS = 200, 5000


def plots(verdict: Verdict) -> dict[str, Any]:
    loss = verdict.loss
    return {
        "by_class": _groups(loss.by_class if loss else {}),
        "by_size": _groups(loss.by_size if loss else {}),
        "scores": scores(verdict),
        "histograms": histograms(verdict),
        "depth": verdict.trail and _depth(verdict.trail),
    }


def _groups(groups: Mapping[str, Interval]) -> list[list[Any]]:
    return [[clipped(name), *interval] for name, interval in islice(groups.items(), _MOST_GROUPS)]


def _some_images(verdict: Verdict, findings: int) -> list[ImageId]:
    """Evenly spaced, with about so many findings."""
    return list(verdict.tallies)[:: math.ceil(sum(verdict.counts.values()) / findings) or 1]


def scores(verdict: Verdict) -> list[list[Any]]:
    """The reference's and the candidate's, or None where a side found nothing, and the outcome."""
    task, points = task_of(verdict.reference.kind), []
    for key in _some_images(verdict, _MOST_SCORES):
        findings = verdict.findings[key]
        for finding, (_, *both) in zip(findings, task.rate(scene_of(verdict, key, findings)), strict=True):
            if both != [None, None]:
                points.append([*(x and round(x, 3) for x in both), OUTCOMES.index(finding.outcome)])
    return points[:: math.ceil(len(points) / (2 * _MOST_SCORES)) or 1]


def _depth(trail: Trail) -> dict[str, Any]:
    """Of a very long network, the layers around the one that departs."""
    start = max((trail.subgraph or [0])[0] - _MOST_LAYERS // 2, 0) if len(trail.layers) > _MOST_LAYERS else 0
    layers = [
        {
            **{key: clipped(getattr(layer, key), 100) for key in ("name", "kind", "stage")},
            "error": found.error,
            "problem": found.problem,
            "first": place in (trail.subgraph or ()),
        }
        for place, (layer, found) in enumerate(zip(trail.layers, trail.measures, strict=True))
    ]
    costs = [
        [clipped(cost.names[0] + f" and {len(cost.names) - 1} more" * (len(cost.names) > 1)), cost.share]
        for cost in (trail.ranking.costs if trail.ranking else ())
    ]
    return {"layers": layers[start : start + _MOST_LAYERS], "tolerance": trail.tolerance, "costs": costs}


def histograms(verdict: Verdict) -> list[dict[str, Any]]:
    errors = [each.errors for key in _some_images(verdict, _MOST_FINDINGS) for each in verdict.findings[key]]
    drawn = []
    for name, (title, meaning, signed) in task_of(verdict.reference.kind).histograms.items():
        values = np.array([error[name] for error in errors if name in error])
        values = values[np.isfinite(values)]
        if not len(values):
            continue
        sizes = np.abs(values)
        # A few outliers would squeeze the rest into one bar, so the outer bars take them in.
        high = float(np.quantile(sizes, 0.98, method="higher") or sizes.max() or 1.0)
        low = -high if signed else 0.0
        counts, _ = np.histogram(values.clip(low, high) / high, _BINS, (low / high, 1))
        figures = {"low": low, "high": high, "counts": counts.tolist(), "median": float(np.median(values))}
        drawn.append({"title": title, "meaning": meaning, **figures})
    return drawn
