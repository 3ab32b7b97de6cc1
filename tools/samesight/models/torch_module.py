"""Models given as `module:function`, `file.py:function` or a torch module itself."""

import copy
import pickle
from contextlib import nullcontext
from functools import reduce
from pathlib import Path
from typing import Any

from samesight.base.errors import SamesightError, explained, require
from samesight.base.files import StrPath
from samesight.models.types import Source, TorchGraph
from samesight.models.user_code import UserCode

# What DataParallel and torch.compile put before each name, in either order.
_WRAPPERS = ("_orig_mod.", "module.", "_orig_mod.")


def load(model: Any, weights: StrPath | None) -> Source:
    torch = require("torch", "torch")
    from samesight.models.flat_outputs import FlatOutputs

    name = model if isinstance(model, str) else "the model"
    try:
        with torch.random.fork_rng(devices=[]):
            module, code = _build(model, torch) if isinstance(model, str) else (model, None)
    except SystemExit as error:
        # Its status would pass for a verdict.
        raise SamesightError(
            f'{name} ended the program. Put its command line under `if __name__ == "__main__":`.'
        ) from error
    if not isinstance(module, torch.nn.Module):
        raise SamesightError(f"{name} gave a {type(module).__name__}. It must give a torch.nn.Module.")
    if not isinstance(model, str):
        with explained("cannot copy the model", "Pass it as module:function."):
            module = copy.deepcopy(module)
    if weights:
        _load_weights(module, Path(weights))
    flat = FlatOutputs(module, scope=code.active if code else nullcontext).to("cpu", torch.float32).eval()
    return Source(TorchGraph(flat, needs_torchscript=_holds_torchvision_detector(module)), files=code or ())


def _holds_torchvision_detector(module: Any) -> bool:
    # Each of them resizes its input with this layer, and a subclass or a wrapper keeps it.
    return any(type(layer).__name__ == "GeneralizedRCNNTransform" for layer in module.modules())


def _build(spec: str, torch: Any) -> tuple[Any, UserCode]:
    """From a fixed seed, so that layers left at their random start are equal in every process."""
    location, _, attributes = spec.rpartition(":")
    file = Path(location)
    # As `python -m` and `python file.py` would: an installed command has neither folder on its path.
    folder, module_name = (file.parent, file.stem) if file.suffix == ".py" else (Path(), location)
    code = UserCode(folder, module_name)

    def build(module: Any) -> Any:
        if file.suffix == ".py" and not file.samefile(module.__file__ or ""):
            raise SamesightError(f"{file} has the name of a module that is already loaded. Rename the file.")
        function: Any = reduce(getattr, attributes.split("."), module)
        if isinstance(function, torch.nn.Module):
            return copy.deepcopy(function)
        with explained(f"{spec} failed", "It must return a torch module when called with no arguments."):
            torch.default_generator.manual_seed(0)
            return function()

    with explained(
        f"cannot import {spec}", "Run from the folder that holds it, or give path/to/file.py:function."
    ):
        torch.default_generator.manual_seed(0)
        return code.use(build), code


def _load_weights(module: Any, path: Path) -> None:
    state = _read_weights(path)
    for key in ("state_dict", "model"):
        state = state[key] if isinstance(state, dict) and isinstance(state.get(key), dict) else state
    if not isinstance(state, dict):
        raise SamesightError(f"{path} holds a {type(state).__name__}. Save the model's state_dict.")
    with explained(f"{path} does not fit the model", "Check that it was saved from this model."):
        for prefix in _WRAPPERS:
            if not any(key.startswith(prefix) for key in module.state_dict()):
                require("torch", "torch").nn.modules.utils.consume_prefix_in_state_dict_if_present(
                    state, prefix
                )
        module.load_state_dict(state)


def _read_weights(path: Path) -> Any:
    advice = "Save the state_dict alone, or as safetensors."
    with explained(f"cannot read weights from {path}", advice):
        if path.suffix.lower() == ".safetensors":
            return require("safetensors.torch", "huggingface").load_file(path)
        try:
            return require("torch", "torch").load(path, map_location="cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            # torch's own message offers ways to run it.
            raise SamesightError(
                f"{path} holds more than tensors, or is damaged, and its code is never run. {advice}"
            ) from error
