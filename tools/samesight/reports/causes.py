"""A verdict's causes in words, which are the same in every report."""

import shlex
from collections.abc import Iterator

from samesight.verdict.types import Cause, Verdict

_LEFT_OUT = ("image_subset", "object_size")


def evidence(cause: Cause) -> str:
    way = "Without them" if cause.id in _LEFT_OUT else "With that allowed for"
    ending = ", and no fault is left" if cause.complete else ""
    return f"{way}, agreement goes from {cause.before:.0%} to {cause.after:.0%}{ending}."


def flags(cause: Cause) -> str:
    return shlex.join(cause.flags)


def lines(verdict: Verdict) -> Iterator[str]:
    for cause in verdict.causes:
        yield f"Cause ({cause.id}): {cause.text}"
        yield f"  {evidence(cause)}"
        if cause.flags:
            yield f"  Add: {flags(cause)}"
    yield from verdict.clues
