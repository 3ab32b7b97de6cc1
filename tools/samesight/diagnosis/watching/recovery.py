"""A program's preprocessing, fitted to its input tensors: layout, geometry, filter, colours and padding."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from samesight.base.arrays import Array
from samesight.base.errors import SamesightError
from samesight.diagnosis.causes import pictures
from samesight.diagnosis.causes.feeding import fed, placed
from samesight.diagnosis.causes.trials import IGNORING_EXIF, Trial, black_and_white, changed, in_pixels
from samesight.diagnosis.watching import arrangements
from samesight.diagnosis.watching.colours import colouring, levels_of
from samesight.diagnosis.watching.registration import Registration, covered, linear_misfit
from samesight.diagnosis.watching.sightings import Sighting
from samesight.inputs.geometry import Placement
from samesight.inputs.settings import FILTERS, Settings, Size, spelled

# In levels of a pixel, how far sound programs differ by their rounding, and by their decoders of JPEG.
ROUNDED, DECODED = 0.6, 2.0
# Of the variance at a coarse scale: a fit that leaves less needs no rival, and one that leaves more has found nothing.
_PLAINLY, _NOT_FOUND = 0.01, 0.5
# Another filter must leave no more of the error than this.
_OTHER_FILTER = 0.7
_SAMPLES = 4000


class Recovery(NamedTuple):
    trials: list[Trial]
    """With which the reference's preprocessing comes nearest."""
    error: float
    """What they leave, in levels of a pixel."""
    seen: Sequence[str] = ()
    """Words that follow "The program", for what no trial does."""
    placements: Sequence[Placement] = ()
    """Where each image was found, if no rule puts it there."""

    @property
    def is_whole(self) -> bool:
        return self.error <= DECODED


def recovered(sightings: Sequence[Sighting], own: Settings) -> Recovery:
    error = error_under(sightings, own, [])
    if error <= ROUNDED or own.preprocess or own.mean_file:
        return Recovery([], error)
    if not all(np.isfinite(each.tensor).all() for each in sightings):
        return Recovery([], error, ["gives values that are not finite"])
    if not any(np.ptp(each.tensor) for each in sightings):
        return Recovery([], error, [f"gives {sightings[0].tensor.flat[0]:g} for every pixel"])
    if len(sightings[0].planes()) != (1 if own.channels == "gray" else 3):
        return Recovery([], error)
    return _Fit(sightings, own).recovery(error)


def error_under(sightings: Sequence[Sighting], own: Settings, trials: list[Trial]) -> float:
    """In levels of a pixel, in the worst image."""
    level = np.ptp(black_and_white(changed(own, trials)), axis=0).mean() / 255
    errors = []
    for each in sightings:
        try:
            made = fed(each.photograph, own, trials)[0]
        except SamesightError:
            return np.inf
        planes = each.planes()
        unit = np.ptp(made) / 255 if own.preprocess or any(trial.rearrange for trial in trials) else level
        errors.append(np.sqrt(np.mean((made - planes) ** 2)) / unit if made.shape == planes.shape else np.inf)
    return float(np.nan_to_num(np.max(errors), nan=np.inf, posinf=np.inf))


