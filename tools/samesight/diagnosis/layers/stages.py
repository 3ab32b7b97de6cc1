"""Coarse parts of a model, from the names of its modules or weights."""

import re
from collections import Counter
from collections.abc import Sequence

from samesight.core.trail import UNNAMED

_LARGEST_SHARE = 0.5
# So many layers before the first named one may be its preprocessing. More are a part whose names were lost.
_MOST_LEADING = 8


def stages_of(paths: Sequence[str]) -> list[str]:
    """A part that holds most of the layers is split into its own. A layer with no path belongs with the one before."""
    split = [tuple(part for part in re.split(r"[./]", path) if part) for path in paths]
    parts = [next((own for own in split[: _MOST_LEADING + 1] if own), (UNNAMED,))]
    for own in split:
        parts.append(own or parts[-1])
    stages = [own[:1] for own in parts[1:]]
    while stages:
        [(largest, count)] = Counter(stages).most_common(1)
        finer = [
            own[: len(largest) + 1] if stage == largest else stage
            for own, stage in zip(parts[1:], stages, strict=True)
        ]
        if count <= _LARGEST_SHARE * len(stages) or finer == stages:
            break
        stages = finer
    while all(len(stage) > 1 and stage[0] == stages[0][0] for stage in stages) and stages:
        stages = [stage[1:] for stage in stages]
    return [".".join(stage) for stage in stages]
