"""The verdict on embeddings. A vector's shift is measured by how far apart different images lie."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from samesight.base.arrays import Array, Floats, Indices
from samesight.core import statistics
from samesight.core import tolerances as limits
from samesight.core.findings import Finding, Outcome, Weighing
from samesight.core.ids import ImageId
from samesight.core.loss import Credit
from samesight.core.noise import Noise
from samesight.core.scenes import scenes_of, weights_of
from samesight.core.task import Comparison
from samesight.core.whole_outputs import weigh_whole
from samesight.core.words import count_of
from samesight.tasks.embeddings.neighbours import Neighbourhood, neighbourhood, searched
from samesight.tasks.embeddings.result import Embedding, directions, is_unit, length_of

# The median shift at a noise of 1.
_UNIT = 0.01
_MARGIN = 2
# Rounding is in proportion to a vector's length, however close together the images lie.
_LEAST_SPREAD = 0.2
# A vector that moves this part of the way to an unrelated image's no longer stands for its own.
_MOST_SHIFT = 0.7
# A dimension whose error has this part of its variance is unrelated. Such ones may hold this part of the whole error.
_UNRELATED, _MOST_UNRELATED, _OWN_ROUNDING = 0.8, 0.25, 0.05
_FEATURES, _ALIKE = 16, 0.01
_FEWEST_FOR_NEIGHBOURS = 4
_LABEL_NOISE, _MODEL_ERROR = 0.6, 0.4


class WithNeighbours(Finding):
    neighbours: Mapping[ImageId, Floats]
    """The images that either side finds nearest, each with its cosine on both."""


class _Changes(NamedTuple):
    """Of the images whose two vectors can be compared."""

    keys: list[ImageId]
    chords: Floats
    """The distance between the two directions."""
    lengths: Floats
    """(N, 2)"""
    features: Floats
    poolings: set[str]


def weigh_embeddings(
    images: Mapping[ImageId, tuple[Embedding, Embedding]], comparison: Comparison
) -> Weighing:
    changes, broken = _measured(images)
    keys = changes.keys
    findings = {key: [finding] for key, finding in broken.items()}
    if not keys:
        return weigh_whole("image", findings, np.ones(len(broken)), None)
    has_thumbnails = all(getattr(comparison.images.get(key), "thumbnail", None) is not None for key in keys)
    scenes = scenes_of(keys, comparison.images, None if has_thumbnails else changes.features, _ALIKE)
    distinct = np.unique(scenes)
    sample = distinct[searched(len(distinct))]
    sides = np.stack([_directions(images[keys[row]]) for row in sample], axis=1)
    shifts = changes.chords / _spread(sides)
    size = float(np.median(shifts[distinct])) / _UNIT
    noise = min(size, np.inf if comparison.noise.open_ended else _MARGIN * comparison.noise.scale)
    least = max(min(comparison.noise.scale, 1), limits.LEAST_SCALE)
    tolerance = min(limits.Tolerances.tensor_error * max(noise, least), _MOST_SHIFT)
    normalised = [is_unit(lengths) for lengths in changes.lengths.T]
    growth = np.log((changes.lengths[:, 1] + 1e-30) / (changes.lengths[:, 0] + 1e-30)) * (not any(normalised))
    for key, *errors in zip(keys, changes.chords.tolist(), shifts.tolist(), growth.tolist(), strict=True):
        findings[key] = [
            _finding(*errors, tolerance=tolerance, steady=limits.Tolerances.tensor_error * least)
        ]
    near = None
    if len(sample) >= _FEWEST_FOR_NEIGHBOURS:
        near = neighbourhood(sides, comparison.min_score)
        findings |= _with_neighbours(findings, [keys[row] for row in sample], near)
    weights = np.append(np.ones(len(broken)), weights_of(scenes))
    weighing = weigh_whole("image", findings, weights, "embeddings", noise > limits.QUIET)
    weighing.findings = {key: findings[key] for key in images}
    cosines = 1 - changes.chords**2 / 2
    weighing.measures |= {"noise": size, "median_cosine": float(np.median(cosines))}
    weighing.measures["least_cosine"] = float(cosines.min())
    weighing.faults += _common_gain(growth, scenes, noise)
    weighing.faults += () if size < limits.LEAST_SCALE else _unrelated_dimensions(sides)
    weighing.doubts += _doubts(changes, size, comparison.noise, near is not None)
    weighing.notes += _notes(changes, cosines, normalised)
    if near:
        weighing.notes += _neighbour_notes(near, len(distinct), comparison.min_score)
        weighing.measures["neighbours_kept"] = float(np.mean(near.nearest[0, :, 0] == near.nearest[1, :, 0]))
        weighing.credit = _expected_recall(near, shifts[sample]) if comparison.wants_loss else None
    return weighing


def _directions(pair: tuple[Embedding, Embedding]) -> Array:
    return directions(np.array([each.vector for each in pair])).astype(np.float32)


def _measured(
    images: Mapping[ImageId, tuple[Embedding, Embedding]],
) -> tuple[_Changes, dict[ImageId, Finding]]:
    keys, rows, broken, poolings, width = [], [], {}, set(), 0
    for key, (first, second) in images.items():
        width = width or len(first.vector)
        if {len(first.vector), len(second.vector)} != {width}:
            other = len(second.vector) if len(second.vector) != width else len(first.vector)
            broken[key] = Finding(Outcome.DIFFERS, "other_shape", f"{width} dimensions became {other}")
        elif not np.isfinite([first.vector, second.vector]).all():
            side = "candidate" if np.isfinite(first.vector).all() else "reference"
            broken[key] = Finding(Outcome.DIFFERS, "not_finite", f"the {side}'s embedding is not finite")
        else:
            own, theirs = _directions((first, second))
            features = np.bincount(np.arange(width) % _FEATURES, (own + theirs) * _signs(width), _FEATURES)
            lengths = length_of(first.vector), length_of(second.vector)
            keys.append(key)
            rows.append(np.concatenate([[length_of(theirs - own), *lengths], features]))
            poolings |= {first.pooling, second.pooling}
    table = np.array(rows).reshape(-1, 3 + _FEATURES)
    return _Changes(keys, table[:, 0], table[:, 1:3], table[:, 3:], poolings - {""}), broken


def _signs(width: int) -> Array:
    """Sums of values that are all positive would be alike for any two images."""
    return np.asarray(1 - 2 * (np.arange(width) // _FEATURES % 2))


def _spread(sides: Array) -> float:
    """The root mean square distance between two images, on the side where that is larger."""
    if sides.shape[1] < 2:
        return 1.0
    return max(_LEAST_SPREAD, *(math.sqrt(2 * side.var(axis=0, ddof=1).sum()) for side in sides))


def _finding(chord: float, shift: float, growth: float, *, tolerance: float, steady: float) -> Finding:
    """steady: the most that a length changes by itself. Noise that changes it more turns the vector as far."""
    errors = {"cosine_distance": chord**2 / 2, "shift": shift}
    is_stretched = abs(growth) > steady + chord
    # With no size in tolerances, it is never excused as a slight outlier.
    if shift <= _MOST_SHIFT and not is_stretched:
        errors["tolerances"] = shift / tolerance
    text = f"the cosine is {_cosine(1 - chord**2 / 2)}"
    if shift > tolerance:
        text += f", a shift of {shift:.1%} of the distance between two images"
    elif is_stretched:
        text += f", but the vector is {math.exp(growth):.3g} times as long"
    else:
        return Finding(Outcome.AGREES, text=text, errors=errors)
    return Finding(Outcome.DIFFERS, "other_values", text, errors=errors)


def _cosine(value: float) -> str:
    return f"{value:.6f}" if value > 0.999 else f"{value:.4f}"


def _with_neighbours(
    findings: Mapping[ImageId, list[Finding]], keys: Sequence[ImageId], near: Neighbourhood
) -> dict[ImageId, list[Finding]]:
    """Vectors that moved within their tolerance can only exchange neighbours that lay that close to a tie."""
    found: dict[ImageId, list[Finding]] = {}
    for row, key in enumerate(keys):
        [finding] = findings[key]
        rows, cosines = near.nearest[:, row].ravel().tolist(), near.cosines[:, :, row].reshape(2, -1).T
        own, other = near.nearest[:, row, 0]
        if own != other:
            text = f"{finding.text}, and the nearest image is {keys[other]} in place of {keys[own]}"
            finding = finding._replace(text=text)
            if finding.outcome is Outcome.AGREES:
                finding = finding._replace(outcome=Outcome.BORDERLINE, difference="neighbour_tie")
        shown = WithNeighbours(*finding)
        shown.neighbours = {keys[index]: both for index, both in zip(rows, cosines, strict=True)}
        found[key] = [shown]
    return found


def _common_gain(growth: Floats, scenes: Indices, noise: float) -> Iterator[str]:
    bar = limits.GAIN_OF_NOISE * noise * _UNIT
    if (common := statistics.bias(growth, scenes, limits.Tolerances.class_gain, bar)) is not None:
        yield f"On the whole, the vectors are {math.exp(common):.3g} times as long."


def _unrelated_dimensions(sides: Array) -> Iterator[str]:
    """Rounding spreads over all the dimensions. A few that are lost or misplaced would pass for more of it."""
    if sides.shape[1] < limits.FEWEST_FOR_NOISE:
        return
    errors = (sides[1] - sides[0]).var(axis=0)
    # A dimension that is the same for every image varies only by its own rounding.
    own = np.maximum(_UNRELATED * sides.var(axis=1), np.square(_OWN_ROUNDING * sides.mean(axis=1)))
    unrelated = errors > own.max(axis=0)
    if errors[unrelated].sum() > max(_MOST_UNRELATED, 2 * unrelated.mean()) * errors.sum():
        yield f"In {unrelated.sum():,} of {count_of(len(errors), 'dimension')}, the sides' values are unrelated."


def _doubts(changes: _Changes, size: float, noise: Noise, has_neighbours: bool) -> Iterator[str]:
    if not changes.lengths.any():
        yield "Every embedding is zero. Check the weights and the input."
    elif noise.is_unstated and size > _MARGIN * Noise.stated("int8").scale:
        yield (
            f"The embeddings move by {size * _UNIT:.0%} of the distance between two images, as both int8 and a "
            "wrong input can make them. Give --precision, or run `check` with the model."
        )
    elif noise.may_be_quantised and size > limits.QUIET and not has_neighbours:
        yield f"Under this much noise only neighbours show the loss. Give {_FEWEST_FOR_NEIGHBOURS} distinct images."


def _notes(changes: _Changes, cosines: Floats, normalised: Sequence[bool]) -> Iterator[str]:
    median, least = _cosine(float(np.median(cosines))), _cosine(cosines.min())
    yield f"The cosine between the sides is {median} in the median, and {least} at least."
    if sum(normalised) == 1:
        yield (
            f"Only the {'reference' if normalised[0] else 'candidate'}'s vectors are L2-normalised. That keeps "
            "cosines, and changes dot products and Euclidean distances, which were not compared."
        )
    if poolings := " or ".join(sorted(changes.poolings)):
        yield f"The embedding was taken to be {poolings}. --decoder tensors compares all of that output."


def _neighbour_notes(near: Neighbourhood, distinct: int, threshold: float) -> Iterator[str]:
    own, other = near.nearest[:, :, 0]
    scope = "a sample of " * (distinct > len(own)) + count_of(len(own), "distinct image")
    yield f"Among {scope}, {np.sum(own == other):,} keep their nearest neighbour."
    both, lost, gained = near.above
    pairs = f"{count_of(both + lost, 'pair')} with a cosine of {threshold:g} or more (--min-score)"
    if lost or gained:
        yield (
            f"Of {pairs}, {lost:,} fell below it, and {gained:,} others rose above it. "
            f"All of these lie within {near.farthest_crossing:.2g} of it."
        )
    elif both:
        yield f"Both sides have the same {pairs}."


def _expected_recall(near: Neighbourhood, shifts: Floats) -> Credit:
    """A neighbour is the likelier a match, the more the reference's cosine with it exceeds that with any image."""
    before, after = (near.cosines[0, :, :, 0] - near.usual[0]).clip(0)
    # Neighbours that all stayed here may not among other images.
    at_stake = before * np.maximum(near.nearest[0, :, 0] != near.nearest[1, :, 0], shifts.clip(max=1) ** 2)
    return Credit("recall@1", before, after, np.arange(len(before)), at_stake, _LABEL_NOISE, _MODEL_ERROR)
