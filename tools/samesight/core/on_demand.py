"""A mapping by image whose values are made each time that they are asked for."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from samesight.core.ids import ImageId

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
