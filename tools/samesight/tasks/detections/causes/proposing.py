"""The causes of detections, in the order in which they are fitted."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from samesight.base.arrays import Array, Floats
from samesight.core.findings import Finding
from samesight.core.fixes import Case, Causes, Fix, Gauge, Pair, Pairs, Part, applied
from samesight.core.ids import ImageId
from samesight.core.verdict import Verdict
from samesight.tasks.detections.boxes import bounds
from samesight.tasks.detections.causes import (
    angles,
    boxes,
    clipped_shifts,
    crowds,
    keypoints,
    labels,
    masks,
    object_sizes,
    scores,
    thresholds,
)
from samesight.tasks.detections.causes.gauge import DetectionGauge
from samesight.tasks.detections.causes.matches import MOST_ROWS, Matches, ranked, upright
from samesight.tasks.detections.judging.ranking import common_cut
from samesight.tasks.detections.result import Detections, edited, taken

# An image's detections are paired in quadratic time, and a mask that counts is decoded.
_QUADRATIC_FROM, _COST_OF_A_MASK = 200, 4


class DetectionCauses(Causes):
    def propose(self, case: Case, pairs: Pairs) -> Iterator[list[Fix]]:
        """In each chain boxes come first, since all else is fitted to detections paired by them."""
        fits = boxes.BoxFits(case, pairs)
        yield _after_boxes(
            case, pairs, [*boxes.rounding(pairs)] or [*clipped_shifts.propose(pairs)] or fits.common()
        )
        if own := fits.image_by_image():
            yield _after_boxes(case, pairs, own)

    def clues(self, case: Case, pairs: Pairs) -> Iterator[str]:
        matches = Matches(pairs)
        if len(matches) and (counted := matches.scores.max(axis=0) >= case.verdict.min_score).any():
            move = np.median(np.abs(np.subtract(*matches.column(upright)[:, counted])).max(axis=1))
            change = np.median(np.abs(np.subtract(*matches.scores[:, counted])))
            alike = np.mean(np.equal(*matches.classes[:, counted]))
            yield (
                f"Where both sides have a box ({counted.sum():,}), {alike:.0%} have the same class; "
                f"the median box is off by {move:.3g} px, and the median score by {change:.2g}."
            )

    def levelled(self, case: Case) -> list[Fix]:
        scores = [np.concatenate([pair[side].scores for pair in case.pairs.values()]) for side in (0, 1)]
        cut = min(common_cut([own[np.isfinite(own)] for own in scores], case.verdict.min_score), 0.9)

        # From 0 at the cut, so that one which crosses it makes no step.
        def above(found: Detections) -> Detections:
            return taken(edited(found, scores=(found.scores - cut) / (1 - cut)), ~(found.scores < cut))

        return [Fix("score_threshold", "", lambda _, pair: (above(pair[0]), above(pair[1])))]

    def certain(self, pairs: Pairs) -> list[Fix]:
        return [
            fix for fix in boxes.rounding(pairs) if fix.details["way"] == "cut down" and fix.details["exact"]
        ]

    def gauge(self, case: Case) -> Gauge:
        return DetectionGauge(case)

    def image_size(self, result: Detections) -> tuple[int, int] | None:
        sizes = (mask["size"] for mask in result.masks or () if isinstance(mask, dict))
        return next(((width, height) for height, width in sizes), None)

    def image_groups(self, case: Case, keys: Sequence[ImageId]) -> Iterator[dict[str, Array]]:
        found = (case.pairs[key][0] for key in keys)
        reach = np.array([bounds(own.boxes[ranked(own)])[:, 2:].max(axis=0, initial=0) for own in found])
        yield {"images that their boxes show to be portraits": reach[:, 1] > reach[:, 0]}

    def image_rankings(self, pairs: Pairs, badness: Mapping[ImageId, Sequence[float]]) -> Iterator[Floats]:
        yield np.array([np.median(values) for values in badness.values()])
        # Noise has no direction, so a common move shows through it.
        rows = Matches(pairs, same_class=True).rows
        moves = [
            upright(pairs[key][1])[rows[key][1]] - upright(pairs[key][0])[rows[key][0]] for key in badness
        ]
        yield np.array(
            [np.abs(np.median(move.reshape(-1, 2), axis=0)).max() if len(move) else 0.0 for move in moves]
        )

    def parts(self, pairs: Pairs, verdict: Verdict) -> Iterable[Part]:
        return object_sizes.of_objects(pairs, verdict)

    def cost(self, case: Case, keys: Sequence[ImageId]) -> float:
        rows = np.array([max(map(len, case.pairs[key])) for key in keys])
        masked = not case.boxes_only and any(case.pairs[key][1].masks for key in keys)
        decoded = masked * sum(case.verdict.tallies[key].total for key in keys)
        return float(np.sum(rows * (1 + rows / _QUADRATIC_FROM)) + _COST_OF_A_MASK * decoded)

    def thinned(self, pair: Pair, findings: Mapping[ImageId, Sequence[Finding]], key: ImageId) -> Pair | None:
        return crowds.thinned(pair, findings[key]) if max(map(len, pair)) > MOST_ROWS else None


def _after_boxes(case: Case, pairs: Pairs, fixes: list[Fix]) -> list[Fix]:
    matches = Matches(applied(fixes, pairs))
    stages: tuple[Callable[[Matches], Iterator[Fix]], ...] = (
        partial(boxes.clipping, case),
        angles.propose,
        partial(labels.propose, min_score=case.verdict.min_score),
        scores.propose,
        partial(masks.propose, case, earlier=fixes),
        partial(keypoints.propose, case, of_boxes=fixes),
    )
    for propose in stages:
        if found := list(propose(matches)):
            fixes = fixes + found
            matches = Matches(applied(found, matches.pairs))
    fixes = fixes + thresholds.propose(case, matches.pairs)
    # Such boxes follow from the keypoints, whose fixes stand for theirs.
    boxless = any(found.boxless for pair in pairs.values() for found in pair)
    return [fix for fix in fixes if not (boxless and fix.id.startswith("box_"))]
