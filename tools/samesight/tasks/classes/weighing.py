"""The verdict on classifiers: the top classes and their probabilities."""

from collections.abc import Mapping

import numpy as np

from samesight.base.arrays import Floats
from samesight.core import statistics
from samesight.core import tolerances as limits
from samesight.core.findings import Finding, Outcome, Weighing
from samesight.core.ids import ImageId
from samesight.core.whole_outputs import weigh_whole
from samesight.core.words import class_name
from samesight.tasks.classes.result import PROBABILITY_STEP, Classes, is_quantised


def weigh_classes(
    images: Mapping[ImageId, tuple[Classes, Classes]], *, precision: str, labels: Mapping[int, str]
) -> Weighing:
    tolerances = limits.tolerances_for(precision)
    # Rounding errors are in proportion to the logits, whose range is the model's and not one image's.
    ranges = [_logit_range(reference.probabilities) for reference, _ in images.values()]
    tolerance = tolerances.class_floor + tolerances.class_of_range * max(ranges)
    if precision == "int8":
        images = {key: _within_steps(*pair) for key, pair in images.items()}
    findings = {key: [_finding(*pair, tolerance, labels)] for key, pair in images.items()}
    measured = [finding.errors for [finding] in findings.values() if finding.errors]
    errors = np.array([error["log_probability"] for error in measured]) / tolerance
    weighing = weigh_whole("image", findings, errors, "probabilities")
    margins, gains = (np.array([error[key] for error in measured]) for key in ("margin", "gain"))
    if (change := statistics.bias(margins, tolerance * limits.USUAL / 2)) is not None:
        weighing.faults.append(f"On the whole, the top class's lead in the logit changed by {change:+.3g}.")
    elif (gain := statistics.bias(gains, tolerances.class_gain)) is not None:
        weighing.faults.append(f"On the whole, the logits are scaled by {1 + gain:.3g}.")
    if not any(ranges) and all(len(reference.probabilities) > 1 for reference, _ in images.values()):
        weighing.doubts.append("The reference gives every class the same probability. Check its weights.")
    return weighing


def _within_steps(reference: Classes, candidate: Classes) -> tuple[Classes, Classes]:
    """A quantised probability stands for any within half a step, and a zero is no sign of a fault. Take the nearest."""
    sides = [reference.probabilities, candidate.probabilities]
    for own in (0, 1) if len(sides[0]) == len(sides[1]) and np.isfinite(sides).all() else ():
        if is_quantised(sides[own]):
            sides[own] = sides[1 - own].clip(
                sides[own] - PROBABILITY_STEP / 2, sides[own] + PROBABILITY_STEP / 2
            )
    return Classes(sides[0]), Classes(sides[1])


def _logs(probabilities: Floats) -> Floats:
    # A lone probability is one of two classes.
    both = np.append(probabilities, 1 - probabilities) if len(probabilities) == 1 else probabilities
    return np.log(np.maximum(both, limits.LEAST_PROBABILITY**2))


def _logit_range(probabilities: Floats) -> float:
    logs = _logs(
        np.maximum(probabilities, PROBABILITY_STEP / 2) if is_quantised(probabilities) else probabilities
    )
    return float(logs.max() - np.median(logs)) if len(logs) and np.isfinite(logs).all() else 0.0


def _gain(reference: Floats, candidate: Floats) -> float:
    """How much wider the candidate's log-probabilities spread, over the classes that both sides resolve."""
    seen = np.minimum(reference, candidate) > np.log(limits.LEAST_PROBABILITY / 100)
    spread = np.linalg.norm(reference[seen] - reference[seen].mean()) if seen.any() else 0
    # A nearly even answer has no scale to speak of.
    return float(candidate[seen].std() / reference[seen].std() - 1) if spread > 1 else 0.0


def _finding(reference: Classes, candidate: Classes, tolerance: float, labels: Mapping[int, str]) -> Finding:
    first, second = reference.probabilities, candidate.probabilities
    if len(first) != len(second) or not len(first):
        return Finding(Outcome.DIFFERS, "other_shape", f"{len(first)} classes became {len(second)}")
    if not (np.isfinite(first).all() and np.isfinite(second).all()):
        side = "candidate" if np.isfinite(first).all() else "reference"
        return Finding(Outcome.DIFFERS, "not_finite", f"the {side}'s probabilities are not finite")
    logs = np.maximum([_logs(first), _logs(second)], np.log(limits.LEAST_PROBABILITY))
    ranked = np.argsort(-logs, axis=1, kind="stable")[:, : limits.TOP_CLASSES]
    watched = np.unique(ranked)
    change = logs[1] - logs[0]
    error = float(np.abs(change[watched]).max())
    best, other_best = int(first.argmax()), int(second.argmax())
    errors = {
        "log_probability": error,
        "score": float(second[best] - first[best]),
        "margin": float(change[ranked[0, 0]] - change[ranked[0, 1:]].mean()),
        "gain": _gain(_logs(first), _logs(second)),
    }
    name = class_name(labels, best)
    swap = f"{name} ({first[best]:.3f}) became {class_name(labels, other_best)} ({second[other_best]:.3f})"
    if error > tolerance and best != other_best:
        return Finding(Outcome.DIFFERS, "other_class", swap, best, errors=errors)
    if error > tolerance:
        worst = min(int(watched[np.abs(change[watched]).argmax()]), len(first) - 1)
        text = f"{class_name(labels, worst)} has a probability of {second[worst]:.3g} in place of {first[worst]:.3g}"
        return Finding(Outcome.DIFFERS, "other_score", text, best, errors=errors)
    if best != other_best:
        return Finding(
            Outcome.BORDERLINE, "class_tie", f"{swap}: the two were nearly tied", best, errors=errors
        )
    if set(ranked[0]) != set(ranked[1]):
        text = f"a nearly tied class took the last place of the top {limits.TOP_CLASSES}"
        return Finding(Outcome.BORDERLINE, "top_k", text, best, errors=errors)
    return Finding(Outcome.AGREES, label=best, errors=errors)
