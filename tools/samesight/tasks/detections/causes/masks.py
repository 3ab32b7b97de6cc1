"""Faults in instance masks: flipped, transposed, shifted, uncropped or left at another size."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from pycocotools import mask as coco_mask

from samesight.base.arrays import Array, Floats
from samesight.core.fixes import CANDIDATE, Case, Fix, on_side
from samesight.core.ids import ImageId
from samesight.core.pixels import TURNS, resized, shift_words, shifted
from samesight.tasks.detections import masks
from samesight.tasks.detections.causes.matches import Matches
from samesight.tasks.detections.result import Detections, edited

# Tools differ in which pixels they take a box to cover.
_WINDOWS: tuple[Callable[[Floats], Floats], ...] = (
    lambda box: np.concatenate([np.floor(box[:2]), np.ceil(box[2:])]),
    np.rint,
    np.floor,
    lambda box: np.floor(box) + np.array([0, 0, 1, 1]),
    lambda box: np.concatenate([np.floor(box[:2]), np.floor(box[:2]) + np.floor(box[2:] - box[:2])]),
)
_CROPS: tuple[Callable[[Floats], Floats], ...] = (*_WINDOWS, np.ceil)
_SAMPLE = 12
# A sample of larger masks would fill the memory.
_MOST_PIXELS = 50_000_000
_MOST_LEFT = 0.6
# Resampling leaves more than exact arithmetic would.
_TIGHT = 0.3


class _Match(NamedTuple):
    reference: masks.Rle
    candidate: masks.Rle
    box: Floats
    given_box: Floats
    """The candidate's box before any fix."""
    given: masks.Mask


Warp = Callable[[Array, _Match], Array]
"""From a mask's (height, width) pixels to those that were meant."""


class _Option(NamedTuple):
    id: str
    words: str
    warp: Warp


def _in_box(turn: Callable[[Array], Array], window: Callable[[Floats], Floats] | None) -> Warp:
    def warp(pixels: Array, match: _Match) -> Array:
        left, top, right, bottom = (window(match.box) if window else _outline(pixels)).clip(0).astype(np.intp)
        part = pixels[top:bottom, left:right]
        if not part.size:
            return pixels
        pixels = pixels.copy(order="K")
        pixels[top:bottom, left:right] = resized(turn(part), part.shape)
        return pixels

    return warp


def _outline(pixels: Array) -> Floats:
    xs, ys = (np.flatnonzero(pixels.any(axis=axis)) for axis in (0, 1))
    return np.array([xs[0], ys[0], xs[-1] + 1, ys[-1] + 1] if len(xs) else [0] * 4, float)


def _with_its_box(pixels: Array, match: _Match) -> Array:
    """Under the scale and shift that fixed the box."""
    for axis, length in zip((1, 0), match.reference["size"][::-1], strict=True):
        (start, end), (old_start, old_end) = match.box[1 - axis :: 2], match.given_box[1 - axis :: 2]
        at = np.nan_to_num(
            (np.arange(length) + 0.5 - start) * (old_end - old_start) / (end - start) + old_start
        )
        pixels = pixels.take(at.clip(0, pixels.shape[axis] - 1).astype(np.intp), axis)
    return pixels


def _cropped(window: Callable[[Floats], Floats], pixels: Array, match: _Match) -> Array:
    left, top, right, bottom = window(match.box).clip(0).astype(np.intp)
    inside = np.zeros_like(pixels)
    inside[top:bottom, left:right] = pixels[top:bottom, left:right]
    return inside


def _cropped_transpose(pixels: Array, _: _Match) -> Array:
    side = min(pixels.shape)
    return np.pad(pixels[:side, :side].T, [(0, length - side) for length in pixels.shape])


