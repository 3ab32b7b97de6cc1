"""The interface that every decoder has."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from samesight.base.arrays import Array
from samesight.core.results import Result
from samesight.inputs.geometry import Placement
from samesight.inputs.settings import Settings

Outputs = Mapping[str, Array]
"""One image's, by name and in the graph's order, as from a batch of one."""


def in_any_order(outputs: Outputs) -> Outputs:
    """For outputs whose rows may change places, as after a top-k."""
    return {name: np.sort(values, axis=None) for name, values in outputs.items()}


def shown_whole(outputs: Outputs) -> Outputs:
    """For a decoder whose result lists all that the outputs hold, but for their padding."""
    return {}


class Decoder(NamedTuple):
    fits: Callable[[Outputs], bool]
    """Whether it can read such outputs."""
    decode: Callable[[Outputs, Placement, Settings], Result]
    recognises: Callable[[Outputs, Placement, Settings], bool] | None = None
    """Whether their names and shapes point to it. Without this it is used only where it is named."""
    family: str = ""
    """Decoders that fit the same outputs, of which a port may need another than its original."""
    raw: Callable[[Outputs], Outputs] = in_any_order
    """What of the outputs is compared beside the result, value by value. `dict` is all of them, as they are."""
