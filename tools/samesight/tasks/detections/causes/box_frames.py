"""The frames that a port may leave its boxes in, fitted to paired boxes."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from samesight.base.arrays import Array, Floats, Indices
from samesight.core.fixes import TIGHT
from samesight.core.pixels import shift_words
from samesight.tasks.detections.boxes import centres, from_centres, sizes
from samesight.tasks.detections.causes.box_formats import fit_line

# Errors below this part of the boxes' reach are those of a file's last digit.
_FLOOR = 3e-5
# In pixels: a fit this near a whole number is exact, and one to truncated boxes falls up to this far short.
_EXACT, _TRUNCATED = 0.02, 2
_LEAST_FOLLOWING = 0.85
# A box whose edges stay off by this part of its size is of another detection.
_NEIGHBOUR = 0.2


class Move(NamedTuple):
    id: str
    text: str
    apply: Callable[[Floats, Indices], Floats]
    """From (N, 4) corners and each one's image to the reference's frame."""
    details: Mapping[str, Any] = {}


class Sample(NamedTuple):
    """Paired boxes."""

    reference: Floats
    candidate: Floats
    image: Indices
    image_sizes: Floats | None = None
    """(images, 2), if they are known."""

    def take(self, rows: Any) -> "Sample":
        return Sample(self.reference[rows], self.candidate[rows], self.image[rows], self.image_sizes)

    def errors(self, moves: tuple[Move, ...] = ()) -> Floats:
        boxes = self.candidate
        for move in moves:
            boxes = move.apply(boxes, self.image)
        errors = np.abs(boxes - self.reference).mean(axis=1) + _FLOOR * np.abs(self.reference).max()
        return np.asarray(np.nan_to_num(errors, nan=np.inf))

    def loss(self, moves: tuple[Move, ...] = ()) -> float:
        """A geometric mean, which a few wrong pairs hardly change."""
        return float(np.exp(np.log(self.errors(moves)).mean()))

    def follows(self, moves: tuple[Move, ...], without: tuple[Move, ...] = ()) -> bool:
        """Whether nearly all boxes lose most of their error. A few that fit exactly make the loss small too."""
        left = self.errors(moves)
        near, sides = left < TIGHT * self.errors(without), sizes(self.reference).mean(axis=1)
        # No move gives a box back what the image's border cut off, or turns it into the neighbour that NMS kept.
        excused = self._are_clipped() | ((left > _NEIGHBOUR * sides) & (sides > 0))
        return bool(near.sum() >= _LEAST_FOLLOWING * max(np.sum(near | ~excused), len(near) / 2))

    def _are_clipped(self) -> Array:
        """An edge on either side is at the border. Without sizes, that is a whole number that no box passes."""
        edges = np.stack([self.reference, self.candidate])
        if self.image_sizes is not None:
            # Some clip to the last pixel.
            short = self.image_sizes[self.image] - edges[..., 2:4]
            at_the_end = np.asarray(np.isin(short.round(3), (0, 1)).any(axis=0))
        else:
            far, reach = edges[..., 2:4].max(axis=0), np.zeros((self.image.max(initial=0) + 1, 2))
            np.fmax.at(reach, self.image, far)
            at_the_end = (far == reach[self.image]) & (far == far.round())
        return np.asarray((edges[..., :2] == 0).any(axis=(0, 2)) | at_the_end.any(axis=1))


def _shift(undo: Floats) -> Move:
    text = f"The candidate's boxes are {shift_words(-undo)}."
    return Move("box_shift", text, lambda boxes, _: boxes + np.tile(undo, 2), {"shift": (-undo).tolist()})


def _scale(words: str, factors: Floats, offsets: Floats, **details: Any) -> Move:
    """factors, offsets: (images, 2)."""

    def apply(boxes: Floats, image: Indices) -> Floats:
        return boxes * np.tile(factors[image], 2) + np.tile(offsets[image], 2)

    return Move("box_scale", f"The candidate's boxes {words}.", apply, details)


class _Frame(NamedTuple):
    """reference = scale * factors * candidate + offsets, for a scale that is the same in every image."""

    name: str
    words: str
    factors: Floats
    offsets: Floats
    even: bool | None
    """Whether x and y share the scale. None where it is 1."""
    has_sides: bool = False
    """Whether the numbers in its words are the sides of a network's input."""