def _options(sample: Sequence[_Match], earlier: Sequence[Fix]) -> Iterator[_Option]:
    """A shift or a scale that the boxes share is one fault with theirs."""
    found = {fix.id for fix in earlier}
    if moved := found & {"box_scale", "box_shift"}:
        yield _Option(min(moved), "moved with the boxes", _with_its_box)
    if any(match.reference["size"] != match.candidate["size"] for match in sample):
        name = "box_scale" if "box_scale" in found else "mask_scale"
        yield _Option(name, "are not at the image's size", lambda pixels, _: pixels)
    for crop in _CROPS:
        yield _Option("mask_crop", "are not cropped to their boxes", partial(_cropped, crop))
    for words, turn in TURNS.items():
        yield _Option("mask_flip", f"are {words} in the image", partial(lambda f, pixels, _: f(pixels), turn))
        for window in (*_WINDOWS, None):
            yield _Option("mask_flip", f"are {words} in their boxes", _in_box(turn, window))
    yield _Option("mask_flip", "are transposed in the image", _cropped_transpose)
    for words, read, written in (("by rows where COCO goes by columns", "F", "C"), ("by columns", "C", "F")):
        scrambled = partial(
            lambda a, b, pixels, _: pixels.ravel(a).reshape(pixels.shape, order=b), read, written
        )
        yield _Option("mask_flip", f"are transposed: their pixels were stored {words}", scrambled)
    words = "were read with their width and height exchanged"
    yield _Option("output_layout", words, lambda pixels, _: pixels.reshape(pixels.shape[::-1]))
    outlines = np.array([coco_mask.toBbox([match.reference, match.candidate]) for match in sample])
    shift = np.rint(np.median(np.diff(outlines[..., :2] + outlines[..., 2:] / 2, axis=1)[:, 0], axis=0))
    if shift.any():
        name = "box_shift" if "box_shift" in found else "mask_shift"
        undo = (-shift).astype(int).tolist()
        yield _Option(name, f"are {shift_words(shift)}", lambda pixels, _: shifted(pixels, undo))


def _matches(case: Case, matches: Matches) -> Iterator[_Match]:
    for key, rows in matches.rows.items():
        reference, candidate = matches.pairs[key]
        given = case.pairs[key][CANDIDATE]
        given_boxes = dict(zip(map(id, given.masks or ()), given.boxes, strict=False))
        for first, second in rows.T.tolist() if reference.masks and candidate.masks else ():
            own, other = reference.masks[first], candidate.masks[second]
            if (
                own
                and other
                and max(reference.scores[first], candidate.scores[second]) >= case.verdict.min_score
            ):
                extent = np.maximum(masks.extent(own), masks.extent(other)).tolist()
                height, width = case.sizes[key][::-1] if key in case.sizes else extent
                encoded = masks.as_rle(own, height, width), masks.as_rle(other, height, width)
                if all(np.prod(mask["size"]) <= _MOST_PIXELS for mask in encoded):
                    # A mask that an earlier fix has made goes with the box as it is now.
                    given_box = given_boxes.get(id(other), candidate.boxes[second])
                    yield _Match(*encoded, candidate.boxes[second, :4], given_box[:4], other)


def _error(first: Array, second: Array) -> float:
    if first.shape != second.shape:
        return 1.0
    return int(np.count_nonzero(first ^ second)) / max(int(np.count_nonzero(first | second)), 1)


def propose(case: Case, matches: Matches, earlier: Sequence[Fix]) -> Iterator[Fix]:
    every = [] if case.boxes_only else list(_matches(case, matches))
    sample = every[:: max(len(every) // _SAMPLE, 1)]
    if len(sample) < 3:
        return
    pixels = [(masks.decode(match.reference), masks.decode(match.candidate), match) for match in sample]
    before = np.mean([_error(first, second) for first, second, _ in pixels])
    if before < 0.005:
        return

    def loss(option: _Option) -> float:
        return float(np.mean([_error(a, resized(option.warp(b, match), a.shape)) for a, b, match in pixels]))

    after, best = min(((loss(option), option) for option in _options(sample, earlier)), key=lambda x: x[0])
    if after > _MOST_LEFT * before or after > 0.5:
        return
    # Warping is slow, so it is done once, and only for the masks that count.
    fixed = {
        id(match.given): masks.encode(
            resized(best.warp(masks.decode(match.candidate), match), match.reference["size"])
        )
        for match in every
    }

    def change(_: ImageId, found: Detections) -> Detections:
        return edited(found, masks=found.masks and [fixed.get(id(mask), mask) for mask in found.masks])

    text = f"The candidate's masks {best.words}."
    yield Fix(best.id, text, on_side(CANDIDATE, change), tight=bool(after < _TIGHT * before))
