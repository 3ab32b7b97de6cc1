"""Calling an operator by its name in a library, and timing it.

As a program it does so in a peer's environment, for each call in a file. So it imports nothing of ours.
"""

import sys
import time
from collections import ChainMap
from collections.abc import Callable, Sequence
from functools import partial
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor

Call = tuple[str, Sequence[Any], Tensor | None]
"""A function's name and arguments, and for its backward pass the output's gradient."""


def perform(library: Any, call: Call, runs: int = 1) -> tuple[Tensor, list[float]]:
    """The result, which for NMS is the indices, and the seconds of each run."""
    name, arguments, grad = call
    function = getattr(library, name)
    run: Callable[[], Any] = partial(function, *arguments)
    if grad is not None:
        first = arguments[0].detach().requires_grad_()
        run = partial(torch.autograd.grad, function(first, *arguments[1:]), first, grad, retain_graph=True)
    seconds = []
    for _ in range(runs):
        started = time.perf_counter()
        result = run()
        if arguments[0].is_cuda:
            torch.cuda.synchronize()
        seconds.append(time.perf_counter() - started)
    return result[-1] if isinstance(result, tuple) else result, seconds


if __name__ == "__main__":
    modules, threads, runs, path = sys.argv[1:]
    torch.set_num_threads(int(threads))
    library = SimpleNamespace(**ChainMap(*(vars(import_module(name)) for name in modules.split())))
    torch.save([perform(library, call, int(runs)) for call in torch.load(path)], path)
