"""The verdict on text recognisers: a character near a tie may change, and a confident one may not."""

import zlib
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from samesight.base.arrays import Floats, Indices
from samesight.base.errors import SamesightError
from samesight.core import statistics
from samesight.core import tolerances as limits
from samesight.core.findings import Finding, Outcome, Weighing
from samesight.core.fixes import SIDE_NAMES
from samesight.core.ids import ImageId
from samesight.core.loss import Credit
from samesight.core.noise import Noise
from samesight.core.scenes import scenes_of, weights_of
from samesight.core.statistics import Grouping
from samesight.core.task import Comparison
from samesight.core.whole_outputs import weigh_whole
from samesight.core.words import count_of
from samesight.tasks.text.alignment import Step, align, comparable
from samesight.tasks.text.result import Text

# Beyond this a probability in bf16 or in 8 bits shows no more, and at the second it is sure under any noise.
_SUREST, _SURE = 0.995, 0.95
# A line's worst character stays within this many times the median error: an unclear one has many readings.
_TAIL = 30
_MARGIN = 2
_FEATURES, _ALIKE = 32, 0.1
# No noise changes most of a line, with this many characters of which neither side is in doubt.
_FEWEST_REWRITTEN = 4
_LONGEST_QUOTE = 80
_LABEL_NOISE, _MODEL_ERROR = 0.1, 0.25


class _Line(NamedTuple):
    """What changed in one line."""

    words: str
    characters: tuple[Sequence[str], Sequence[str]]
    changed: tuple[list[bool], list[bool]]
    """For each side's characters."""
    sureness: Floats
    """(changes, 2): each side's probability for its own reading. NaN where it has no scores."""
    scores: Floats
    """(characters away from any change, 2). Empty unless both sides have scores."""
    expected: float
    """How many of the reference's characters are likely right."""
    scored: bool

    @property
    def is_rewritten(self) -> bool:
        """A side with no scores counts as sure."""
        sure = int(np.count_nonzero(~(self.sureness < _SURE).any(axis=1)))
        return sure >= _FEWEST_REWRITTEN and 2 * len(self.sureness) > max(map(len, self.characters))


def weigh_text(images: Mapping[ImageId, tuple[Text, Text]], comparison: Comparison) -> Weighing:
    broken, lines, by_class = {}, {}, False
    for key, (first, second) in images.items():
        if first.is_finite and second.is_finite:
            by_class = by_class or first.lacks_dictionary or second.lacks_dictionary
            lines[key] = _measured(*comparable(first, second))
        else:
            side = "candidate" if first.is_finite else "reference"
            broken[key] = Finding(Outcome.DIFFERS, "not_finite", f"the {side}'s scores are not finite")
    listed = list(lines.values())
    scenes = scenes_of(
        list(lines), comparison.images, np.reshape([*map(_features, listed)], (-1, _FEATURES)), _ALIKE
    )
    weights = weights_of(scenes)
    size, noise = _noise(listed, scenes, comparison.noise)
    tolerance = (
        _TAIL * limits.MEDIAN_LOGIT_NOISE * max(noise, min(comparison.noise.scale, 1), limits.LEAST_SCALE)
    )
    findings = {key: [_finding(line, tolerance)] for key, line in lines.items()}
    findings |= {key: [finding] for key, finding in broken.items()}
    noisy = noise > limits.QUIET
    weighing = weigh_whole("image", findings, np.append(weights, [1.0] * len(broken)), "scores", noisy)
    weighing.findings = {key: findings[key] for key in images}
    weighing.measures["noise"] = size
    if by_class:
        weighing.notes.append(
            "Without a dictionary, the classes were compared. Give --dictionary to see the text."
        )
    if not any(any(line.characters) for line in listed):
        weighing.doubts.append(
            "Neither side reads any text. Give images of one line each, and check the input."
        )
        return weighing
    weighing.doubts += (
        f"The {name} reads no text in any image. Check its input."
        for index, name in enumerate(SIDE_NAMES)
        if not any(line.characters[index] for line in listed)
    )
    weighing.faults += _biases(listed, scenes, noise)
    weighing.faults += _confident_changes(listed, weights) if noisy else ()
    weighing.faults += [*_confined_changes(listed, weights)] or _changed_ends(listed, weights)
    _weigh_unscored(weighing, listed, weights, comparison.noise)
    _add_error_rate(weighing, listed)
    if comparison.wants_loss:
        weighing.credit = _expected_accuracy(listed, scenes)
    return weighing


def quoted(line: Text) -> str:
    return f'"{line.text[:_LONGEST_QUOTE]}{"…" * (len(line.text) > _LONGEST_QUOTE)}"'


