"""Work on the parts of a set of images, which is done here or, within `spread_by`, wherever a cluster has room.

Parts are the same in both cases, and their answers come in order, so a cluster changes no result.
"""

from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from itertools import chain
from typing import Any, TypeVar

from samesight.base.files import MEGABYTE
from samesight.core.ids import ImageId

T = TypeVar("T")
ByImage = Mapping[ImageId, Any]
Spreader = Callable[[Callable[..., Any], Iterable[tuple[Any, ...]], int], Iterator[Any]]
"""As `itertools.starmap`, and it is told how many parts there are."""
_MOST_IMAGES, _MOST_BYTES = 500, 8 * MEGABYTE
_spreader: ContextVar[Spreader | None] = ContextVar("spreader", default=None)


@contextmanager
def spread_by(spreader: Spreader) -> Iterator[None]:
    token = _spreader.set(spreader)
    try:
        yield
    finally:
        _spreader.reset(token)


def in_parts(work: Callable[..., T], parts: Sequence[Sequence[ImageId]], *mappings: ByImage) -> Iterator[T]:
    """`work(keys, *mappings)` for each part. It may be pickled, and then gets only those keys' values."""
    spreader = _spreader.get()
    if spreader is None or len(parts) < 2:
        return (work(keys, *mappings) for keys in parts)
    return spreader(work, ((keys, *(part_of(each, keys) for each in mappings)) for keys in parts), len(parts))


def for_each(work: Callable[..., T], keys: Sequence[ImageId], *mappings: ByImage) -> Iterator[T]:
    """`work(key, *mappings)` for each key, likewise. Here, only one answer at a time is in memory."""
    if _spreader.get() is None:
        return (work(key, *mappings) for key in keys)
    size = sum(getattr(each, "size", 0) for each in mappings)
    length = min(_MOST_IMAGES, max(len(keys) * _MOST_BYTES // max(size, 1), 1))
    return chain.from_iterable(in_parts(partial(_all, work), runs_of(keys, length), *mappings))


def runs_of(keys: Sequence[ImageId], length: int = _MOST_IMAGES) -> list[Sequence[ImageId]]:
    return [keys[start : start + length] for start in range(0, len(keys), length)]


def part_of(mapping: ByImage, keys: Sequence[ImageId]) -> ByImage:
    """What it has for these keys. A mapping with a method `part` gives that without making the values."""
    if isinstance(mapping, ChainMap):
        first, *others = mapping.maps
        lacking = [key for key in keys if key not in first]
        return ChainMap(part_of(first, keys), *(part_of(each, lacking) for each in others))  # type: ignore[arg-type]
    if hasattr(mapping, "part"):
        return mapping.part(keys)  # type: ignore[no-any-return]
    return {key: mapping[key] for key in keys if key in mapping}


def _all(work: Callable[..., T], keys: Sequence[ImageId], *mappings: ByImage) -> list[T]:
    return [work(key, *mappings) for key in keys]
