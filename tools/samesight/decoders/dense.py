"""Class scores for a whole image, (1, C), or for each pixel, (1, C, height, width)."""

from collections.abc import Mapping

import numpy as np

from samesight.base.arrays import Array
from samesight.decoders.base import Decoder, shown_whole
from samesight.decoders.scores import check_label_count, sigmoid, softmax
from samesight.inputs.geometry import Placement, sample
from samesight.inputs.settings import Settings
from samesight.tasks.classes.result import Classes, is_quantised
from samesight.tasks.segmentation.result import SegmentationMap
from samesight.tasks.tensors.result import Tensors

_MAIN_OUTPUTS = ("logits", "out")
# More channels than this are features, unless the user says otherwise.
_MOST_MAP_CLASSES = 200
_NEAR_TIE = 0.05


def _main(outputs: Mapping[str, Array]) -> Array:
    """The only output, or the one that transformers or torchvision names as the answer. Empty if there is none."""
    named = [outputs[name] for name in _MAIN_OUTPUTS if name in outputs] or list(outputs.values())
    return named[0] if len(named) == 1 else np.empty(0)


def fits_classes(outputs: Mapping[str, Array]) -> bool:
    values = _main(outputs)
    return values.dtype.kind == "f" and values.size > 0 and values.size in values.shape


def decode_classes(outputs: Mapping[str, Array], placement: Placement, settings: Settings) -> Classes:
    values = _main(outputs).ravel().astype(np.float64)
    check_label_count(len(values), settings.labels)
    if len(values) == 1:
        return Classes(sigmoid(values))
    # A quantised softmax loses its many small terms, and so sums to less.
    whole = abs(values.sum() - 1) < 0.02 or (values.any() and is_quantised(values))
    ends_in_softmax = values.min() >= 0 and values.max() <= 1 and whole
    return Classes(values if ends_in_softmax else softmax(values))


def fits_map(outputs: Mapping[str, Array]) -> bool:
    values = _main(outputs)
    if values.dtype.kind == "f":
        return values.ndim == 4 and len(values) == 1 and values.size > 0
    return values.ndim in (2, 3, 4) and values.squeeze().ndim == 2 and values.size > 0


def looks_like_map(outputs: Mapping[str, Array], layout: str) -> bool:
    values = _main(outputs)
    if not fits_map(outputs):
        return False
    return values.dtype.kind != "f" or 2 <= values.shape[layout.index("c")] <= _MOST_MAP_CLASSES


def decode_map(outputs: Mapping[str, Array], placement: Placement, settings: Settings) -> SegmentationMap:
    values = _main(outputs)
    if values.dtype.kind != "f":
        plane = values.squeeze()
        xs, ys = placement.pixel_centres(plane)
        steps = np.divide(placement.image, placement.resized) * placement.input / plane.shape[::-1]
        starts = 0.5 + (0.5 - np.array([xs[0], ys[0]])) * steps
        classes = plane.take(ys.astype(int), 0, mode="clip").take(xs.astype(int), 1, mode="clip")
        return SegmentationMap(classes, grid=(starts[0], steps[0], starts[1], steps[1]))
    logits = values[0].astype(np.float32, copy=False)
    if settings.layout == "nhwc":
        logits = np.moveaxis(logits, 2, 0)
    if len(logits) == 1:
        probabilities = logits.min() >= 0 and logits.max() <= 1
        logits = np.concatenate([np.full_like(logits, 0.5 if probabilities else 0), logits])
    xs, ys = placement.pixel_centres(logits[0])
    best = np.full((len(ys), len(xs)), -np.inf, np.float32)
    classes = np.zeros(best.shape, np.int32)
    for label in _contenders(logits):
        plane = sample(logits[label], xs, ys)
        classes[plane > best] = label
        best = np.maximum(best, plane)
    classes[~np.isfinite(best)] = SegmentationMap.NOT_FINITE
    return SegmentationMap(classes, _near_ties(logits))


def _near_ties(logits: Array) -> float:
    """The share of places where the best class leads by little, against the usual range of a place's scores."""
    second, first = np.partition(logits, -2, axis=0)[-2:]
    return float(np.mean(first - second < _NEAR_TIE * np.median(first - logits.min(axis=0))))


def _contenders(logits: Array) -> list[int]:
    """The classes that can win somewhere. Enlarging only those saves most of the work.

    Between four samples a class scores no more than its highest, and the winner no less than any class's lowest.
    """
    padded = np.pad(logits, ((0, 0), (0, 1), (0, 1)), mode="edge")
    corners = (padded[:, :-1, :-1], padded[:, :-1, 1:], padded[:, 1:, :-1], padded[:, 1:, 1:])
    bar = np.minimum(np.minimum(*corners[:2]), np.minimum(*corners[2:])).max(axis=0)
    hopeless = np.all([(corner < bar).all(axis=(1, 2)) for corner in corners], axis=0)
    return [int(label) for label in np.flatnonzero(~hopeless)]


CLASSES = Decoder(fits_classes, decode_classes, lambda outputs, *_: fits_classes(outputs), raw=dict)
SEGMENTATION = Decoder(
    fits_map, decode_map, lambda outputs, _, settings: looks_like_map(outputs, settings.layout), raw=dict
)
TENSORS = Decoder(
    bool,
    lambda outputs, *_: Tensors({name: x.copy() for name, x in outputs.items()}),
    lambda *_: True,
    raw=shown_whole,
)
