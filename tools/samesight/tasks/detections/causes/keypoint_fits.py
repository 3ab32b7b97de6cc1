"""Faults in keypoints, fitted to paired objects: their order, their axes, their frame and their scores."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from samesight.base.arrays import Floats, Indices
from samesight.core.fixes import TIGHT
from samesight.core.ids import ImageId
from samesight.core.statistics import expit, logit
from samesight.tasks.detections.causes.box_frames import Move, Sample, common_moves, own_move
from samesight.tasks.detections.pose.points import SURE, are_placed, moments
from samesight.tasks.detections.pose.skeletons import skeleton_of

PairedPoints = Mapping[ImageId, tuple[Floats, Floats]]
"""Each image's objects, as (N, K, 3) on each side."""
_FEWEST_POINTS, _POINTS_OF_AN_IMAGE = 8, 64
# Every point of one side is held against every point of the other, in at most this many such pairs.
_MOST_CROSSED = 2_000_000
# A fit may leave this part of the error, since a quantiser's noise is not far below what some faults do.
_MOST_LEFT = 0.6
# A freer account must beat a simpler one by this much.
_STEP_COST, _LATER_COST = 1.08, 1.02


class Remedy(NamedTuple):
    id: str
    text: str
    apply: Callable[[ImageId, Floats], Floats]
    """To one image's (N, K, 3)."""
    details: Mapping[str, Any] = {}
    tight: bool = False


def remedies(pairs: PairedPoints, sizes: Mapping[ImageId, tuple[int, int]]) -> list[Remedy]:
    """What takes the candidate's keypoints to the reference's, in the order in which it is applied."""
    pairs = {key: pair for key, pair in pairs.items() if pair[0].size}
    if len({side.shape[1] for pair in pairs.values() for side in pair}) != 1:
        return []
    known = np.array([sizes[key] for key in pairs], float) if pairs.keys() <= sizes.keys() else None
    accounts = []
    for reading in _readings(pairs, sizes if known is not None else {}):
        cost, frame = _frame(_applied(reading, pairs), known)
        accounts.append((cost, [*reading, *frame]))
    found = min(accounts, key=lambda account: account[0])[1]
    return [*found, *_scores(_applied(found, pairs))]


def moved(points: Floats, move: Callable[[Floats], Floats]) -> Floats:
    """Under a change of (M, 2) places. Those that were not placed stay so."""
    points, placed = points.copy(), are_placed(points)
    points[placed, :2] = move(points[placed, :2])
    return points


def _applied(chain: list[Remedy], pairs: PairedPoints) -> PairedPoints:
    for remedy in chain:
        pairs = {key: (first, remedy.apply(key, second)) for key, (first, second) in pairs.items()}
    return pairs


def _stacked(pairs: PairedPoints) -> list[Floats]:
    return [np.concatenate(side) for side in zip(*pairs.values(), strict=True)]


def _readings(pairs: PairedPoints, sizes: Mapping[ImageId, tuple[int, int]]) -> list[list[Remedy]]:
    """The axes and the order under which the skeletons have the same shapes, whatever their frame."""

    def turn(name: str, words: str, move: Callable[[Floats, Floats], Floats]) -> list[Remedy]:
        def apply(key: ImageId, points: Floats) -> Floats:
            return moved(points, lambda places: move(places, np.array(sizes.get(key, (1, 1)), float)))

        return [Remedy(name, f"The candidate's keypoints {words}.", apply, tight=True)]

    # Those of one group differ only by a frame.
    groups: list[list[list[Remedy]]] = [
        [[]],
        [turn("keypoint_axes", "have x and y swapped", lambda places, _: places[:, ::-1])],
    ]
    if sizes:
        words = "had x and y swapped while they were fractions of the image"
        groups[1].append(
            turn("keypoint_axes", words, lambda places, size: places[:, ::-1] * size / size[::-1])
        )
        groups += [
            [
                turn(
                    "keypoint_flip", "are mirrored left to right", lambda x, size: x * [-1, 1] + size * [1, 0]
                )
            ],
            [
                turn(
                    "keypoint_flip", "are mirrored top to bottom", lambda x, size: x * [1, -1] + size * [0, 1]
                )
            ],
        ]
    orders = [_order(*_stacked(_applied(group[0], pairs))) for group in groups]
    best = min(range(len(groups)), key=lambda index: orders[index][0] / (_MOST_LEFT if index else 1))
    return [[*reading, *orders[best][1]] for reading in groups[best]]