def _measured(first: Text, second: Text) -> _Line:
    if len(first) and len(second) and first.lacks_dictionary != second.lacks_dictionary:
        raise SamesightError("one side has text, and the other only the model's classes. Give --dictionary.")
    steps = align(first.characters, second.characters)
    changes = [step for step in steps if step.changed]
    # A tie also shows in the scores of the characters beside it.
    calm = [
        step[:2]
        for at, step in enumerate(steps)
        if not any(s.changed for s in steps[max(at - 1, 0) : at + 2])
    ]
    kept = np.array(calm, np.intp).reshape(-1, 2)
    scores = np.empty((0, 2))
    if first.scores is not None and second.scores is not None:
        scores = np.column_stack([first.scores[kept[:, 0]], second.scores[kept[:, 1]]])
    return _Line(
        f"{quoted(first)} became {quoted(second)}" if changes else quoted(first),
        (first.characters, second.characters),
        ([s.changed for s in steps if s.in_reference], [s.changed for s in steps if s.in_candidate]),
        np.array([_sureness(first, second, step) for step in changes]).reshape(-1, 2),
        scores,
        len(first) if first.scores is None else float(first.scores.sum()),
        first.scores is not None or second.scores is not None,
    )


def _sureness(first: Text, second: Text, step: Step) -> list[float]:
    taken = first.characters[step.reference] if step.in_reference else second.characters[step.candidate]
    return [
        _score(line, index) if has_it else _gap(line, index, taken)
        for line, index, has_it in (
            (first, step.reference, step.in_reference),
            (second, step.candidate, step.in_candidate),
        )
    ]


def _score(line: Text, index: int) -> float:
    return (
        np.nan if line.scores is None else float(line.scores[_run(line, index, line.characters[index])].min())
    )


def _gap(line: Text, index: int, character: str) -> float:
    run = _run(line, index, character)
    return np.nan if line.gaps is None else float(line.gaps[run.start : run.stop + 1].min())


def _run(line: Text, index: int, character: str) -> slice:
    """The repeats of a character around a place. The text does not show which of them came or went."""
    start = end = index
    while start and line.characters[start - 1] == character:
        start -= 1
    while end < len(line) and line.characters[end] == character:
        end += 1
    return slice(start, end)


def _features(line: _Line) -> Floats:
    """Counts of pairs of characters, which are alike only for nearly the same text."""
    every = (pair for own in line.characters for pair in pairwise(["", *own, ""]))
    pairs = [zlib.crc32(ascii(pair).encode()) % _FEATURES for pair in every]
    return np.bincount(pairs, minlength=_FEATURES).astype(np.float64)


def _log_odds(probabilities: Floats) -> Floats:
    return statistics.logit(probabilities.clip(1 - _SUREST, _SUREST))


def _score_changes(lines: list[_Line], scenes: Indices) -> tuple[Floats, Indices]:
    """In log-odds and with their scenes, for the characters that stay and whose scores have room to change."""
    scores = np.vstack([np.empty((0, 2)), *(line.scores for line in lines)])
    is_open = scores.min(axis=1) < _SUREST
    odds = _log_odds(scores[is_open])
    return odds[:, 1] - odds[:, 0], np.repeat(scenes, [len(line.scores) for line in lines])[is_open]


def _noise(lines: list[_Line], scenes: Indices, noise: Noise) -> tuple[float, float]:
    """The size of the scores' changes, and the part of it that rounding can make, in the unit of `Noise`."""
    changes, _ = _score_changes(lines, scenes)
    size = float(np.median(np.abs(changes))) / limits.MEDIAN_LOGIT_NOISE if len(changes) else 0.0
    if len(changes) < limits.FEWEST_FOR_NOISE:
        return size, max(noise.scale, Noise.stated("int8").scale * noise.open_ended)
    return size, min(size, np.inf if noise.open_ended else _MARGIN * noise.scale)


def _finding(line: _Line, tolerance: float) -> Finding:
    # To change a character, noise must take one side's lead away, and give the other its own.
    reversal = float(np.nansum(_log_odds(line.sureness).clip(0), axis=1).max(initial=0))
    matters = np.ptp(line.scores, axis=1) > limits.UNLIKELY_FLOOR
    drifts = np.ptp(_log_odds(line.scores), axis=1) * matters
    error = max(reversal, float(drifts.max(initial=0)))
    errors = {
        "character_error_rate": len(line.sureness) / max(len(line.characters[0]), 1),
        "log_odds": error,
        "tolerances": error / tolerance,
    }
    if line.scored and line.is_rewritten:
        # With no size in tolerances, it is never excused as a slight outlier.
        del errors["tolerances"]
    if reversal > tolerance or "tolerances" not in errors:
        return Finding(Outcome.DIFFERS, "misread", line.words, errors=errors)
    if error > tolerance:
        before, after = line.scores[drifts.argmax()]
        text = f"{line.words}, where a character has a probability of {after:.3g} in place of {before:.3g}"
        return Finding(Outcome.DIFFERS, "other_score", text, errors=errors)
    if len(line.sureness):
        reason = "the noise can do that" if line.scored else "no scores show whether that was a tie"
        return Finding(Outcome.BORDERLINE, "character_tie", f"{line.words}: {reason}", errors=errors)
    return Finding(Outcome.AGREES, text=line.words, errors=errors)