class _Fit:
    def __init__(self, sightings: Sequence[Sighting], own: Settings) -> None:
        self._sightings, self._own = sightings, own
        self._as_pixels = in_pixels(own)
        self._memory = ""

    def recovery(self, error: float) -> Recovery:
        own, sightings = self._own, self._sightings
        misfit, self._memory, picture = self._orientation()
        if misfit > _NOT_FOUND:
            return Recovery([], error)
        registrations = [self._registration(each, self._memory, picture) for each in sightings]
        found = [
            registration.refined(registration.best(self._listed(each, picture)))
            for each, registration in zip(sightings, registrations, strict=True)
        ]
        options = arrangements.matching(own, found)
        if not options and max(map(Registration.misfit, registrations, found)) > _PLAINLY:
            # Another fault has led the registration astray.
            return Recovery([], error)
        if not options:
            return Recovery([], error, [self._misplaced(found, picture)], found)
        trials = self._resizing([[*picture, *option] for option in options])
        pixels, values = self._sampled(trials)
        level = float(np.std(values)) / max(float(np.std(pixels)), 1)
        colours = colouring(own, lambda more: self._sampled([*more, *trials])[0], values, level)
        trials, seen = self._padded([*colours, *trials])
        # What has happened to the whole input is nothing to say of its padding.
        seen = seen if seen and self._misfit(trials) <= DECODED else []
        if self._memory != sightings[0].layout:
            trials.append(_misordered(own.layout, sightings[0].layout))
        return Recovery(trials, error_under(sightings, own, trials), seen)

    def _orientation(self) -> tuple[float, str, list[Trial]]:
        """How the memory was filled, and what became of the image before it was resized."""
        options = []
        for memory, picture in self._orientations():
            misfits = [
                self._registration(each, memory, picture).best(self._listed(each, picture)).misfit
                for each in self._sightings
            ]
            options.append((float(np.mean(misfits)), memory, picture))
            if max(misfits) < _PLAINLY:
                break
        least = min(each[0] for each in options)
        return next(each for each in options if each[0] <= 1.5 * least)

    def _orientations(self) -> Iterator[tuple[str, list[Trial]]]:
        layout, photographs = self._sightings[0].layout, [each.photograph for each in self._sightings]
        yield from ((memory, []) for memory in dict.fromkeys((layout, "nchw", "nhwc")))
        if any(each.is_turned for each in photographs):
            yield layout, [IGNORING_EXIF]
        widths = {each.upright.width for each in photographs}
        yield from ((layout, [each]) for each in (*pictures.of_turns(), *pictures.of_rows(widths)))

    @staticmethod
    def _registration(sighting: Sighting, memory: str, picture: list[Trial]) -> Registration:
        return Registration(sighting.photograph.under(picture), sighting.planes(memory))

    def _listed(self, sighting: Sighting, picture: list[Trial]) -> list[Placement]:
        """For where the padding is not of one colour."""
        size, own = Size(*sighting.photograph.under(picture).size), self._own
        places = (placed(size, own, each) for each in arrangements.listed(own, [sighting.size]))
        return [
            each
            for each in places
            if each.input == sighting.size and np.less_equal(each.resized, each.input).all()
        ]

    def _misplaced(self, found: Sequence[Placement], picture: list[Trial]) -> str:
        expected = [placed(each.image, self._own, []) for each in found]
        theirs, ours = max(
            zip(found, expected, strict=True),
            key=lambda pair: np.ptp([[*each.resized, *each.corner] for each in pair], axis=0).max(),
        )
        return "".join(f"{trial.deed or 'gives ' + trial.words}. It " for trial in picture) + (
            f"puts an image of {theirs.image} as {arrangements.described(theirs)}; "
            f"the model expects {arrangements.described(ours)}"
        )

    def _resizing(self, options: Sequence[list[Trial]]) -> list[Trial]:
        """The arrangement and the filter that leave least, whatever the colours."""

        def nearest(among: Sequence[list[Trial]]) -> list[Trial]:
            errors = list(map(self._misfit, among))
            is_other = errors[0] > ROUNDED and min(errors) < _OTHER_FILTER * errors[0]
            return among[int(np.argmin(errors)) if is_other else 0]

        filters = [[], *([Trial("resize_filter", {"filter": x})] for x in FILTERS if x != self._own.filter)]
        first = nearest(options)
        chosen = nearest([[*first, *each] for each in filters])[len(first) :]
        return nearest([[*option, *chosen] for option in options])

    def _misfit(self, trials: list[Trial]) -> float:
        """Inside the image, in levels, whatever the colours."""
        pixels, values = self._sampled(trials)
        return float(np.std(linear_misfit(pixels, values)) / np.std(values) * np.std(pixels))

    def _sampled(self, trials: list[Trial]) -> tuple[Array, Array]:
        """Pixels of the resized images, and the program's values at the same places. Each is (N, channels)."""
        both = []
        for each in self._sightings:
            pixels, placement = fed(each.photograph, self._as_pixels, trials)
            left, top, right, bottom = covered(placement)
            rows, columns = np.random.default_rng(0).integers((top, left), (bottom, right), (_SAMPLES, 2)).T
            both.append([planes[:, rows, columns].T for planes in (pixels, each.planes(self._memory))])
        pixels, values = np.concatenate(both, axis=1, dtype=float)
        return pixels, values

    def _padded(self, trials: list[Trial]) -> tuple[list[Trial], list[str]]:
        settings, padding, expected = changed(self._own, trials), [], []
        for each in self._sightings:
            made, placement = fed(each.photograph, self._own, trials)
            left, top, right, bottom = covered(placement)
            outside = np.ones(made.shape[1:], bool)
            outside[max(top - 1, 0) : bottom + 1, max(left - 1, 0) : right + 1] = False
            padding.append(each.planes(self._memory)[:, outside].T)
            expected.append(made[:, outside].T)
        values, made = np.concatenate(padding), np.concatenate(expected)
        if not len(values) or np.abs(levels_of(values, settings) - levels_of(made, settings)).max() < 1.5:
            return trials, []
        levels, ours = levels_of(values, settings), spelled(self._own.pad_value)
        if np.ptp(levels, axis=0).max() > 1:
            return trials, [f"pads with more than one colour; the model expects {ours}"]
        if not -1 < levels.min() <= levels.max() < 256:
            given = spelled(tuple(float(f"{x:.4g}") for x in dict.fromkeys(values[0].tolist())))
            return trials, [
                f"pads with {given} after it has scaled the pixels; the model expects {ours} before"
            ]
        colour = tuple(levels[0, :: -1 if settings.channels == "bgr" else 1].round().clip(0, 255).tolist())
        change = {"pad_value": tuple(x + 0 for x in (colour[:1] if len({*colour}) == 1 else colour))}
        if self._own.resize == "letterbox":
            return [*trials, Trial("pad_value", change)], []
        # Where the model expects no padding, its colour is a part of the one fault.
        return [
            x._replace(changes={**x.changes, **change}) if x.id == "resize_mode" else x for x in trials
        ], []


def _misordered(reference: str, program: str) -> Trial:
    memory = "nchw" if program == "nhwc" else "nhwc"
    deed = f"fills its input in the order {memory.upper()}; the model expects {program.upper()}"
    return Trial("input_layout", deed=deed, rearrange=partial(_refilled, reference, memory, program))


def _refilled(reference: str, memory: str, program: str, batch: Array) -> Array:
    def ordered(values: Array, old: str, new: str) -> Array:
        return values.transpose([old.index(axis) for axis in new])

    filled = ordered(batch, reference, memory).reshape(ordered(batch, reference, program).shape)
    return np.ascontiguousarray(ordered(filled, program, reference))
