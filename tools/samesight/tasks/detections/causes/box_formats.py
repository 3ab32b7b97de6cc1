"""Other ways to read a box's four numbers, and pairing boxes that lie in another frame."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from samesight.base.arrays import Array, Floats, Indices
from samesight.tasks.detections.boxes import as_bboxes, centres, from_centres, iou, sizes
from samesight.tasks.detections.causes.matches import pair_rows, ranked, upright
from samesight.tasks.detections.result import Detections

Reader = Callable[[Floats, Floats], Floats]
"""From (N, 4) corners as they were read, and the image's width and height, to the corners that were meant."""
_SEEDS = (8, 12)


class Reading(NamedTuple):
    id: str
    text: str
    read: Reader


def _from_sizes(boxes: Floats) -> Floats:
    return np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])


def _format(words: str, read: Callable[[Floats], Floats]) -> Reading:
    return Reading("box_format", f"The candidate's boxes {words}.", lambda boxes, _: read(boxes))


def _mirror(words: str, axes: tuple[bool, bool]) -> Reading:
    def read(boxes: Floats, size: Floats) -> Floats:
        return np.where(axes * 2, np.tile(size, 2) - boxes[:, [2, 3, 0, 1]], boxes)

    return Reading("box_flip", f"The candidate's boxes are {words}.", read)


_FORMATS = (
    _format("give two corners in place of x, y, width and height", as_bboxes),
    _format("give the centre in place of the top left corner", lambda x: from_centres(as_bboxes(x))),
    _format("were x, y, width and height, and were read as two corners", _from_sizes),
    _format("were a centre and a size, and were read as two corners", from_centres),
    _format(
        "were two corners, and were read as a centre and a size", lambda x: np.hstack([centres(x), sizes(x)])
    ),
    _format("had their top left corner read as their centre", lambda x: x + np.tile(sizes(x), 2) / 2),
    _format("are in the order x0, x1, y0, y1", lambda x: x[:, [0, 2, 1, 3]]),
    _format("give the height before the width", lambda x: _from_sizes(as_bboxes(x)[:, [0, 1, 3, 2]])),
)
_SWAPPED = Reading("box_axes", "The candidate's boxes have x and y swapped.", lambda x, _: x[:, [1, 0, 3, 2]])
_WITH_SIZES = (
    Reading(
        "box_axes",
        "The candidate's boxes had x and y swapped while they were fractions of the image.",
        lambda x, size: x[:, [1, 0, 3, 2]] * np.tile(size / size[::-1], 2),
    ),
    _mirror("mirrored left to right", (True, False)),
    _mirror("mirrored top to bottom", (False, True)),
    _mirror("turned by 180 degrees in the image", (True, True)),
)


def readings(with_sizes: bool) -> Iterator[tuple[Reading, ...]]:
    """The simplest come first."""
    yield from ((step,) for step in (*_FORMATS, _SWAPPED, *(_WITH_SIZES if with_sizes else ())))
    yield from ((step, _SWAPPED) for step in _FORMATS)


def aligned(reference: Detections, candidate: Detections, boxes: Floats) -> tuple[float, Floats]:
    """The candidate's `boxes` under the scale and shift that put most on the reference's, and how many that is.

    Any two boxes give a scale and a shift, so each pair of good ones is tried, and the other boxes vote.
    """
    first, second = (ranked(found)[:most] for found, most in zip((reference, candidate), _SEEDS, strict=True))
    targets, sources = upright(reference)[first], boxes[second]
    scale = sizes(targets)[:, None] / sizes(sources)
    shift = centres(targets)[:, None] - scale * centres(sources)
    usable = (np.isfinite(scale) & (scale > 0)).all(axis=2)
    if not usable.any():
        return 0.0, boxes
    scale, shift = np.tile(scale[usable], 2), np.tile(shift[usable], 2)
    moved = sources * scale[:, None] + shift[:, None]
    votes = (iou(moved[:, :, None], targets).max(axis=1) ** 4).sum(axis=1) - 1
    # Where an image has one object, nothing votes.
    likeness = (
        1.0 * (reference.classes[first, None] == candidate.classes[second])
        + 1.0 * (np.abs(reference.scores[first, None] - candidate.scores[second]) < 0.02)
        - 0.1 * np.add.outer(np.arange(len(first)), np.arange(len(second)))
    )
    best = np.argmax(votes + 0.2 * likeness[usable])
    return float(votes[best]), boxes * scale[best] + shift[best]


def pair_across_frames(reference: Detections, candidate: Detections, boxes: Floats) -> Indices:
    """(2, N) rows of each side, whatever the scale and shift of the candidate's `boxes`."""
    rows = pair_rows(reference, candidate, aligned(reference, candidate, boxes)[1])
    if rows.shape[1] < 2:
        return rows
    # One box's noise, carried across the image, misses the small ones.
    scale, shift = fit_line(boxes[rows[1]], upright(reference)[rows[0]])
    return pair_rows(reference, candidate, boxes * np.tile(scale, 2) + np.tile(shift, 2))


def fit_line(
    sources: Floats, targets: Floats, *, scaled: bool = True, shifted: bool = True, even: bool = False
) -> tuple[Floats, Floats]:
    """The scale and shift in x and y that take (N, 4) `sources` to `targets`, unmoved by wrong pairs and clipping.

    even: one scale for both axes.
    """
    x, y = sources.reshape(-1, 2), targets.reshape(-1, 2)
    if not scaled:
        return np.ones(2), np.median(y - x, axis=0) * shifted
    over = None if even else 0
    ratios = sizes(targets) / sizes(sources) if shifted else targets[:, 2:] / sources[:, 2:]
    scale: Array = np.median(np.nan_to_num(ratios, nan=1, posinf=1, neginf=1), axis=over) * np.ones(2)
    shift = np.median(y - scale * x, axis=0) * shifted
    for _ in range(6):
        errors = np.abs(y - scale * x - shift)
        weights = 1 / (1 + (errors / (3 * np.median(errors, axis=0) + 1e-9)) ** 2)
        middle_x, middle_y = ((weights * v).sum(axis=0) / weights.sum(axis=0) * shifted for v in (x, y))
        spread = (weights * (x - middle_x) ** 2).sum(axis=over)
        fitted = (weights * (x - middle_x) * (y - middle_y)).sum(axis=over) / spread
        scale = np.where(spread > 0, fitted, scale)
        shift = middle_y - scale * middle_x
    return scale, shift
