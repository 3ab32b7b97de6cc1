"""The one error that users see, and the ways that other errors become it."""

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

_LONGEST_QUOTE = 400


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
        raise SamesightError(f"{what}: {brief(error).rstrip('.')}. {advice}".rstrip()) from error


@contextmanager
def located(where: str) -> Iterator[None]:
    """Say in which file or argument a `SamesightError` arose."""
    try:
        yield
    except SamesightError as error:
        raise SamesightError(f"{where}: {error}") from error


def install_hint(extra: str) -> str:
    return f'pip install ".[{extra}]" in the samesight checkout'


def require_installed(module: str, extra: str) -> Path:
    """Where an optional dependency is, without importing it."""
    spec = find_spec(module)
    if spec is None:
        raise SamesightError(f"cannot import {module}. Run {install_hint(extra)}.")
    return Path(spec.origin or "")


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    with explained(f"cannot import {module}", f"Run {install_hint(extra)}."):
        return importlib.import_module(module)
