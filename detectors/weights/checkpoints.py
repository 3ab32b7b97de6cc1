"""From a checkpoint's file to its tensors by name."""

import pickle
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from detectors.weights.pickles import NUMPY, Inert, PickledArray, read_pickle
from samesight import SamesightError
from samesight.plugin import explained, require
from samesight.plugin.system import MEGABYTE, limits, without_warnings

MOST_BYTES = limits.MAX_DETECTOR_CHECKPOINT_BYTES
TOO_LARGE = f"it is over the limit of {MOST_BYTES // MEGABYTE:,} MB. Save the model's weights alone."

_ZIP = b"PK\x03\x04"
_BEFORE_ZIP = pickle.dumps(torch.serialization.MAGIC_NUMBER, 2)
_NOT_CHECKPOINTS = {
    b"version https://git-lfs": "it is a Git LFS pointer. Fetch the checkpoint with `git lfs pull`.",
    b"<": "it is a web page. Download the checkpoint itself.",
}
_CONTAINERS = ("model", "state_dict", "model_state_dict", "blobs")
# Of DistributedDataParallel, torch.compile and Lightning.
_WRAPPERS = re.compile(r"((module|_orig_mod|model)\.)*")
_ADVICE = "Check that it is a whole .pkl, .pth or .safetensors file."


def read_checkpoint(path: Path) -> dict[str, Tensor]:
    """Its first bytes give the format, since a URL need not end in a file's name."""
    with explained("cannot read it", "Check the path."), path.open("rb") as file:
        start, size = file.read(32), path.stat().st_size
    if not size or size > MOST_BYTES:
        raise SamesightError(TOO_LARGE if size else "it is empty. Copy or download it again.")
    with explained("it is not a checkpoint that can be read", _ADVICE):
        return tensors_in(_contents(path, start))


def _contents(path: Path, start: bytes) -> Any:
    if start.startswith((_ZIP, _BEFORE_ZIP)):
        return _read_torch(path, start.startswith(_ZIP))
    # A safetensors file starts with the length of its JSON header, in eight bytes.
    if start[4:9] == b"\0\0\0\0{":
        return require("safetensors.torch", "detectors").load_file(path)
    for mark, message in _NOT_CHECKPOINTS.items():
        if start.lstrip().startswith(mark):
            raise SamesightError(message)
    with path.open("rb") as file:
        return read_pickle(file)


def _read_torch(path: Path, is_zip: bool) -> Any:
    """A trainer saves objects of its own beside the model. They become inert, and only the model is kept."""
    others = torch.serialization.get_unsafe_globals_in_checkpoint(path) if is_zip else []
    stand_ins = dict.fromkeys(others, Inert) | NUMPY
    with (
        torch.serialization.safe_globals([(stand_in, name) for name, stand_in in stand_ins.items()]),
        without_warnings(),
        path.open("rb") as file,
    ):
        try:
            return torch.load(file, "cpu", weights_only=True)
        except pickle.UnpicklingError as error:
            # torch's own message begins by advising to run the file's code.
            named = re.search(r"GLOBAL (\S+)", str(error))
            raise SamesightError(
                f"it holds {named[1] if named else 'more than tensors, or is damaged'}, and code in a checkpoint is "
                "never run. Save `model.state_dict()` alone."
            ) from error


def tensors_in(contents: Any) -> dict[str, Tensor]:
    """The model's part of what was saved, under the names that it has outside any wrapper."""
    if isinstance(contents, Mapping):
        contents = next((contents[name] for name in _CONTAINERS if name in contents), contents)
    entries = contents.items() if isinstance(contents, Mapping) else ()
    tensors = {
        _WRAPPERS.sub("", str(name), count=1): _as_tensor(value)
        for name, value in entries
        if isinstance(value, Tensor | np.ndarray | PickledArray)
    }
    if not tensors:
        raise SamesightError("it holds no weights by name. Save `model.state_dict()`, and not the model.")
    return tensors


def _as_tensor(value: Any) -> Tensor:
    if isinstance(value, PickledArray):
        return value.tensor()
    return value.detach() if isinstance(value, Tensor) else torch.from_numpy(value.copy())
