"""Mappings by image whose values stay on the disk."""

import sqlite3
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from samesight.base.errors import SamesightError
from samesight.core.ids import ImageId

_Value = TypeVar("_Value")


class Database:
    """An SQLite file that one process has to itself, or without a path a temporary one."""

    def __init__(self, path: Path | None, advice: str) -> None:
        self._where, self._advice = path.parent if path else "the temporary folder", advice
        self.connection = sqlite3.connect(
            path or "", timeout=0, isolation_level=None, check_same_thread=False
        )
        self.close = weakref.finalize(self, self.connection.close)

    def ask(self, statement: str, values: Sequence[Any] = ()) -> list[Any]:
        try:
            return self.connection.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            raise SamesightError(f"cannot keep results in {self._where}: {error}. {self._advice}") from error


class DiskStore(Mapping[ImageId, _Value]):
    """query: gives the columns of the row whose number it is given. read: makes the value from them."""

    def __init__(
        self, database: Database, rows: Mapping[ImageId, int], query: str, read: Callable[..., _Value]
    ) -> None:
        self._database, self._rows, self._query, self._read = database, rows, query, read

    def __getitem__(self, key: ImageId) -> _Value:
        return self._read(*self._database.ask(self._query, [self._rows[key]])[0])

    def __contains__(self, key: object) -> bool:
        return key in self._rows

    def __iter__(self) -> Iterator[ImageId]:
        return iter(self._rows)

    def __len__(self) -> int:
        return len(self._rows)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)
