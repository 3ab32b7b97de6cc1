"""The one error that users see, and the ways that other errors become it."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

_LONGEST_QUOTE = 400
_gaps: ContextVar[list[str] | None] = ContextVar("gaps", default=None)


class SamesightError(Exception):
    """Bad input or a missing part. The message names the file or argument, and what to try."""


def brief(error: BaseException) -> str:
    """The gist of another library's error, on one line."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror
    if isinstance(error, KeyError):
        return f"{error} is missing"
    text = " ".join(str(error).split()) or type(error).__name__
    return text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "…"


@contextmanager
def explained(what: str, advice: str = "") -> Iterator[None]:
    """Turn whatever a framework or a user's model raises into a `SamesightError`.

    They raise every type of exception for bad input, so there is no narrower one to catch.
    """
    try:
        yield
    except SamesightError:
        raise
    except Exception as error:
        message = f"{what}: {brief(error).rstrip('.')}. {advice}".rstrip()
        if isinstance(error, ImportError):
            note_gap(message)
        raise SamesightError(message) from error


@contextmanager
def located(where: str) -> Iterator[None]:
    """Say in which file or argument a `SamesightError` arose."""
    try:
        yield
    except SamesightError as error:
        raise SamesightError(f"{where}: {error}") from error


@contextmanager
def collecting_gaps() -> Iterator[list[str]]:
    """What could not be looked at meanwhile. Searches pass over failed trials, but a missing package is noted here."""
    gaps: list[str] = []
    token = _gaps.set(gaps)
    try:
        yield gaps
    finally:
        _gaps.reset(token)


def note_gap(message: str) -> None:
    if (gaps := _gaps.get()) is not None and message not in gaps:
        gaps.append(message)


def install_hint(extra: str) -> str:
    return f'pip install ".[{extra}]" in the samesight checkout'


def require_installed(module: str, extra: str) -> Path:
    """Where an optional dependency is, without importing it."""
    spec = find_spec(module)
    if spec is None:
        message = f"cannot import {module}. Run {install_hint(extra)}."
        note_gap(message)
        raise SamesightError(message)
    return Path(spec.origin or "")


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    with explained(f"cannot import {module}", f"Run {install_hint(extra)}."):
        return importlib.import_module(module)
