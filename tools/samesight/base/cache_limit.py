"""Keeping the cache under its size, without taking a file from a process that is using it.

A process claims each entry before it looks at it, and its claims last as long as it does: it may load a build, or read
a video's frames, long after it has found them. One lock keeps claiming and dropping apart.
"""

import os
import re
import shutil
import uuid
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock, Timeout

from samesight.base.errors import SamesightError

_VARIABLE, _DEFAULT = "SAMESIGHT_CACHE_LIMIT", "10GB"
_UNITS = {"k": 2**10, "m": 2**20, "g": 2**30, "t": 2**40}
# The cache may be a folder that holds the user's own files too, so only what has our names is ever dropped.
_ID = "[0-9a-f]" * 32
_FOLDERS = (f"{_ID}/lock", f"checkpoints/{_ID}/lock", f"results/{_ID}/lock")
# The second are those of earlier versions, which nothing else would delete.
_JOURNALS = (f"unfinished/{_ID}.journal*", f"unfinished/{_ID}.sqlite*")


class _Entry(NamedTuple):
    used: float
    size: int
    name: str
    paths: list[Path]


def limit() -> int:
    """In bytes."""
    text = os.environ.get(_VARIABLE, "").strip() or _DEFAULT
    found = re.fullmatch(r"(\d{1,15}(?:\.\d{1,15})?)\s*([kmgt])(?:i?b)?|0", text.lower())
    if not found:
        raise SamesightError(
            f"{_VARIABLE} is {text!r:.40}. Give a size with its unit, such as 500MB or 20GB."
        )
    return int(float(found[1]) * _UNITS[found[2]]) if found[1] else 0


def claim(root: Path, entry: Path) -> None:
    """It counts as used now, and stays while this process lives. A cache that cannot be written drops nothing."""
    with suppress(OSError):
        _claims_of(root.absolute(), os.getpid()).add(_name(entry))
        os.utime(entry)


def trim(root: Path) -> None:
    """Drops what was used longest ago, until the rest is within the limit or in use."""
    most = limit()
    with suppress(OSError):
        entries = sorted(_entries(root))
        excess = sum(entry.size for entry in entries) - most
        if excess > 0:
            with _guard(root):
                claimed = _living_claims(root)
                for entry in (each for each in entries if each.name not in claimed):
                    # It may be another user's, or another process may have dropped it.
                    with suppress(OSError):
                        _drop(root, entry)
                    if (excess := excess - entry.size) <= 0:
                        break
        for dropped in root.glob(f"dropped-{_ID}"):
            shutil.rmtree(dropped, ignore_errors=True)


def size_of(path: Path) -> int:
    """Files may come and go meanwhile."""
    inside = (os.path.join(folder, name) for folder, _, names in os.walk(path) for name in names)  # noqa: PTH118
    total = 0
    for file in inside if path.is_dir() else [path]:
        with suppress(OSError):
            total += os.lstat(file).st_size
    return total


class _Claims:
    """One process's, in a file. The system frees the lock beside it however the process ends."""

    def __init__(self, root: Path) -> None:
        self._root, self._names = root, set[str]()
        self._path, self._alive = Path(), FileLock("")

    def add(self, name: str) -> None:
        # The user may delete the cache at any time.
        if name in self._names and self._path.is_file():
            return
        self._root.mkdir(parents=True, exist_ok=True)
        with _guard(self._root):
            if not self._path.is_file():
                _living_claims(self._root)
                self._path = self._root / f"claims-{uuid.uuid4().hex}"
                self._alive = FileLock(f"{self._path}.lock", thread_local=False)
                self._alive.acquire()
                self._path.write_text(" ".join(self._names))
            with self._path.open("a") as file:
                file.write(f" {name}")
            self._names.add(name)


@lru_cache(8)
def _claims_of(root: Path, process: int) -> _Claims:
    return _Claims(root)


def _guard(root: Path) -> FileLock:
    return FileLock(root / "claims.lock")


def _living_claims(root: Path) -> set[str]:
    """Those of processes that have ended are deleted."""
    names: set[str] = set()
    for path in root.glob(f"claims-{_ID}"):
        lock = Path(f"{path}.lock")
        try:
            with FileLock(lock, blocking=False):
                path.unlink()
            lock.unlink(missing_ok=True)
        except (Timeout, PermissionError):
            names.update(path.read_text().split())
    return names


def _name(entry: Path) -> str:
    return entry.name.partition(".")[0]


def _entries(root: Path) -> Iterator[_Entry]:
    grouped = defaultdict(list)
    folders = [lock.parent for each in _FOLDERS for lock in root.glob(each)]
    for path in (*folders, *(journal for each in _JOURNALS for journal in root.glob(each))):
        grouped[_name(path)].append(path)
    for name, paths in grouped.items():
        with suppress(FileNotFoundError):
            yield _Entry(max(path.stat().st_mtime for path in paths), sum(map(size_of, paths)), name, paths)


def _drop(root: Path, entry: _Entry) -> None:
    """A folder goes in one step, so that none is ever found with half of its files."""
    for path in entry.paths:
        if path.is_dir():
            path.rename(root / f"dropped-{uuid.uuid4().hex}")
        else:
            path.unlink()
