"""The wrapper that gives every torch model one calling convention."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch

Scope = Callable[[], AbstractContextManager[object]]


class FlatOutputs(torch.nn.Module):
    """Returns a module's tensors as one flat dict. `keep` names the only ones that are wanted."""

    def __init__(self, module: torch.nn.Module, keep: Sequence[str] = (), scope: Scope = nullcontext) -> None:
        """scope: gives the context in which the module's own imports find its own files."""
        super().__init__()
        self.module = module
        self.keep = tuple(keep)
        # Unlike a method, a function is not copied with the module.
        self.scope: Scope = lambda: scope()

    def forward(self, image: torch.Tensor) -> dict[str, torch.Tensor]:
        with self.scope():
            outputs = dict(_named_tensors(self.module(image), ()))
        return {name: outputs[name] for name in self.keep} if self.keep else outputs


def _named_tensors(value: Any, path: tuple[str, ...]) -> Iterator[tuple[str, torch.Tensor]]:
    if isinstance(value, torch.Tensor):
        name = ".".join(path)
        yield name if name[:1].isalpha() else "output" + name, value
    elif isinstance(value, Mapping) or hasattr(value, "_asdict"):
        for key, item in (value if isinstance(value, Mapping) else value._asdict()).items():
            yield from _named_tensors(item, (*path, str(key)))
    elif isinstance(value, list | tuple):
        # A list of one is a detector's batch, and adds nothing to the name.
        for index, item in enumerate(value):
            yield from _named_tensors(item, path if len(value) == 1 else (*path, str(index)))
