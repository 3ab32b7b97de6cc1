"""Errors that are within the tolerances, and yet larger or less even than rounding's."""

from collections.abc import Iterator

import numpy as np

from samesight.base.arrays import Array, Floats
from samesight.core import statistics
from samesight.core import tolerances as limits
from samesight.core.statistics import too_many
from samesight.tasks.detections.judging.pairing import Pairs, Rules
from samesight.tasks.detections.judging.samples import Samples
from samesight.tasks.detections.judging.scatter import Scatter

# Rounding makes some images this many times as noisy as others, at most.
_MOST_UNEVEN = 40
_FEWEST_UNEVEN, _STILL_SHARE, _NOISY_SHARE = 3, 0.15, 0.3
# A quantised network's scores repeat, and two runs of one can be equal in some images and apart in others.
_DISTINCT_SHARE = 0.9


def noise_faults(pairs: Pairs, rules: Rules, scatter: Scatter, samples: Samples) -> Iterator[str]:
    matters = np.abs(np.subtract(*pairs.scores)) > limits.SCORE_FLOOR
    errors = {
        "boxes": pairs.box_error(rules._replace(tolerances=scatter.usual)),
        "scores": np.minimum(
            np.abs(scatter.logit_change) / scatter.usual.logit, np.where(matters, np.inf, 1)
        ),
        "masks": np.minimum(pairs.mask_error, 1e6) / (1 if scatter.is_noisy else limits.USUAL),
    }
    for what, error in errors.items():
        known = np.flatnonzero(pairs.comparable & ~np.isnan(error))
        unusual = error[known] > 1
        if too_many(unusual, samples.weights[known], limits.UNUSUAL_RATE):
            yield f"{unusual.sum():,} of {len(known):,} {what} changed by more than rounding usually does."
            continue
        for name, _ in samples.outlying(error[known], 1.0, 1.0, known):
            yield f"In {name}, the {what} changed far more than elsewhere."
    yield from _uneven(
        pairs,
        scatter,
        samples.scene[: len(pairs.image)],
        matters | (pairs.box_move > rules.tolerances.bias_pixels * rules.pixel),
    )


def _uneven(pairs: Pairs, scatter: Scatter, scenes: Array, matters: Array) -> Iterator[str]:
    """Rounding leaves no image untouched, as a resize does those that have the right size."""
    rows = pairs.comparable
    moves = pairs.box_move / scatter.extent.mean(axis=1) / limits.MEDIAN_BOX_NOISE
    changes = np.fmax(moves, np.abs(scatter.logit_change) / limits.MEDIAN_LOGIT_NOISE)
    by_scene = statistics.medians_by(changes[rows], scenes[rows])
    still, noisy = (
        max(_FEWEST_UNEVEN, round(share * len(by_scene))) for share in (_STILL_SHARE, _NOISY_SHARE)
    )
    if len(by_scene) < still + noisy or all(lie_on_a_grid(side.scores) for side in pairs.sides):
        return
    # NMS's jump in an image's only detection is no sign of its noise.
    is_shared = np.unique(scenes[rows], return_counts=True)[1] > 1
    least, most = np.sort(by_scene)[still - 1], np.sort(by_scene * is_shared)[-noisy]
    if most > max(_MOST_UNEVEN * least, 1) and matters.mean() > _NOISY_SHARE / 2:
        yield (
            f"{np.sum(by_scene >= most)} images differ over {_MOST_UNEVEN} times as much as "
            f"{np.sum(by_scene * _MOST_UNEVEN < most)} others, where rounding would be spread evenly."
        )


def lie_on_a_grid(scores: Floats) -> bool:
    unsaturated = scores[scores < 0.99]
    return len(np.unique(unsaturated)) < _DISTINCT_SHARE * len(unsaturated)
