"""The verdict on segmentation maps: borders may waver, but not move, and regions must stay."""

from collections.abc import Mapping

import numpy as np

from samesight.base.arrays import Array
from samesight.core import tolerances as limits
from samesight.core.findings import Finding, Outcome, Weighing
from samesight.core.ids import ImageId
from samesight.core.statistics import bias
from samesight.core.tolerances import Tolerances
from samesight.core.whole_outputs import weigh_whole
from samesight.core.words import class_name
from samesight.tasks.segmentation.result import SegmentationMap

# With fewer border pixels than this, noise alone can look like a shift.
_LEAST_BORDER = 50
# A region of this share of an image is more than a patch where two classes were tied.
_REGION = 0.002
_PATCH_OF_NEAR_TIES = 0.1
# Noise can move one border of a simple map, but not this share of them all the same way.
_PLAIN_SHIFT = 0.8
_NOMINAL_SIDE = 640
_WAYS = {"shift_y": ("down", "up"), "shift_x": ("right", "left")}


def weigh_maps(
    images: Mapping[ImageId, tuple[SegmentationMap, SegmentationMap]],
    *,
    precision: str,
    labels: Mapping[int, str],
) -> Weighing:
    tolerances = limits.tolerances_for(precision)
    findings = {key: [_finding(*pair, tolerances, labels)] for key, pair in images.items()}
    measured = [finding.errors for [finding] in findings.values() if finding.errors]
    weighing = weigh_whole("image", findings, np.array([errors["tolerances"] for errors in measured]), None)
    for name, ways in _WAYS.items():
        shifts = np.array([errors[name] for errors in measured if name in errors])
        if (shift := bias(shifts, tolerances.bias_pixels)) is not None:
            weighing.faults.append(f"On the whole, the maps moved {ways[shift < 0]}.")
    # A class that wins only where two are tied can lose there too.
    tied = max(reference.near_ties or 0 for reference, _ in images.values()) * _PATCH_OF_NEAR_TIES
    shares = [_class_shares([pair[side].classes for pair in images.values()]) for side in (0, 1)]
    for side, own, other in (("candidate", shares[0], shares[1]), ("reference", shares[1], shares[0])):
        for label in sorted(own.keys() - other.keys() - {SegmentationMap.NOT_FINITE}):
            if own[label] > max(_REGION, tied) * limits.SCALES[precision]:
                weighing.faults.append(f"The {side} never finds {class_name(labels, label)}.")
    if len(shares[0]) == 1:
        weighing.doubts.append(
            "The reference gives every pixel the same class. Use images with more in them."
        )
    return weighing


def _class_shares(maps: list[Array]) -> dict[int, float]:
    """For each class, the share of an image that it covers, summed over the images."""
    shares: dict[int, float] = {}
    for classes in maps:
        for label, count in zip(*np.unique(classes, return_counts=True), strict=True):
            shares[int(label)] = shares.get(int(label), 0) + count / classes.size
    return shares


def _finding(
    first: SegmentationMap, second: SegmentationMap, tolerances: Tolerances, labels: Mapping[int, str]
) -> Finding:
    reference, candidate = first.classes, second.classes
    if reference.shape != candidate.shape:
        return Finding(Outcome.DIFFERS, "other_shape", f"a map of {reference.shape} became {candidate.shape}")
    if any((side == SegmentationMap.NOT_FINITE).any() for side in (reference, candidate)):
        return Finding(Outcome.DIFFERS, "not_finite", "some pixels' scores are not finite")
    changed = reference != candidate
    count = int(changed.sum())
    if not count:
        return Finding(Outcome.AGREES, errors=dict.fromkeys(("pixels", "tolerances", *_WAYS), 0.0))
    # A large photograph's map is an enlargement of what the model computed.
    zoom = max(1, max(reference.shape) / _NOMINAL_SIDE)
    inner = _away_from_borders(reference, candidate, changed, round(limits.BORDER_PIXELS * zoom))
    borders = [int(np.count_nonzero(np.diff(reference, axis=axis))) for axis in (0, 1)]
    parts = {
        "interior": inner / reference.size / tolerances.map_interior,
        "total": count / reference.size / tolerances.map_total,
        "border": max(count - inner - 2, 0) / max(sum(borders), 1) / zoom / tolerances.map_border_pixels,
    }
    errors = {"pixels": count / reference.size, "tolerances": max(parts.values())}
    if first.near_ties:
        of_ties = errors["pixels"] / first.near_ties / tolerances.map_of_near_ties
        errors["tolerances"] = min(errors["tolerances"], of_ties)
    pairs, counts = np.unique(
        reference[changed].astype(np.int64) << 32 | candidate[changed], return_counts=True
    )
    before, after = divmod(int(pairs[counts.argmax()]), 1 << 32)
    swap = f"from {class_name(labels, before)} to {class_name(labels, after)}"
    text = f"{errors['pixels']:.2%} of pixels changed, most {swap}"
    moved = ""
    for axis, (name, ways) in enumerate(_WAYS.items()):
        if borders[axis] >= _LEAST_BORDER:
            errors[name] = shift = _shift(reference, candidate, axis) / borders[axis]
            if abs(shift) > _PLAIN_SHIFT:
                moved = ways[shift < 0]
    if moved:
        return Finding(Outcome.DIFFERS, "moved", f"the map moved {moved}: {text}", before, errors=errors)
    if errors["tolerances"] > 1:
        return Finding(Outcome.DIFFERS, "other_regions", text, before, errors=errors)
    return Finding(
        Outcome.BORDERLINE, "borders", f"{text}, at borders or in small patches", before, errors=errors
    )


def _away_from_borders(reference: Array, candidate: Array, changed: Array, reach: int) -> int:
    """How many changed pixels took a class that the reference has nowhere near them."""
    rows, columns = np.nonzero(changed)
    padded = np.pad(reference, reach, mode="edge")
    steps = sorted({0, reach // 2, reach, reach + (reach + 1) // 2, 2 * reach})
    for down in steps:
        for across in steps:
            far = padded[rows + down, columns + across] != candidate[rows, columns]
            rows, columns = rows[far], columns[far]
    return len(rows)


def _shift(reference: Array, candidate: Array, axis: int) -> float:
    """The borders' net move along an axis, in pixels times their length. A move counts as one pixel at most."""
    reference, candidate = (np.moveaxis(side, axis, 0) for side in (reference, candidate))
    forward = np.count_nonzero(candidate[1:] != reference[:-1])
    backward = np.count_nonzero(candidate[:-1] != reference[1:])
    return float(backward - forward) / 2
