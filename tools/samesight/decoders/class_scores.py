"""Class scores for a whole image, (1, C), or for each pixel, (1, C, height, width)."""

import re
from collections.abc import Mapping

import numpy as np

from samesight.base.arrays import Array
from samesight.decoders import embeddings
from samesight.decoders.base import Decoder, shown_whole
from samesight.decoders.scores import check_label_count, sigmoid, softmax
from samesight.inputs.geometry import Placement, sample
from samesight.inputs.settings import Settings
from samesight.tasks.classes.result import Classes
from samesight.tasks.segmentation.result import SegmentationMap
from samesight.tasks.tensors.result import Tensors

_MAIN_OUTPUTS = ("logits", "out")
# More channels than this are features, unless the user says otherwise.
_MOST_MAP_CLASSES = 200
_NEAR_TIE = 0.05
# A sigmoid of more is 1 in fp32.
_LARGEST_LOGIT = 17
_OF_MEASURES = re.compile(r"(pred_)?(age|b?box(es)?|yaw|pitch|roll|angles?)", re.IGNORECASE)
_MOST_MEASURES = 16
# Fewer logits may all lie from 0 to 1 by chance.
_FEWEST_SIGMOIDS = 4
# Of a map's sides to the input's. Strides round each side, and a head may take another size.
_MOST_STRETCH = 2.5
# Networks' widths are multiples of this.
_CHANNEL_STEP = 16
_MOST_IN_ONE_IMAGE = 100


def _main(outputs: Mapping[str, Array]) -> Array:
    """The only output, or the one that transformers or torchvision names as the answer. Empty if there is none."""
    named = [outputs[name] for name in _MAIN_OUTPUTS if name in outputs] or list(outputs.values())
    return named[0] if len(named) == 1 else np.empty(0)


def fits_classes(outputs: Mapping[str, Array]) -> bool:
    values = _main(outputs)
    return values.dtype.kind == "f" and values.size > 0 and values.size in values.shape


def looks_like_classes(outputs: Mapping[str, Array], placement: Placement, settings: Settings) -> bool:
    if not fits_classes(outputs) or settings.labels or "logits" in outputs:
        return fits_classes(outputs)
    values = _main(outputs)
    # Such as an age, or a box in pixels.
    is_short = values.size <= _MOST_MEASURES
    are_measures = values.min() > (-1 if is_short else 1) and values.max() > _LARGEST_LOGIT
    is_named = is_short and any(map(_OF_MEASURES.fullmatch, outputs))
    return not (are_measures or is_named or embeddings.recognises(outputs, placement, settings))


def decode_classes(outputs: Mapping[str, Array], placement: Placement, settings: Settings) -> Classes:
    values = _main(outputs).ravel().astype(np.float64)
    check_label_count(len(values), settings.labels)
    if len(values) == 1:
        return Classes(sigmoid(values))
    # Labels that have a sigmoid each add up to anything, and a quantised softmax loses its many small terms.
    is_whole = len(values) >= _FEWEST_SIGMOIDS or abs(values.sum() - 1) < 0.02
    return Classes(values if values.min() >= 0 and values.max() <= 1 and is_whole else softmax(values))


def fits_map(outputs: Mapping[str, Array]) -> bool:
    values = _main(outputs)
    if values.dtype.kind == "f":
        return values.ndim == 4 and len(values) == 1 and values.size > 0
    return values.ndim in (2, 3, 4) and values.squeeze().ndim == 2 and values.size > 0


