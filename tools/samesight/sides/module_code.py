"""The user's code that a torch module in memory runs, as text that is the same in every checkout."""

import inspect
import os
import sys
from argparse import Namespace
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from enum import Enum
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from samesight.base.reading import absolute, is_installed

_PLAIN = (bool, int, float, str, type(None), Enum)
_WRAPPED = ("fget", "func", "keywords", "__func__", "__wrapped__")


def code_of(module: Any) -> list[str]:
    """Its own layers' methods and attributes, and all that those name. The rest of their files is left out."""
    import torch

    of_any_module, stored = vars(torch.nn.Module()), module.state_dict()
    waiting: deque[tuple[str, Any]] = deque(each for each in module.named_buffers() if each[0] not in stored)
    for name, layer in module.named_modules():
        own = [kind for kind in type(layer).__mro__ if _is_own(kind)]
        held = ((key, value) for key, value in vars(layer).items() if key not in of_any_module)
        waiting += [(f"{name}.{key}", value) for key, value in held if own or callable(value)]
        waiting += [
            (name, each)
            for each in (*own, *layer._forward_hooks.values(), *layer._forward_pre_hooks.values())
        ]
    return code_in(waiting)


def code_in(named: Iterable[tuple[str, Any]]) -> list[str]:
    """Of these values, and of all that they name."""
    # Without torch there is nothing of its kinds.
    torch, waiting = sys.modules.get("torch"), deque(named)
    arrays, modules = (
        (np.ndarray, np.number, *([torch.Tensor] if torch else ())),
        torch.nn.Module if torch else (),
    )
    texts: set[str] = set()
    seen: dict[int, Any] = {}
    while waiting:
        name, value = waiting.popleft()
        if isinstance(value, _PLAIN):
            # A path is another in each checkout.
            texts.add(name if isinstance(value, str) and os.path.isabs(value) else f"{name} {value!r}")  # noqa: PTH117
        elif isinstance(value, arrays):
            texts.add(f"{name} {_summary(value)}")
        elif id(value) not in seen and not isinstance(value, modules):
            seen[id(value)] = value
            if isinstance(value, FunctionType) and not _is_in_library(value.__code__.co_filename):
                texts.add(_text(value))
            waiting += [(f"{name}.{key}", part) for key, part in _parts(value)]
    return sorted(texts)


def _parts(value: Any) -> Iterable[tuple[object, Any]]:
    if isinstance(value, Mapping):
        return [(key, part) for key, part in value.items() if isinstance(key, _PLAIN)]
    if isinstance(value, list | tuple):
        return enumerate(value)
    if isinstance(value, FunctionType) and not _is_in_library(value.__code__.co_filename):
        return [*sorted(_named_by(value), key=lambda each: each[0]), ("defaults", value.__defaults__)]
    if isinstance(value, type):
        members = vars(value).items() if _is_own(value) else ()
        return [(key, part) for key, part in members if not key.startswith("__") or inspect.isroutine(part)]
    if isinstance(value, SimpleNamespace | Namespace) or _is_own(type(value)):
        return [*getattr(value, "__dict__", {}).items(), ("class", type(value))]
    # Properties, methods, partial functions and decorators.
    return [(key, getattr(value, key, None)) for key in _WRAPPED if key in dir(value)]


def _is_own(kind: type) -> bool:
    """A class that was typed at a prompt has no file, but its methods say so."""
    file = getattr(sys.modules.get(kind.__module__), "__file__", None)
    methods = (each.__code__.co_filename for each in vars(kind).values() if isinstance(each, FunctionType))
    return not all(map(_is_in_library, [file] if file else methods)) or kind.__module__ == "__main__"


def _summary(values: Any) -> str:
    """Not a digest, since a table that is computed has other last bits on another processor."""
    flat = np.asarray(values.detach().cpu().double() if hasattr(values, "detach") else values).ravel()
    if flat.dtype.kind not in "biuf":
        return ""
    weighted = np.nan_to_num(flat.astype(float), posinf=1e9, neginf=-1e9) * np.linspace(1, 2, flat.size)
    return f"{tuple(values.shape)} {weighted.clip(0).sum():.5g} {np.abs(weighted).sum():.5g}"


def _is_in_library(file: str) -> bool:
    return file.startswith("<frozen") or is_installed(absolute(Path(file)))


def _text(function: FunctionType) -> str:
    with suppress(OSError):
        return inspect.getsource(function)
    # Typed at a prompt. Bytecode holds for one version of Python only.
    return repr(
        [
            (
                code.co_code,
                code.co_names,
                [each for each in code.co_consts if isinstance(each, (*_PLAIN, tuple))],
            )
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
