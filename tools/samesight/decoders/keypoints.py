"""The keypoints of one object: regressed, as peaks of heatmaps, or as SimCC's two distributions."""

import re
from typing import NamedTuple

import numpy as np

from samesight.base.arrays import Array, Floats
from samesight.decoders.base import Decoder, Outputs
from samesight.decoders.scores import sigmoid
from samesight.inputs.geometry import Placement
from samesight.inputs.settings import Settings
from samesight.tasks.keypoints.result import Keypoints

_NAMED = re.compile(r"key_?point|landmark|kpt|joint", re.IGNORECASE)
# Of the skeletons and faces that public data sets label.
_USUAL_COUNTS = frozenset({5, 14, 16, 17, 21, 26, 33, 68, 98, 106, 133})
_FLAT_FACES = (2 * 68, 2 * 98, 2 * 106)
_MOVENET = (1, 1, 17, 3)
# No point in pixels has all its fellows this near the corner.
_MOST_FRACTION = 4
# Heatmaps are trained towards a peak of 1 on a ground of 0, and overshoot both.
_LOWEST, _HIGHEST, _GROUND = -0.5, 1.5, 0.05
_FEWEST_HEATMAPS, _WEAK_PEAK, _CLEAR_PEAK, _WIDEST_PEAK = 4, 0.1, 0.5, 0.08
_GROUND_OF_LOGITS = -2


class _Landmarks(NamedTuple):
    """One of MediaPipe's layouts, whose rows are x, y and depth in the input's pixels, and perhaps two logits."""

    columns: int
    points: int
    presence_is_a_logit: bool = False


# By the number of values: a hand, a face without and with irises, an eye, and a body with six points for tracking.
_MEDIAPIPE = {
    63: _Landmarks(3, 21),
    1404: _Landmarks(3, 468, presence_is_a_logit=True),
    1434: _Landmarks(3, 478, presence_is_a_logit=True),
    213: _Landmarks(3, 71),
    195: _Landmarks(5, 33),
}


def _in_image(places: Array, scores: Array, placement: Placement) -> Keypoints:
    """places: (K, 2) in the input's pixels."""
    return Keypoints(placement.points_to_image(np.column_stack([places, scores])))


def _columns(values: Array) -> int:
    """How many values an output has for each point, or 0 if it cannot hold points."""
    shape = values.squeeze().shape
    if values.dtype.kind != "f" or not values.size:
        return 0
    if len(shape) != 1:
        return shape[1] if len(shape) == 2 and shape[1] in (2, 3) else 0
    if values.size in _MEDIAPIPE:
        return _MEDIAPIPE[values.size].columns
    return 2 if values.size % 2 == 0 else 3 if values.size % 3 == 0 else 0


def _points_output(outputs: Outputs) -> str | None:
    """A hand's landmarks come twice, and those in metres are the smaller numbers."""

    def rank(name: str) -> tuple[bool, bool, int, float]:
        values = outputs[name]
        named = bool(_NAMED.search(name)) and "score" not in name
        return values.size in _MEDIAPIPE, named, values.size, np.nan_to_num(np.abs(values), nan=np.inf).max()

    return max((name for name, values in outputs.items() if _columns(values)), key=rank, default=None)


def _table(outputs: Outputs) -> tuple[str, Floats]:
    name = _points_output(outputs)
    assert name is not None
    return name, outputs[name].reshape(-1, _columns(outputs[name])).astype(np.float64)


def _are_scores(values: Array) -> bool:
    return not ((values < -_GROUND) | (values > _HIGHEST)).any()


def _in_pixels(places: Floats, placement: Placement) -> Floats:
    are_fractions = np.abs(places[np.isfinite(places)]).max(initial=0) < _MOST_FRACTION
    return places * placement.input if are_fractions else places


def _has_scores(table: Floats) -> bool:
    return table.shape[1] == 3 and table.size not in _MEDIAPIPE and _are_scores(table[:, 2])


