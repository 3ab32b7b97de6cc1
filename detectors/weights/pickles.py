"""Pickled checkpoints, read with stand-ins for the code that they name.

NumPy's own constructors are not safe to hand to a pickle: with the object type they turn its bytes into pointers.
"""

import io
import pickle
from collections import OrderedDict
from collections.abc import Callable
from typing import IO, Any

import numpy as np
import torch
from torch import Tensor

from samesight import SamesightError


class Inert:
    """Takes the place of any object, and keeps what it would have been made from."""

    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state


class PickledArray(Inert):
    def tensor(self) -> Tensor:
        if self.state is None:
            # Protocol 5 gives everything to the constructor.
            data, dtype, shape, order, *axes = self.arguments
        else:
            _, shape, dtype, by_columns, data = self.state
            order, axes = "F" if by_columns else "C", []
        kind = np.dtype(str(dtype.arguments[0])).newbyteorder(dtype.state[1])
        # Python 2's bytes arrive as text.
        values = np.frombuffer(data.encode("latin1") if isinstance(data, str) else data, kind)
        values = values.reshape(shape).transpose(axes[0]) if axes else values.reshape(shape, order=order)
        return torch.from_numpy(values.astype(kind.newbyteorder("="), order="C"))


# NumPy 2 renamed `core`.
NUMPY: dict[str, type[Inert]] = {
    "numpy.dtype": Inert,
    "numpy.ndarray": Inert,
    **{
        f"numpy.{core}.{name}": stand_in
        for core in ("core", "_core")
        for name, stand_in in [
            ("multiarray._reconstruct", PickledArray),
            ("numeric._frombuffer", PickledArray),
            ("multiarray.scalar", Inert),
        ]
    },
}
_ALLOWED: dict[str, Callable[..., Any]] = {
    **NUMPY,
    "collections.OrderedDict": OrderedDict,
    # Protocols before 3 write bytes so.
    "_codecs.encode": lambda text, encoding: text.encode("latin1"),
    "__builtin__.bytes": lambda: b"",
    "torch._utils._rebuild_tensor_v2": torch._utils._rebuild_tensor_v2,
    "torch._utils._rebuild_parameter": lambda tensor, *_: tensor,
    "torch.storage._load_from_bytes": lambda data: torch.load(io.BytesIO(data), "cpu", weights_only=True),
}


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in _ALLOWED:
            raise SamesightError(
                f"it asks to run {module}.{name}, and code in a checkpoint is never run. Save the arrays alone."
            )
        # A pickle can set attributes on whatever it is given, so it gets a wrapper of its own.
        return lambda *arguments: _ALLOWED[f"{module}.{name}"](*arguments)


def read_pickle(file: IO[bytes]) -> Any:
    return _Unpickler(file, encoding="latin1").load()
