"""A mapping by image whose values are made each time that they are asked for."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from samesight.core.ids import ImageId
from samesight.core.spreading import runs_of

_Value = TypeVar("_Value")


class OnDemand(Mapping[ImageId, _Value]):
    def __init__(self, keys: Iterable[ImageId], make: Callable[[ImageId], _Value]) -> None:
        self._keys, self._make = dict.fromkeys(keys), make

    def __getitem__(self, key: ImageId) -> _Value:
        self._keys[key]
        return self._make(key)

    def __contains__(self, key: object) -> bool:
        return key in self._keys

    def __iter__(self) -> Iterator[ImageId]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class Packed(OnDemand[_Value]):
    """Values that are stored in a form which another process can unpack."""

    def __init__(
        self,
        keys: Iterable[ImageId],
        fetch: Callable[[Sequence[ImageId]], Sequence[Any]],
        unpack: Callable[[Any], _Value],
        size: int = 0,
    ) -> None:
        """fetch: gives the stored forms of some hundreds of keys. size: the bytes of all, if they are large."""
        super().__init__(keys, lambda key: unpack(*fetch([key])))
        self._fetch, self._unpack, self.size = fetch, unpack, size

    def part(self, keys: Iterable[ImageId]) -> Mapping[ImageId, _Value]:
        own = [key for key in keys if key in self._keys]
        stored = (value for some in runs_of(own) for value in self._fetch(some))
        return _Fetched(dict(zip(own, stored, strict=True)), self._unpack)


class _Fetched(OnDemand[_Value]):
    """It is pickled as it is stored."""

    def __init__(self, stored: Mapping[ImageId, Any], unpack: Callable[[Any], _Value]) -> None:
        super().__init__(stored, lambda key: unpack(stored[key]))
        self._arguments = stored, unpack

    def __reduce__(self) -> tuple[Any, ...]:
        return _Fetched, self._arguments
