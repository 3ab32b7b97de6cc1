"""The verdict on classifiers: the top classes and their probabilities."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import NamedTuple

import numpy as np

from samesight.base.arrays import Floats, Indices
from samesight.base.errors import SamesightError
from samesight.core import statistics
from samesight.core import tolerances as limits
from samesight.core.findings import Finding, Outcome, Weighing
from samesight.core.ids import ImageId
from samesight.core.loss import Credit
from samesight.core.noise import Noise
from samesight.core.scenes import scenes_of, weights_of
from samesight.core.statistics import Grouping
from samesight.core.task import Comparison
from samesight.core.whole_outputs import weigh_whole
from samesight.core.words import class_name, count_of
from samesight.tasks.classes.result import (
    NOT_PROBABILITIES,
    PROBABILITY_STEP,
    Classes,
    are_probabilities,
    is_quantised,
)

# The largest error among the top classes stays within this many times the median error of the lead.
_TAIL = 12
_MARGIN = 2
# The share of images in which noise of scale 1 turns over this much of the probability. It grows with the square.
_SURE, _REVERSAL_RATE = 0.75, 4e-5
# With fewer classes, different images often get the very same answer.
_CLASSES_THAT_SHOW_COPIES, _FEATURES, _ALIKE = 20, 16, 0.08
# Two classes whose odds changed by more than this were not nearly tied, however large the noise.
_TIED_ODDS = 20
_LABEL_NOISE, _MODEL_ERROR = 0.25, 0.1


class _Change(NamedTuple):
    """Of one image, between the sides. The probabilities are of the classes that either side ranks high."""

    watched: Indices
    probabilities: Floats
    best: tuple[int, int]
    same_top: bool
    error: float
    """The largest change of a log-probability, among those that matter."""
    lead: float
    """Of the top class over the next few, between the sides."""
    margin: float
    """The change of that lead."""
    gain: float
    logit_range: float
    moved: float
    """The probability that went to other classes."""
    features: Floats


def weigh_classes(images: Mapping[ImageId, tuple[Classes, Classes]], comparison: Comparison) -> Weighing:
    measured = {
        key: _measured(first.probabilities, second.probabilities) for key, (first, second) in images.items()
    }
    changes = [each for each in measured.values() if isinstance(each, _Change)]
    whole = np.array([isinstance(each, _Change) for each in measured.values()])
    signatures = np.array([each.features for each in changes]) if whole.all() else np.zeros(1)
    scenes = scenes_of(list(images), comparison.images, signatures if signatures.any() else None, _ALIKE)
    distinct = (scenes == np.arange(len(scenes)))[whole]
    margins, leads = np.array([(each.margin, each.lead) for each in changes]).reshape(-1, 2)[distinct].T
    size = float(np.median(np.abs(margins))) / limits.MEDIAN_LOGIT_NOISE if len(margins) else 0.0
    noise = _random_part(size, margins, leads, comparison.noise)
    # Rounding errors are in proportion to the logits, whose range is the model's and not one image's.
    span = max((each.logit_range for each in changes), default=0)
    least = limits.tolerances_at(max(min(comparison.noise.scale, 1), limits.LEAST_SCALE / 2))
    tolerance = max(
        least.class_floor + least.class_of_range * span, _TAIL * limits.MEDIAN_LOGIT_NOISE * noise
    )
    findings = {
        key: [_finding(each, tolerance, comparison.labels) if isinstance(each, _Change) else each]
        for key, each in measured.items()
    }
    noisy = (size if comparison.noise.may_be_quantised else noise) > limits.QUIET
    weighing = weigh_whole("image", findings, weights_of(scenes), "probabilities", noisy)
    weighing.measures["noise"] = size
    # Noise of no known size excuses any change as a fault, and the loss weighs it. The answer is another all the same.
    overturned = {
        key: [_finding(each, tolerance, comparison.labels, is_overturned=True)]
        for key, each in measured.items()
        if isinstance(each, _Change) and each.error <= tolerance and _is_overturned(each)
    }
    findings |= overturned
    if overturned:
        weighing.notes.append(
            f"Also counted as differing: {count_of(len(overturned), 'image')} whose top class changed within the "
            "noise, though not from a near-tie."
        )
    weighing.faults += _biases(changes, scenes[whole], noise)
    weighing.faults += (
        _changed_answers(changes, weights_of(scenes)[whole], noise, comparison.labels) if noisy else ()
    )
    if not span and changes and all(len(each.watched) > 1 for each in changes):
        weighing.doubts.append("The reference gives every class the same probability. Check its weights.")
    if comparison.wants_loss and changes:
        weighing.credit = _expected_top_1(changes, scenes[whole], comparison.labels)
    return weighing


def _random_part(size: float, margins: Floats, leads: Floats, noise: Noise) -> float:
    """In the unit of `Noise`, and no more than rounding can make."""
    if len(margins) < limits.FEWEST_FOR_NOISE:
        return min(size, _MARGIN * max(noise.scale, 2 * noise.open_ended))
    residual = statistics.residual_noise(margins, leads) / limits.MEDIAN_LOGIT_NOISE
    return min(size, residual, np.inf if noise.open_ended else _MARGIN * noise.scale)


def _biases(changes: list[_Change], scenes: Indices, noise: float) -> Iterator[str]:
    moved = np.array([each.moved for each in changes])
    if not np.sum(moved > limits.UNLIKELY_FLOOR) > limits.UNUSUAL_RATE * len(moved):
        return
    margins, gains = (np.array([getattr(each, name) for each in changes]) for name in ("margin", "gain"))
    part = float(np.interp(noise, [1, limits.QUIET], [limits.ROUNDING_BIAS, limits.CLIPPING_BIAS_OF_SIZES]))
    for values, floor, sentence in (
        (gains, limits.Tolerances.class_gain, lambda gain: f"the logits are scaled by {np.exp(gain):.3g}"),
        (
            margins,
            limits.Tolerances.bias_logit,
            "the top class's lead in the logit changed by {:+.3g}".format,
        ),
    ):
        if (common := statistics.bias(values, scenes, floor, part * statistics.scatter(values))) is not None:
            yield f"On the whole, {sentence(common)}."
            return


def _changed_answers(
    changes: list[_Change], weights: Floats, noise: float, labels: Mapping[int, str]
) -> Iterator[str]:
    """Large noise changes doubtful answers, of any class."""
    answers = np.array([each.best for each in changes])
    changed = answers[:, 0] != answers[:, 1]
    reversals = changed & np.array([each.moved > _SURE for each in changes])
    if statistics.too_many(reversals, weights, min(_REVERSAL_RATE * noise**2, 1)):
        yield f"In {count_of(reversals.sum(), 'image')} a confident answer became another."
    for own in answers.T:
        by_class = Grouping(own, lambda label: class_name(labels, label))
        for name, count, size in islice(statistics.stricken_groups(changed, weights, by_class), 1):
            yield f"In {count} of {count_of(size, 'image')} only one side answers {name}."


def _expected_top_1(changes: list[_Change], scenes: Indices, labels: Mapping[int, str]) -> Credit:
    """An answer is right as often as the reference says that its class is likely."""
    chances = np.array([each.probabilities[0, np.searchsorted(each.watched, each.best)] for each in changes])
    by_class = Grouping(np.array([each.best[0] for each in changes]), lambda label: class_name(labels, label))
    moved = np.array([each.moved for each in changes])
    return Credit(
        "top-1", chances[:, 0], chances[:, 1], scenes, moved, _LABEL_NOISE, _MODEL_ERROR, {"class": by_class}
    )


def _within_steps(sides: Floats) -> Floats:
    """A quantised probability stands for any within half a step, and a zero is no sign of a fault. Take the nearest."""
    half = PROBABILITY_STEP / 2
    return np.array(
        [
            other.clip(own - half, own + half) if is_quantised(own) and not is_quantised(other) else own
            for own, other in (sides, sides[::-1])
        ]
    )


def _measured(first: Floats, second: Floats) -> _Change | Finding:
    if not are_probabilities(first):
        raise SamesightError(f"the reference's {NOT_PROBABILITIES}")
    if len(first) != len(second) or not len(first):
        return Finding(Outcome.DIFFERS, "other_shape", f"{len(first)} classes became {len(second)}")
    if not (np.isfinite(first).all() and np.isfinite(second).all()):
        side = "candidate" if np.isfinite(first).all() else "reference"
        return Finding(Outcome.DIFFERS, "not_finite", f"the {side}'s probabilities are not finite")
    if not are_probabilities(second):
        text = f"the candidate's scores run from {second.min():.3g} to {second.max():.3g}, and are no probabilities"
        return Finding(Outcome.DIFFERS, "other_score", text)
    given = np.array([first, second])
    least = PROBABILITY_STEP / 2 if any(map(is_quantised, given)) else limits.LEAST_PROBABILITY
    sides = _within_steps(given)
    if len(first) == 1:
        # A lone probability is one of two classes.
        given, sides = (np.hstack([each, np.maximum(1 - each, 0)]) for each in (given, sides))
    fine = np.log(np.maximum(sides, least if least > limits.LEAST_PROBABILITY else least**2))
    logs = np.maximum(fine, np.log(least))
    ranked = np.argsort(-given, axis=1, kind="stable")[:, : limits.TOP_CLASSES]
    watched, middle = np.union1d(ranked, np.abs(sides[1] - sides[0]).argmax()), logs.mean(axis=0)
    top, *rivals = watched[np.argsort(-middle[watched], kind="stable")][: limits.TOP_CLASSES]
    # A class under the least probability on both sides shows no change, and would hide the noise.
    rivals = [rival for rival in rivals if middle[rival] > np.log(least)] or rivals[:1]
    if sides.sum(axis=1).min() > 2:
        # Of many labels that hold at once, the best are saturated and show no noise.
        rivals = [np.abs(sides.mean(axis=0) - 0.25).argmin()]
    change, step = logs[1] - logs[0], np.abs(sides[1] - sides[0])
    open_question = (sides.min(axis=0) > 2 * limits.UNLIKELY_FLOOR) & (
        sides.max(axis=0) < 1 - 2 * limits.UNLIKELY_FLOOR
    )
    matters = step > np.where(open_question, limits.SCORE_FLOOR, limits.UNLIKELY_FLOOR)
    return _Change(
        watched,
        given[:, watched],
        (int(ranked[0, 0]), int(ranked[1, 0])),
        set(ranked[0]) == set(ranked[1]) or step.max() == 0,
        float(np.abs(change * matters)[watched].max()),
        float(middle[top] - middle[rivals].mean()),
        float(fine[1, top] - fine[0, top] - np.mean(fine[1, rivals] - fine[0, rivals])),
        _gain(*fine),
        float((fine.max(axis=1) - np.median(fine, axis=1)).mean()),
        float(step.sum() / 2),
        _features(fine),
    )


def _features(logs: Floats) -> Floats:
    """Zeros where there are too few classes."""
    if logs.shape[1] < _CLASSES_THAT_SHOW_COPIES:
        return np.zeros(2 * _FEATURES)
    centred = np.pad(logs - logs.mean(axis=1, keepdims=True), ((0, 0), (0, -logs.shape[1] % _FEATURES)))
    return np.asarray(centred.reshape(2, -1, _FEATURES).sum(axis=1).ravel())


def _gain(reference: Floats, candidate: Floats) -> float:
    """The logarithm of how much wider the candidate's logits spread, over the classes that both sides resolve."""
    seen = np.minimum(reference, candidate) > np.log(limits.LEAST_PROBABILITY / 100)
    spreads = [
        np.linalg.norm(side[seen] - side[seen].mean()) if seen.any() else 0 for side in (reference, candidate)
    ]
    # A nearly even answer has no scale to speak of.
    return float(np.log((spreads[1] + 1e-9) / (spreads[0] + 1e-9))) if max(spreads) > 1 else 0.0


