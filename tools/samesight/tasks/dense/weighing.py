"""The verdict on dense maps: values may scatter and edges waver, but neither may go one way."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from samesight.base.arrays import Array, Floats, Indices
from samesight.core import tolerances as limits
from samesight.core.findings import Finding, Outcome, Weighing
from samesight.core.fixes import SIDE_NAMES
from samesight.core.ids import ImageId
from samesight.core.loss import Credit
from samesight.core.scenes import scenes_of, weights_of
from samesight.core.statistics import bias, scatter
from samesight.core.task import Comparison
from samesight.core.whole_outputs import weigh_whole
from samesight.tasks.dense.grids import has_exchanged_sides
from samesight.tasks.dense.measuring import Change, measured
from samesight.tasks.dense.quantities import Matte
from samesight.tasks.dense.result import DenseMap

# A tolerance is this many times the median error, and for a port of unknown noise at most this many times bf16's.
_TAIL, _MOST_SCALE = 4, 12
# Under large noise a whole region of a matte comes or goes in some images, and nothing in others.
_HEAVY_TAIL = 4
_WAYS = (("right", "left"), ("down", "up"))
# Noise can move one edge of a simple map, but not all of them by this many times what does no harm.
_PLAIN_SHIFT = 2.5
_MOST_SAMPLED = 200
# Those are few enough to pass for noise in the mean, and glaring to the eye.
_FEWEST_WRAPPED = 4
# Specks that change by this much are no fault, but have not agreed.
_HALF_GONE = 0.5
# A matte's end within this of 0 or 1 has reached it. Noise moves its pixels, but not so many that none is left there.
_SATURATED, _LEAST_OFF = 0.005, 0.04
# Of the error, a curve that all images share leaves more than this if it is rounding's. One image's own leaves less.
_LEFT_BY_A_CURVE, _LEFT_IN_A_FEW, _FEW = 0.4, 0.1, 3


def weigh_dense(pairs: Mapping[ImageId, tuple[DenseMap, DenseMap]], comparison: Comparison) -> Weighing:
    step, outcomes, sizes = math.ceil(len(pairs) / _MOST_SAMPLED), {}, {}
    for place, (key, pair) in enumerate(pairs.items()):
        outcome = measured(*pair)
        if isinstance(outcome, Change) and place % step:
            outcome = outcome._replace(points=np.empty(0))
        outcomes[key] = outcome
        if not place % step:
            sizes[key] = pair[0].size, pair[1].size
    scenes, noise = scenes_of(list(pairs), comparison.images), comparison.noise
    changes = [each for each in outcomes.values() if isinstance(each, Change)]
    own_scenes = scenes[[isinstance(each, Change) for each in outcomes.values()]]
    # Two empty mattes agree whatever the port does.
    telling = [each for each in changes if any(each.shows_something)]
    telling_scenes = own_scenes[[any(each.shows_something) for each in changes]]
    size = _TAIL * float(np.median([each.usual for each in telling] or [0]))
    scale = max(noise.scale, limits.LEAST_SCALE, min(_HEAVY_TAIL * size, _MOST_SCALE) * noise.open_ended)
    findings = {
        key: [_finding(each, scale) if isinstance(each, Change) else each] for key, each in outcomes.items()
    }
    noisy = noise.may_be_quantised and _HEAVY_TAIL * size > 1
    weighing = weigh_whole("image", findings, weights_of(scenes), None, noisy)
    weighing.measures["noise"] = size
    if not changes:
        return weighing
    quantity = changes[0].quantity
    if any(each.quantity is not quantity for each in changes):
        weighing.doubts.append("The maps hold several quantities. Compare depth, mattes and images apart.")
        return weighing
    if not weighing.faults and size / _TAIL * quantity.tolerance > quantity.ceiling:
        weighing.faults.append(f"Most of the {quantity.noun} differ by more than any rounding makes them.")
    weighing.faults += [*_common_shift(telling, telling_scenes), *_common_curve(telling, telling_scenes)]
    weights = weights_of(telling_scenes) if telling else np.zeros(0)
    if 2 * weights[[each.is_flipped for each in telling]].sum() > weights.sum():
        weighing.faults.append(f"Most of the {quantity.noun} are flipped or transposed.")
    weighing.faults += _common_ends(telling, telling_scenes) if isinstance(quantity, Matte) else ()
    if (count := sum(each.wrapped for each in changes)) >= _FEWEST_WRAPPED:
        weighing.faults.append(
            f"{count:,} values that are out of range on one side are at the opposite end on the other."
        )
    images = {key: comparison.images[key] for key in sizes if key in comparison.images}
    if has_exchanged_sides(sizes, {key: (each.width, each.height) for key, each in images.items()}):
        weighing.faults.append(
            f"The candidate's {quantity.noun} have the images' width and height exchanged."
        )
    for index, side in enumerate(SIDE_NAMES):
        if not any(each.shows_something[index] for each in changes):
            weighing.doubts.append(
                f"The {side}'s {quantity.noun} show nothing. Use images with more in them."
            )
            break
    if any(each.resampled for each in changes):
        weighing.notes.append(f"The sides' {quantity.noun} lie on different pixels, and were resampled.")
    weighing.credit = _credit(changes, own_scenes)
    return weighing


def _finding(change: Change, scale: float) -> Finding:
    errors, text = change.scores.figures | {"tolerances": change.error / scale}, change.scores.text
    if errors["tolerances"] > 1:
        where = f", most at {change.place}" if change.place else ""
        return Finding(Outcome.DIFFERS, "other_values", text + where, errors=errors)
    if change.error > 1 or errors.get("iou_error", 0) > _HALF_GONE:
        return Finding(Outcome.BORDERLINE, "noise", text, errors=errors)
    return Finding(Outcome.AGREES, text=text, errors=errors)


def _common_shift(changes: Sequence[Change], scenes: Indices) -> Iterator[str]:
    for axis, ways in enumerate(_WAYS):
        shifts = np.array([each.shift[axis] / each.play for each in changes])
        if (
            shift := bias(shifts, scenes, 1, limits.ROUNDING_BIAS * scatter(shifts), _PLAIN_SHIFT)
        ) is not None:
            yield f"On the whole, the {changes[0].quantity.noun} moved {ways[shift < 0]}."


def _common_curve(changes: Sequence[Change], scenes: Indices) -> Iterator[str]:
    """A gain, an offset, a gamma or other channels, which wide tolerances would take for noise."""
    kept = [len(each.points) > 0 and each.points.shape[2:] == changes[0].points.shape[2:] for each in changes]
    samples = [each.points.astype(np.float64) for each, keep in zip(changes, kept, strict=True) if keep]
    if not samples:
        return
    quantity, weights = changes[0].quantity, weights_of(scenes[kept])
    before = np.array([quantity.error(np.abs(both[1] - both[0]), *both) for both in samples])
    most_left = _LEFT_BY_A_CURVE if weights.sum() > _FEW else _LEFT_IN_A_FEW
    for side in (0, 1):
        terms = [_terms(both[side]) for both in samples]
        products = sum(weight * each.T @ each for weight, each in zip(weights, terms, strict=True))
        moments = sum(
            w * each.T @ both[1 - side] for w, each, both in zip(weights, terms, samples, strict=True)
        )
        curve = np.linalg.lstsq(products, moments, rcond=None)[0]
        after = np.array(
            [
                quantity.error(np.abs(both[1 - side] - each @ curve), *both)
                for each, both in zip(terms, samples, strict=True)
            ]
        )
        if 2 * weights[(before > quantity.floor) & (after < most_left * before)].sum() > weights.sum():
            yield f"On the whole, the values of one side's {quantity.noun} are a function of the other's."
            return


def _common_ends(changes: Sequence[Change], scenes: Indices) -> Iterator[str]:
    """A gain or an offset shows in a matte's ends, however few its pixels and however large their noise."""
    ends = np.array([each.ends for each in changes]).reshape(-1, 2, 2)
    in_both = np.array([all(each.shows_something) for each in changes], bool)
    for end, name in enumerate(("lowest", "highest")):
        reached = in_both & (np.abs(ends[:, :, end] - end).min(axis=1) < _SATURATED)
        apart = ends[reached, 1, end] - ends[reached, 0, end]
        if (off := bias(apart, scenes[reached], _LEAST_OFF, scatter(apart))) is not None:
            yield f"On the whole, the mattes' {name} value is off by {off:+.2f}."


def _terms(points: Array) -> Floats:
    return np.column_stack([np.ones(len(points)), points, points**2])


def _credit(changes: Sequence[Change], scenes: Indices) -> Credit:
    hits, total, own_hits, own_total = np.array([each.scores.expected for each in changes], np.float64).T
    # So that the rows add up to the candidate's ratio of sums, over the reference's denominator.
    after = own_hits - own_hits.sum() / (own_total.sum() or 1) * (own_total - total)
    quantity = changes[0].quantity
    return Credit(
        quantity.metric, hits, after, scenes, np.abs(hits - after), quantity.label_noise, quantity.model_error
    )
