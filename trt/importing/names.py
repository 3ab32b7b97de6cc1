"""Messages about names in a model."""

import difflib
from collections.abc import Iterable, Mapping, Sequence

from samesight import SamesightError

_MOST_LISTED = 8


def unknown_name(kind: str, name: str, known: Iterable[str]) -> SamesightError:
    """`kind` is a singular noun such as "input"."""
    names = list(dict.fromkeys(known))
    if not names:
        return SamesightError(f"there is no {kind} named {name!r}, nor any other. Check the model.")
    close = difflib.get_close_matches(name, names, n=5)
    if not close and len(names) <= _MOST_LISTED:
        return SamesightError(f"there is no {kind} named {name!r}. Choose from {quoted(names)}.")
    nearest = close or difflib.get_close_matches(name, names, n=5, cutoff=0)
    return SamesightError(f"there is no {kind} named {name!r}. The nearest are {quoted(nearest)}.")


def unsupported(kinds: str, names_by_type: Mapping[str, Sequence[str]]) -> SamesightError:
    """`kinds` is a plural noun such as "layers"."""
    listing = "; ".join(
        f"{type_name} ({', '.join(map(repr, names))})" for type_name, names in names_by_type.items()
    )
    return SamesightError(f"these {kinds} are not supported: {listing}. Name outputs that come before them.")


def quoted(names: Sequence[str]) -> str:
    rest = len(names) - _MOST_LISTED
    return ", ".join(map(repr, names[:_MOST_LISTED])) + (f" and {rest} more" if rest > 0 else "")