def decode_regressed(outputs: Outputs, placement: Placement, settings: Settings) -> Keypoints:
    name, table = _table(outputs)
    others = [outputs[other].ravel() for other in sorted(outputs) if other != name]
    if outputs[name].shape == _MOVENET:
        return _in_image(table[:, 1::-1] * placement.input, table[:, 2], placement)
    scores: Array = np.ones(len(table))
    if layout := _MEDIAPIPE.get(table.size):
        table = table[: layout.points]
        scores = sigmoid(table[:, 3]) if layout.columns > 3 else scores[: layout.points]
        # A hand's second such output says which hand it is.
        if flags := [values for values in others if values.size == 1]:
            scores = scores * (sigmoid(flags[0]) if layout.presence_is_a_logit else flags[0])
    elif _has_scores(table):
        scores = table[:, 2]
    else:
        scores = next((values for values in others if len(values) == len(table)), scores)
    return _in_image(_in_pixels(table[:, :2], placement), scores, placement)


def _looks_regressed(outputs: Outputs, placement: Placement, settings: Settings) -> bool:
    if _points_output(outputs) is None:
        return False
    name, table = _table(outputs)
    if outputs[name].shape == _MOVENET:
        return len(outputs) == 1 and _are_scores(table[:, 2])
    places = _in_pixels(table[:, :2], placement) / placement.input
    # Logits and embeddings lie about 0, and probabilities mostly at it.
    inside = np.mean((places > -0.1) & (places < 1.1)) > 0.6 and 0.15 < np.median(places) < 1
    if table.size in _MEDIAPIPE and len(outputs) > 1:
        return bool(inside and table[:, :2].max() > _MOST_FRACTION)
    # A detector's other outputs have boxes.
    alone = all(values.size in (1, len(table)) for other, values in outputs.items() if other != name)
    is_flat = outputs[name].squeeze().ndim == 1
    usual = table.size in _FLAT_FACES and _follow_outlines(table) if is_flat else len(table) in _USUAL_COUNTS
    are_probabilities = np.allclose(table.sum(axis=1), 1, atol=0.02)
    return bool(inside and alone and not are_probabilities and (usual or _NAMED.search(name)))


def _follow_outlines(places: Floats) -> bool:
    """A face's points each lie near the one before, as the scores of so many labels do not."""
    steps, spread = (
        np.median(np.abs(each)) for each in (np.diff(places, axis=0), places - places.mean(axis=0))
    )
    return bool(steps < spread)


def _unread(outputs: Outputs) -> Outputs:
    """A point that the model is not sure of may lie anywhere, so its place is not weighed again."""
    name, table = _table(outputs)
    rest = table[:, :0] if _has_scores(table) else table[:, 2:]
    return {**outputs, name: rest}


def _maps(outputs: Outputs) -> list[Array]:
    return [x[0] for x in outputs.values() if x.ndim == 4 and len(x) == 1 and x.size and x.dtype.kind == "f"]


def _channels_first(maps: Array, placement: Placement, settings: Settings) -> Array:
    """A converter may turn the input and leave the output, so the shape decides where it can."""
    ways = [maps, np.moveaxis(maps, 2, 0)][:: 1 if settings.layout == "nchw" else -1]
    width, height = placement.input
    return min(ways, key=lambda way: round(abs(np.log(way.shape[1] * width / (way.shape[2] * height))), 2))


def _heat_and_offsets(
    outputs: Outputs, placement: Placement, settings: Settings
) -> tuple[Array, Array | None]:
    """PoseNet has offsets in y and then in x beside its heatmaps. Of a stack of hourglasses, the last counts."""
    every = [_channels_first(maps, placement, settings) for maps in _maps(outputs)]
    for heat in every:
        for offsets in every:
            if len(heat) == _MOVENET[2] and offsets.shape == (2 * len(heat), *heat.shape[1:]):
                return heat, offsets
    return max(reversed(every), key=len), None


