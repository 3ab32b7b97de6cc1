"""Fields of a FlatBuffers table by their number in the schema, for formats that ship no Python reader."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from flatbuffers import number_types, table

_OFFSET = number_types.UOffsetTFlags


class FlatTable:
    """A union takes two numbers: that of its type, and then that of its table."""

    def __init__(self, content: Any, pointer: int = 0) -> None:
        """pointer: where the offset to the table is, which for a root is the start of its buffer."""
        self._table = table.Table(content, table.Table(content, 0).Indirect(pointer))

    def number(self, field: int, dtype: str) -> int:
        place = self._place(field)
        return int(np.frombuffer(self._table.Bytes, dtype, 1, place)[0]) if place else 0

    def numbers(self, field: int, dtype: str) -> list[int]:
        start, length = self.vector(field)
        found: list[int] = np.frombuffer(self._table.Bytes, dtype, length, start).tolist()
        return found

    def text(self, field: int) -> str:
        return bytes(self.numbers(field, "u1")).decode(errors="replace")

    def table(self, field: int) -> "FlatTable | None":
        place = self._place(field)
        return FlatTable(self._table.Bytes, place) if place else None

    def tables(self, field: int) -> Iterator["FlatTable"]:
        start, length = self.vector(field)
        return (FlatTable(self._table.Bytes, start + _OFFSET.bytewidth * index) for index in range(length))

    def vector(self, field: int) -> tuple[int, int]:
        """Where it starts, and its length."""
        offset = self._table.Offset(4 + 2 * field)
        return (self._table.Vector(offset), self._table.VectorLen(offset)) if offset else (0, 0)

    def _place(self, field: int) -> int:
        offset = self._table.Offset(4 + 2 * field)
        return int(offset and offset + self._table.Pos)