def _frames(count: int, image_sizes: Floats | None) -> Iterator[_Frame]:
    ones, zeros = np.ones((count, 2)), np.zeros((count, 2))
    if image_sizes is not None:
        yield _Frame("fractions", "are fractions of the image, not pixels", image_sizes, zeros, None)
        yield _Frame(
            "twice", "were multiplied by the image's size once too often", 1 / image_sizes, zeros, None
        )
        exchanged = image_sizes / image_sizes[:, ::-1]
        yield _Frame("exchanged", "were scaled with the width and height exchanged", exchanged, zeros, None)
    yield _Frame("constant", "are scaled by {0:.4g}", ones, zeros, True)
    yield _Frame("constant", "are scaled by {0:.4g} in x and {1:.4g} in y", ones, zeros, False)
    if image_sizes is None:
        return
    short, long = (ones * pick(image_sizes, axis=1, keepdims=True) for pick in (np.min, np.max))
    for name, words, factors, offsets, even in (
        ("stretched", "stretched to {0:.0f}x{1:.0f}", image_sizes, zeros, False),
        ("short_side", "resized to a shorter side of {0:.0f}", short, zeros, True),
        ("long_side", "resized to a longer side of {0:.0f}", long, zeros, True),
        ("letterbox", "letterboxed to {0:.0f}", long, (image_sizes - long) / 2, True),
    ):
        yield _Frame(name, f"are in the pixels of the image {words}", factors, offsets, even, has_sides=True)
    padded = "were taken from a letterbox as if it were a stretch"
    yield _Frame("padding", padded, long / image_sizes, (image_sizes - long) / 2, None)
    # With no shift, two faults give the very same boxes.
    twice = f"{padded}, or were scaled to the image twice"
    yield _Frame("padding", twice, long / image_sizes, zeros, None)


def common_moves(sample: Sample, count: int) -> Iterator[tuple[Move, ...]]:
    """Each way to the reference's frame that has the same few numbers for all `count` images, simplest first."""
    yield ()
    yield (_shift(fit_line(sample.candidate, sample.reference, scaled=False)[1]),)
    yield from _growths(sample)
    for shifted in (False, True):
        for frame in _frames(count, sample.image_sizes):
            sources = sample.candidate * np.tile(frame.factors[sample.image], 2)
            targets = sample.reference - np.tile(frame.offsets[sample.image], 2)
            scale, shift = fit_line(
                sources, targets, scaled=frame.even is not None, shifted=shifted, even=bool(frame.even)
            )
            if (scale > 0).all():
                numbers = _as_sides(1 / scale) if frame.has_sides else 1 / scale
                words, details = frame.words.format(*numbers), {"scale": (1 / scale).tolist()}
                move = _scale(words, frame.factors * scale, frame.offsets, frame=frame.name, **details)
                yield (move, _shift(shift)) if shifted else (move,)


def _as_sides(fitted: Floats) -> Floats:
    """A network's sides are mostly multiples of 4, so a fit that falls just short of one stands for it."""
    usual = 4 * np.ceil(fitted / 4)
    is_short = (np.abs(fitted - fitted.round()) > _EXACT) & (usual - fitted < _TRUNCATED)
    return np.where(is_short, usual, fitted)


