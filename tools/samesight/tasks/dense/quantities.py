"""How depth, mattes and images are each measured, and how much of their metric a difference costs."""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from samesight.base.arrays import Array, Floats
from samesight.core.pixels import grid_points
from samesight.core.statistics import expit

_POINTS = 128
_OVERSHOOT = 0.5
# Of an image's range. A level that wraps around moves by all of it, less any noise.
_WRAP = 0.9


class Scores(NamedTuple):
    """Of one image."""

    figures: dict[str, float]
    """The field's measures, between the sides."""
    text: str
    expected: tuple[float, float, float, float]
    """The numerator and denominator that the reference is expected to add to the metric, and the candidate's."""


class Quantity(ABC):
    metric: str
    noun: str
    tolerance: float
    """For an image's error, under noise of scale 1."""
    floor: float
    """An error under this is too small to matter, however steady."""
    ceiling: float
    """No rounding makes most images' errors larger than this."""
    label_noise: float
    model_error: float

    @abstractmethod
    def in_own_units(self, first: Array, second: Array) -> tuple[Array, Array]:
        """The same change of both sides, which brings their values near to 1."""

    @abstractmethod
    def error(self, apart: Array, first: Array, second: Array) -> float:
        """Of a whole map or of any part. apart: the size of each pixel's difference."""

    @abstractmethod
    def scores(self, first: Array, second: Array) -> Scores: ...

    def shows_something(self, values: Array) -> bool:
        return bool(np.ptp(values) > self.floor)


class Depth(Quantity):
    metric, noun = "delta-1", "depth maps"
    tolerance, floor, ceiling = 0.04, 0.01, 0.25
    label_noise, model_error = 0.5, 0.45
    # A disparity is 0 in the sky, where no error is small beside it. This is a part of the map's mean.
    _LEAST = 0.1
    _DELTA = math.log(1.25)
    # The reference's own error in log depth is taken to be logistic, with a delta-1 of 0.85.
    _OWN_ERROR = _DELTA / (2 * math.atanh(0.85))

    def in_own_units(self, first: Array, second: Array) -> tuple[Array, Array]:
        sizes = [float(np.abs(grid_points(side, _POINTS)).mean(dtype=np.float64)) for side in (first, second)]
        unit = min(sizes) or max(sizes) or 1.0
        return first / unit, second / unit

    def error(self, apart: Array, first: Array, second: Array) -> float:
        return float(np.mean(apart / np.maximum((np.abs(first) + np.abs(second)) / 2, self._LEAST)))

    def scores(self, first: Array, second: Array) -> Scores:
        first, second = (grid_points(side, 2 * _POINTS) for side in (first, second))
        apart = np.abs(second - first)
        ratios = np.log1p(apart / np.maximum(np.minimum(np.abs(first), np.abs(second)), self._LEAST))
        relative = float(np.mean(apart / np.maximum(np.abs(first), self._LEAST)))
        within = float(np.mean(ratios < self._DELTA))
        return Scores(
            {"abs_rel": relative},
            f"relative error {relative:.2%}, delta-1 {within:.3f}",
            (self._chance(np.zeros(1)), 1, self._chance(ratios), 1),
        )

    def _chance(self, ratios: Floats) -> float:
        """That a pixel is within a quarter of the truth."""
        above, below = (expit((edge - ratios) / self._OWN_ERROR) for edge in (self._DELTA, -self._DELTA))
        return float(np.mean(above - below))


class Matte(Quantity):
    metric, noun = "IoU", "mattes"
    tolerance, floor, ceiling = 0.1, 0.02, 0.35
    label_noise, model_error = 0.5, 0.45
    # Specks come and go with any rounding, so a map counts as covering this share of the image more than it does.
    _LEAST_AREA = 0.01
    # The true edge lies within about this part of the image's side from the reference's.
    _EDGE = 0.01

    def in_own_units(self, first: Array, second: Array) -> tuple[Array, Array]:
        if max(first.min(), second.min()) < -_OVERSHOOT:
            return (np.tanh(first / 2) + 1) / 2, (np.tanh(second / 2) + 1) / 2
        if min(first.max(), second.max()) > 1 + _OVERSHOOT:
            return first / 255, second / 255
        return first, second

    def error(self, apart: Array, first: Array, second: Array) -> float:
        first, second = first.clip(0, 1), second.clip(0, 1)
        # Rounding acts on the logit, and so moves doubtful pixels most.
        doubt = 2 * float(np.mean(first * (1 - first) + second * (1 - second)))
        area = float(np.maximum(first, second).mean())
        return float(apart.mean()) / (area + doubt + self._LEAST_AREA)

    def scores(self, first: Array, second: Array) -> Scores:
        masks = first > 0.5, second > 0.5
        union = int(np.count_nonzero(masks[0] | masks[1]))
        iou = int(np.count_nonzero(masks[0] & masks[1])) / union if union else 1.0
        mean = float(np.abs(second - first).mean())
        chances = box_blurred(first.clip(0, 1), max(round(self._EDGE * max(first.shape)), 1))
        hits = [float(np.mean(chances * mask)) for mask in masks]
        unions = [float(chances.mean() + mask.mean()) - hit for mask, hit in zip(masks, hits, strict=True)]
        overlap = f"IoU {iou:.3f}" if union else "empty on both sides"
        return Scores(
            {"mean_absolute": mean} | ({"iou_error": 1 - iou} if union else {}),
            f"{overlap}, mean absolute difference {mean:.4f}",
            (hits[0], unions[0], hits[1], unions[1]),
        )

    def shows_something(self, values: Array) -> bool:
        return bool(values.min() < 0.5 < values.max())


