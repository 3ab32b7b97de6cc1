"""Faults in where the boxes are: their format, their frame, their rounding and their clipping."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from samesight.base.arrays import Floats, Indices
from samesight.core.fixes import CANDIDATE, REFERENCE, SIDE_NAMES, TIGHT, Case, Fix, Pairs, on_side
from samesight.core.ids import ImageId
from samesight.tasks.detections.boxes import are_rotated, as_bboxes, centres, iou, sizes
from samesight.tasks.detections.causes import box_formats
from samesight.tasks.detections.causes.box_formats import Reading, pair_across_frames
from samesight.tasks.detections.causes.box_frames import Move, Sample, common_moves, own_move
from samesight.tasks.detections.causes.matches import Matches, pair_rows, ranked, upright
from samesight.tasks.detections.result import Detections, edited

_LEAST_PAIRS = 3
# Fewer boxes than this, moved by a wrong input, often lean one way.
_LEAST_FOR_A_LOOSE_FIT = 25
# Each further step must take this much off the loss, which noise alone does not give.
_STEP_COST = 1.08
# And a later fit must beat an earlier one of as many steps by this much.
_LATER_COST = 1.02
_VOTING_IMAGES = 16
_MOST_PAIRED = 0.7
_NEARLY_ALL = 0.9


class _Fit(NamedTuple):
    cost: float
    reading: tuple[Reading, ...]
    moves: tuple[Move, ...]
    sample: Sample


class BoxFits:
    """The fixes that best take the candidate's boxes to the reference's."""

    def __init__(self, case: Case, pairs: Pairs) -> None:
        self._pairs, self._min_score = pairs, case.verdict.min_score
        self._index = {key: index for index, key in enumerate(pairs)}
        self._both = [key for key, pair in pairs.items() if all(map(len, pair))]
        known = all(key in case.sizes for key in self._both)
        self._sizes = np.array([case.sizes.get(key, (1, 1)) for key in pairs], float) if known else None
        self._rotated = any(are_rotated(found.boxes) for pair in pairs.values() for found in pair)
        self._comparable = sum(
            min(int(np.sum(first.scores >= self._min_score)), len(second)) for first, second in pairs.values()
        )

    def common(self) -> list[Fix]:
        """With the same numbers in every image."""
        best = min(self._fits, key=lambda fit: fit.cost, default=None)
        if best is None or len(best.sample.image) < _LEAST_PAIRS + len(best.moves) - 1:
            return []
        covers = len(best.sample.image) >= self._comparable / 2
        loss = best.sample.loss(best.moves)
        if (
            len(best.sample.image) < _LEAST_FOR_A_LOOSE_FIT
            and loss > TIGHT * best.sample.loss()
            and best.moves
        ):
            return []
        close = covers and loss < 0.1 * np.median(sizes(best.sample.reference))
        return [self._of_step(step, close) for step in best.reading] + [
            self._of_move(
                move, close and best.sample.follows(best.moves, tuple(m for m in best.moves if m is not move))
            )
            for move in best.moves
        ]

    def image_by_image(self) -> list[Fix]:
        """With a scale or shift for each image."""
        if not self._fits or len(self._fits[0].sample.image) < _MOST_PAIRED * self._comparable:
            return []
        best = self._fits[0]
        own = own_move(self._sample(best.reading, pair_across_frames, -np.inf), len(self._pairs))
        if own is None:
            return []
        move, concerned = own
        close = concerned.follows((move,))
        # A resize rounds each image's sides, so a known frame may be right in all but that.
        if len(best.moves) == 1 and best.sample.loss(best.moves) < TIGHT**2 * best.sample.loss():
            near = best.sample.errors(best.moves) < TIGHT * best.sample.errors()
            move = best.moves[0]._replace(apply=move.apply) if near.mean() > 0.9 else move
        return [*(self._of_step(step, close) for step in best.reading), self._of_move(move, close)]

    @cached_property
    def _fits(self) -> list[_Fit]:
        """For each reading that may be right, likeliest first, its best moves."""
        samples: list[tuple[tuple[Reading, ...], Sample]]
        near = self._sample((), pair_rows, self._min_score)
        if np.sum(iou(near.reference, near.candidate) > 0.8) >= max(_MOST_PAIRED * self._comparable, 1):
            samples = [((), near)]
        else:
            samples = [
                (reading, self._sample(reading, pair_across_frames, self._min_score))
                for reading in self._likely_readings()
            ]
        return [self._fit(*each) for each in samples if len(each[1].image) >= _LEAST_PAIRS]

    def _fit(self, reading: tuple[Reading, ...], sample: Sample) -> _Fit:
        best = _Fit(np.inf, reading, (), sample)
        for moves in common_moves(sample, len(self._pairs)):
            cost = sample.loss(moves) * _STEP_COST ** (len(moves) + len(reading))
            if cost * _LATER_COST < best.cost:
                best = _Fit(cost, reading, moves, sample)
        return best

    def _likely_readings(self) -> list[tuple[Reading, ...]]:
        if self._rotated:
            return [()]
        voters = sorted(self._both, key=lambda key: -min(*map(len, self._pairs[key]), 8))[:_VOTING_IMAGES]
        readings = [(), *box_formats.readings(self._sizes is not None)]
        votes = np.array(
            [
                sum(box_formats.aligned(*self._pairs[key], self._read(key, reading))[0] for key in voters)
                for reading in readings
            ]
        )
        # Readings that differ only by a frame get the same votes, but for rounding.
        order = np.argsort(-votes.round(1), kind="stable")
        return [readings[index] for index in order if votes[index] >= 0.9 * votes.max() - 1]

    def _size(self, key: ImageId) -> Floats:
        return np.ones(2) if self._sizes is None else self._sizes[self._index[key]]

    def _read(self, key: ImageId, reading: tuple[Reading, ...]) -> Floats:
        boxes = upright(self._pairs[key][CANDIDATE])
        for step in reading:
            boxes = step.read(boxes, self._size(key))
        return boxes

    def _sample(
        self, reading: tuple[Reading, ...], pair_up: Callable[..., Indices], least_score: float
    ) -> Sample:
        """Boxes with low scores are the noisiest, so they serve only where an image needs all that it has."""
        parts = [(np.empty((0, 4)), np.empty((0, 4)), np.empty(0, np.int64))]
        for key in self._both:
            (reference, candidate), boxes = self._pairs[key], self._read(key, reading)
            rows = pair_up(reference, candidate, boxes)
            first, second = rows[:, reference.scores[rows[0]] >= least_score]
            parts.append((upright(reference)[first], boxes[second], np.full(len(first), self._index[key])))
        own, other, images = (np.concatenate(column) for column in zip(*parts, strict=True))
        return Sample(own, other, images, self._sizes)

    def _of_step(self, step: Reading, tight: bool) -> Fix:
        def change(key: ImageId, found: Detections) -> Detections:
            return edited(found, boxes=step.read(found.boxes, self._size(key)))

        return Fix(step.id, step.text, on_side(CANDIDATE, change), tight=bool(tight))

    def _of_move(self, move: Move, tight: bool) -> Fix:
        def change(key: ImageId, found: Detections) -> Detections:
            before = upright(found)
            boxes = move.apply(before, np.full(len(found), self._index[key]))
            if are_rotated(found.boxes):
                growth = np.sqrt(np.abs(sizes(boxes) / sizes(before)).prod(axis=1, keepdims=True))
                boxes = np.hstack([centres(boxes), found.boxes[:, 2:4] * growth, found.boxes[:, 4:]])
            return edited(found, boxes=boxes)

        return Fix(move.id, move.text, on_side(CANDIDATE, change), move.details, bool(tight))


def _floored_sizes(boxes: Floats) -> Floats:
    whole = np.floor(as_bboxes(boxes) + 1e-6)
    return np.hstack([whole[:, :2], whole[:, :2] + whole[:, 2:]])


def _rounded_sizes(boxes: Floats) -> Floats:
    whole = np.rint(as_bboxes(boxes))
    return np.hstack([whole[:, :2], whole[:, :2] + whole[:, 2:]])


_ROUNDINGS: tuple[tuple[str, Callable[[Floats], Floats]], ...] = (
    ("cut down", np.floor),
    ("cut down", _floored_sizes),
    ("rounded", np.rint),
    ("rounded", _rounded_sizes),
)


def rounding(pairs: Pairs) -> Iterator[Fix]:
    """Boxes cut to whole pixels, which would otherwise pass for a shift of half a pixel."""
    whole = [
        all(np.all(pair[side].boxes[ranked(pair[side])] % 1 == 0) for pair in pairs.values())
        for side in (REFERENCE, CANDIDATE)
    ]
    if whole[REFERENCE] or not whole[CANDIDATE]:
        return
    boxes = Matches(pairs).column(lambda found: found.boxes)
    if boxes.shape[1] < _LEAST_PAIRS or are_rotated(boxes):
        return
    words, rounded = min(_ROUNDINGS, key=lambda way: np.abs(way[1](boxes[0]) - boxes[1]).mean())
    if not np.median(rounded(boxes[0]) - boxes[1], axis=0).any():
        change = on_side(REFERENCE, lambda _, found: edited(found, boxes=rounded(found.boxes)))
        details = {"way": words, "exact": bool(np.mean(rounded(boxes[0]) == boxes[1]) >= _NEARLY_ALL)}
        yield Fix("box_rounding", f"The candidate's boxes are {words} to whole pixels.", change, details)


def clipping(case: Case, matches: Matches) -> Iterator[Fix]:
    """One side's boxes reach past the image, and the other's stop at its edge."""
    pairs, boxes = matches.pairs, matches.column(lambda found: found.boxes)
    for side in (REFERENCE, CANDIDATE) if boxes.size and not are_rotated(boxes) else ():
        outside = boxes[side] < -0.01
        if outside.sum() < 2 or np.mean(np.abs(boxes[1 - side][outside]) < 0.01) < 0.9:
            continue

        def change(key: ImageId, found: Detections, other: int = 1 - side) -> Detections:
            reach = (
                pairs[key][other].boxes[:, 2:].max(axis=0) if len(pairs[key][other]) else np.full(2, np.inf)
            )
            return edited(found, boxes=found.boxes.clip(0, np.tile(case.sizes.get(key, reach), 2)))

        text = (
            f"The {SIDE_NAMES[1 - side]} clips its boxes to the image, and the {SIDE_NAMES[side]} does not."
        )
        yield Fix("box_clipping", text, on_side(side, change))
