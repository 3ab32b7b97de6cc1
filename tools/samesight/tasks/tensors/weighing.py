"""The verdict on raw tensors, whose meaning is not known."""

from collections.abc import Iterator, Mapping

import numpy as np

from samesight.base.arrays import Array, Floats, Indices
from samesight.core import tolerances as limits
from samesight.core.findings import Finding, Outcome, Weighing
from samesight.core.ids import ImageId
from samesight.core.scenes import scenes_of, weights_of
from samesight.core.statistics import bias, scatter
from samesight.core.task import Comparison
from samesight.core.tolerances import Tolerances
from samesight.core.whole_outputs import weigh_whole
from samesight.tasks.tensors.result import Tensors

# A mean over fewer values than this is mostly their noise.
_LEAST_VALUES = 64
# A tolerance is this many times the median error.
_TAIL = 4
_MOST_COLUMNS = 16


class TensorFinding(Finding):
    name: str
    """Of a tensor that both sides have."""


def weigh_tensors(images: Mapping[ImageId, tuple[Tensors, Tensors]], comparison: Comparison) -> Weighing:
    """They have no metric, and so no loss that could bound the noise: its scale does."""
    scale = comparison.noise.bounded().scale
    tolerances, findings, any_values = limits.tolerances_at(scale), {}, False
    columns: dict[tuple[str, tuple[int, ...]], Floats] = {}
    for key, (reference, candidate) in images.items():
        findings[key] = _findings(reference, candidate, tolerances)
        for name, sums in _column_sums(reference, candidate):
            columns[name, sums.shape] = columns.get((name, sums.shape), 0) + sums
        any_values = any_values or any(map(np.any, reference.arrays.values()))
    scenes = scenes_of(list(images), comparison.images)
    weighing = weigh_whole("tensor", findings, weights_of(scenes), None)
    weighing.measures["noise"] = _TAIL * scale * weighing.measures["median_error"]
    weighing.faults += _biases(findings, scenes, tolerances)
    weighing.faults += [fault for (name, _), sums in columns.items() for fault in _wrong_columns(name, sums)]
    if not any_values:
        weighing.doubts.append("The reference's tensors are empty or all zero. Use other images.")
    return weighing


def _column_sums(reference: Tensors, candidate: Tensors) -> Iterator[tuple[str, Floats]]:
    """For each column of a narrow table: its values, squared errors, squares, fractions and zeros."""
    for name, first in reference.arrays.items():
        second = candidate.arrays.get(name, first[None])
        if first.shape == second.shape and first.ndim > 1 and 1 < first.shape[-1] <= _MOST_COLUMNS:
            with np.errstate(all="ignore"):
                both = np.array([first, second], np.float64).reshape(2, -1, first.shape[-1])
                squares = (both[1] - both[0]) ** 2, (both**2).mean(axis=0)
                parts = np.ones(both.shape[1:]), *squares, (both % 1).any(axis=0), ~both.all(axis=0)
                yield name, np.sum(parts, axis=1)


def _wrong_columns(name: str, sums: Floats) -> Iterator[str]:
    """A column of scores or classes beside one of pixels has too few values in one image to show in its error."""
    count, errors, squares, fractions, zeros = sums
    # A column that a ReLU has nearly silenced has no size to speak of.
    far = (errors > squares / 4) & (2 * zeros < count)
    renumbered = (errors >= count / 2) & (fractions == 0) & fractions.any()
    for column in np.flatnonzero((far | renumbered) & (count >= limits.FEWEST_FOR_NOISE)):
        yield f"Column {column} of {name} has other values."


def _biases(
    findings: Mapping[ImageId, list[Finding]], scenes: Indices, tolerances: Tolerances
) -> Iterator[str]:
    """A gain or an offset that each image's noise could hide, but that they all share."""
    by_name: dict[str, list[tuple[float, ...]]] = {}
    for found, scene in zip(findings.values(), scenes.tolist(), strict=True):
        for finding in found:
            if finding.outcome is Outcome.AGREES and "gain" in finding.errors:
                by_name.setdefault(finding.text, []).append(
                    (scene, finding.errors["gain"], finding.errors["offset"])
                )
    for name, measured in by_name.items():
        own, *columns = np.array(measured).T
        for measure, values in zip(("a gain", "an offset"), columns, strict=True):
            bar = max(tolerances.tensor_bias, limits.ROUNDING_BIAS * scatter(values))
            if (common := bias(values, own.astype(np.int64), tolerances.tensor_bias, bar)) is not None:
                yield f"On the whole, {name} has {measure} of {common:+.2%}."


def named_alike(first: Mapping[str, Array], second: Mapping[str, Array]) -> Mapping[str, Array]:
    """The second's, under the first's names. Converters rename outputs, but keep their order."""
    renamed = len(first) == len(second) and first.keys() != second.keys()
    return dict(zip(first, second.values(), strict=True)) if renamed else second


