"""Faults in the code that turns a recogniser's classes into text."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

import numpy as np

from samesight.core.fixes import CANDIDATE, REFERENCE, TIGHT, Case, Causes, Fix, Pairs, applied, on_side
from samesight.tasks.text.alignment import comparable
from samesight.tasks.text.result import Text

_MOST_STEPS = 3
# A table with an entry for each character would fit any lines, so its entries must recur this often.
_LEAST_REPEATS = 3
_FEWEST_LINES = 3


class TextCauses(Causes):
    def propose(self, case: Case, pairs: Pairs) -> Iterator[list[Fix]]:
        fixes: list[Fix] = []
        for _ in range(_MOST_STEPS):
            lines = applied(fixes, pairs)
            options = {_length_error(applied([fix], lines)): fix for fix in reversed([*_of_lengths(lines)])}
            if not min(options, default=np.inf) < (1 - TIGHT) * _length_error(lines):
                break
            fixes.append(options[min(options)])
        fixes += _of_characters(applied(fixes, pairs))
        yield [*fixes, *_cut_short(applied(fixes, pairs))]
        yield list(_cut_short(pairs))

    def certain(self, pairs: Pairs) -> list[Fix]:
        """Noise changes as many characters, but not all in one way."""
        before = _changed_lines(pairs)
        fixes = _of_lengths(pairs) if before >= _FEWEST_LINES else ()
        return [fix for fix in fixes if _changed_lines(applied([fix], pairs)) <= TIGHT * before]


def _changed_lines(pairs: Pairs) -> int:
    return sum(
        first.characters != second.characters for first, second in (comparable(*x) for x in pairs.values())
    )


def _taken(line: Text, rows: Sequence[int]) -> Text:
    kept = np.array(rows, np.intp)
    return Text(
        [line.characters[row] for row in rows],
        None if line.scores is None else line.scores[kept],
        None if line.gaps is None else line.gaps[np.append(kept, len(line))],
        None if line.classes is None else line.classes[kept],
    )


def _without(character: str) -> Callable[[Any, Text], Text]:
    return lambda _, line: _taken(line, [row for row, own in enumerate(line.characters) if own != character])


def _squeezed(line: Text) -> Text:
    """Each run of a character as its surest."""
    runs = groupby(range(len(line)), key=line.characters.__getitem__)
    return _taken(
        line, [max(run, key=lambda row: 0 if line.scores is None else line.scores[row]) for _, run in runs]
    )


def _without_repeats(_: Any, pair: tuple[Text, Text]) -> tuple[Text, Text]:
    """A decoder that merges otherwise also scores otherwise."""
    candidate = _squeezed(pair[CANDIDATE])
    return _squeezed(pair[REFERENCE]), Text(candidate.characters, classes=candidate.classes)


def _length_error(pairs: Pairs) -> int:
    return sum(abs(len(first) - len(second)) for first, second in pairs.values())


def _counts(pairs: Pairs, side: int) -> Counter[str]:
    return Counter(character for pair in pairs.values() for character in pair[side].characters)


def _of_lengths(pairs: Pairs) -> Iterator[Fix]:
    """Faults that add characters or drop them. Where two fit alike, the first is named."""
    own, other = _counts(pairs, REFERENCE), _counts(pairs, CANDIDATE)
    doubled = sum(len(second) - len(_squeezed(second)) for _, second in pairs.values())
    if own[" "] and not other[" "]:
        yield Fix(
            "spaces_lost", "The candidate writes no spaces.", on_side(REFERENCE, _without(" ")), tight=True
        )
    if other.total() > own.total():
        [(common, count)] = other.most_common(1)
        if count >= len(pairs) and own[common] < TIGHT * count:
            text = f'The candidate writes the blank as "{common}": it takes another class for the blank.'
            yield Fix(
                "ctc_blank", text, on_side(CANDIDATE, _without(common)), {"written": common}, tight=True
            )
        text = "The candidate does not merge a character's repeats in neighbouring frames."
        yield Fix("ctc_repeats", text, _without_repeats, {"merged": False}, tight=True)
    elif not doubled:
        text = "The candidate has no double letters: it merges repeats after it has dropped the blanks."
        yield Fix("ctc_repeats", text, _without_repeats, {"merged": True}, tight=True)


def _rewritten(table: Mapping[str, str]) -> Callable[[Any, Text], Text]:
    return lambda _, line: Text(
        [table.get(own, own) for own in line.characters], line.scores, line.gaps, line.classes
    )


def _of_characters(pairs: Pairs) -> Iterator[Fix]:
    """Faults that write one character for another, wherever it stands."""
    lines = [pair for pair in pairs.values() if len(pair[0]) == len(pair[1])]
    seen = Counter(
        each for first, second in lines for each in zip(first.characters, second.characters, strict=True)
    )
    changed = Counter({each: count for each, count in seen.items() if each[0] != each[1]})
    if not changed:
        return
    for name, case in (("lower", str.lower), ("upper", str.upper)):
        left = sum(count for (own, other), count in seen.items() if case(own) != other)
        if left <= TIGHT * changed.total():
            table = {own: case(own) for own in _counts(pairs, REFERENCE) if len(case(own)) == len(own)}
            text = f"The candidate writes in {name} case."
            yield Fix("letter_case", text, on_side(REFERENCE, _rewritten(table)), {"case": name}, tight=True)
            return
    table = dict(each for each, _ in reversed(seen.most_common()))
    left = seen.total() - sum(seen[each] for each in table.items())
    if left > TIGHT * changed.total() or 2 * changed.total() < seen.total():
        return
    change = on_side(REFERENCE, _rewritten(table))
    if offset := _offset(pairs, table):
        where = f"{abs(offset)} {'later' if offset > 0 else 'earlier'}"
        text = (
            f"The candidate writes the character that stands {where} in the dictionary. "
            "Check its first line, and whether the blank is counted first or last."
        )
        yield Fix("dictionary_offset", text, change, {"offset": offset}, tight=True)
    elif seen.total() >= _LEAST_REPEATS * len(table) and len({*table.values()}) > (1 - TIGHT) * len(table):
        yield Fix("dictionary_order", "The candidate has another dictionary.", change, tight=True)


def _offset(pairs: Pairs, table: Mapping[str, str]) -> int:
    """By the classes of the characters that a side has read, or else by code points, which most dictionaries follow."""
    places = [
        {
            character: index
            for pair in pairs.values()
            if pair[side].classes is not None
            for character, index in zip(pair[side].characters, pair[side].classes.tolist(), strict=True)
        }
        for side in (REFERENCE, CANDIDATE)
    ]
    own, other = places
    points = {each: ord(each) for each in (*table, *table.values()) if len(each) == 1}
    for offsets in (
        [own[character] - other[character] for character in own.keys() & other.keys()],
        *(
            [known[b] - known[a] for a, b in table.items() if a in known and b in known]
            for known in (*places, points)
        ),
    ):
        for offset, count in Counter(offsets).most_common(1):
            if offset and count >= max((1 - TIGHT) * len(offsets), _LEAST_REPEATS):
                return int(offset)
    return 0


def _cut_short(pairs: Pairs) -> Iterator[Fix]:
    lines = [comparable(*pair) for pair in pairs.values()]
    shorter = [(first, second) for first, second in lines if 0 < len(second) < len(first)]
    # The character at the cut may be half seen.
    cut = [
        second for first, second in shorter if first.characters[: len(second) - 1] == second.characters[:-1]
    ]
    if len(cut) < max(_FEWEST_LINES, (1 - TIGHT) * len(shorter)):
        return
    longest = max(len(second) for _, second in lines)
    is_limit = all(len(line) == longest for line in cut)
    text = (
        f"The candidate stops after {longest} characters."
        if is_limit
        else "The candidate drops the ends of lines."
    )

    def change(_: Any, pair: tuple[Text, Text]) -> tuple[Text, Text]:
        first, second = pair
        kept = range(len(second) - (not is_limit))
        return (_taken(first, kept), _taken(second, kept)) if 0 < len(second) < len(first) else pair

    yield Fix("text_truncated", text, change, {"characters": longest} if is_limit else {}, tight=True)
