"""The verdict on segmentation maps: borders may waver, but not move, and regions must stay."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from samesight.base.arrays import Array, Floats, Indices
from samesight.core import tolerances as limits
from samesight.core.findings import Finding, Outcome, Weighing
from samesight.core.ids import ImageId
from samesight.core.loss import Credit
from samesight.core.scenes import scenes_of, weights_of
from samesight.core.statistics import Grouping, bias, scatter, stricken_groups
from samesight.core.task import Comparison
from samesight.core.tolerances import Tolerances
from samesight.core.whole_outputs import weigh_whole
from samesight.core.words import class_name, count_of
from samesight.tasks.segmentation.result import SegmentationMap
from samesight.tasks.segmentation.runs import borders_along, run_starts, tally, tally_of_runs

# With fewer border pixels than this, noise alone can look like a shift.
_LEAST_BORDER = 50
# A region of this share of an image is more than a patch where two classes were tied.
_REGION = 0.002
_PATCH_OF_NEAR_TIES = 0.1
# Noise can move one border of a simple map, but not this share of them all the same way.
_PLAIN_SHIFT = 0.8
_WAYS = {"shift_y": ("down", "up"), "shift_x": ("right", "left")}
# Borders that waver by less than this many pixels are as good as they were.
_BORDER_FLOOR = 0.3
# A tolerance is this many times the median error, and for a port of unknown noise at most this many times bf16's.
_TAIL, _MOST_SCALE = 4, 12
# Under large noise a whole region changes its class in some images, and nothing in others.
_HEAVY_TAIL = 4
# A class counts in the loss as far as it covers this share of an image.
_SMALL_CLASS = 0.25
# A class of which one side has less than this part is erased there.
_ERASED = 0.2
# Most disagreement is at borders and in patches that the reference has wrong as often as right.
_POWER, _LABEL_NOISE, _MODEL_ERROR = 3.0, 1.5, 0.45


class _Change(NamedTuple):
    """Of one image, between the sides."""

    errors: dict[str, float]
    """Its "tolerances" are those of scale 1."""
    text: str = ""
    label: int | None = None
    moved: str = ""


def weigh_maps(
    images: Mapping[ImageId, tuple[SegmentationMap, SegmentationMap]], comparison: Comparison
) -> Weighing:
    measured, areas, tied = {}, [], 0.0
    for key, (first, second) in images.items():
        near_ties = max(first.near_ties or 0, second.near_ties or 0)
        maps = _at_common_points(first, second)
        measured[key], tied = _measured(*maps, near_ties, comparison.labels), max(tied, near_ties)
        areas.append(_areas(*maps))
    scenes, noise = scenes_of(list(images), comparison.images), comparison.noise
    errors = [each.errors for each in measured.values() if isinstance(each, _Change)]
    size = _TAIL * float(np.median([each["tolerances"] for each in errors] or [0]))
    scale = max(noise.scale, limits.LEAST_SCALE, min(_HEAVY_TAIL * size, _MOST_SCALE) * noise.open_ended)
    noisy = noise.may_be_quantised and _HEAVY_TAIL * size > 1
    findings = {
        key: [_finding(each, scale, noisy) if isinstance(each, _Change) else each]
        for key, each in measured.items()
    }
    image_weights = weights_of(scenes)
    weighing = weigh_whole("image", findings, image_weights, None, noisy)
    weighing.measures["noise"] = size
    for name, ways in _WAYS.items():
        shifts = np.array([finding.errors.get(name, np.nan) for [finding] in findings.values()])
        known = ~np.isnan(shifts)
        bar = limits.ROUNDING_BIAS * scatter(shifts[known])
        if (shift := bias(shifts[known], scenes[known], Tolerances.bias_pixels, bar)) is not None:
            weighing.faults.append(f"On the whole, the maps moved {ways[shift < 0]}.")
    table = np.vstack(areas)
    image, labels = np.repeat(np.arange(len(areas)), list(map(len, areas))), table[:, 0].astype(np.int64)
    by_class = Grouping(labels, lambda label: class_name(comparison.labels, label))
    keys, group, _ = by_class.numbered()
    weights = image_weights[image]
    shares = np.array([np.bincount(group, own * weights) for own in table[:, 1:3].T])
    for side, (own, other) in (("candidate", shares), ("reference", shares[::-1])):
        # A class that wins only where two are tied can lose there too.
        lost = (own > max(_REGION, tied * _PATCH_OF_NEAR_TIES) * scale**2) & (other == 0) & (keys >= 0)
        weighing.faults += [
            f"The {side} never finds {by_class.name(label)}." for label in keys[lost].tolist()
        ]
    if np.count_nonzero(shares[0]) == 1:
        weighing.doubts.append(
            "The reference gives every pixel the same class. Use images with more in them."
        )
    for side, (own, other) in (("candidate", table[:, 1:3].T), ("reference", table[:, 2:0:-1].T)):
        region = np.maximum(own, other) > _REGION
        erased = stricken_groups((_ERASED * own > other)[region], weights[region], by_class.take(region))
        weighing.faults += [
            f"The {side} lacks {name} in {count} of {count_of(size, 'image')}."
            for name, count, size in erased
            if 2 * count > size
        ]
    weighing.credit = _expected_iou(table, by_class, scenes[image])
    return weighing


def _expected_iou(table: Floats, by_class: Grouping, scenes: Indices) -> Credit:
    group = by_class.numbered()[1]
    union = table[:, 1] + table[:, 2] - table[:, 3]
    apart, areas = union - table[:, 3], np.bincount(group, union)
    weights = 1 / (areas + _SMALL_CLASS)[group]
    lost = apart * ((np.bincount(group, apart) / areas).clip(0, 1) ** (_POWER - 1))[group]
    sides = union * weights, (union - lost) * weights
    return Credit("mean IoU", *sides, scenes, lost * weights, _LABEL_NOISE, _MODEL_ERROR, {"class": by_class})


def _at_common_points(first: SegmentationMap, second: SegmentationMap) -> tuple[Array, Array]:
    """A map that was enlarged from classes, and not from scores, is exact only at the centres of its cells."""
    maps = first.classes, second.classes
    grids = [side.grid for side in (first, second) if side.grid]
    if len(grids) != 1 or maps[0].shape != maps[1].shape:
        return maps
    for axis, (start, step) in zip((1, 0), (grids[0][:2], grids[0][2:]), strict=True):
        if step > 1 and len(centres := np.arange(start % step, maps[0].shape[axis], step).astype(np.intp)):
            maps = maps[0].take(centres, axis), maps[1].take(centres, axis)
    return maps


def _areas(reference: Array, candidate: Array) -> Floats:
    """A row for each class: its id, and the share of the image that it has on each side and on both."""
    counted = [(tally(side), side.size) for side in (reference, candidate)]
    if reference.shape == candidate.shape:
        starts = run_starts(reference, candidate)
        own, other = reference.ravel()[starts], candidate.ravel()[starts]
        lengths = np.diff(starts, append=reference.size)
        counted.append((tally_of_runs(own[own == other], lengths[own == other]), reference.size))
    rows: dict[int, list[float]] = defaultdict(lambda: [0, 0, 0])
    for column, ((labels, counts), size) in enumerate(counted):
        for label, count in zip(labels.tolist(), counts, strict=True):
            rows[label][column] = count / size
    return np.array([[label, *shares] for label, shares in rows.items()])


def _finding(change: _Change, scale: float, noisy: bool) -> Finding:
    errors = change.errors | {"tolerances": change.errors["tolerances"] / scale}
    if not errors["pixels"]:
        return Finding(Outcome.AGREES, errors=errors)
    if change.moved:
        # Large noise can move all of a simple map one way, so there it is an outlier like any other.
        own = errors["tolerances"]
        errors["tolerances"] = max(own, math.nextafter(1, 2)) if noisy else min(own, 1)
        text = f"the map moved {change.moved}: {change.text}"
        return Finding(Outcome.DIFFERS, "moved", text, change.label, errors=errors)
    if errors["tolerances"] > 1:
        return Finding(Outcome.DIFFERS, "other_regions", change.text, change.label, errors=errors)
    text = f"{change.text}, at borders or in small patches"
    return Finding(Outcome.BORDERLINE, "borders", text, change.label, errors=errors)


def _measured(
    reference: Array, candidate: Array, near_ties: float, labels: Mapping[int, str]
) -> _Change | Finding:
    if reference.shape != candidate.shape:
        return Finding(Outcome.DIFFERS, "other_shape", f"a map of {reference.shape} became {candidate.shape}")
    if any(side.min() == SegmentationMap.NOT_FINITE for side in (reference, candidate)):
        return Finding(Outcome.DIFFERS, "not_finite", "some pixels' scores are not finite")
    changed = reference != candidate
    count = int(np.count_nonzero(changed))
    if not count:
        return _Change(dict.fromkeys(("pixels", "tolerances", *_WAYS), 0.0))
    zoom = max(1, max(reference.shape) / limits.NOMINAL_SIDE)
    sides = (reference, candidate)
    reach = round(limits.BORDER_PIXELS * zoom)
    rows = _rows_to_look_at(changed, zoom)
    seen = changed[rows]
    inner = max(_away_from_borders(*order, rows, reach) for order in (sides, sides[::-1]))
    inner = round(inner * count / np.count_nonzero(seen))
    borders = [sum(np.count_nonzero(borders_along(side, axis)) for side in sides) / 2 for axis in (0, 1)]
    beyond = max(count - 2 - _BORDER_FLOOR * zoom * sum(borders), 0) / reference.size
    parts = {
        "interior": inner / reference.size / Tolerances.map_interior,
        "total": beyond / Tolerances.map_total,
        "border": max(count - inner - 2, 0) / max(sum(borders), 1) / zoom / Tolerances.map_border_pixels,
    }
    errors = {"pixels": count / reference.size, "tolerances": float(max(parts.values()))}
    if near_ties:
        errors["tolerances"] = min(
            errors["tolerances"], errors["pixels"] / near_ties / Tolerances.map_of_near_ties
        )
    pairs, counts = tally(reference[rows][seen].astype(np.int64) << 32 | candidate[rows][seen])
    before, after = divmod(int(pairs[counts.argmax()]), 1 << 32)
    swap = f"from {class_name(labels, before)} to {class_name(labels, after)}"
    moved = ""
    for axis, (name, ways) in enumerate(_WAYS.items()):
        if borders[axis] >= _LEAST_BORDER:
            errors[name] = shift = float(_shift(reference, candidate, axis) / borders[axis])
            if abs(shift) > _PLAIN_SHIFT:
                moved = ways[shift < 0]
    return _Change(errors, f"{errors['pixels']:.2%} of pixels changed, most {swap}", before, moved)


def _rows_to_look_at(changed: Array, zoom: float) -> Indices:
    """Of those with a change. What matters in a large map is as large, so evenly spaced ones show it."""
    return np.flatnonzero(changed.any(axis=1))[:: int(zoom)]


def _away_from_borders(reference: Array, candidate: Array, rows: Indices, reach: int) -> int:
    """How many pixels of these rows took a class that the reference has nowhere near them."""
    taken, width = candidate[rows], reference.shape[1]
    far = np.ones(taken.shape, bool)
    steps = sorted({0, reach // 2, reach, reach + (reach + 1) // 2, 2 * reach})
    for down in steps:
        padded = np.pad(reference.take(rows + down - reach, 0, mode="clip"), ((0, 0), (reach, reach)), "edge")
        for across in steps:
            far &= padded[:, across : across + width] != taken
    return int(np.count_nonzero(far))


def _shift(reference: Array, candidate: Array, axis: int) -> float:
    """The borders' net move along an axis, in pixels times their length. A move counts as one pixel at most."""
    reference, candidate = (np.moveaxis(side, axis, 0) for side in (reference, candidate))
    forward = np.count_nonzero(candidate[1:] != reference[:-1])
    backward = np.count_nonzero(candidate[:-1] != reference[1:])
    return float(backward - forward) / 2
