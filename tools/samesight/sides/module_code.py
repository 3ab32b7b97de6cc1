"""The user's code that a torch module in memory runs, as text that is the same in every checkout."""

import inspect
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from samesight.base.reading import absolute, is_installed

_PLAIN = (bool, int, float, str)


def code_of(module: Any) -> list[str]:
    """Its layers' methods, and the functions and constants that those name. The rest of their files is left out."""
    texts: set[str] = set()
    waiting: list[Any] = []
    for name, layer in module.named_modules():
        held = {
            key: value for key, value in vars(layer).items() if not key.startswith("_") and key != "training"
        }
        own = [kind for kind in type(layer).__mro__ if _functions_of(kind)]
        texts.update(f"{name}.{key} {value!r}" for key, value in held.items() if own and _is_plain(value))
        hooks = (*layer._forward_hooks.values(), *layer._forward_pre_hooks.values())
        waiting += [*own, *held.values(), *hooks]
    seen: set[FunctionType] = set()
    while waiting:
        for function in set(_functions_of(waiting.pop())) - seen:
            seen.add(function)
            texts.add(_text(function))
            for name, value in _named_by(function):
                if _is_plain(value):
                    texts.add(f"{function.__qualname__} {name} {value!r}")
                waiting.append(value)
    return sorted(texts)


def _is_plain(value: Any) -> bool:
    return all(map(_is_plain, value)) if isinstance(value, tuple | list) else isinstance(value, _PLAIN)


def _functions_of(value: Any) -> list[FunctionType]:
    """The user's, of a class or a callable."""
    members = vars(value).values() if isinstance(value, type) else [value]
    bare = (inspect.unwrap(getattr(each, "__func__", each)) for each in members if inspect.isroutine(each))
    return [
        each
        for each in bare
        if isinstance(each, FunctionType) and not _is_in_library(each.__code__.co_filename)
    ]


def _is_in_library(file: str) -> bool:
    return file.startswith("<frozen") or is_installed(absolute(Path(file)))


def _text(function: FunctionType) -> str:
    with suppress(OSError):
        return inspect.getsource(function)
    # Typed at a prompt. Bytecode holds for one version of Python only.
    return repr(
        [
            (code.co_code, code.co_names, [*filter(_is_plain, code.co_consts)])
            for code in _nested(function.__code__)
        ]
    )


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _named_by(function: FunctionType) -> Iterator[tuple[str, Any]]:
    names = {
        name for code in _nested(function.__code__) for name in code.co_names if not name.startswith("__")
    }
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):
            yield name, cell.cell_contents
    for name in names & function.__globals__.keys():
        yield name, (value := function.__globals__[name])
        if isinstance(value, ModuleType) and not _is_in_library(vars(value).get("__file__") or "<frozen"):
            yield from ((f"{name}.{inner}", vars(value)[inner]) for inner in names & vars(value).keys())
