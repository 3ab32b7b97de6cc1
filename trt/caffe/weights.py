"""Hands each layer its learned blobs, and keeps a list of those that do not fit."""

from collections.abc import Mapping, Sequence
from itertools import dropwhile
from pathlib import Path

import numpy as np

from samesight import SamesightError
from trt.caffe.blobs import LEGACY_AXES
from trt.caffe.network import Layer
from trt.caffe.prototxt import Block
from trt.importing.values import Array, Shape, checked_shape

_MOST_LISTED = 20


class Weights:
    def __init__(self, path: Path | None, stored: Mapping[str, list[Array]], layers: Sequence[Layer]) -> None:
        self._path = path
        self._stored = stored
        self._shared = {
            name: blob
            for layer in layers
            for name, blob in zip(_shared_names(layer), stored.get(layer.name, []), strict=False)
            if name
        }
        self._owners: dict[str, Layer] = {}
        self._misfits: list[str] = []

    def find(self, layer: Layer) -> list[Array]:
        shared = [self._shared[name] for name in _shared_names(layer) if name in self._shared]
        return (
            self._stored.get(layer.name) or shared or [*map(_inline_blob, layer.definition.blocks("blobs"))]
        )

    def take(self, layer: Layer, shapes: Sequence[Shape]) -> list[Array]:
        """Ones stand in for blobs that do not fit, so that `check` can name every such layer."""
        blobs = self.find(layer)
        if not blobs and not shapes:
            return []
        if not blobs and self._path is None:
            raise SamesightError(
                "it has learned weights. Give the .caffemodel too: in the command with --weights, or for a port with "
                "--against-set weights=FILE."
            )
        if self._owners.setdefault(layer.name, layer) is not layer:
            raise SamesightError(
                "an earlier layer has the same name, so their weights are ambiguous. Rename one."
            )
        if len(blobs) == len(shapes) and all(map(_fits, blobs, shapes)):
            return [blob.reshape(shape) for blob, shape in zip(blobs, shapes, strict=True)]
        self._misfits.append(f"{layer} needs {_listing(shapes)} and has {_listing([b.shape for b in blobs])}")
        return [np.broadcast_to(np.float32(1), checked_shape(shape)) for shape in shapes]

    def check(self) -> None:
        if self._misfits:
            rest = len(self._misfits) - _MOST_LISTED
            listing = "; ".join(self._misfits[:_MOST_LISTED]) + (f"; and {rest} more" if rest > 0 else "")
            raise SamesightError(
                f"the weights in {self._path or 'it'} do not fit: {listing}. "
                "Check that the two files belong together, and the input's shape."
            )


def _fits(blob: Array, shape: Shape) -> bool:
    """Old files give every blob four axes, with ones in front."""
    if len(shape) <= 1:
        return blob.squeeze().shape == tuple(size for size in shape if size != 1)
    return _without_leading_ones(blob.shape) == _without_leading_ones(shape)


def _without_leading_ones(shape: Shape) -> Shape:
    return tuple(dropwhile(lambda size: size == 1, shape))


def _shared_names(layer: Layer) -> list[str]:
    entries = layer.definition.entries("param")
    return [entry.text("name") if isinstance(entry, Block) else entry for entry in entries]


def _inline_blob(blob: Block) -> Array:
    shape = blob.block("shape").integers("dim") or [blob.integer(axis, 1) for axis in LEGACY_AXES]
    return np.array(blob.numbers("data"), np.float32).reshape(shape)


def _listing(shapes: Sequence[Shape]) -> str:
    return " + ".join("x".join(map(str, shape)) or "1" for shape in shapes) or "none"