class Picture(Quantity):
    metric, noun = "SSIM", "images"
    # The floor is one of 255 levels, which is a PSNR of 48 dB.
    tolerance, floor, ceiling = 0.016, 1 / 255, 0.1
    label_noise, model_error = 0.05, 0.2
    _BLOCK = 8
    # Wang et al.'s K1 and K2, squared.
    _C1, _C2 = 0.01**2, 0.03**2

    def in_own_units(self, first: Array, second: Array) -> tuple[Array, Array]:
        """By the narrower side, so that no wild value can shrink the error."""
        low, high = min(map(nominal_range, (first, second)), key=lambda ends: ends[1] - ends[0])
        first, second = ((side - low) / (high - low) for side in (first, second))
        # An image is clipped before it is shown, and one side may have done so already.
        if any(side.min() >= 0 and side.max() <= 1 for side in (first, second)) and all(
            side.min() > -_OVERSHOOT and side.max() < 1 + _OVERSHOOT for side in (first, second)
        ):
            return first.clip(0, 1), second.clip(0, 1)
        return first, second

    def error(self, apart: Array, first: Array, second: Array) -> float:
        return math.sqrt(np.square(apart).mean())

    def scores(self, first: Array, second: Array) -> Scores:
        rmse, similarity = self.error(second - first, first, second), self._ssim(first, second)
        text = (
            f"PSNR {-20 * math.log10(rmse):.1f} dB, SSIM {similarity:.4f}" if rmse else "every pixel is equal"
        )
        return Scores({"rmse": rmse, "ssim_error": 1 - similarity}, text, (1, 1, max(similarity, 0), 1))

    def _ssim(self, first: Array, second: Array) -> float:
        """Over blocks that do not overlap."""
        middle, apart = (first + second) / 2, second - first
        mean, step, square, squared_step = (
            block_means(each, (self._BLOCK, self._BLOCK)).astype(np.float64)
            for each in (middle, apart, middle * middle, apart * apart)
        )
        variance, noise = (square - mean**2).clip(0), (squared_step - step**2).clip(0)
        luminance = 1 - step**2 / (2 * mean**2 + step**2 / 2 + self._C1)
        return float(np.mean(luminance * (1 - noise / (2 * variance + noise / 2 + self._C2))))


BY_NAME: dict[str, Quantity] = {"depth": Depth(), "matte": Matte(), "image": Picture()}


def nominal_range(image: Array) -> tuple[float, float]:
    """Its black and its white: 0 to 1, -1 to 1 or 0 to 255, or else what it spans."""
    low, high = np.quantile(grid_points(image, _POINTS), [0.001, 0.999]).tolist()
    for black, white in ((0.0, 1.0), (-1.0, 1.0)):
        if black - _OVERSHOOT / 2 < low and high < white + _OVERSHOOT:
            return black, white
    return (0.0, 255.0) if low > -64 and 8 < high < 384 else (min(low, 0.0), max(high, 1.0))


def wrapped(image: Array, other: Array) -> Array:
    """Where an image is beyond one end of its range, and the other side's is at the opposite end."""
    own, theirs = (
        (side - low) / (high - low) for side in (image, other) for low, high in [nominal_range(side)]
    )
    return np.asarray(((own > 1) & (theirs < own - _WRAP)) | ((own < 0) & (theirs > own + _WRAP)))


def block_means(values: Array, block: tuple[int, int]) -> Array:
    """Rows and columns that fill no block are left out."""
    down, across = map(min, block, values.shape)
    rows, columns = len(values) // down, values.shape[1] // across
    by_row = values[: rows * down, : columns * across].reshape(rows, down, -1).mean(axis=1)
    return np.asarray(by_row.reshape(rows, columns, across, -1).mean(axis=2))


def box_blurred(plane: Array, reach: int) -> Array:
    for _ in range(2):
        sums = np.pad(plane, ((reach + 1, reach), (0, 0)), mode="edge").cumsum(axis=0)
        plane = ((sums[2 * reach + 1 :] - sums[: -2 * reach - 1]) / (2 * reach + 1)).T
    return plane
