"""Other orders in which a program may list the anchors of a head whose rows are relative to their cells."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import compress, product

import numpy as np

from samesight.base.arrays import Array
from samesight.core.results import Result
from samesight.decoders.base import Outputs
from samesight.decoders.cells import level, strides_of
from samesight.diagnosis.causes.trials import Decode, Trial
from samesight.inputs.geometry import Placement
from samesight.inputs.settings import Settings

_ANCHORS_OF_A_CELL = {"yolox": 1, "nanodet": 1, "yunet": 1, "yolov5-cells": 3}
_STRIDES = (8, 16, 32, 64)


def anchor_orders(decoder: str | None) -> Iterator[Trial]:
    if not (count := _ANCHORS_OF_A_CELL.get(decoder or "")):
        return
    slips = ("from the coarsest stride", "column by column", "with each cell's together")[: 2 + (count > 1)]
    for chosen in list(product((False, True), repeat=len(slips)))[1:]:
        deed = f"lists its anchors {' and '.join(compress(slips, chosen))}, and the model's rows are in another order"
        yield Trial("anchor_order", deed=deed, reading=partial(_with_other_anchors, count, chosen))


def _with_other_anchors(
    count: int,
    slips: Sequence[bool],
    decode: Decode,
    outputs: Outputs,
    placement: Placement,
    settings: Settings,
) -> Result:
    """Each row goes to the place of the anchor that the program takes for its own."""
    size, (coarse_first, by_columns, *together) = placement.input, slips

    def moved(table: Array) -> Array:
        cells = table.shape[1] // count
        strides = strides_of(size, cells) or [x for x in _STRIDES if len(level(size, x)) == cells][:1]
        if not strides:
            return table
        x, y, stride, anchor = np.vstack(
            [
                np.pad(level(size, own), ((0, 0), (0, 2))) + np.array([0, 0, own, n])
                for own in strides
                for n in range(count)
            ]
        ).T
        place = (y, x) if by_columns else (x, y)
        keys = (anchor, *place) if any(together) else (*place, anchor)
        return np.asarray(table[:, np.argsort(np.lexsort((*keys, -stride if coarse_first else stride)))])

    return decode({name: moved(x) if x.ndim == 3 else x for name, x in outputs.items()}, placement, settings)
