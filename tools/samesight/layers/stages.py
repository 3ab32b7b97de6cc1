"""Coarse parts of a model, from the names of its modules or weights."""

import re
from collections.abc import Sequence

_LEAST_STAGES = 3
_DEEPEST = 6


def stages_of(paths: Sequence[str]) -> list[str]:
    """The shallowest prefixes that tell some parts apart. A layer with no path belongs with the one before it."""
    parts = [[part for part in re.split(r"[./]", path) if part] for path in paths]
    named = [own for own in parts if own]
    common = 0
    while named and all(len(own) > common + 1 and own[common] == named[0][common] for own in named):
        common += 1
    depths = range(common + 1, common + _DEEPEST)
    depth = next(
        (end for end in depths if len({tuple(own[:end]) for own in named}) >= _LEAST_STAGES), common + 1
    )
    stages = [".".join(named[0][common:depth]) if named else "the model"]
    for own in parts:
        stages.append(".".join(own[common:depth]) if own else stages[-1])
    return stages[1:]
