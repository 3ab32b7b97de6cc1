"""Faults with free numbers, and the fitting of those numbers to a program's results."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from samesight.base.arrays import Floats
from samesight.diagnosis.causes.pictures import raised, recolouring, to_yuv
from samesight.diagnosis.causes.readings import rescaling
from samesight.diagnosis.causes.trials import PADDINGS, Trial, scaling
from samesight.inputs.settings import Settings

_AS_IT_IS = "the model expects the image as it is"
_GAINS_SCANNED = np.geomspace(0.2, 5, 49)
_REWEIGHTINGS = 5
# Pixels are whole numbers, so a step much smaller than the first shows only their rounding.
_LEAST_STEP = 0.25


class Family(NamedTuple):
    trial: Callable[[Floats], Trial]
    starts: Sequence[Sequence[float]]
    steps: Sequence[float]
    """A change of each number that a network feels, and answers about linearly."""
    limits: tuple[float, float] = (-np.inf, np.inf)


def of_inputs(own: Settings) -> Iterator[Family]:
    """The fewest numbers first."""
    in_colour = own.channels != "gray"
    if own.resize == "letterbox":
        yield Family(_padding, [pad for pad in PADDINGS if len(pad) == 1], [24], (0, 255))
    if own.size and own.resize in ("crop", "stretch"):
        yield Family(_cropping, [[own.crop_fraction]], [-0.02], (0.1, 1))
    yield Family(lambda gain: _levels(np.append(gain, 0)), [[1]], [-0.15])
    yield Family(lambda x: with_gamma(round(float(x[0]), 2)), [[1]], [0.2], (0.1, 10))
    yield Family(partial(_scaling, own), [[1, 0]], [-0.15, 0.05])
    yield Family(_levels, [[1, 0]], [-0.15, 12])
    if in_colour:
        yield Family(_chroma, [[1, 0], [0, 0]], [-0.3, 0.3])
        yield Family(_balance, [[1, 1, 1]], [-0.1] * 3)
        if own.resize == "letterbox":
            yield Family(_padding, [*product((48, 208), repeat=3), (114,) * 3], [24] * 3, (0, 255))
        yield Family(partial(_scaling, own), [[1, 1, 1, 0, 0, 0]], [-0.15] * 3 + [0.05] * 3)


def of_quantisation(step: float) -> Family:
    gains = [1 / (255 * step), *_GAINS_SCANNED]
    return Family(lambda x: rescaling(x[0], x[0] * x[1]), [[gain, 0] for gain in gains], [0.01, step])


def _padding(values: Floats) -> Trial:
    colour = tuple(values.round().tolist())
    return Trial("pad_value", {"pad_value": colour[:1] if len({*colour}) == 1 else colour})


def _cropping(values: Floats) -> Trial:
    return Trial("resize_mode", {"crop_fraction": round(float(values[0]), 3)})


def _scaling(own: Settings, values: Floats) -> Trial:
    """values: gains, and then offsets as parts of white."""
    gain, offset = values.reshape(2, -1)
    gain = np.maximum(gain, 0.01)
    mean, std = (own.mean - offset * 255 / own.scale) / gain, own.std / gain
    mean_, std_ = (tuple(float(f"{value:.3g}") for value in each.round(4) + 0) for each in (mean, std))
    return scaling(own, replace(own, mean=mean_, std=std_))._replace(changes={"mean": mean_, "std": std_})


def with_gamma(power: float) -> Trial:
    deed = f"raises the image's levels to the power {power:g}; {_AS_IT_IS}"
    return Trial("colour_transform", deed=deed, picture=partial(raised, power))


def _levels(values: Floats) -> Trial:
    deed = f"makes {values[0]:.2f} x {values[1]:+.0f} of each level x; {_AS_IT_IS}"
    return recolouring(
        "colour_transform", deed, np.column_stack([values[0] * np.eye(3), np.full(3, values[1])])
    )


def _balance(values: Floats) -> Trial:
    deed = "multiplies red, green and blue by {:.2f}, {:.2f} and {:.2f}; ".format(*values) + _AS_IT_IS
    return recolouring("colour_transform", deed, np.diag(values))


def _chroma(values: Floats) -> Trial:
    """values: the complex factor of U + iV."""
    along, across = values
    gain, turn = np.hypot(along, across), np.degrees(np.arctan2(across, along))
    deed = f"multiplies the saturation by {gain:.2f}"
    deed += f" and turns the hue by {turn:.0f} degrees" * bool(abs(across) > 0.05 or along < -0.05)
    chroma = np.array([[1, 0, 0], [0, along, -across], [0, across, along]])
    return recolouring(
        "colour_transform", f"{deed}; {_AS_IT_IS}", np.linalg.inv(to_yuv()) @ chroma @ to_yuv()
    )


class Fit:
    """Gauss-Newton steps on a family's numbers, with slopes by finite differences."""

    def __init__(
        self, family: Family, gap: Callable[[Trial], float], misfit: Callable[[Trial], Floats]
    ) -> None:
        self._make, self._gap, self._misfit = family.trial, gap, misfit
        self._limits = family.limits
        self._values = min(np.array(family.starts, float), key=lambda start: gap(family.trial(start)))
        self._first_steps = self._steps = np.array(family.steps, float)

    @property
    def trial(self) -> Trial:
        return self._make(self._values)

    @property
    def gap(self) -> float:
        return self._gap(self.trial)

    @property
    def count(self) -> int:
        """Of its free numbers."""
        return len(self._steps)

    def improve(self) -> bool:
        """Whether a step brought it nearer."""
        errors = self._misfit(self.trial)
        slopes = np.column_stack([self._slope(step, errors) for step in np.diag(self._steps)])
        known = np.isfinite(errors) & np.isfinite(slopes).all(axis=1)
        if known.sum() <= 2 * len(self._steps):
            return False
        move = _robust_solution(slopes[known], -errors[known]) * self._steps
        for share in (1, 0.4):
            values = (self._values + share * move).clip(*self._limits)
            if self._gap(self._make(values)) < self.gap:
                self._values = values
                self._steps = self._first_steps * np.clip(
                    np.abs(move / self._first_steps).max() / 2, _LEAST_STEP, 1
                )
                return True
        return False

    def _slope(self, step: Floats, errors: Floats) -> Floats:
        # At the end of its range, a number can go only the other way.
        way = 1 if np.array_equal(self._values + step, (self._values + step).clip(*self._limits)) else -1
        moved = self._misfit(self._make(self._values + way * step))
        return way * (moved - errors) if moved.shape == errors.shape else np.full(len(errors), np.nan)


def _robust_solution(slopes: Floats, wanted: Floats) -> Floats:
    """Where NMS chooses another anchor, the numbers jump."""
    sizes = np.abs(np.column_stack([slopes, wanted])).max(axis=1)
    weights = start = 1 / np.maximum(sizes, 3 * np.median(sizes) + 1e-12)
    for _ in range(_REWEIGHTINGS):
        solution = np.linalg.lstsq(slopes * weights[:, None], wanted * weights, rcond=1e-3)[0]
        left = np.abs(slopes @ solution - wanted)
        weights = start / np.hypot(1, left / (3 * np.median(left) + 1e-12))
    return np.asarray(solution)
