"""Models given as `module:function`, `file.py:function` or a torch module itself."""

import copy
from contextlib import nullcontext
from typing import Any

from samesight.base.errors import SamesightError, explained, require
from samesight.base.files import StrPath
from samesight.models.types import Source, TorchGraph
from samesight.models.user_code import UserCode, use_named


def load(model: Any, weights: StrPath | None) -> Source:
    torch = require("torch", "torch")
    from samesight.models.checkpoints import load_weights
    from samesight.models.flat_outputs import FlatOutputs
    from samesight.models.random_weights import Draws, randomness_notes

    name = model if isinstance(model, str) else "the model"
    with torch.random.fork_rng(devices=[]), nullcontext() if weights else Draws():
        module, code = _build(model, torch) if isinstance(model, str) else (model, None)
    if not isinstance(module, torch.nn.Module):
        raise SamesightError(f"{name} gave a {type(module).__name__}. It must give a torch.nn.Module.")
    if not isinstance(model, str):
        with explained("cannot copy the model", "Pass it as module:function."):
            module = copy.deepcopy(module)
    notes = load_weights(module, weights) if weights else randomness_notes(module, name)
    flat = FlatOutputs(module, scope=code.active if code else nullcontext).to("cpu", torch.float32).eval()
    graph = TorchGraph(flat, needs_torchscript=_holds_torchvision_detector(module))
    return Source(graph, notes=tuple(notes), files=code or ())


def _holds_torchvision_detector(module: Any) -> bool:
    # Each of them resizes its input with this layer, and a subclass or a wrapper keeps it.
    return any(type(layer).__name__ == "GeneralizedRCNNTransform" for layer in module.modules())


def _build(spec: str, torch: Any) -> tuple[Any, UserCode]:
    """From a fixed seed, so that layers left at their random start are equal in every process."""

    def build(function: Any) -> Any:
        if isinstance(function, torch.nn.Module):
            return copy.deepcopy(function)
        with explained(f"{spec} failed", "It must return a torch module when called with no arguments."):
            torch.default_generator.manual_seed(0)
            return function()

    torch.default_generator.manual_seed(0)
    return use_named(spec, build)
