"""How far one layer's output is from the reference's, and whether a range is the reason."""

import numpy as np

from samesight.base.arrays import Array
from samesight.core.trail import Measure

_LARGEST_FP16 = 65_504
# Calibration may clip a few outliers on purpose. More of a tensor's energy than this is a range that is too narrow.
_MOST_CLIPPED = 0.05


def measure(expected: Array, actual: Array, limits: tuple[float, float] | None = None) -> Measure:
    if expected.dtype.kind != "f":
        return Measure(_changed_share(expected, actual))
    if expected.shape != actual.shape:
        return Measure(np.inf, "shape", f"is {list(actual.shape)} in place of {list(expected.shape)}")
    usable = np.isfinite(expected)
    # An infinity in the reference is a mask, and a huge one may become that in half precision.
    usable &= np.abs(expected) < np.finfo(np.float32).max / 2
    first, second = expected[usable].astype(np.float64), np.asarray(actual)[usable].astype(np.float64)
    if broken := np.count_nonzero(~np.isfinite(second)):
        largest = np.abs(first).max()
        if np.isinf(second).any() or largest > _LARGEST_FP16:
            return Measure(
                np.inf,
                "overflow",
                f"overflows in {broken:,} values, where the reference's largest is {largest:.3g}",
            )
        return Measure(np.inf, "nan", f"gives {broken:,} NaN")
    size = np.linalg.norm(first) or np.linalg.norm(second) or 1.0
    error = float(np.linalg.norm(second - first) / size)
    if limits and (clipped := np.linalg.norm(first - first.clip(*limits)) / size) > _MOST_CLIPPED:
        wanted = f"{first.min():.3g} to {first.max():.3g}"
        detail = f"is quantised from {limits[0]:.3g} to {limits[1]:.3g}, and needs {wanted}"
        return Measure(max(error, float(clipped)), "saturated", detail)
    return Measure(error)


def _changed_share(expected: Array, actual: Array) -> float:
    """Of a choice such as a top-k, near-ties may reorder the entries. So only those that come or go count."""
    if expected.dtype.kind == "b" and expected.shape == actual.shape:
        return float(np.mean(expected != actual)) if expected.size else 0.0
    values, places = np.unique(np.concatenate([expected.ravel(), np.ravel(actual)]), return_inverse=True)
    counts = [np.bincount(part, minlength=len(values)) for part in np.split(places, [expected.size])]
    return float(np.abs(counts[0] - counts[1]).sum() / max(len(places), 1))
