"""Which files a side has read, and that no output takes the place of one."""

import ctypes
import os
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any

from samesight.base import registry
from samesight.base.cache import cache_root
from samesight.base.errors import SamesightError
from samesight.base.files import StrPath, is_stream

_SYSTEM = ("/dev", "/etc", "/proc", "/sys", "/usr/lib", "/usr/share", sysconfig.get_path("stdlib"))
_OF_PACKAGES = ("site-packages", "dist-packages", ".dist-info", ".egg-info")
_opened: ContextVar[tuple[set[str], ...]] = ContextVar("opened", default=())
_planned: ContextVar[tuple[tuple[str, StrPath], ...]] = ContextVar("planned", default=())


@contextmanager
def files_opened() -> Iterator[set[Path]]:
    """A set that in the end holds the user's files, other than modules, which Python opened for reading."""
    _listen()
    names: set[str] = set()
    found: set[Path] = set()
    token = _opened.set((*_opened.get(), names))
    try:
        yield found
    finally:
        _opened.reset(token)
    paths = (Path(name) for name in names if not name.endswith((".py", ".pyc")) and os.path.isfile(name))  # noqa: PTH113
    found.update(path for path in paths if not (is_installed(path) or path.is_relative_to(cache_root())))


@cache
def _listen() -> None:
    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if (
            event == "open"
            and not isinstance(arguments[0], int)
            and not arguments[2] & (os.O_WRONLY | os.O_RDWR)
        ):
            for names in _opened.get():
                names.add(str(absolute(os.fsdecode(arguments[0]))))

    sys.addaudithook(hear)


def absolute(path: StrPath) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (`resolve` would follow Bazel's links)


def is_installed(path: Path) -> bool:
    """Whether it belongs to the system, to a library or to samesight, and so is not the user's own."""
    ours = [
        folder
        for name in registry.own_packages()
        for folder in getattr(sys.modules.get(name), "__path__", ())
    ]
    return any(part.endswith(_OF_PACKAGES) for part in path.parts) or any(
        map(path.is_relative_to, (*_SYSTEM, *ours))
    )


def stamp(path: Path) -> str:
    """Text that changes whenever the file does, without reading it. No tool can set back the time of change."""
    try:
        status = path.stat()
        changed = _changed_on_windows(path) if os.name == "nt" and path.is_file() else status.st_ctime_ns
    except OSError:
        return ""
    return f"{status.st_size} {status.st_mtime_ns} {changed}"


def _changed_on_windows(path: Path) -> int:
    """There `st_ctime` is when the file was made. The time of change is the fourth number of its FILE_BASIC_INFO."""
    times = (ctypes.c_int64 * 5)()
    if sys.platform == "win32":
        import msvcrt

        with path.open("rb") as file:
            handle = ctypes.c_void_p(msvcrt.get_osfhandle(file.fileno()))
            if not ctypes.windll.kernel32.GetFileInformationByHandleEx(
                handle, 0, times, ctypes.sizeof(times)
            ):
                raise ctypes.WinError()
    return int(times[3])


@contextmanager
def planning(outputs: Mapping[str, StrPath | None]) -> Iterator[None]:
    """Within it, a side that reads one of these files is refused at once. outputs: by the flag that names each."""
    token = _planned.set((*_planned.get(), *((flag, path) for flag, path in outputs.items() if path)))
    try:
        yield
    finally:
        _planned.reset(token)


def protect(files: Iterable[Path], reader: str) -> None:
    """reader: the name of the side that they are part of."""
    read = set(map(os.path.realpath, files))
    for flag, path in _planned.get():
        if os.path.realpath(path) in read and not is_stream(Path(path)):
            raise SamesightError(
                f"{flag} would overwrite {path}, which {reader} is made of. Choose another name."
            )