def _biases(lines: list[_Line], scenes: Indices, noise: float) -> Iterator[str]:
    steps = np.concatenate([np.ptp(line.scores, axis=1) for line in lines])
    if not np.sum(steps > limits.UNLIKELY_FLOOR) > limits.UNUSUAL_RATE * len(steps):
        return
    changes, own = _score_changes(lines, scenes)
    part = float(np.interp(noise, [1, limits.QUIET], [limits.ROUNDING_BIAS, limits.CLIPPING_BIAS_OF_SCORES]))
    common = statistics.bias(changes, own, limits.Tolerances.bias_logit, part * statistics.scatter(changes))
    if common is not None:
        yield f"On the whole, the characters' log-odds changed by {common:+.3g}."


def _confident_changes(lines: list[_Line], weights: Floats) -> Iterator[str]:
    """Large noise makes a side unsure before it makes it wrong."""
    reversals = np.array([(line.sureness > _SURE).all(axis=1).any() for line in lines])
    if statistics.too_many(reversals, weights, limits.OUTLIER_RATE):
        yield f"In {count_of(reversals.sum(), 'line')} a character changed of which both sides are sure."


def _confined_changes(lines: list[_Line], weights: Floats) -> Iterator[str]:
    """One character that mostly changes, and the others do not."""
    for side, name in enumerate(SIDE_NAMES):
        shares: dict[tuple[int, str], list[bool]] = {}
        for index, line in enumerate(lines):
            for character, changed in zip(line.characters[side], line.changed[side], strict=True):
                shares.setdefault((index, character), []).append(changed)
        if not shares:
            continue
        alphabet = {character: 0 for _, character in shares}
        numbers = {character: number for number, character in enumerate(alphabet)}
        grouping = Grouping(np.array([numbers[each] for _, each in shares]), list(alphabet).__getitem__)
        events = np.array([all(changed) for changed in shares.values()])
        stricken = statistics.stricken_groups(events, weights[[index for index, _ in shares]], grouping)
        mostly = (each for each in stricken if each[1] > limits.CONFIDENT_SCORE * each[2])
        for character, count, size in islice(mostly, 1):
            where = f"{count} of the {count_of(size, 'line')} in which the {name} reads"
            yield f'In {where} "{character}", the other side does not.'


def _changed_ends(lines: list[_Line], weights: Floats) -> Iterator[str]:
    for end, name in ((0, "first"), (-1, "last")):
        changed = np.array([any(own[end] for own in line.changed if own) for line in lines])
        if 2 * weights[changed].sum() > weights.sum() and statistics.too_many(
            changed, weights, limits.TIE_RATE
        ):
            yield f"The {name} character changed in {changed.sum():,} of {count_of(len(lines), 'line')}."
            return


def _weigh_unscored(weighing: Weighing, lines: list[_Line], weights: Floats, noise: Noise) -> None:
    changed = np.array([len(line.sureness) > 0 and not line.scored for line in lines])
    if not changed.any():
        return
    words = f"{count_of(changed.sum(), 'line')} changed, and neither side has scores that could show a tie."
    is_plain = 2 * weights[changed].sum() > weights.sum() or any(line.is_rewritten for line in lines)
    if not noise.open_ended and statistics.too_many(changed, weights, limits.TIE_RATE * min(noise.scale, 2)):
        weighing.faults.append(f"{words} That is more than {noise.precision} does.")
    elif noise.may_be_quantised and not is_plain:
        weighing.notes.append(words)
    else:
        weighing.doubts.append(f"{words} Record a side with `samesight run`.")


def _add_error_rate(weighing: Weighing, lines: list[_Line]) -> None:
    changes = np.array([len(line.sureness) for line in lines])
    characters = sum(len(line.characters[0]) for line in lines)
    rate = float(changes.sum() / max(characters, 1))
    weighing.measures |= {"character_error_rate": rate, "changed_lines": int(np.count_nonzero(changes))}
    weighing.notes.append(
        f"The text changed in {np.count_nonzero(changes):,} of {count_of(len(lines), 'line')}: "
        f"a character error rate of {rate:.2%} against the reference's {count_of(characters, 'character')}."
        if changes.any()
        else "The text is the same in every line."
    )


def _expected_accuracy(lines: list[_Line], scenes: Indices) -> Credit:
    """A reading is right as often as the reference says, and the candidate's has the rest of that chance."""
    before = np.array([line.expected for line in lines])
    costs = np.array([(2 * np.nan_to_num(line.sureness[:, 0], nan=1) - 1).clip(0).sum() for line in lines])
    at_stake = np.minimum([len(line.sureness) for line in lines], before)
    return Credit(
        "character accuracy", before, (before - costs).clip(0), scenes, at_stake, _LABEL_NOISE, _MODEL_ERROR
    )
