"""A file to which records are only ever added, each in one write and with a checksum."""

import os
import struct
import threading
import weakref
import zlib
from collections.abc import Iterable, Iterator
from typing import IO

from samesight.base.files import MEGABYTE

_FRAME = struct.Struct("<QQI")
"""The lengths of a record's head and body, and their checksum."""
# With 0, the zeros that a power cut can leave would pass as an empty record.
_SEED = 1


class RecordFile:
    """A record has a head, which is read when the file is opened, and a body, of which any part can be read later."""

    def __init__(self, file: IO[bytes]) -> None:
        """file: unbuffered, to read and write."""
        self._file, self._end, self._lock = file, 0, threading.Lock()
        self.close = weakref.finalize(self, file.close)

    def recover(self) -> Iterator[tuple[bytes, int]]:
        """Each head, and where its body starts. The first record that is torn or damaged is cut off, with the rest."""
        size = self._file.seek(0, os.SEEK_END)
        while self._end + _FRAME.size <= size:
            head, body, wanted = _FRAME.unpack(*self.read([(self._end, _FRAME.size)]))
            start, checksum = self._end + _FRAME.size, _SEED
            if (end := start + head + body) > size:
                break
            for at in range(start, end, MEGABYTE):
                checksum = zlib.crc32(self.read([(at, min(MEGABYTE, end - at))])[0], checksum)
            if checksum != wanted:
                break
            self._end = end
            yield self.read([(start, head)])[0], start + head
        self._file.truncate(self._end)

    def add(self, head: bytes, body: Iterable[bytes]) -> int:
        """Gives where its body starts."""
        record = bytearray().join([bytes(_FRAME.size), head, *body])
        left = memoryview(record)
        start = _FRAME.size + len(head)
        _FRAME.pack_into(record, 0, len(head), len(record) - start, zlib.crc32(left[_FRAME.size :], _SEED))
        with self._lock:
            start += self._file.seek(self._end)
            while left:
                left = left[self._file.write(left) :]
            self._end += len(record)
        return start

    def read(self, places: Iterable[tuple[int, int]]) -> list[bytes]:
        """places: the start and the length of each."""
        found = []
        with self._lock:
            for start, length in places:
                self._file.seek(start)
                found.append(self._file.read(length))
        return found
