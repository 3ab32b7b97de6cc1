"""Two sides' results when one of them is run again under trials."""

from collections.abc import Mapping, Sequence

import numpy as np

from samesight.base.arrays import Array, Floats
from samesight.core.findings import Cause, part_of
from samesight.core.fixes import CANDIDATE, Case, Fix, Pairs, applied
from samesight.core.ids import ImageId
from samesight.core.pictures import Inputs
from samesight.diagnosis.causes import trials as catalogue
from samesight.diagnosis.causes.deeds import deed_of
from samesight.diagnosis.causes.feeding import fed
from samesight.diagnosis.causes.input_pictures import pictured_inputs
from samesight.diagnosis.causes.reruns import Reruns, distance
from samesight.diagnosis.causes.trials import Trial
from samesight.inputs.settings import spelled


def flags_for(settings: Mapping[str, str], of_port: bool) -> tuple[str, ...]:
    if of_port:
        return tuple(word for key, value in settings.items() for word in ("--against-set", f"{key}={value}"))
    return tuple(f"--{key.replace('_', '-')}={value}" for key, value in settings.items())


class Undoing:
    def __init__(self, case: Case, reruns: Reruns, runs_candidate: bool, fixes: Sequence[Fix] = ()) -> None:
        """fixes: for faults in the results, without which no trial could look better than another."""
        self._case, self._reruns, self._fixes = case, reruns, fixes
        self._runs_candidate = runs_candidate

    def pairs(self, trials: list[Trial], keys: Sequence[ImageId]) -> Pairs | None:
        pairs = self._case.pairs
        if not trials:
            return {key: pairs[key] for key in keys}
        results = self._reruns.results(trials, keys)
        if results is None:
            return None
        return {
            key: (pairs[key][0], result) if self._runs_candidate else (result, pairs[key][CANDIDATE])
            for key, result in results.by_image.items()
        }

    def distances(self, trials: list[Trial], keys: Sequence[ImageId]) -> Floats:
        """Infinite where the model does not take such an input."""
        pairs = self.pairs(trials, keys)
        return np.array(
            [distance(*pair) for pair in applied(self._fixes, pairs).values()] if pairs else [np.inf]
        )

    def distance(self, trials: list[Trial], keys: Sequence[ImageId]) -> float:
        return float(self.distances(trials, keys).mean())

    def inputs(self, trials: list[Trial]) -> dict[ImageId, Inputs]:
        """Of the worst images. The trials take a fault out of the candidate, or give it to the reference."""
        reruns, own = self._reruns, self._reruns.model.settings
        faulty, sound = ([], trials) if self._runs_candidate else (trials, [])

        def tensors(key: ImageId) -> tuple[Array, Array]:
            return fed(reruns.photograph(key), own, faulty)[0], fed(reruns.photograph(key), own, sound)[0]

        return pictured_inputs(self._case.verdict.worst_first(), tensors, catalogue.changed(own, sound))

    def under(self, trial: Trial) -> str:
        """Such as "when it gets channels rgb, in place of bgr"."""
        side = "it" if self._runs_candidate else "the reference"
        return f"when {side} gets {self._words(trial, self._values(trial, [trial]))}"

    def _values(self, trial: Trial, trials: list[Trial]) -> dict[str, str]:
        given = self._reruns.model.settings
        needed = catalogue.changed(given, trials)
        keys = [x for x in trial.keys if getattr(given, x) != getattr(needed, x) and not trial.words]
        return {key: spelled(getattr(needed, key)) for key in keys}

    def _words(self, trial: Trial, values: Mapping[str, str]) -> str:
        needed = " and ".join(f"{key} {value}" for key, value in values.items())
        given = " and ".join(spelled(getattr(self._reruns.model.settings, key)) for key in values)
        return trial.words or f"{needed}, in place of {given}"

    def cause(self, trial: Trial, trials: list[Trial], before: float, after: float) -> Cause:
        given, values = self._reruns.model.settings, self._values(trial, trials)
        needed = catalogue.changed(given, trials)
        if self._runs_candidate:
            text = f"The port agrees when it gets {self._words(trial, values)}."
        else:
            is_assumed = not values.keys().isdisjoint(self._reruns.model.assumed)
            text = f"The program {deed_of(trial, given, needed)}" + (
                ", by our assumption: its file does not say." if is_assumed else "."
            )
        flags = flags_for(values, self._runs_candidate)
        inputs = self.inputs(trials) if part_of(trial.id) == "input" else {}
        imitates = not self._runs_candidate
        return Cause(trial.id, text, before, after, True, flags, values, imitates, inputs=inputs)
