"""Boxes, masks and keypoints, as the page's shapes."""

import json
from typing import Any

import numpy as np

from samesight.base.arrays import Array
from samesight.core.findings import Finding
from samesight.core.task import Rating, Scene
from samesight.tasks.detections.boxes import are_rotated, bounds, points, sizes
from samesight.tasks.detections.pose.points import shapes
from samesight.tasks.detections.result import Detections

_MOST_MASK_BYTES = 600_000


def rate_detections(scene: Scene[Detections]) -> list[Rating]:
    """A detection weighs as much as its score, and by how much of it changed."""
    results = {side: scene.results[side] for side in scene.results}
    scores = {side: own.scores.tolist() for side, own in results.items()}
    with np.errstate(invalid="ignore", over="ignore"):
        widths = sizes(results["reference"].boxes).min(axis=1).tolist() if "reference" in results else []
    ratings = []
    for finding in scene.findings:
        before = None if finding.reference is None else scores["reference"][finding.reference]
        after = None if finding.candidate is None else scores["candidate"][finding.candidate]
        score = max(before or 0.0, after or 0.0, 1e-9)
        changed = 1.0 if finding.reference is None else _changed(finding, score, widths[finding.reference])
        ratings.append(Rating(score * changed, before, after))
    return ratings


def _changed(finding: Finding, score: float, width: float) -> float:
    """From 0 to 1."""
    if finding.candidate is None or finding.difference in ("other_class", "not_finite"):
        return 1.0
    units = {"score": score, "box": max(width, 1.0)}
    return min(max((abs(x) / units.get(name, 1) for name, x in finding.errors.items()), default=1.0), 1.0)


def draw_detections(scene: Scene[Detections]) -> dict[str, Any]:
    """Puts each finding's shapes in its entry, and says so if not all the masks fitted."""
    room, sides = _MOST_MASK_BYTES, scene.results
    for entry, finding in zip(scene.entries, scene.findings, strict=True):
        rows = {side: row for side in sides if (row := getattr(finding, side)) is not None}
        masks = {side: own[row] for side, row in rows.items() if (own := sides[side].masks)}
        # Both of a pair's masks or neither: one alone would look like a difference.
        room -= len(json.dumps(masks, separators=(",", ":")))
        for side, row in rows.items():
            entry[side] = {
                "name": scene.name(int(sides[side].classes[row])),
                **({} if sides[side].boxless else _outline(sides[side].boxes[row : row + 1])),
                "score": round(float(sides[side].scores[row]), 3),
                "mask": masks.get(side) if room >= 0 else None,
            }
        skeletons = {
            side: points[row] for side, row in rows.items() if (points := sides[side].keypoints) is not None
        }
        for side, skeleton in zip(skeletons, shapes(list(skeletons.values())), strict=True):
            entry[side] |= skeleton
    return {} if room >= 0 else {"shortened": True}


def _outline(box: Array) -> dict[str, Any]:
    with np.errstate(invalid="ignore", over="ignore"):
        corners = {"corners": points(box)[0].round(4).tolist()} if are_rotated(box) else {}
        return {"box": bounds(box)[0].round(4).tolist(), **corners}
