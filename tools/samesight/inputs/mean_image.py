"""A mean for each pixel, as Caffe's models have."""

from functools import lru_cache
from pathlib import Path

from samesight.base import registry
from samesight.base.arrays import Array
from samesight.base.errors import SamesightError
from samesight.inputs.settings import Size


@lru_cache(maxsize=4)
def _read(path: str, modified: int) -> Array:
    mean: Array = registry.load("inputs", "mean")(Path(path))
    return mean


def mean_image(path: str, size: Size, channels: int) -> Array:
    """(channels, height, width). A larger one gives its middle, as Caffe crops it."""
    mean = _read(path, Path(path).stat().st_mtime_ns if Path(path).exists() else 0)
    if mean.shape == (channels, 1, 1):
        return mean
    if len(mean) != channels or mean.shape[1] < size.height or mean.shape[2] < size.width:
        raise SamesightError(
            f"the mean in {path} is {list(mean.shape)}, and the input {[channels, size.height, size.width]}. "
            "Give --mean in its place."
        )
    top, left = (mean.shape[1] - size.height) // 2, (mean.shape[2] - size.width) // 2
    return mean[:, top : top + size.height, left : left + size.width]
