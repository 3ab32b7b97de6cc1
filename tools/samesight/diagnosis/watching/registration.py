"""Where an image lies in a tensor, whatever was done to its colours."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from PIL import Image

from samesight.base.arrays import Array, Floats
from samesight.inputs.geometry import Placement
from samesight.inputs.settings import Size

# Both are shrunk to so many pixels a side: first to compare guesses, and then to refine the best.
_COARSE, _LEVELS = 32, (16, 64, 192)
_CROPS = (1, 0.875, 0.7, 0.5)
_MOST_EVALUATIONS = 12
_Box = tuple[float, float, float, float]


class Guess(NamedTuple):
    misfit: float
    """The part of the tensor's variance that no mixture of the image's channels gives."""
    window: _Box
    """Of the tensor, in pixels."""
    source: _Box
    """What that shows of the image, in parts of its sides."""


def linear_misfit(pixels: Array, values: Array) -> Floats:
    """What is left of (N, channels) values by the best affine map from the pixels."""
    terms = np.column_stack([pixels, np.ones(len(pixels))])
    return np.asarray(values - terms @ np.linalg.lstsq(terms, values, rcond=None)[0])


def unshared(first: Array, second: Array) -> float:
    """The part of the second's variance that no mixture of the first's channels gives. Both are planes of one shape."""
    pixels, values = (each.reshape(len(each), -1).T.astype(float) for each in (first, second))
    return float(linear_misfit(pixels, values).var() / values.var(axis=0).mean())


def covered(placement: Placement) -> tuple[int, int, int, int]:
    """The part of the input that holds the image."""
    left, top = np.maximum(placement.corner, 0).astype(int).tolist()
    right, bottom = (
        np.minimum(np.add(placement.corner, placement.resized), placement.input).astype(int).tolist()
    )
    return left, top, right, bottom


class Registration:
    def __init__(self, image: Image.Image, planes: Array) -> None:
        self._size, self._input = Size(*image.size), Size(*planes.shape[:0:-1])
        self._image = image.reduce(max(min(image.size) // (2 * _LEVELS[-1]), 1))
        self._planes = [Image.fromarray(np.ascontiguousarray(np.nan_to_num(plane))) for plane in planes]
        # Rows and columns of one colour may be padding.
        rows, columns = (np.flatnonzero(np.ptp(planes, axis=axis).any(axis=0)) for axis in (2, 1))
        self._content = (
            (columns[0], rows[0], columns[-1] + 1, rows[-1] + 1) if len(rows) and len(columns) else None
        )

    def best(self, placements: Iterable[Placement] = ()) -> Guess:
        """Of these, and of parts from the image's middle and corner in all of the tensor that is not padding."""
        options = {(covered(each), _source(each)) for each in placements}
        if self._content is None:
            return Guess(1.0, (0, 0, *self._input), (0, 0, 1, 1))
        shape = np.subtract(self._content[2:], self._content[:2]) / self._size
        for kept in (fraction * sides for fraction in _CROPS for sides in (np.ones(2), shape / shape.max())):
            options |= {
                (self._content, (*corner, *corner + kept)) for corner in ((1 - kept) / 2, np.zeros(2))
            }
        targets = {window: self._shrunk(window, _COARSE) for window, _ in options}
        return min(
            Guess(float(np.sum(self._errors(targets[window], source) ** 2)), window, source)
            for window, source in options
            # Any image fits bare padding.
            if window == self._content or np.ptp(targets[window], axis=(0, 1)).any()
        )

    def misfit(self, placement: Placement) -> float:
        return float(np.sum(self._errors(self._shrunk(covered(placement), _COARSE), _source(placement)) ** 2))

    def refined(self, guess: Guess) -> Placement:
        from scipy.optimize import least_squares

        source = np.clip(guess.source, 0, 1)
        for side in _LEVELS:
            target, step = self._shrunk(guess.window, side), 0.25 / side

            def errors(box: Floats, target: Array = target) -> Floats:
                return self._errors(target, tuple(box))

            def slopes(box: Floats, step: float = step) -> Floats:
                # Inwards, since a box cannot leave the image.
                steps, here = step * np.array([1, 1, -1, -1]), errors(box)
                return np.column_stack([(errors(box + each) - here) / each.sum() for each in np.diag(steps)])

            source = least_squares(errors, source, slopes, (0, 1), "dogbox", max_nfev=_MOST_EVALUATIONS).x
        resized = np.subtract(guess.window[2:], guess.window[:2]) / np.maximum(source[2:] - source[:2], 0.01)
        left, top = np.rint(guess.window[:2] - source[:2] * resized).astype(int).tolist()
        return Placement(self._size, Size(*np.rint(resized).astype(int).tolist()), self._input, (left, top))

    def _shrunk(self, window: _Box, side: int) -> Array:
        """With a sum of squares of 1 about its mean."""
        planes = [
            plane.crop(window).resize((side, side), Image.Resampling.BILINEAR) for plane in self._planes
        ]
        values = np.stack([np.asarray(plane, float) for plane in planes], axis=-1)
        return np.asarray(values / max(np.linalg.norm(values - values.mean(axis=(0, 1))), 1e-30))

    def _errors(self, target: Array, source: tuple[float, ...]) -> Floats:
        low, high = np.clip(source[:2], 0, 0.99), np.clip(source[2:], 0, 1)
        box = np.tile(self._image.size, 2) * np.concatenate([low, np.maximum(high, low + 0.005)])
        side = len(target)
        pixels = np.asarray(self._image.resize((side, side), Image.Resampling.BILINEAR, tuple(box)), float)
        return linear_misfit(pixels.reshape(side * side, -1), target.reshape(side * side, -1)).ravel()


def _source(placement: Placement) -> _Box:
    left, top, right, bottom = (
        (np.array(covered(placement)) - np.tile(placement.corner, 2)) / np.tile(placement.resized, 2)
    ).tolist()
    return left, top, right, bottom
