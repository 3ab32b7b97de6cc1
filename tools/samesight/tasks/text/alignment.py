"""Lining up the characters of two lines by Levenshtein's distance."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from samesight.tasks.text.result import Text


class Step(NamedTuple):
    """Where it starts in each line, and whether it takes a character from that line."""

    reference: int
    candidate: int
    in_reference: bool = True
    in_candidate: bool = True
    changed: bool = True


def comparable(reference: Text, candidate: Text) -> tuple[Text, Text]:
    """By their classes, if only one side had a dictionary."""
    lacking = reference.lacks_dictionary or candidate.lacks_dictionary
    if lacking and reference.classes is not None and candidate.classes is not None:
        return (
            Text.of_classes(reference.classes, reference.scores, reference.gaps),
            Text.of_classes(candidate.classes, candidate.scores, candidate.gaps),
        )
    return reference, candidate


def align(reference: Sequence[str], candidate: Sequence[str]) -> list[Step]:
    """With the fewest changes, and the same ones whichever line is the reference."""
    first, second = tuple(reference), tuple(candidate)
    if first == second:
        return [Step(index, index, changed=False) for index in range(len(first))]
    if first > second:
        return [Step(j, i, in_j, in_i, changed) for i, j, in_i, in_j, changed in align(second, first)]
    columns, others = np.arange(len(second) + 1), np.array(second, object)
    costs = np.empty((len(first) + 1, len(columns)), np.int16)
    costs[0] = columns
    for i, character in enumerate(first):
        row = np.append(i + 1, np.minimum(costs[i, 1:] + 1, costs[i, :-1] + (others != character)))
        costs[i + 1] = np.minimum.accumulate(row - columns) + columns
    steps, i, j = [], len(first), len(second)
    while i or j:
        changed = not (i and j) or first[i - 1] != second[j - 1]
        both = bool(i and j and costs[i, j] == costs[i - 1, j - 1] + changed)
        in_first = both or bool(i and costs[i, j] == costs[i - 1, j] + 1)
        in_second = both or not in_first
        i, j = i - in_first, j - in_second
        steps.append(Step(i, j, in_first, in_second, changed or not both))
    return steps[::-1]