def decode_heatmaps(outputs: Outputs, placement: Placement, settings: Settings) -> Keypoints:
    heat, offsets = _heat_and_offsets(outputs, placement, settings)
    count, height, width = heat.shape
    joints = np.arange(count)
    ys, xs = np.divmod(heat.reshape(count, -1).argmax(axis=1), width)
    cells, scores = np.column_stack([xs, ys]), heat[joints, ys, xs]
    if offsets is not None:
        stride = np.subtract(placement.input, 1) / np.maximum([width - 1, height - 1], 1)
        moves = np.column_stack([offsets[joints + count, ys, xs], offsets[joints, ys, xs]])
        return _in_image(cells * stride + moves, scores if _are_scores(heat) else sigmoid(scores), placement)
    # A quarter of a cell towards the higher neighbour, as in SimpleBaseline, HRNet and MMPose.
    slopes = [
        heat[joints, ys, (xs + 1) % width] - heat[joints, ys, xs - 1],
        heat[joints, (ys + 1) % height, xs] - heat[joints, ys - 1, xs],
    ]
    inner = (cells > 0) & (cells < [width - 1, height - 1])
    places = (cells + np.sign(slopes).T * inner / 4) * np.divide(placement.input, (width, height))
    are_logits = heat[:, ::2, ::2].mean() < _GROUND_OF_LOGITS
    return _in_image(places, sigmoid(scores) if are_logits else scores, placement)


def _look_like_heatmaps(outputs: Outputs, placement: Placement, settings: Settings) -> bool:
    """A segmentation's logits have no ground of 0. Its probabilities have a background, regions or voids."""
    every = _maps(outputs)
    if not every or len(every) < len(outputs):
        return False
    heat, offsets = _heat_and_offsets(outputs, placement, settings)
    if offsets is not None:
        # The others lead along its 16 limbs.
        return all(maps.size / heat[0].size in (17, 34, 32, 64) for maps in every)
    strides = np.divide(placement.input, heat.shape[:0:-1])
    if len({maps.shape for maps in every}) > 1 or len(heat) < _FEWEST_HEATMAPS or strides.min() < 2:
        return False
    flat = heat.reshape(len(heat), -1)
    peaks = flat.max(axis=1)
    widths = np.mean(flat > peaks[:, None] / 2, axis=1)
    return bool(
        np.ptp(strides) < 0.1 * strides.min()
        and _LOWEST < flat.min() < peaks.max() < _HIGHEST
        and np.abs(flat.mean(axis=1)).max() < _GROUND
        and (widths[peaks > _CLEAR_PEAK] < _WIDEST_PEAK).all()
        and (np.median(peaks) > _WEAK_PEAK or (len(heat) in _USUAL_COUNTS and flat.min() < 0))
    )


def _fits_simcc(outputs: Outputs) -> bool:
    every = list(outputs.values())
    return (
        len(every) == 2
        and all(x.ndim == 3 and len(x) == 1 and x.size and x.dtype.kind == "f" for x in every)
        and every[0].shape[1] == every[1].shape[1]
    )


def _x_then_y(outputs: Outputs, placement: Placement) -> list[Array]:
    """By their lengths, and for a square input by their names."""
    names = sorted(outputs, key=lambda name: name.lower().endswith("y"))
    first, second = (outputs[name][0] for name in names)
    turned = (first.shape[1] - second.shape[1]) * (placement.input.width - placement.input.height) < 0
    return [second, first] if turned else [first, second]


def decode_simcc(outputs: Outputs, placement: Placement, settings: Settings) -> Keypoints:
    axes = _x_then_y(outputs, placement)
    places = [bins.argmax(1) * side / bins.shape[1] for bins, side in zip(axes, placement.input, strict=True)]
    return _in_image(np.column_stack(places), np.minimum(*(bins.max(axis=1) for bins in axes)), placement)


def _look_like_simcc(outputs: Outputs, placement: Placement, settings: Settings) -> bool:
    if not _fits_simcc(outputs):
        return False
    splits = {
        bins.shape[1] / side
        for bins, side in zip(_x_then_y(outputs, placement), placement.input, strict=True)
    }
    return len(splits) == 1 and splits <= {1, 1.5, 2, 3, 4}


REGRESSED = Decoder(
    lambda outputs: _points_output(outputs) is not None, decode_regressed, _looks_regressed, raw=_unread
)
HEATMAPS = Decoder(lambda outputs: bool(_maps(outputs)), decode_heatmaps, _look_like_heatmaps, raw=dict)
SIMCC = Decoder(_fits_simcc, decode_simcc, _look_like_simcc, raw=dict)
