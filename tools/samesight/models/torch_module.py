"""Models given as `module:function`, `file.py:function` or a torch module itself."""

import copy
import importlib
import sys
from functools import reduce
from pathlib import Path
from typing import Any

from samesight.errors import SamesightError, explained, require
from samesight.files import StrPath
from samesight.models.types import Source, TorchGraph


def load(model: Any, weights: StrPath | None) -> Source:
    torch = require("torch", "torch")
    from samesight.models.flat_outputs import FlatOutputs

    name = model if isinstance(model, str) else "the model"
    module = _build(model) if isinstance(model, str) else model
    if not isinstance(module, torch.nn.Module):
        raise SamesightError(f"{name} gave a {type(module).__name__}. It must give a torch.nn.Module.")
    if not isinstance(model, str):
        with explained("cannot copy the model", "Pass it as module:function."):
            module = copy.deepcopy(module)
    if weights:
        _load_weights(module, Path(weights))
    flat = FlatOutputs(module).to("cpu", torch.float32).eval()
    return Source(TorchGraph(flat, needs_torchscript=_holds_torchvision_detector(module)))


def _holds_torchvision_detector(module: Any) -> bool:
    # Each of them resizes its input with this layer, and a subclass or a wrapper keeps it.
    return any(type(layer).__name__ == "GeneralizedRCNNTransform" for layer in module.modules())


def _build(spec: str) -> Any:
    location, _, attributes = spec.rpartition(":")
    file = Path(location)
    # As `python -m` and `python file.py` would: an installed command has neither folder on its path.
    folder, module_name = (file.parent, file.stem) if file.suffix == ".py" else (Path(), location)
    if str(folder.resolve()) not in sys.path:
        sys.path.insert(0, str(folder.resolve()))
    with explained(
        f"cannot import {spec}", "Run from the folder that holds it, or give path/to/file.py:function."
    ):
        importlib.invalidate_caches()
        module = importlib.import_module(module_name)
        if file.suffix == ".py" and not file.samefile(module.__file__ or ""):
            raise SamesightError(f"{file} has the name of a module that is already loaded. Rename the file.")
        function: Any = reduce(getattr, attributes.split("."), module)
    torch = require("torch", "torch")
    if isinstance(function, torch.nn.Module):
        return copy.deepcopy(function)
    # Layers that the function leaves at their random start are then equal in every process.
    with (
        explained(f"{spec} failed", "It must return a torch module when called with no arguments."),
        torch.random.fork_rng(devices=[]),
    ):
        torch.default_generator.manual_seed(0)
        return function()


def _load_weights(module: Any, path: Path) -> None:
    with explained(f"cannot read weights from {path}", "Save the state_dict alone, or as safetensors."):
        if path.suffix.lower() == ".safetensors":
            state = require("safetensors.torch", "huggingface").load_file(path)
        else:
            state = require("torch", "torch").load(path, map_location="cpu", weights_only=True)
        state = next(
            (state[key] for key in ("state_dict", "model") if isinstance(state.get(key), dict)), state
        )
    with explained(f"{path} does not fit the model", "Check that it was saved from this model."):
        module.load_state_dict(state)
