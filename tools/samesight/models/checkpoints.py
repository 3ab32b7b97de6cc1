"""Finding a model's weights in whatever a training script has saved, without running any of the file's code."""

import os
import pickle
import zipfile
from collections import OrderedDict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import torch

from samesight.base.errors import SamesightError, explained, require
from samesight.base.files import StrPath
from samesight.base.limits import check_model_sizes

# Where Lightning and timm, torchvision's references, and PyTorch's tutorial keep the weights that were trained.
_USUAL_KEYS = ("state_dict", "model", "model_state_dict")
# What DataParallel, AveragedModel and torch.compile put before each name.
_WRAPPERS = ("_orig_mod", "module")
_COUNTERS = ("num_batches_tracked", "n_averaged")
_DEEPEST = 3
# Pickles call these to rebuild plain data, though their names are not those of classes.
_DATA_BUILDERS = (
    "numpy.",
    "collections.",
    "copyreg.",
    "datetime.",
    "functools.partial",
    "builtins.frozenset",
    "builtins.getattr",
    "builtins.range",
    "builtins.slice",
)
_ADVICE = "Save the state_dict alone, or as safetensors."


class _Weights(NamedTuple):
    place: tuple[str, ...]
    """The keys that lead to them, and then the parts of the prefix that their names had."""
    state: Mapping[str, Any]
    left_out: tuple[str, ...] = ()
    """The tensors beside them that lack the prefix."""

    @property
    def name(self) -> str:
        return ".".join(self.place)


def load_weights(module: torch.nn.Module, weights: StrPath) -> list[str]:
    """weights: a file, or FILE:KEY for one of several sets in it. Gives a note for each choice that was made."""
    path, wanted = _file_and_key(os.fspath(weights))
    saved, stood_in = _read(path)
    sets = list(_sets_of_tensors(saved))
    if not sets and not stood_in:
        raise SamesightError(
            f"{path} holds a {type(saved).__name__} with no weights. Save the model's state_dict."
        )
    if not sets:
        raise _holds_code(path)
    own = module.state_dict()
    found = [fitting for each in sets for fitting in _fitting(each, own)] or [
        _unwrapped(each) for each in sets
    ]
    found.sort(key=_preference)
    chosen = next((each for each in found if f"{each.name}.".startswith(f"{wanted}.") or not wanted), None)
    if chosen is None:
        names = ", ".join(each.name for each in found if each.name) or "the file alone"
        raise SamesightError(
            f"{path} has no weights for this model under {wanted!r}. Name one of these: {names}."
        )
    if stood_in and not all(map(torch.is_tensor, chosen.state.values())):
        raise _holds_code(path)
    with explained(f"{path} does not fit the model", "Check that it was saved from this model."):
        module.load_state_dict(chosen.state)
    return list(_notes(path, chosen, [each for each in found if each is not chosen], bool(wanted)))


def _notes(path: Path, chosen: _Weights, others: list[_Weights], asked: bool) -> Iterator[str]:
    rivals = [each.name for each in others if _shapes(each.state) == _shapes(chosen.state)]
    if rivals and not asked:
        yield (
            f"{path} has several sets of weights, and {chosen.name or 'the outer one'} was taken, not "
            f"{' or '.join(rivals)}. If the port was made from another, name it: --weights {path}:{rivals[0]}"
        )
    elif chosen.left_out and not asked:
        yield (
            f"The weights under {chosen.name} in {path} were taken, and not the tensors beside them, "
            f"such as {chosen.left_out[0]}."
        )


def _shapes(state: Mapping[str, Any]) -> dict[str, object]:
    return {key: getattr(value, "shape", None) for key, value in state.items() if not key.endswith(_COUNTERS)}


def _preference(weights: _Weights) -> tuple[bool, bool]:
    """The trained weights before their moving average, and the usual keys before others."""
    is_average = any(word in weights.name.lower() for word in ("ema", "swa"))
    return is_average, not set(weights.place) <= {*_USUAL_KEYS, *_WRAPPERS}


def _file_and_key(name: str) -> tuple[Path, str]:
    file, _, key = name.rpartition(":")
    if os.path.exists(name) or not os.path.isfile(file):  # noqa: PTH110, PTH113
        return Path(name), ""
    check_model_sizes(file)
    return Path(file), key


