"""An SSD's prior boxes, as a user gives them."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from samesight.base.arrays import as_array
from samesight.base.errors import explained
from samesight.base.files import MEGABYTE
from samesight.base.limits import check_size

MAX_PRIORS_BYTES = 16 * MEGABYTE
_LARGEST_FRACTION = 4


def load_priors(given: Any) -> tuple[tuple[float, ...], ...]:
    """given: a .npy file, or the array itself."""
    if isinstance(given, str | os.PathLike):
        check_size(given, MAX_PRIORS_BYTES)
        with (
            explained(f"cannot read {given}", "Save the priors with numpy.save."),
            Path(given).open("rb") as file,
        ):
            given = np.load(file, allow_pickle=False)
    with explained("priors must be numbers"):
        table = as_array(given, np.float64)
    if table.size and not (table.shape[-1:] == (4,) and (np.abs(table) < _LARGEST_FRACTION).all()):
        raise ValueError("give (N, 4): centre x, centre y, width and height, in fractions of the input")
    return tuple(map(tuple, table.reshape(-1, 4).tolist()))
