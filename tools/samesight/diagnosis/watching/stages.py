"""Which part of a program is at fault, where no cause is known: each is given what the part before it gave."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from samesight.base.arrays import Array
from samesight.base.errors import SamesightError, explained
from samesight.core.fixes import Case, Gauge
from samesight.core.results import Result
from samesight.core.task import task_of
from samesight.core.verdict import Verdict
from samesight.decoders import choice
from samesight.decoders.base import Outputs
from samesight.diagnosis.causes.collapse import NOTICEABLE
from samesight.diagnosis.causes.preprocessing import SYMPTOMS
from samesight.diagnosis.causes.proof import judged
from samesight.diagnosis.causes.reruns import Reruns
from samesight.diagnosis.causes.trials import Trial, changed
from samesight.diagnosis.watching.sightings import Sighting
from samesight.inputs.geometry import Placement

# A part is sound if it makes no more of the gap than this, and the input at fault if no more is left without it.
_SOUND, _LEFT = 0.3, 0.5
# Scores that are written with three decimals differ by less.
_EQUAL_SCORES, _LEAST_SCORED = 0.002, 5
_Results = Sequence[Result] | None


class Stages:
    def __init__(
        self, sightings: Sequence[Sighting], reruns: Reruns, gauge: Gauge, account: list[Trial]
    ) -> None:
        """account: what gives the program's input tensors, or comes nearest."""
        self._sightings, self._reruns, self._gauge, self._account = sightings, reruns, gauge, account
        self._theirs = [each.result for each in sightings]

    def left_by_its_input(self, placements: Sequence[Placement]) -> float | None:
        """Of the gap, when the reference is given the program's tensors. None unless that takes most of it away."""
        layout, given = self._reruns.model.settings.layout, list[Result]()
        for each, placement in zip(self._sightings, placements, strict=True):
            planes = each.planes()
            batch = np.ascontiguousarray(planes if layout == "nchw" else np.moveaxis(planes, 0, 2))[None]
            own = Trial("tensor", words=str(each.key), given=(batch, placement))
            results = self._reruns.results([own], [each.key])
            given += results.by_image.values() if results else []
        before = self._gap(self._under([]), self._theirs)
        share = self._gap(given, self._theirs) / before if len(given) == len(self._theirs) else np.inf
        return share if before > NOTICEABLE and share <= _LEFT else None

    def output_error(self) -> float:
        """Between the two networks' outputs, over their size. Infinite if they cannot be paired."""
        errors: list[float] = []
        with suppress(SamesightError), explained("a trial failed"):
            for each in self._sightings:
                ours = self._reruns.outputs(self._account, each.key)[0]
                for name, theirs in (_like(ours, each.outputs) or {}).items():
                    both = np.array([ours[name], theirs], float)
                    errors.append(float(np.linalg.norm(both[0] - both[1]) / (np.linalg.norm(both) + 1e-30)))
        return float(np.nan_to_num(np.mean(errors or [np.inf]), nan=np.inf, posinf=np.inf))

    def has_sound_network(self) -> bool:
        left = self._gap(self._ours, self._theirs)
        return NOTICEABLE < left < np.inf and self._gap(self._ours, self._decoded) <= _SOUND * left

    def with_parts(self, verdict: Verdict, case: Case) -> Verdict:
        """For a program whose input the account gives. A wrong reading of its outputs would fit neither end."""
        left, given = self._gap(self._ours, self._theirs), "From the same input tensors"
        if any(cause.part == "output" and cause.id not in SYMPTOMS for cause in verdict.causes):
            return verdict
        # A gap is blind to some faults, such as those of keypoints, and a verdict on so few images to slight ones.
        misreads = self._have_a_fault(case, self._decoded, self._theirs)
        if self.has_sound_network() or (misreads and self._gap(self._ours, self._decoded) <= NOTICEABLE):
            evidence = (
                f"{given}, its network gives outputs that decode to the reference's results. Its own do not."
            )
            return verdict if verdict.causes else replace(verdict, parts={"output": evidence})
        if (
            NOTICEABLE < left < np.inf
            and self._gap(self._decoded, self._theirs) <= _SOUND * left
            and not misreads
        ):
            evidence = (
                f"{given}, its network gives other outputs than the reference, and it decodes them rightly. "
                "Name its model's file with --against, to check that alone."
            )
            # What looked like a fault of the output code is a symptom.
            causes = tuple(cause for cause in verdict.causes if cause.part != "output")
            return replace(verdict, parts={"network": evidence}, causes=causes)
        clue = "The input tensor does not explain it, so the fault is in the network or in the output code."
        is_seen = any(each.outputs for each in self._sightings)
        return replace(
            verdict, clues=(*verdict.clues, clue + " Save its outputs too, to tell which." * (not is_seen))
        )

    def _have_a_fault(self, case: Case, first: _Results, second: _Results) -> bool:
        if not (first and second) or first[0].kind != second[0].kind:
            return False
        keys = [each.key for each in self._sightings]
        return bool(judged(case, dict(zip(keys, zip(first, second, strict=True), strict=True))).faults)

    @cached_property
    def _ours(self) -> _Results:
        return self._under(self._account)

    @cached_property
    def _decoded(self) -> _Results:
        """The program's own outputs, as we read them."""
        with suppress(SamesightError), explained("cannot read the program's outputs"):
            return [self._read(each) for each in self._sightings]
        return None

    def _under(self, trials: list[Trial]) -> _Results:
        results = self._reruns.results(trials, [each.key for each in self._sightings])
        return list(results.by_image.values()) if results else None

    def _read(self, sighting: Sighting) -> Result:
        ours, placement = self._reruns.outputs(self._account, sighting.key)
        settings = changed(self._reruns.model.settings, self._account)
        if alike := _like(ours, sighting.outputs):
            with suppress(SamesightError):
                return self._reruns.decoded(alike, placement, settings)
        name = choice.choose(sighting.outputs, placement, settings, self._reruns.pipeline.decoder)
        return choice.decode(name, sighting.outputs, placement, settings)

    def _gap(self, first: _Results, second: _Results) -> float:
        if not (first and second) or first[0].kind != second[0].kind:
            return np.inf
        return float(np.mean([self._gauge.gap(pair) for pair in zip(first, second, strict=True)]))


