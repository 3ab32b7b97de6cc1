"""One side's values against the other's, for the page."""

from typing import Any

import numpy as np

from samesight.base.arrays import Array
from samesight.core.task import Scene
from samesight.tasks.tensors.result import Tensors
from samesight.tasks.tensors.weighing import TensorFinding, named_alike

_MOST_TENSORS, _EVENLY, _WORST = 8, 160, 40


def draw_tensors(scene: Scene[Tensors]) -> dict[str, Any]:
    first = scene.results["reference"].arrays
    second = named_alike(first, scene.results["candidate"].arrays)
    for entry, finding in zip(scene.entries[:_MOST_TENSORS], scene.findings, strict=False):
        if isinstance(finding, TensorFinding) and first[finding.name].shape == second[finding.name].shape:
            entry["values"] = _sampled(first[finding.name].ravel(), second[finding.name].ravel())
    return {}


def _sampled(first: Array, second: Array) -> list[list[float]]:
    """Some from all over, and those that differ most."""
    if not first.size:
        return []
    with np.errstate(all="ignore"):
        errors = np.nan_to_num(np.abs(np.subtract(first, second, dtype=np.float32)), nan=0, posinf=0)
    worst = np.argpartition(errors, max(len(errors) - _WORST, 0))[-_WORST:]
    places = np.union1d(np.random.default_rng(0).integers(0, len(errors), _EVENLY), worst)
    return [[float(f"{side[place]:.4g}") for side in (first, second)] for place in places]
