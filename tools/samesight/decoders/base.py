"""The interface that every decoder has."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from samesight.base.arrays import Array
from samesight.core.results import Result
from samesight.inputs.geometry import Placement
from samesight.inputs.settings import Settings

Outputs = Mapping[str, Array]
"""One image's, by name and in the graph's order, as from a batch of one."""
_LONGEST_LIST = 1000


def in_any_order(outputs: Outputs) -> Outputs:
    """Each column of a list sorted, since its rows may change places after a top-k. Maps and vectors stay."""

    def axis_of(values: Array) -> int:
        return int(values.ndim > 1 and len(values) == 1)

    lengths = Counter(values.shape[axis_of(values)] for values in outputs.values() if values.ndim)

    def is_list(values: Array) -> bool:
        if not 0 < values.ndim < 4 or (rows := values.shape[axis_of(values)]) > _LONGEST_LIST:
            return False
        return values.ndim == 3 or axis_of(values) == 0 or lengths[rows] > 1

    return {name: np.sort(x, axis_of(x)) if is_list(x) else x for name, x in outputs.items()}


def beside(outputs: Outputs, *read: Array | None) -> Outputs:
    """Those of which these arrays are no part."""
    return {
        name: values
        for name, values in outputs.items()
        if not any(each is not None and np.may_share_memory(values, each) for each in read)
    }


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
    """Decoders of which a port may need another than its original, although the original's fits its outputs."""
    raw: Callable[[Outputs], Outputs] = in_any_order
    """What of the outputs is compared beside the result, value by value. `dict` is all of them, as they are."""
    arranged: Callable[[Outputs, Placement, Settings], Outputs] | None = None
    """Brings an exporter's layout and units to those that `decode` reads and `raw` compares."""


DETECTORS = "detectors"
"""The family of heads that end at different points of one detector."""
