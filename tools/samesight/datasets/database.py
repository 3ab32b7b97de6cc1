"""The SQLite file in which a journal is kept."""

import sqlite3
import weakref
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from samesight.base.errors import SamesightError


class Database:
    """An SQLite file that one process has to itself, or without a path a temporary one."""

    def __init__(self, path: Path | None, advice: str) -> None:
        self._where, self._advice = path.parent if path else "the temporary folder", advice
        self.connection = sqlite3.connect(
            path or "", timeout=0, isolation_level=None, check_same_thread=False
        )
        self.last_row = 0
        """The id of the one that the last statement added."""
        self.close = weakref.finalize(self, self.connection.close)

    def ask(self, statement: str, values: Sequence[Any] = ()) -> list[Any]:
        try:
            cursor = self.connection.execute(statement, values)
            self.last_row = cursor.lastrowid or 0
            return cursor.fetchall()
        except sqlite3.Error as error:
            raise SamesightError(f"cannot keep results in {self._where}: {error}. {self._advice}") from error
