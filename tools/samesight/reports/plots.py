"""Histograms of a verdict's errors, for the page."""

import math
from itertools import islice
from typing import Any

import numpy as np

from samesight.core.task import task_of
from samesight.core.verdict import Verdict

_BINS = 31  # Odd, so that a signed error has a bar centred on zero.
# Of more, evenly spaced ones are drawn.
_MOST_FINDINGS = 50_000


def plots(verdict: Verdict) -> list[dict[str, Any]]:
    step = math.ceil(sum(verdict.counts.values()) / _MOST_FINDINGS) or 1
    every = (finding.errors for found in verdict.findings.values() for finding in found)
    errors = list(islice(every, 0, None, step))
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
