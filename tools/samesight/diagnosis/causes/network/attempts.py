"""Running a changed copy of the port, and deciding whether the change has undone a fault."""

import tempfile
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from samesight.base.arrays import Array, Floats
from samesight.base.errors import SamesightError, explained
from samesight.core.findings import Cause
from samesight.core.fixes import TIGHT, Case, Pairs, agreement, is_fixed
from samesight.core.ids import ImageId
from samesight.core.noise import Noise
from samesight.core.plan import Plan
from samesight.core.results import Result
from samesight.core.scenes import shuffled
from samesight.core.verdict import Verdict
from samesight.core.words import count_of
from samesight.diagnosis.causes.proof import judged
from samesight.diagnosis.causes.reruns import Reruns, distance
from samesight.inputs.images import open_image
from samesight.inputs.preprocess import preprocess
from samesight.judge import judge
from samesight.models.types import Graph
from samesight.runners.base import Target
from samesight.sides.pipeline import Pipeline

_MOST_IMAGES, _SCREENED = 32, 3
# A change draws a quantiser's noise anew, and so may win by a little. It must leave no more of the distance than this.
_MOST_LEFT, WORTH_CONFIRMING = 0.7, 0.85
_DEVIATIONS = 2.7


class Attempt:
    """The port with one change. No image is run twice."""

    def __init__(
        self,
        port: Reruns,
        write: Callable[[Path], Graph],
        target: Target | None = None,
        plan: Plan | None = None,
    ) -> None:
        self._port, self._write, self._plan = port, write, plan
        self._target = replace(target or port.pipeline.target, streams=1)
        self._seen: dict[ImageId, Result] = {}
        self._has_failed = False

    def results(self, keys: Sequence[ImageId]) -> Mapping[ImageId, Result] | None:
        """None if it cannot be written or run, which says nothing about the port."""
        port = self._port
        if (
            wanted := {key: port.paths[key] for key in keys if key not in self._seen}
        ) and not self._has_failed:
            with (
                suppress(SamesightError),
                explained("a change failed"),
                tempfile.TemporaryDirectory() as folder,
            ):
                model = replace(port.model, graph=self._write(Path(folder)))
                with Pipeline(model, self._target, self._plan) as pipeline:
                    pipeline.preferred_decoder, pipeline.runner.draft = port.pipeline.preferred_decoder, True
                    # Another decoder than the reference's may have been chosen for the junk that a fault gives.
                    if pipeline.preferred_decoder in (None, port.pipeline.decoder):
                        pipeline.decoder = port.pipeline.decoder
                    pipeline.build(port.paths[key] for key in (*wanted, *self._seen))
                    self._seen |= pipeline.record(wanted).by_image
            self._has_failed = not self._seen.keys() >= wanted.keys()
        return None if self._has_failed else {key: self._seen[key] for key in keys}


class Outcome(NamedTuple):
    """Of a change that was shown to undo a fault."""

    before: Verdict
    after: Verdict
    complete: bool
    left: float
    """The part of the distance between the sides."""
    given: str = "With that undone"

    def cause(self, name: str, text: str, details: Mapping[str, Any]) -> Cause:
        losses = self.before.loss, self.after.loss
        gain = f"the difference falls by {1 - self.left:.0%}"
        if losses[0] and losses[1] and losses[0].estimate > max(losses[1].estimate, 0) + 1:
            gain += f", and the loss from {losses[0].estimate:.0f}% to {max(losses[1].estimate, 0):.0f}%"
        rest = "No fault is left." if self.complete else "It is not the whole difference."
        evidence = f"{self.given}, on {count_of(len(self.after.findings), 'image')} {gain}. {rest}"
        details = {**details, "difference_left": round(self.left, 3), "evidence": evidence}
        shares = agreement(self.before), agreement(self.after)
        return Cause(name, text, *shares, self.complete, (), details, undone=self.after)


