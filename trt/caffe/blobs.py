"""Reads the arrays in a .caffemodel."""

import math
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from samesight import SamesightError
from samesight.plugin import located
from samesight.plugin.system import limits
from trt.caffe.schema import Net, PackedBlob
from trt.importing.files import is_text, read_model_file
from trt.importing.schema import text
from trt.importing.values import MOST_AXES, Array

_RAW_TYPES = {0: "<f8", 1: "<f4", 2: "<f2"}
LEGACY_AXES = ("num", "channels", "height", "width")


def read_caffemodel(path: Path) -> dict[str, list[Array]]:
    """The float32 blobs of each layer that has any."""
    content = read_model_file(path, limits.MAX_MESSAGE_BYTES)
    try:
        net = Net.FromString(content)
    except DecodeError as error:
        if is_text(content):
            raise SamesightError(
                f"{path} is text, not weights. Give the .prototxt as the graph and the .caffemodel as the weights."
            ) from error
        raise SamesightError(
            f"{path} is truncated, damaged or not a .caffemodel. Download it again."
        ) from error
    layers = [*net.layer, *(old.layer if old.HasField("layer") else old for old in net.layers)]
    if not layers:
        raise SamesightError(f"{path} holds no layers. Give the network's .caffemodel.")
    stored = {}
    for layer in layers:
        if layer.blobs:
            with located(f"{path}: layer {text(layer.name)!r}"):
                stored[text(layer.name)] = [blob_array(blob) for blob in layer.blobs]
    return stored


def blob_array(blob: Any) -> Array:
    if any(map(blob.HasField, LEGACY_AXES)):
        shape = tuple(getattr(blob, axis) for axis in LEGACY_AXES)
    else:
        shape = tuple(blob.shape.dim)
    if blob.raw_data:
        if blob.raw_data_type not in _RAW_TYPES:
            raise SamesightError("a blob holds integers. Use the weights from before quantisation.")
        content, dtype = blob.raw_data, np.dtype(_RAW_TYPES[blob.raw_data_type])
    else:
        # Written again, the numbers are one packed run however they came, which NumPy reads without a loop.
        packed = PackedBlob.FromString(blob.SerializeToString())
        content, dtype = (
            (packed.double_data, np.dtype("<f8")) if blob.double_data else (packed.data, np.dtype("<f4"))
        )
    if (
        len(shape) > MOST_AXES
        or min(shape, default=1) < 1
        or len(content) != math.prod(shape) * dtype.itemsize
    ):
        raise SamesightError(
            f"a blob of shape {shape[:MOST_AXES]} holds {len(content) // dtype.itemsize} numbers. "
            "Check that the file is whole and of the right kind."
        )
    return np.frombuffer(content, dtype).astype(np.float32, copy=False).reshape(shape)