def _growths(sample: Sample) -> Iterator[tuple[Move, ...]]:
    ratio = np.median(np.nan_to_num(sizes(sample.candidate) / sizes(sample.reference), nan=1), axis=0)
    times = f"The candidate's boxes are {ratio[0]:.3g} times as wide and {ratio[1]:.3g} times as tall"

    def about_centres(boxes: Floats, _: Indices) -> Floats:
        return from_centres(np.hstack([centres(boxes), sizes(boxes) / ratio]))

    def from_corners(boxes: Floats, _: Indices) -> Floats:
        return np.hstack([boxes[:, :2], boxes[:, :2] + sizes(boxes) / ratio])

    yield (Move("box_scale", f"{times}, about their centres.", about_centres, {"scale": ratio.tolist()}),)
    yield (Move("box_scale", f"{times}, from their corners.", from_corners, {"scale": ratio.tolist()}),)
    edges = np.median(sample.candidate - sample.reference, axis=0)
    growth = edges[2:] - edges[:2]
    if np.abs(growth).max() > np.abs(edges).max() / 2:
        text = (
            f"The candidate's widths are off by {growth[0]:+.3g} px, and its heights by {growth[1]:+.3g} px."
        )
        # With the far corner in place, it is x and y that moved.
        name = "box_shift" if np.abs(edges[2:]).max() < np.abs(edges[:2]).max() / 4 else "box_size"
        yield (Move(name, text, lambda boxes, _: boxes - edges, {"edges": edges.tolist()}),)


def own_move(sample: Sample, count: int) -> tuple[Move, Sample] | None:
    """A scale or shift of each image's own, for sizes that are not known; and the boxes that it concerns.

    That would put any one box on any other, so it must also fit in images with several.
    """
    fits = []
    several = np.bincount(sample.image, minlength=count)[sample.image] > 1
    images, starts = np.unique(sample.image, return_index=True)
    for scaled, shifted in ((False, True), (True, False), (True, True)):
        factors, offsets = np.ones((count, 2)), np.zeros((count, 2))
        for image, rows in zip(images, np.split(np.arange(len(several)), starts[1:]), strict=True):
            factors[image], offsets[image] = fit_line(
                sample.candidate[rows], sample.reference[rows], scaled=scaled, shifted=shifted
            )
        fits.append(_own(factors, offsets, images, scaled, shifted))
    witnesses = sample.take(several) if several.sum() >= len(several) / 2 else None
    if witnesses is None:
        # A scale alone has two numbers for a box's four.
        fits, witnesses = fits[1:2], sample
    # Images that are already in the frame say nothing for it or against it.
    moved = witnesses.take(witnesses.errors(()) * TIGHT > witnesses.errors((fits[-1],)))
    if len(np.unique(moved.image)) < 2 or len(moved.image) < max(len(witnesses.image) / 4, 5):
        return None
    concerned = witnesses.take(np.isin(witnesses.image, moved.image))
    # An image that only the freest fit fixes must count, though a geometric mean would forgive it.
    best = concerned.errors((fits[-1],))
    slack = 5 * best + 3 * np.median(best)
    move = next(fit for fit in fits if np.mean(concerned.errors((fit,)) <= slack) >= 0.95)
    is_near = concerned.loss((move,)) < TIGHT * concerned.loss()
    return (move, concerned) if is_near else None


def _own(factors: Floats, offsets: Floats, images: Indices, scaled: bool, shifted: bool) -> Move:
    low, middle, high = np.quantile(1 / factors[images], (0, 0.5, 1))
    if not scaled:
        words = "are shifted by another amount in each image, as by padding that was not taken off"
        return _scale(words, factors, offsets, frame="each_image")._replace(id="box_shift")
    if middle < 0.02:
        words = "are fractions of the image or of the model's input, not pixels"
    elif shifted:
        words = (
            f"are scaled by {low:.3g} to {high:.3g} and shifted, image by image, as in a letterbox or a crop"
        )
    else:
        words = f"are scaled by {low:.3g} to {high:.3g}, image by image, as in the pixels of a resized image"
    return _scale(words, factors, offsets, frame="each_image")
