"""Telling which of a model's weights are still the random ones that it was built with."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any
from weakref import WeakSet

import torch
from torch.overrides import TorchFunctionMode

_DRAWING = {"normal", "normal_", "uniform_", "kaiming_uniform_", "rand", "randn", "rand_like", "randn_like"}
_FILLING = {"constant_", "fill_", "zero_", "empty_like", "full_like", "ones_like", "zeros_like"}
_COPYING = {"copy_", "__setitem__"}
# A model that is built as its module is imported may be asked for again later.
_drawn: WeakSet[torch.UntypedStorage] = WeakSet()


class Draws(TorchFunctionMode):
    """Within it, memory is marked when it gets random numbers, or what is computed from them alone.

    Loading weights or a step of training takes the mark away.
    """

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: object,
        arguments: Sequence[Any] = (),
        keywords: Mapping[str, Any] | None = None,
    ) -> Any:
        result = function(*arguments, **keywords or {})
        name = getattr(function, "__name__", "")
        named = (value for key, value in (keywords or {}).items() if key != "out")
        read = [each for each in (*arguments, *named) if isinstance(each, torch.Tensor)]
        if name == "backward":
            _drawn.clear()
        elif name in _COPYING:
            _mark(arguments[0], len(read) > 1 and _is_drawn(read[-1]))
        elif isinstance(result, torch.Tensor):
            follows = bool(read) and name not in _FILLING and not name.startswith("new_")
            _mark(result, name in _DRAWING or (follows and all(map(_is_drawn, read))))
        return result


def randomness_notes(module: torch.nn.Module, name: str) -> list[str]:
    """For a module that was built within `Draws`. Biases and norms do not count: most start at a constant."""
    drawn = {key: _is_drawn(value) for key, value in module.named_parameters() if _is_matrix(value)}
    random = [key for key in drawn if drawn[key]]
    if not random:
        return []
    if len(random) == len(drawn):
        what = f"{name} has random weights, so its results say nothing of a trained model."
    else:
        what = (
            f"{name} has random weights in {len(random):,} of its {len(drawn):,} layers, such as {random[0]}."
        )
    return [f"{what} Name the trained ones with --weights."]


def _is_matrix(value: torch.Tensor) -> bool:
    return not torch.nn.parameter.is_lazy(value) and sum(length > 1 for length in value.shape) > 1


def _storage(tensor: torch.Tensor) -> torch.UntypedStorage | None:
    # Sparse, lazy and traced tensors have none, and each kind raises its own error.
    with suppress(Exception):
        return tensor.untyped_storage()
    return None


def _is_drawn(tensor: torch.Tensor) -> bool:
    return _storage(tensor) in _drawn


def _mark(tensor: torch.Tensor, drawn: bool) -> None:
    if (storage := _storage(tensor)) is not None:
        (_drawn.add if drawn else _drawn.discard)(storage)
