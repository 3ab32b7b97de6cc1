"""YOLO's text files: a line for each object, with its class, fractions of the image, and perhaps a score.

No line says whether it holds a box, a pose, an outline or an oriented box, so a whole folder is read one way.
"""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from samesight.base.arrays import Floats
from samesight.base.errors import SamesightError
from samesight.tasks.detections.boxes import from_centres, iou
from samesight.tasks.detections.objects import Size, rotated_from_corners
from samesight.tasks.detections.pose.points import are_placed
from samesight.tasks.detections.result import Detections

_SEPARATOR = re.compile(r",\s+|,$")
_COCO_KEYPOINTS = 17
# An object may reach out of its image, but not this far.
_LARGEST_FRACTION = 2
# The bounds of a pose fill much of its box. An outline's first two points, taken for a box, cover half at most.
_POSE_IN_ITS_BOX = 0.5
# Traced outlines seldom have one length so many times.
_FEWEST_OF_ONE_LENGTH = 3
_MOST_TRIED = 200


class Layout(NamedTuple):
    shape: str
    """"boxes", "poses", "outlines" or "oriented boxes"."""
    scored: bool
    tracked: bool
    point: int = 0
    """How many numbers a keypoint has."""


def parse(text: str, path: Path) -> list[Floats]:
    rows = []
    for number, line in enumerate(text.splitlines(), 1):
        words = _SEPARATOR.sub(" ", line.partition("#")[0]).split()
        if not words:
            continue
        try:
            row = np.array(words, np.float64)
        except ValueError:
            row = np.empty(0)
        if len(row) < 5 or not (row[0].is_integer() and abs(row[0]) < 2**53):
            raise SamesightError(
                f"{path}, line {number} is {line.strip()!r:.60}. Write a class id, cx, cy, width and height "
                "as fractions of the image, and a score, with spaces between."
            )
        rows.append(row)
    return rows


@np.errstate(all="ignore")
def layout_of(files: Mapping[Path, Sequence[Floats]]) -> Layout:
    rows = [row[1:] for own in files.values() for row in own]
    if not rows:
        return Layout("boxes", scored=True, tracked=False)
    if np.mean([np.abs(row[:4]).max() > _LARGEST_FRACTION for row in rows]) > 0.5:
        raise SamesightError(
            f"{next(path for path, own in files.items() if own)} holds pixels, or its columns are in another order. "
            "Write a class id, and then cx, cy, width and height as fractions of the image."
        )
    lengths, last = {len(row) for row in rows}, np.array([row[-1] for row in rows])
    # Labels end in a keypoint's visibility, which is at most 2. Scores in percent are whole too, and follow a box.
    tracked = bool((last % 1 == 0).all() and last.min() >= 1 and (last.max() > 2 or lengths == {6}))
    tracked &= min(lengths) > 5
    lengths = {length - tracked for length in lengths}
    if len({length % 2 for length in lengths}) > 1 or (len(lengths) > 1 and min(lengths) < 6):
        _refuse_mixed(files)
    length = min(lengths)
    if length < 6:
        return Layout("boxes", length == 5, tracked)
    if len(lengths) == 1:
        table = np.array(rows[:: len(rows) // _MOST_TRIED + 1])[:, :length]
        if length in (8, 9) and _are_parallelograms(table):
            return Layout("oriented boxes", length == 9, tracked)
        if pose := _pose(table, tracked):
            return pose
    return Layout("outlines", length % 2 == 1, tracked)


def _refuse_mixed(files: Mapping[Path, Sequence[Floats]]) -> None:
    first, *others = ((path, len(row)) for path, own in files.items() for row in own)
    other = next(
        (each for each in others if (each[1] - first[1]) % 2),
        max(others, key=lambda each: abs(each[1] - first[1])),
    )
    raise SamesightError(
        f"{first[0]} has a line of {first[1]} numbers, and {other[0]} one of {other[1]}. "
        "Write all lines one way, into an empty folder."
    )


def _are_parallelograms(table: Floats) -> bool:
    gaps = np.abs(table[:, :2] + table[:, 4:6] - table[:, 2:4] - table[:, 6:8]).max(axis=1)
    return bool(np.median(gaps) < 1e-3)


def _pose(table: Floats, tracked: bool) -> Layout | None:
    fits = {}
    for point, scored in ((3, True), (3, False), (2, True), (2, False)):
        count, rest = divmod(table.shape[1] - 4 - scored, point)
        if count > 1 and not rest:
            points = table[:, 4 : 4 + count * point].reshape(len(table), count, point)[..., :2]
            placed = are_placed(points)[..., None]
            around = np.hstack(
                [points.min(1, where=placed, initial=1), points.max(1, where=placed, initial=0)]
            )
            fit = float(np.nan_to_num(iou(from_centres(table[:, :4]), around)).mean())
            # A fault may put a body's points anywhere.
            fits[Layout("poses", scored, tracked, point)] = (
                fit + (count == _COCO_KEYPOINTS) * _POSE_IN_ITS_BOX
            )
    best = max(fits, key=fits.__getitem__, default=None)
    # Text detectors write outlines of four corners.
    is_regular = len(table) >= _FEWEST_OF_ONE_LENGTH and table.shape[1] > 9
    return best if best and (is_regular or fits[best] > _POSE_IN_ITS_BOX) else None


@np.errstate(all="ignore")
def detections(rows: Sequence[Floats], layout: Layout, size: Size) -> Detections:
    """Without scores, each counts as 1."""
    if not rows:
        return Detections([], [], [])
    classes = [row[0] for row in rows]
    scores = [row[-1 - layout.tracked] if layout.scored else 1 for row in rows]
    fractions = [row[1 : len(row) - layout.tracked - layout.scored] for row in rows]
    if layout.shape == "outlines":
        outlines = [each.reshape(-1, 2) * size for each in fractions]
        boxes = [[*each.min(axis=0), *each.max(axis=0)] for each in outlines]
        return Detections(boxes, scores, classes, [[each.ravel().tolist()] for each in outlines])
    table = np.array(fractions)
    if layout.shape == "oriented boxes":
        return Detections(rotated_from_corners(table * np.tile(size, 4)), scores, classes)
    points = None
    if layout.point:
        points = table[:, 4:].reshape(len(table), -1, layout.point) * (*size, 1)[: layout.point]
    return Detections(from_centres(table[:, :4] * np.tile(size, 2)), scores, classes, keypoints=points)
