"""The results of a run that is under way, each safe on the disk before the next is added."""

import hashlib
import json
import logging
import os
import sqlite3
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from typing_extensions import Self

from samesight.base import cache_limit
from samesight.base.cache import cache_root
from samesight.base.errors import SamesightError
from samesight.core.ids import ImageId
from samesight.core.on_demand import Packed
from samesight.core.results import ImageInfo, Result
from samesight.datasets.database import Database
from samesight.datasets.packing import pack, pack_info, unpack, unpack_info

_log = logging.getLogger("samesight")
_VERSION = 3
_ADVICE = "Free some space. The same command then goes on where this one stopped."
_OUT_OF_SPACE = ("disk is full", "disk I/O error")
# Each page costs several system calls, and each write at least three pages.
_SMALL_PAGES, _LARGE_PAGES = 2**12, 2**15
# A write-ahead log survives a kill or a power cut without a sync for each image.
_SET_UP = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
CREATE TABLE IF NOT EXISTS seen (
    side TEXT, image TEXT, stamp TEXT, target TEXT, seconds REAL, pace REAL, info TEXT, size INTEGER, result BLOB,
    checksum INTEGER, UNIQUE (side, image)
);
"""
_postponed: ContextVar[list[Callable[[], None]] | None] = ContextVar("postponed", default=None)


class Entry(NamedTuple):
    """As it is stored, so that a cluster's workers do the packing."""

    packed: bytes
    info: str
    seconds: float

    @classmethod
    def of(cls, result: Result, image: ImageInfo, seconds: float) -> Self:
        return cls(pack(result), pack_info(image), seconds)


class Journal:
    """A context manager. Its file is kept after an error, and deleted after success.

    facts: all that determines the results. With None they cannot be told again, and the file is temporary.
    in_shards: whether many images come at once.
    """

    def __init__(self, facts: object, in_shards: bool = False) -> None:
        self._page_bytes = _LARGE_PAGES if in_shards else _SMALL_PAGES
        name = hashlib.sha256(ascii((_VERSION, facts)).encode()).hexdigest()[:32]
        self._path: Path | None = None if facts is None else cache_root() / "unfinished" / f"{name}.sqlite"
        try:
            self._database = self._open()
        except (OSError, sqlite3.Error) as error:
            if str(error).endswith(_OUT_OF_SPACE):
                raise SamesightError(f"cannot keep results in {cache_root()}: {error}. {_ADVICE}") from error
            # SQLite's other troubles have subclasses of their own.
            if type(error) is sqlite3.DatabaseError:
                _log.warning("What an interrupted run recorded is damaged. Starting afresh.")
                self._delete()
            else:
                # The cache is read-only, or the same command is running in another process.
                _log.info("This run cannot be resumed, since %s cannot be used: %s", self._path, error)
                self._path = None
            self._database = self._open()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *details: object) -> None:
        empty = False
        with suppress(SamesightError):
            empty = not self._database.ask("SELECT 1 FROM seen LIMIT 1")
        postponed = _postponed.get()
        if failure:
            self._database.close()
        if not failure and postponed is not None:
            postponed.append(self._delete)
        elif empty or not failure:
            # Stores read on from the file, which is closed with the last of them.
            self._delete()

    def rows_of(self, side: str, stamps: Mapping[ImageId, str]) -> dict[ImageId, int]:
        """Those of the images that still have these stamps."""
        found = self._database.ask("SELECT image, stamp, rowid FROM seen WHERE side = ?", [side])
        return {key: row for image, stamp, row in found if stamps.get(key := json.loads(image)) == stamp}

    @contextmanager
    def at_once(self) -> Iterator[None]:
        """What is added within it goes to the disk in one write, even if it fails."""
        self._database.ask("BEGIN")
        try:
            yield
        finally:
            if self._database.connection.in_transaction:
                self._database.ask("COMMIT")

    def add(self, side: str, key: ImageId, stamp: str, target: str, entry: Entry, pace: float) -> int:
        """pace: the seconds since the image before it. Gives its row, which takes the place of any earlier one."""
        values = (
            side,
            json.dumps(key),
            stamp,
            target,
            entry.seconds,
            pace,
            entry.info,
            len(entry.packed),
            entry.packed,
        )
        self._database.ask(
            "REPLACE INTO seen VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", [*values, _checksum(values)]
        )
        return self._database.last_row

    def forget(self, side: str) -> None:
        self._database.ask("DELETE FROM seen WHERE side = ?", [side])

    def columns(self, names: str, row: int) -> tuple[Any, ...]:
        return tuple(self._database.ask(f"SELECT {names} FROM seen WHERE rowid = ?", [row])[0])

    def costs(self, side: str) -> dict[int, tuple[float, float, int]]:
        """By row: the seconds, the pace and the bytes."""
        found = self._database.ask("SELECT rowid, seconds, pace, size FROM seen WHERE side = ?", [side])
        return {row: (seconds, pace, size) for row, seconds, pace, size in found}

    def stores(self, rows: Mapping[ImageId, int], size: int) -> tuple[Packed[Result], Packed[ImageInfo]]:
        """size: the bytes of those results."""
        return (
            Packed(rows, partial(self._column, "result", rows), unpack, size),
            Packed(rows, partial(self._column, "info", rows), unpack_info),
        )

    def _column(self, name: str, rows: Mapping[ImageId, int], keys: Sequence[ImageId]) -> list[Any]:
        own = [rows[key] for key in keys]
        query = f"SELECT rowid, {name} FROM seen WHERE rowid IN ({', '.join('?' * len(own))})"
        return list(map(dict(self._database.ask(query, own)).__getitem__, own))

    def _open(self) -> Database:
        if self._path:
            cache_limit.claim(cache_root(), self._path)
            self._path.parent.mkdir(parents=True, exist_ok=True)
        database = Database(self._path, _ADVICE)
        try:
            database.connection.executescript(f"PRAGMA page_size = {self._page_bytes}; {_SET_UP}")
            _check_whole(database.connection)
        except sqlite3.Error:
            database.close()
            raise
        return database

    def _delete(self) -> None:
        for ending in ("", "-wal") if self._path else ():
            with suppress(OSError):
                os.unlink(f"{self._path}{ending}")  # noqa: PTH108


@contextmanager
def kept_until_done() -> Iterator[None]:
    """Journals that end within this outlast it if it fails, as when the disk has no room for a report."""
    deletions: list[Callable[[], None]] = []
    token = _postponed.set(deletions)
    try:
        yield
    finally:
        _postponed.reset(token)
    for delete in deletions:
        delete()


def _checksum(values: Sequence[Any]) -> int:
    *about, seconds, pace, info, size, packed = values
    return zlib.crc32(packed, zlib.crc32(f"{(about, float(seconds), float(pace), size)!a}{info}".encode()))


def _check_whole(connection: sqlite3.Connection) -> None:
    """SQLite's own check sees damage to its pages' structure, and not to the values in them."""
    try:
        is_whole = connection.execute("PRAGMA integrity_check(1)").fetchall() == [("ok",)] and all(
            _checksum(values) == checksum for *values, checksum in connection.execute("SELECT * FROM seen")
        )
    except (sqlite3.Error, TypeError, ValueError):
        is_whole = False
    if not is_whole:
        raise sqlite3.DatabaseError("it is damaged")
