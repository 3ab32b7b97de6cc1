"""Reads the mean image that a Caffe network was trained with."""

import io
from pathlib import Path

import numpy as np
import numpy.typing as npt

from samesight import SamesightError
from samesight.plugin import explained, located
from samesight.plugin.system import limits
from trt.caffe.blobs import blob_array
from trt.caffe.schema import Blob
from trt.importing.files import read_model_file


def read_mean(path: Path) -> npt.NDArray[np.float32]:
    """(C, H, W), from a .binaryproto or .npy file. One value for each channel gives (C, 1, 1)."""
    path = Path(path)
    content = read_model_file(path, limits.MAX_MEAN_BYTES)
    with located(str(path)), explained("cannot read a mean image", "Give a whole .binaryproto or .npy file."):
        if content.startswith(np.lib.format.MAGIC_PREFIX):
            stored = np.load(io.BytesIO(content), allow_pickle=False)
        else:
            stored = blob_array(Blob.FromString(content))
        mean: npt.NDArray[np.float32] = stored.astype(np.float32, casting="same_kind")
    if mean.ndim == 1:
        mean = mean[:, None, None]
    elif mean.ndim == 2:
        mean = mean[None]
    elif mean.ndim == 4 and len(mean) == 1:
        mean = mean[0]
    if mean.ndim != 3 or not mean.size or mean.shape[2] == 3 < min(mean.shape[:2]):
        raise SamesightError(f"{path} has shape {stored.shape}. Give one image as (channels, height, width).")
    if not np.isfinite(mean).all():
        raise SamesightError(f"{path} has values that are not finite. Compute the mean again.")
    return mean
