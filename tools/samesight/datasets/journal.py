"""The results of a run that is under way, on the disk as they come. Those that come together take one write."""

import errno
import hashlib
import json
import logging
import tempfile
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock
from typing_extensions import Self

from samesight.base import cache_limit
from samesight.base.cache import cache_root
from samesight.base.errors import SamesightError, brief
from samesight.core.ids import ImageId
from samesight.core.on_demand import Packed
from samesight.core.results import ImageInfo, Result
from samesight.datasets.packing import pack, pack_info, unpack, unpack_info
from samesight.datasets.record_file import RecordFile

_log = logging.getLogger("samesight")
_VERSION = 4
_ADVICE = "Free some space. The same command then goes on where this one stopped."
_postponed: ContextVar[list[Callable[[], None]] | None] = ContextVar("postponed", default=None)


class Entry(NamedTuple):
    """As it is stored, so that a cluster's workers do the packing."""

    packed: bytes
    info: str
    seconds: float

    @classmethod
    def of(cls, result: Result, image: ImageInfo, seconds: float) -> Self:
        return cls(pack(result), pack_info(image), seconds)


class Earlier(NamedTuple):
    """What an interrupted run recorded of an image."""

    row: int
    stamp: str
    target: str


class Journal:
    """A context manager. Its file is kept after an error, and deleted after success.

    A record's head lists its entries, or names a side whose entries so far do not count. Its body has their bytes.
    facts: all that determines the results. With None they cannot be told again, and the file is temporary.
    """

    def __init__(self, facts: object) -> None:
        name = hashlib.sha256(ascii((_VERSION, facts)).encode()).hexdigest()[:32]
        self._path: Path | None = None if facts is None else cache_root() / "unfinished" / f"{name}.journal"
        self._starts, self._sizes, self._info_sizes = array("q"), array("q"), array("q")
        self._seconds, self._paces = array("d"), array("d")
        self._earlier: dict[str, dict[ImageId, Earlier]] = defaultdict(dict)
        self._waiting: list[tuple[tuple[Any, ...], bytes, bytes]] = []
        self._held = ExitStack()
        with self._writing():
            self._file = self._open_own() or RecordFile(tempfile.TemporaryFile(buffering=0))  # noqa: SIM115
            for head, start in self._file.recover():
                self._recover(json.loads(head), start)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *details: object) -> None:
        postponed = _postponed.get()
        if failure:
            self._file.close()
        if not failure and postponed is not None:
            postponed.append(self._delete)
        elif not (failure and self._starts):
            # Stores read on from the file, which is closed with the last of them.
            self._delete()
        self._held.close()

    def earlier(self, side: str, stamps: Mapping[ImageId, str]) -> dict[ImageId, Earlier]:
        """Those of the images that still have these stamps. It can be asked once."""
        return {
            key: each for key, each in self._earlier.pop(side, {}).items() if stamps.get(key) == each.stamp
        }

    @contextmanager
    def at_once(self) -> Iterator[None]:
        """What is added within it goes to the disk at its end, even if it fails."""
        try:
            yield
        finally:
            waiting, self._waiting = self._waiting, []
            if head := [each[0] for each in waiting]:
                self._index(head, self._write(head, [part for each in waiting for part in each[1:]]))

    def add(self, side: str, key: ImageId, stamp: str, target: str, entry: Entry, pace: float) -> int:
        """Within `at_once`. pace: the seconds since the image before it. Gives its row."""
        packed, info = entry.packed, entry.info.encode()
        about = side, key, stamp, target, len(packed), len(info), entry.seconds, pace
        self._waiting.append((about, packed, info))
        return len(self._starts) + len(self._waiting) - 1

    def forget(self, side: str) -> None:
        self._write(side, [])

    def costs(self, rows: Sequence[int]) -> tuple[list[float], list[float], list[int]]:
        """Their seconds, their paces and their bytes."""
        return (
            [self._seconds[row] for row in rows],
            [self._paces[row] for row in rows],
            [self._sizes[row] for row in rows],
        )

    def packed(self, rows: Sequence[int]) -> list[bytes]:
        return self._file.read([(self._starts[row], self._sizes[row]) for row in rows])

    def stores(self, rows: Mapping[ImageId, int], size: int) -> tuple[Packed[Result], Packed[ImageInfo]]:
        """size: the bytes of those results."""
        return (
            Packed(rows, partial(_fetched, self.packed, rows), unpack, size),
            Packed(rows, partial(_fetched, self._infos, rows), unpack_info),
        )

    def _infos(self, rows: Sequence[int]) -> list[bytes]:
        return self._file.read(
            [(self._starts[row] + self._sizes[row], self._info_sizes[row]) for row in rows]
        )

    def _write(self, head: object, body: Sequence[bytes]) -> int:
        with self._writing():
            return self._file.add(json.dumps(head).encode(), body)

    def _index(self, head: Sequence[Sequence[Any]], start: int) -> None:
        for _, _, _, _, size, info_size, seconds, pace in head:
            self._starts.append(start)
            self._sizes.append(size)
            self._info_sizes.append(info_size)
            self._seconds.append(seconds)
            self._paces.append(pace)
            start += size + info_size

    def _recover(self, head: Any, start: int) -> None:
        if isinstance(head, str):
            self._earlier.pop(head, None)
            return
        for row, (side, key, stamp, target, *_) in enumerate(head, len(self._starts)):
            self._earlier[side][key] = Earlier(row, stamp, target)
        self._index(head, start)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            where = self._path.parent if self._path else "the temporary folder"
            raise SamesightError(f"cannot keep results in {where}: {brief(error)}. {_ADVICE}") from error

    def _open_own(self) -> RecordFile | None:
        if self._path is None:
            return None
        cache_limit.claim(cache_root(), self._path)
        lock = Path(f"{self._path}.lock")
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._held.enter_context(FileLock(lock, blocking=False, thread_local=False))
            self._held.callback(_remove, lock)
            self._path.touch()
            return RecordFile(self._path.open("r+b", buffering=0))
        except OSError as error:
            self._held.close()
            if error.errno == errno.ENOSPC:
                raise
            # The cache is read-only, or the same command is running in another process.
            _log.info("This run cannot be resumed, since %s cannot be used: %s", self._path, error)
            self._path = None
            return None

    def _delete(self) -> None:
        if self._path:
            _remove(self._path)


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


def _fetched(
    read: Callable[[Sequence[int]], list[bytes]], rows: Mapping[ImageId, int], keys: Sequence[ImageId]
) -> list[bytes]:
    return read([rows[key] for key in keys])


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()