class Trials:
    """The images on which changes are tried. An attempt of None is the port as it is."""

    def __init__(self, case: Case, port: Reruns) -> None:
        self.case, self.port = case, port

    @cached_property
    def keys(self) -> list[ImageId]:
        """Distinct images in which something is seen: the worst, and then others at random."""
        verdict = self.case.verdict
        keys = [key for key in verdict.worst_first() if verdict.tallies[key].total and key in self.case.pairs]
        keys = verdict.distinct(keys)
        return [*keys[:_SCREENED], *shuffled(keys[_SCREENED:])][:_MOST_IMAGES]

    @property
    def worst(self) -> list[ImageId]:
        return self.keys[:_SCREENED]

    def inputs(self, keys: Sequence[ImageId]) -> list[list[Array]]:
        """As the port gets them."""
        model = self.port.model
        images = (open_image(self.port.paths[key], model.settings.bit_depth) for key in keys)
        prepared = (preprocess(image, model.settings, model.integer_pixels) for image in images)
        return [model.graph.with_sizes(model.graph.feed(image), [place])[0] for image, place in prepared]

    def pairs(self, attempt: Attempt | None, keys: Sequence[ImageId]) -> Pairs | None:
        pairs = self.case.pairs
        results = attempt.results(keys) if attempt else {key: pairs[key][1] for key in keys}
        return None if results is None else {key: (pairs[key][0], results[key]) for key in keys}

    def distances(self, attempt: Attempt | None, keys: Sequence[ImageId]) -> Floats:
        pairs = self.pairs(attempt, keys)
        if pairs is None:
            return np.full(len(keys), np.inf)
        return np.nan_to_num([distance(*pair) for pair in pairs.values()], nan=1.0)

    def left(self, attempt: Attempt, keys: Sequence[ImageId], before: Attempt | None = None) -> float:
        """The part of the distance that it leaves."""
        whole = float(self.distances(before, keys).sum())
        return float(self.distances(attempt, keys).sum()) / whole if 0 < whole < np.inf else np.inf

    def weighed(self, attempt: Attempt | None, keys: Sequence[ImageId]) -> Verdict:
        """With the loss, and under the noise that the port's precision states: a broken port shows none."""
        verdict, pairs = self.case.verdict, self.pairs(attempt, keys) or {}
        reference, candidate = (
            replace(side, by_image={key: pair[index] for key, pair in pairs.items()}, images={}, failures={})
            for index, side in enumerate((verdict.reference, verdict.candidate))
        )
        budget = {"max_loss": verdict.loss.budget} if verdict.loss else {}
        return judge(
            reference,
            candidate,
            noise=Noise.stated(verdict.precision),
            min_score=verdict.min_score,
            boxes_only=self.case.boxes_only,
            **budget,
        )

    def is_sound(self, attempt: Attempt, keys: Sequence[ImageId]) -> bool:
        pairs = self.pairs(attempt, keys)
        if pairs is None:
            return False
        verdict = self.weighed(attempt, keys)
        if verdict.precision == "int8" and verdict.loss:
            return not verdict.faults and verdict.loss.estimate <= verdict.loss.budget
        return is_fixed(judged(self.case, pairs))

    def shown(
        self,
        attempt: Attempt,
        keys: Sequence[ImageId] = (),
        before: Attempt | None = None,
        most_left: float = TIGHT,
    ) -> Outcome | None:
        """It must leave no more than `most_left` of the distance, or else no fault and clearly less of it."""
        keys = keys or self.keys
        if self.left(attempt, keys[:_SCREENED], before) >= WORTH_CONFIRMING:
            return None
        left = self.left(attempt, keys, before)
        gains = self.distances(before, keys) - self.distances(attempt, keys)
        if left >= _MOST_LEFT or not (left < TIGHT or _is_beyond_chance(gains)):
            return None
        complete = self.is_sound(attempt, keys)
        if not complete and left >= most_left:
            return None
        return Outcome(self.weighed(None, keys), self.weighed(attempt, keys), complete, left)


def _is_beyond_chance(gains: Floats) -> bool:
    return len(gains) > 1 and bool(gains.mean() > _DEVIATIONS * gains.std(ddof=1) / np.sqrt(len(gains)))