def _is_overturned(change: _Change) -> bool:
    own, other = np.searchsorted(change.watched, change.best)
    first, second = np.maximum(change.probabilities, PROBABILITY_STEP / 2)
    return bool(first[own] * second[other] > _TIED_ODDS * first[other] * second[own])


def _finding(
    change: _Change, tolerance: float, labels: Mapping[int, str], is_overturned: bool = False
) -> Finding:
    first, second = change.probabilities
    best, other_best = change.best
    own, other = np.searchsorted(change.watched, change.best)
    errors = {
        "log_probability": change.error,
        "tolerances": change.error / tolerance,
        "score": float(second[own] - first[own]),
        "margin": change.margin,
        "gain": float(np.expm1(change.gain)),
    }
    name = class_name(labels, best)
    swap = f"{name} ({first[own]:.3f}) became {class_name(labels, other_best)} ({second[other]:.3f})"
    if is_overturned or (change.error > tolerance and best != other_best):
        return Finding(Outcome.DIFFERS, "other_class", swap, best, errors=errors)
    if change.error > tolerance:
        worst = np.abs(second - first).argmax()
        text = f"has a probability of {second[worst]:.3g} in place of {first[worst]:.3g}"
        return Finding(
            Outcome.DIFFERS,
            "other_score",
            f"{class_name(labels, int(change.watched[worst]))} {text}",
            best,
            errors=errors,
        )
    if best != other_best:
        return Finding(
            Outcome.BORDERLINE, "class_tie", f"{swap}: the two were nearly tied", best, errors=errors
        )
    if not change.same_top:
        text = f"a nearly tied class took the last place of the top {limits.TOP_CLASSES}"
        return Finding(Outcome.BORDERLINE, "top_k", text, best, errors=errors)
    return Finding(Outcome.AGREES, label=best, errors=errors)
