"""Which part of a program is at fault, where no cause is known: each is given what the part before it gave."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

import numpy as np

from samesight.base.arrays import Array
from samesight.base.errors import SamesightError, explained
from samesight.core.fixes import Case, Gauge
from samesight.core.ids import ImageId
from samesight.core.results import Result
from samesight.core.verdict import Verdict
from samesight.decoders import choice
from samesight.decoders.base import Outputs
from samesight.diagnosis.causes.collapse import NOTICEABLE
from samesight.diagnosis.causes.preprocessing import SYMPTOMS
from samesight.diagnosis.causes.proof import judged
from samesight.diagnosis.causes.reruns import Reruns
from samesight.diagnosis.causes.trials import Trial, changed
from samesight.diagnosis.watching.sightings import Sighting
from samesight.diagnosis.watching.traces import TraceGauge
from samesight.inputs.geometry import Placement
from samesight.inputs.user_function import names_code

# A part is sound if it makes no more of the gap than this, and the input at fault if no more is left without it.
_SOUND, _LEFT = 0.3, 0.5
# Outputs that make this part of the gap are the fault, if they leave no more of that in the best scores than this.
_MOST, _KEPT = 0.8, 0.05
ALIKE = 0.003
"""The gap between two runtimes, or a model and its copy in fp16."""
_GIVEN = "From the same input tensors"
_Results = Sequence[Result] | None


def in_the_network(verdict: Verdict, evidence: str) -> Verdict:
    """What looked like causes in the output code are then only what was seen."""
    if _is_of_the_activation(verdict):
        return replace(verdict, clues=(evidence, *verdict.clues))
    seen = [f"Seen in the results: {cause.text}" for cause in verdict.causes if cause.part == "output"]
    causes = tuple(cause for cause in verdict.causes if cause.part == "network")
    return replace(verdict, parts={"network": evidence}, causes=causes, clues=(*seen, *verdict.clues))


def _is_of_the_activation(verdict: Verdict) -> bool:
    """Nothing says whether the last one is the export's to apply, or the output code's."""
    return any(cause.details.get("activation") for cause in verdict.causes)


def with_sound_network(verdict: Verdict) -> Verdict:
    return replace(verdict, causes=tuple(replace(each, network_is_sound=True) for each in verdict.causes))


class Stages:
    def __init__(
        self,
        sightings: Sequence[Sighting],
        reruns: Reruns,
        gauge: Gauge,
        account: list[Trial],
        placements: Sequence[Placement] = (),
    ) -> None:
        """account: what gives the program's input tensors, or comes nearest.

        placements: where the images lie in those tensors, if the reference is to be given them as they are.
        """
        self._sightings, self._reruns, self._gauge, self._account = sightings, reruns, gauge, account
        self._theirs = [each.result for each in sightings]
        self._trials = {each.key: account for each in sightings}
        for each, placement in zip(sightings, placements, strict=False):
            given = each.batch(reruns.model.settings.layout), placement
            self._trials[each.key] = [Trial("tensor", words=str(each.key), given=given)]

    def left_by_its_input(self) -> float | None:
        """Of the gap, once the reference is fed as the program is. None unless that takes most of it away."""
        before = self._gap(self._usual, self._theirs)
        share = self._gap(self._ours, self._theirs) / before
        return share if before > NOTICEABLE and share <= _LEFT else None

    def has_harmless_input(self) -> bool:
        return self._gap(self._usual, self._ours) <= _SOUND * self._gap(self._usual, self._theirs) < np.inf

    def has_harmful_input(self) -> bool:
        """Whether it ruins the reference's results, and the program's network makes the same of it."""
        harm = self._gap(self._usual, self._ours)
        is_ruinous = max(_LEFT * self._gap(self._usual, self._theirs), NOTICEABLE) < harm < np.inf
        return is_ruinous and self._gap(self._ours, self._decoded) <= _SOUND * harm

    def output_error(self) -> float:
        """Between the two networks' outputs, over their size. Infinite if they cannot be paired."""
        errors: list[float] = []
        with suppress(SamesightError), explained("a trial failed"):
            for each in self._sightings:
                ours = self._reruns.outputs(self._trials[each.key], each.key)[0]
                for name, theirs in (paired_like(ours, each.outputs) or {}).items():
                    both = np.array([ours[name], theirs], float)
                    errors.append(float(np.linalg.norm(both[0] - both[1]) / (np.linalg.norm(both) + 1e-30)))
        return float(np.nan_to_num(np.mean(errors or [np.inf]), nan=np.inf, posinf=np.inf))

    def has_sound_network(self) -> bool:
        left = self._gap(self._ours, self._theirs)
        return NOTICEABLE < left < np.inf and self._gap(self._ours, self._decoded) <= _SOUND * left

    def with_symptoms_placed(self, verdict: Verdict, case: Case) -> Verdict:
        """A fault that the results show may have been exported with the network, as its decoding can be."""
        if not any(cause.part == "output" for cause in verdict.causes):
            return verdict
        is_read_alike = self._gap(self._decoded, self._theirs) < ALIKE
        if is_read_alike and (evidence := self._against_the_network(case)):
            return in_the_network(verdict, evidence)
        return with_sound_network(verdict) if self.has_sound_network() else verdict

    def _against_the_network(self, case: Case) -> str:
        left = self._gap(self._ours, self._theirs)
        is_kept = NOTICEABLE < left < np.inf and self._gap(self._decoded, self._theirs) <= _SOUND * left
        if not is_kept or self._have_a_fault(case, self._decoded, self._theirs):
            return ""
        return (
            f"{_GIVEN}, its network gives other outputs than the reference, and it decodes them rightly. "
            "Name its model's file with --against, to check that alone."
        )

    def _against_its_scores(self) -> str:
        """Outputs that are junk do not decode alike in two decoders, but the best score shows that both read them."""
        if not _MOST * self._gap(self._ours, self._theirs) <= self._gap(self._ours, self._decoded) < np.inf:
            return ""
        ours, decoded = (self._gap(each, self._theirs, TraceGauge()) for each in (self._ours, self._decoded))
        is_kept = NOTICEABLE < ours < np.inf and decoded <= _KEPT * ours
        return (
            f"{_GIVEN}, its network gives other outputs than the reference, and its results follow those."
            * is_kept
        )

    def with_parts(self, verdict: Verdict, case: Case) -> Verdict:
        """For a program whose input the account gives. A wrong reading of its outputs would fit neither end."""
        if any(cause.part == "output" and cause.id not in SYMPTOMS for cause in verdict.causes):
            return verdict
        if _is_of_the_activation(verdict):
            return verdict
        # A gap is blind to some faults, such as those of keypoints, and a verdict on so few images to slight ones.
        misreads = self._have_a_fault(case, self._decoded, self._theirs)
        if self.has_sound_network() or (misreads and self._gap(self._ours, self._decoded) <= NOTICEABLE):
            evidence = (
                f"{_GIVEN}, its network gives outputs that decode to the reference's results. Its own do not."
            )
            if any(cause.part for cause in verdict.causes):
                return verdict
            has_more = not all(each.is_last for each in self._sightings)
            evidence += " It runs another network after that one, which may be at fault." * has_more
            return replace(verdict, parts={"output": evidence}, may_be_exported=has_more)
        if evidence := self._against_the_network(case) or self._against_its_scores():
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
        return self._under(self._trials)

    @cached_property
    def _usual(self) -> _Results:
        return self._under({key: [] for key in self._trials})

    @cached_property
    def _decoded(self) -> _Results:
        """The program's own outputs, as we read them."""
        with suppress(SamesightError), explained("cannot read the program's outputs"):
            return [self._read(each) for each in self._sightings]
        return None

    def _under(self, trials: Mapping[ImageId, list[Trial]]) -> _Results:
        each = {key: self._reruns.results(own, [key]) for key, own in trials.items()}
        found = [results.by_image[key] for key, results in each.items() if results]
        return found if len(found) == len(each) else None

    def _read(self, sighting: Sighting) -> Result:
        ours, placement = self._reruns.outputs(self._trials[sighting.key], sighting.key)
        settings = changed(self._reruns.model.settings, self._account)
        if alike := paired_like(ours, sighting.outputs):
            with suppress(SamesightError):
                return self._reruns.decoded(alike, placement, settings)
        preferred = None if names_code(own := self._reruns.pipeline.decoder) else own
        name = choice.choose(sighting.outputs, placement, settings, preferred)
        # A network that is told the image's size maps its results back itself.
        frames = placement, Placement(placement.image, placement.image, placement.image)
        read = [choice.decode(name, sighting.outputs, frame, settings) for frame in frames]
        return min(read, key=lambda result: self._gap([result], [sighting.result]))

    def _gap(self, first: _Results, second: _Results, gauge: Gauge | None = None) -> float:
        if not (first and second) or first[0].kind != second[0].kind:
            return np.inf
        return float(np.mean([(gauge or self._gauge).gap(pair) for pair in zip(first, second, strict=True)]))


def paired_like(ours: Outputs, theirs: Mapping[str, Array]) -> Outputs | None:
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
