"""The folder in which builds are kept, by content."""

import hashlib
import os
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from samesight.base import cache_limit
from samesight.base.errors import SamesightError, brief
from samesight.base.files import digest

# Raise it whenever the same model would be built differently.
_BUILD_RECIPE = 3


def cache_root() -> Path:
    if named := os.environ.get("SAMESIGHT_CACHE"):
        return Path(named)
    # tools/check_devices names a cache, and runs where there is only torch.
    from platformdirs import user_cache_path

    return user_cache_path("samesight")


def folder_for(*facts: object) -> Path:
    """The folder for builds that these facts determine."""
    folder = cache_root() / hashlib.sha256(repr((_BUILD_RECIPE, facts)).encode()).hexdigest()[:32]
    cache_limit.claim(cache_root(), folder)
    return folder


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Another process that wants the same build waits for it, and does not build it too.

    Room is made for what is written within it.
    """
    # A mistyped limit is refused before the build.
    cache_limit.limit()
    cache_limit.claim(cache_root(), folder)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(folder / "lock"):
            before = cache_limit.size_of(folder)
            yield
            has_grown = cache_limit.size_of(folder) > before
    except OSError as error:
        raise SamesightError(
            f"cannot write to the cache in {folder.parent}: {brief(error)}. "
            "Free some space, or set SAMESIGHT_CACHE to another folder."
        ) from error
    finally:
        # An entry is known by this file, which filelock deletes on Windows.
        with suppress(OSError):
            (folder / "lock").touch()
    if has_grown:
        cache_limit.trim(cache_root())


@contextmanager
def drafted(final: Path) -> Iterator[Path]:
    """A path to write to. It takes the final one's place once whole, after any files written beside it."""
    with tempfile.TemporaryDirectory(prefix="draft-", dir=final.parent) as scratch:
        draft = Path(scratch, final.name)
        yield draft
        for written in sorted(Path(scratch).iterdir(), key=lambda path: path == draft):
            written.replace(final.with_name(written.name))


def ensure(path: Path, build: Callable[[Path], object]) -> bool:
    """Have `build` write the file, unless it is there and undamaged. Returns whether it had to."""
    checksum = path.with_suffix(".sha256")
    with locked(path.parent):
        if path.exists() and checksum.exists() and checksum.read_bytes() == _digest(path):
            return False
        with drafted(checksum) as draft:
            build(draft.with_name(path.name))
            draft.write_bytes(_digest(draft.with_name(path.name)))
    return True


def _digest(path: Path) -> bytes:
    """Of the file, and of those with its stem that were written beside it."""
    parts = (part for part in path.parent.iterdir() if part.stem == path.stem and part.suffix != ".sha256")
    return " ".join(map(digest, sorted(parts))).encode()