def looks_like_map(outputs: Mapping[str, Array], placement: Placement, settings: Settings) -> bool:
    values = _main(outputs)
    if not fits_map(outputs):
        return False
    if values.dtype.kind != "f":
        return len(np.unique(values)) <= _MOST_IN_ONE_IMAGE
    planes = np.moveaxis(values[0], settings.layout.index("c") - 1, 0)
    if not 2 <= len(planes) <= _MOST_MAP_CLASSES:
        return False
    if outputs.keys() & set(_MAIN_OUTPUTS) or len(settings.labels) == len(planes):
        return True
    strides = np.divide(placement.input, planes.shape[:0:-1])
    if min(planes.shape[1:]) < 2 or strides.max() > _MOST_STRETCH * strides.min():
        return False
    planes = planes.astype(np.float32, copy=False)
    if not np.isfinite(planes).all() or not np.ptp(planes) or _is_softmax(planes):
        return True
    return not (_are_peaks(planes) or _are_features(planes) or (strides.max() <= 1 and _are_colours(planes)))


def _is_softmax(planes: Array) -> bool:
    return bool(planes.min() >= 0 and np.abs(planes.sum(axis=0) - 1).max() < 0.05)


def _are_peaks(planes: Array) -> bool:
    """Heatmaps are near 0 but for a few places, whereas some class wins everywhere."""
    return bool(np.median(np.abs(planes).max(axis=0)) < 0.1 * planes.max() < 0.2)


def _are_features(planes: Array) -> bool:
    """They end in an activation, or the largest changes from place to place as no class does."""
    if len(planes) % _CHANNEL_STEP:
        return False
    best = planes.argmax(axis=0)
    return bool(planes.min() > -0.1 * planes.max() or np.mean(best[1:] == best[:-1]) < 0.75)


def _are_colours(planes: Array) -> bool:
    """They keep to a range of pixels, or rise and fall together, whereas classes compete."""
    if len(planes) != 3:
        return False
    centred = (planes - planes.mean(axis=(1, 2), keepdims=True)).reshape(3, -1)
    return bool(
        np.abs(planes).max() < 1.5 or planes.min() > -0.2 * planes.max() or (centred @ centred.T > 0).all()
    )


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
    return SegmentationMap(_winners(logits, *placement.pixel_centres(logits[0])), _near_ties(logits))


def _winners(logits: Array, xs: Array, ys: Array) -> Array:
    """The best class at each point of a grid, by bilinear scores.

    A class that wins at four neighbouring samples wins between them, so scores are enlarged only along borders.
    """
    labels = np.array(_contenders(logits), np.min_scalar_type(-len(logits)))
    scores = np.pad(np.moveaxis(logits[labels], 0, 2), ((0, 1), (0, 1), (0, 0)), mode="edge")
    best = labels[scores.argmax(axis=2)]
    best[~np.isfinite(scores).all(axis=2)] = SegmentationMap.NOT_FINITE
    own, others = best[:-1, :-1], (best[:-1, 1:], best[1:, :-1], best[1:, 1:])
    is_open = (own == SegmentationMap.NOT_FINITE) | np.any([own != other for other in others], axis=0)
    left, top = (
        np.clip(at - 0.5, 0, n - 1).astype(np.intp) for at, n in zip((xs, ys), own.shape[::-1], strict=True)
    )
    classes: Array = own.take(left, 1).take(top, 0)
    for row in np.intersect1d(top, np.flatnonzero(is_open.any(axis=1))):
        rows, columns = np.flatnonzero(top == row), np.flatnonzero(is_open[row, left])
        band = sample(scores[row : row + 2], xs[columns], ys[rows] - row)
        places = band.argmax(axis=2)
        is_finite = np.isfinite(np.take_along_axis(band, places[..., None], 2)[..., 0])
        classes[rows[:, None], columns] = np.where(is_finite, labels[places], SegmentationMap.NOT_FINITE)
    return classes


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


CLASSES = Decoder(fits_classes, decode_classes, looks_like_classes, raw=dict)
SEGMENTATION = Decoder(fits_map, decode_map, looks_like_map, raw=dict)
TENSORS = Decoder(
    bool,
    lambda outputs, *_: Tensors({name: x.copy() for name, x in outputs.items()}),
    lambda *_: True,
    raw=shown_whole,
)