def _findings(reference: Tensors, candidate: Tensors, tolerances: Tolerances) -> list[Finding]:
    first, second = reference.arrays, named_alike(reference.arrays, candidate.arrays)
    shared = []
    for name in (name for name in first if name in second):
        shared.append(TensorFinding(*_finding(name, first[name], second[name], tolerances)))
        shared[-1].name = name
    return [
        *shared,
        *(Finding(Outcome.DIFFERS, "missing", f"{name} is missing") for name in first if name not in second),
        *(Finding(Outcome.DIFFERS, "extra", f"{name} is extra") for name in second if name not in first),
    ]


def _finding(name: str, reference: Array, candidate: Array, tolerances: Tolerances) -> Finding:
    if reference.shape != candidate.shape:
        return Finding(
            Outcome.DIFFERS, "other_shape", f"{name} is {candidate.shape} in place of {reference.shape}"
        )
    if "f" not in (reference.dtype.kind, candidate.dtype.kind):
        changed = np.count_nonzero(reference != candidate)
        if changed:
            return Finding(Outcome.DIFFERS, "other_values", f"{changed:,} of {name}'s whole numbers changed")
        return Finding(Outcome.AGREES, text=name, errors={"relative": 0.0, "tolerances": 0.0})
    first, second = reference.astype(np.float64), candidate.astype(np.float64)
    # An infinity on both sides is a mask. NaN is never an answer.
    usable = np.isfinite(first) & np.isfinite(second)
    if (first[~usable] != second[~usable]).any():
        return Finding(
            Outcome.DIFFERS, "not_finite", f"{name} has {np.sum(~usable):,} values that are not finite"
        )
    first, second = np.where(usable, first, 0), np.where(usable, second, 0)
    # Scaled, so that no square overflows.
    peak = max(np.abs(first).max(initial=0), np.abs(second).max(initial=0)) or 1.0
    # Errors are measured against the mean of the sides, so that neither is special.
    first, second = first / peak, second / peak
    first, error, magnitude = (first + second) / 2, second - first, (np.abs(first) + np.abs(second)) / 2
    if not error.any():
        return Finding(Outcome.AGREES, text=name, errors={"relative": 0.0, "tolerances": 0.0})
    size = max(float(_rms(magnitude)), 1e-12)
    relative = float(_rms(error)) / size
    # Kurtosis is 3 for normal values, and 3 / p where only a share p of them is not zero.
    sparsity = np.clip(_rms(np.square(magnitude / size)) / np.sqrt(3), 1, limits.MOST_SPARSITY)
    symptoms = {f"differs by {relative:.2%} of its size": relative / (tolerances.tensor_error * sparsity)}
    errors = {"relative": relative}
    if first.size >= _LEAST_VALUES:
        gain, offset = (
            float(_rms(first + error / 2) - _rms(first - error / 2)) / size,
            float(error.mean()) / size,
        )
        errors |= {"gain": gain, "offset": offset}
        slack = tolerances.tensor_bias + limits.GAIN_OF_NOISE * _noise(first, error) / size
        symptoms[f"is scaled by {(2 + gain) / max(2 - gain, 1e-12):.4g}"] = abs(gain) / slack
        symptoms[f"is offset by {error.mean() * peak:.3g}"] = abs(offset) / slack
    symptoms |= _local_symptoms(magnitude, error, size, tolerances)
    text, worst = max(symptoms.items(), key=lambda symptom: symptom[1])
    errors["tolerances"] = float(worst)
    if worst > 1:
        return Finding(Outcome.DIFFERS, "other_values", f"{name} {text}", errors=errors)
    return Finding(Outcome.AGREES, text=name, errors=errors)


def _noise(reference: Floats, error: Floats) -> float:
    """The root mean square of the error that no gain and offset explain."""
    signal, rest = reference - reference.mean(), error - error.mean()
    return float(_rms(rest - signal * np.mean(rest * signal) / (signal.var() or 1)))


def _local_symptoms(
    magnitude: Floats, error: Floats, size: float, tolerances: Tolerances
) -> dict[str, float]:
    """Faults in a few values, or in a channel of small ones, which the mean over a large tensor hides."""
    symptoms = {}
    relative = np.abs(error) / (magnitude + size)
    usual = np.quantile(relative[magnitude != 0], 0.75) if magnitude.any() else 0.0
    spike = tuple(map(int, np.unravel_index(relative.argmax(), relative.shape)))
    symptoms[f"stands out at {spike}"] = relative.max() / max(
        limits.TENSOR_SPIKE * usual, tolerances.tensor_error
    )
    for axis, length in enumerate(magnitude.shape):
        if length > 1 and magnitude.size >= _LEAST_VALUES * length:
            others = tuple(other for other in range(magnitude.ndim) if other != axis)
            # A channel that a ReLU has nearly silenced has no size to speak of.
            lively = np.mean(magnitude != 0, axis=others) > 0.9
            ratios = np.where(lively, _rms(error, others) / np.maximum(_rms(magnitude, others), 1e-12), 0)
            symptoms[f"has other values at index {ratios.argmax()} of axis {axis}"] = 2 * ratios.max()
    return symptoms


def _rms(values: Floats, axes: tuple[int, ...] | None = None) -> Floats:
    return np.asarray(np.sqrt(np.mean(np.square(values), axis=axes)))