def _sets_of_tensors(saved: Any, place: tuple[str, ...] = ()) -> Iterator[_Weights]:
    if isinstance(saved, dict) and all(isinstance(key, str) for key in saved):
        inner = [
            each
            for key, value in (saved.items() if len(place) < _DEEPEST else ())
            for each in _sets_of_tensors(value, (*place, key))
        ]
        # The tutorial saves the loss, which is a tensor, beside the weights.
        holds_usual = any(each.place[len(place)] in _USUAL_KEYS for each in inner)
        if not holds_usual and any(map(torch.is_tensor, saved.values())):
            yield _Weights(place, saved)
        yield from inner


def _fitting(weights: _Weights, own: Mapping[str, Any]) -> Iterator[_Weights]:
    """Under each prefix that has all of the model's names, as a module that holds the model gives them."""
    names = [name for name in own if not name.endswith(_COUNTERS)]
    for key in weights.state if names else ():
        prefix = key.removesuffix(names[0])
        if f".{key}".endswith(f".{names[0]}") and all(prefix + name in weights.state for name in names):
            yield _under(weights, prefix)


def _unwrapped(weights: _Weights) -> _Weights:
    """For where no names fit as they are. The model may rename an older version's, or else it says what is wrong."""
    for wrapper in _WRAPPERS:
        if all(key.startswith(f"{wrapper}.") for key in weights.state if not key.endswith(_COUNTERS)):
            return _under(weights, f"{wrapper}.")
    return weights


def _under(weights: _Weights, prefix: str) -> _Weights:
    state: Any = OrderedDict(
        (key.removeprefix(prefix), value) for key, value in weights.state.items() if key.startswith(prefix)
    )
    # Each layer's version, by which it reads its names.
    if isinstance(versions := getattr(weights.state, "_metadata", None), dict):
        state._metadata = {
            key[len(prefix) :]: own for key, own in versions.items() if f"{key}.".startswith(prefix)
        }
    left_out = (key for key in weights.state if not (key.startswith(prefix) or key.endswith(_COUNTERS)))
    place = (*weights.place, *prefix.split(".")[:-1])
    while place and place[-1] in _WRAPPERS:
        place = place[:-1]
    return _Weights(place, state, tuple(left_out))


class _Skipped:
    """Takes the place of an object whose class is never imported, such as the script's arguments."""

    def __init__(self, *arguments: object) -> None: ...

    def __setstate__(self, state: object) -> None: ...


class _SkippedMapping:
    """The same for a subclass of dict, since torch lets a pickle fill only the plain kinds."""

    def __new__(cls, *arguments: object) -> Any:
        return OrderedDict()


def _refuse_call(*arguments: object) -> None:
    raise pickle.UnpicklingError


def _stand_in(name: str, for_classes: type) -> object:
    if name.startswith("numpy."):
        return _Skipped
    is_data = name.startswith(_DATA_BUILDERS) or name.rpartition(".")[2].lstrip("_")[:1].isupper()
    return for_classes if is_data else _refuse_call


def _read(path: Path) -> tuple[Any, bool]:
    """What it holds, and whether anything in that is a stand-in.

    torch's restricted unpickler does the reading. Each name that it would refuse is bound to a stand-in of ours.
    """
    with explained(f"cannot read weights from {path}", _ADVICE):
        if path.suffix.lower() == ".safetensors":
            return require("safetensors.torch", "huggingface").load_file(path), False
        with suppress(pickle.UnpicklingError):
            return torch.load(path, map_location="cpu", weights_only=True), False
        # The format from before torch 1.6 cannot be searched for names.
        names = ["argparse.Namespace"]
        with suppress(pickle.UnpicklingError):
            names = (
                torch.serialization.get_unsafe_globals_in_checkpoint(path)
                if zipfile.is_zipfile(path)
                else names
            )
        for kind in (_Skipped, _SkippedMapping):
            stand_ins: list[Any] = [(_stand_in(name, kind), name) for name in names]
            with suppress(pickle.UnpicklingError), torch.serialization.safe_globals(stand_ins):
                return torch.load(path, map_location="cpu", weights_only=True), True
    raise _holds_code(path)


def _holds_code(path: Path) -> SamesightError:
    # torch's own message offers ways to run it.
    return SamesightError(
        f"{path} holds more than tensors, or is damaged, and its code is never run. {_ADVICE}"
    )
