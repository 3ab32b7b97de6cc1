"""Keeping a slow reference's results on disk."""

import functools
import hashlib
import inspect
import linecache
import marshal
import pickle
from collections.abc import Callable, Mapping
from enum import Enum
from numbers import Number
from pathlib import Path
from typing import Any

import numpy as np
import torch

from npu_ops.arguments import BadArgument
from samesight.plugin import cache


def golden_data_cache(function: Any = None) -> Any:
    """Decorates a function, or a test case's method, so that it runs once for each set of arguments.

    A result is kept in samesight's cache until the function's source file changes. Processes that want the same one
    wait for the first. `@golden_data_cache()` and mx_driving's `@golden_data_cache(__file__)` mean the same.
    """
    if not callable(function):
        return golden_data_cache
    signature, source = inspect.signature(function), _source(function)

    @functools.wraps(function)
    def cached(*arguments: Any, **keywords: Any) -> Any:
        bound = signature.bind(*arguments, **keywords)
        bound.apply_defaults()
        facts = {
            name: type(x).__qualname__ if name == "self" else _fact(x) for name, x in bound.arguments.items()
        }
        path = cache.folder_for(source, facts) / "golden.pickle"

        def compute(draft: Path) -> None:
            draft.write_bytes(pickle.dumps(function(*arguments, **keywords)))

        cache.ensure(path, compute)
        return pickle.loads(path.read_bytes())

    return cached


def _source(function: Callable[..., Any]) -> tuple[object, ...]:
    """The whole file, since a reference has helpers. The code stands in where there is no file."""
    code = inspect.unwrap(function).__code__
    linecache.checkcache(code.co_filename)
    text = "".join(linecache.getlines(code.co_filename)).encode() or marshal.dumps(code)
    return function.__qualname__, code.co_firstlineno, hashlib.sha256(text).hexdigest()


def _fact(value: Any) -> object:
    """Something whose `repr` is equal just when the values are."""
    if isinstance(value, torch.Tensor):
        flat = torch.empty(value.numel(), dtype=value.dtype).copy_(value.detach().reshape(-1))
        return value.dtype, value.device.type, tuple(value.shape), _fact(flat.view(torch.uint8).numpy())
    if isinstance(value, np.ndarray | np.generic) and not value.dtype.hasobject:
        return value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, Mapping):
        return type(value), [(_fact(key), _fact(item)) for key, item in value.items()]
    if isinstance(value, list | tuple):
        return type(value), [_fact(item) for item in value]
    if isinstance(value, Number | str | bytes | range | Enum | np.dtype | torch.dtype | torch.device | None):
        return value
    raise BadArgument(
        f"golden_data_cache cannot tell one {type(value).__name__} from another. "
        "Pass tensors, arrays, numbers and text, or lists and dicts of them."
    )
