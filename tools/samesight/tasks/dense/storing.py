"""A dense map in a result file: 16-bit floats, deflated. They keep 11 bits of each value, and NaN and infinity."""

import base64
import math
import zlib
from typing import Any

import numpy as np

from samesight.base.limits import MAX_PIXELS
from samesight.tasks.dense.result import DenseMap

# The largest value is stored just under 2 to this power, which leaves 28 powers below it at full precision.
_TOP_EXPONENT = 14
# A matte's least values mean nothing, and would take most of its room.
_LEAST_IN_A_MATTE = 2.0**-20


def stored_map(result: DenseMap) -> dict[str, Any]:
    values = result.values
    if result.quantity == "matte":
        values = np.where(np.abs(values) < _LEAST_IN_A_MATTE, 0, values)
    largest = float(np.abs(values).max(where=np.isfinite(values), initial=0))
    exponent = math.frexp(largest)[1] - _TOP_EXPONENT
    bits = np.ldexp(values, -exponent).astype("<f2").view("<u2")
    # As in PNG, differences from the pixel on the left deflate better, and better still with like bytes together.
    steps = np.diff(bits, axis=1, prepend=np.uint16(0))
    planes = np.ascontiguousarray(steps, "<u2").view(np.uint8).reshape(-1, 2).T
    return {
        "quantity": result.quantity,
        "shape": values.shape,
        "window": result.window,
        "exponent": exponent,
        "data": base64.b64encode(zlib.compress(planes.tobytes(), 1)).decode(),
    }


def restored_map(stored: dict[str, Any]) -> DenseMap:
    shape = [int(length) for length in stored["shape"]]
    if len(shape) < 2 or min(shape) < 1 or shape[2:] not in ([], [3]):
        raise ValueError(f"a map cannot have the shape {shape!r:.40}")
    if shape[0] * shape[1] > MAX_PIXELS:
        raise ValueError(f"a map is over the limit of {MAX_PIXELS:,} pixels")
    size, inflater = 2 * math.prod(shape), zlib.decompressobj()
    data = inflater.decompress(base64.b64decode(stored["data"]), size + 1)
    if len(data) != size or not inflater.eof:
        raise ValueError("a map's data does not fit its shape")
    low, high = np.frombuffer(data, np.uint8).reshape(2, *shape)
    bits = np.cumsum(high.astype(np.uint16) << 8 | low, axis=1, dtype=np.uint16)
    with np.errstate(over="ignore", invalid="ignore"):
        values = np.ldexp(bits.view(np.float16).astype(np.float32), int(stored["exponent"]))
    return DenseMap(values, stored["quantity"], stored["window"])