def _order(first: Floats, second: Floats) -> tuple[float, list[Remedy]]:
    """How unlike the shapes are under the best order of the candidate's points, and the remedy if it is another."""
    from scipy.optimize import linear_sum_assignment

    count = first.shape[1]
    step = len(first) * count**2 // _MOST_CROSSED + 1
    shapes, weights = [], []
    for side in (first[::step], second[::step]):
        mean, deviation = moments(side)
        shapes.append(np.nan_to_num((side[..., :2] - mean) / np.maximum(deviation, 1e-12)))
        weights.append(np.where(are_placed(side), side[..., 2].clip(0.01, 1), 0))
    both = weights[0][:, :, None] * weights[1][:, None]
    distances = np.minimum(np.linalg.norm(shapes[0][:, :, None] - shapes[1][:, None], axis=3), 2)
    costs = (both * distances).sum(axis=0) / np.maximum(both.sum(axis=0), 1e-30)
    same, mirror = np.arange(count), skeleton_of(count).mirror
    options: list[tuple[float, Indices]] = [
        (costs[same, order].mean() * price, order)
        for order, price in (
            (same, 1),
            (mirror, 1 / _MOST_LEFT),
            (linear_sum_assignment(costs)[1], 1 / _MOST_LEFT**2),
        )
    ]
    cost, order = min(options, key=lambda option: option[0])
    if (order == same).all():
        return cost, []
    words = "have left and right exchanged" if (order == mirror).all() else "are in another order"
    text, details = f"The candidate's keypoints {words}.", {"order": order.tolist()}
    return cost, [Remedy("keypoint_order", text, lambda _, points: points[:, order], details, tight=True)]


def _sample(pairs: PairedPoints) -> Sample:
    """Two points stand for a box, so that the frames of boxes can be fitted to them."""
    parts = []
    for image, pair in enumerate(pairs.values()):
        scores = np.where(are_placed(pair[0]) & are_placed(pair[1]), pair[0][..., 2], -np.inf)
        # A frame for each image needs some points in each.
        sure = scores >= np.clip(np.sort(scores, axis=None)[-_FEWEST_POINTS:][0], np.finfo(float).min, SURE)
        sides = [side[sure, :2][:: sure.sum() // _POINTS_OF_AN_IMAGE + 1] for side in pair]
        # Those that lie far apart show a scale best.
        order = np.argsort(sides[0].sum(axis=1))
        half = len(order) // 2
        boxes = (np.hstack([own[order[:half]], own[order[len(order) - half :]]]) for own in sides)
        parts.append((*boxes, np.full(half, image)))
    return Sample(*(np.concatenate(column) for column in zip(*parts, strict=True)))


def _frame(pairs: PairedPoints, sizes: Floats | None) -> tuple[float, list[Remedy]]:
    sample = _sample(pairs)._replace(image_sizes=sizes)
    if 2 * len(sample.image) < _FEWEST_POINTS:
        return np.inf, []
    best: tuple[Move, ...] = ()
    cost = np.inf
    for moves in common_moves(sample, len(pairs)):
        # The others change a box's size about its centre or corner.
        if all(move.details.keys() & {"frame", "shift"} for move in moves):
            own = sample.loss(moves) * _STEP_COST ** len(moves)
            cost, best = (own, moves) if own * _LATER_COST < cost else (cost, best)
    if fitted := own_move(sample, len(pairs)):
        each = fitted[0]
        follows_sizes = len(best) == 1 and best[0].details.get("frame", "constant") != "constant"
        if follows_sizes and sample.loss(best) < TIGHT**2 * sample.loss():
            # A resize rounds each image's sides, so a known frame may be right in all but that.
            best = (best[0]._replace(apply=each.apply),)
        elif sample.loss((each,)) < _MOST_LEFT * sample.loss(best):
            best = (each,)
    close, index = sample.follows(best), {key: image for image, key in enumerate(pairs)}

    def remedy(move: Move) -> Remedy:
        def apply(key: ImageId, points: Floats) -> Floats:
            if key not in index:
                return points
            return moved(points, lambda x: move.apply(np.tile(x, 2), np.full(len(x), index[key]))[:, :2])

        return Remedy("keypoint_scale", move.text.replace("boxes", "keypoints"), apply, move.details, close)

    return cost, list(map(remedy, best))


def _scores(pairs: PairedPoints) -> Iterator[Remedy]:
    first, second = _stacked(pairs)
    rows = are_placed(first) & are_placed(second) & (first[..., 2] > SURE / 2)
    before, after = first[rows, 2], second[rows, 2]
    if len(before) < _FEWEST_POINTS:
        return
    gain = float(np.median(after / before))
    ways: dict[str, Callable[[Floats], Floats]] = {
        "are logits, which lack their sigmoid": expit,
        "went through a sigmoid once too often": lambda scores: np.nan_to_num(logit(scores)),
        f"are {gain:.3g} times the reference's": lambda scores: scores / (gain or 1),
    }
    words, way = min(ways.items(), key=lambda item: np.abs(item[1](after) - before).mean())
    if np.abs(way(after) - before).mean() < TIGHT * np.abs(after - before).mean():

        def apply(_: ImageId, points: Floats) -> Floats:
            return np.concatenate([points[..., :2], way(points[..., 2:])], axis=2)

        yield Remedy("keypoint_score", f"The scores of the candidate's keypoints {words}.", apply, tight=True)