def _like(ours: Outputs, theirs: Mapping[str, Array]) -> Outputs | None:
    """Theirs under our names, if each of ours has one of its name or else of its shape."""
    waiting, found = dict(theirs), {}
    for name, values in ours.items():
        fitting = [
            key
            for key, own in waiting.items()
            if own.squeeze().shape == values.squeeze().shape or own.shape == (values.size,)
        ]
        if not fitting:
            return None
        found[name] = waiting.pop(name if name in fitting else fitting[0]).reshape(values.shape)
    return found


def best_scores(case: Case) -> Array:
    """(N, 2): each side's, in the images where the reference's is neither nothing nor certain."""
    confidence = task_of(case.verdict.reference.kind).confidence
    scores = np.array([[confidence(side) for side in pair] for pair in case.pairs.values()], float).reshape(
        -1, 2
    )
    return np.asarray(scores[(scores[:, 0] > 0.5) & (scores[:, 0] < 0.99)])


def with_best_scores(verdict: Verdict) -> Verdict:
    """No fault of the input leaves them as they are in every image."""
    scores = best_scores(Case(verdict))
    if len(np.unique(scores[:, 0].round(2))) < _LEAST_SCORED or np.ptp(scores, axis=1).max() > _EQUAL_SCORES:
        return verdict
    clue = (
        f"The best score is the same on both sides in each of {len(scores)} images, so the input code is sound. "
        "Look at the output code, and at any decoding that was exported with the network."
    )
    return replace(verdict, clues=(*verdict.clues, clue))
