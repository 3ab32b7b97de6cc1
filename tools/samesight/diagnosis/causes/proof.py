"""Which of some guessed fixes are shown, by applying them and judging again."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from samesight.core.findings import Cause, Outcome
from samesight.core.fixes import Case, Fix, Pairs, agreement, applied, is_alone, is_fixed
from samesight.core.noise import Noise
from samesight.core.verdict import Verdict
from samesight.judge import judge

# Where the verdict stays "different", a close fit must still raise the agreement by this much.
_LEAST_GAIN = 0.1
# And any other fix must remove this part of the differences, and no fewer than this many.
_MOST_REMOVED, _LEAST_REMOVED = 0.8, 8
_NEARLY_ALL = 0.9
# Removing a slight bias moves a few detections across a tolerance, either way.
_JITTER = 0.03


class Proof(NamedTuple):
    fixes: Sequence[Fix]
    causes: Sequence[Cause]
    verdict: Verdict
    """With the fixes applied."""

    @property
    def complete(self) -> bool:
        return is_fixed(self.verdict)


def judged(case: Case, pairs: Pairs) -> Verdict:
    """Whether changed results have a fault. Noise without a bound would pass a wrong fix whose errors are even."""
    verdict = case.verdict
    reference, candidate = (
        replace(side, by_image={key: pair[index] for key, pair in pairs.items()}, failures={})
        for index, side in enumerate((verdict.reference, verdict.candidate))
    )
    return judge(
        reference,
        candidate,
        noise=Noise.stated("int8").bounded()
        if verdict.noise.precision == "int8"
        else verdict.noise.bounded(),
        max_loss=None,
        min_score=verdict.min_score,
        boxes_only=case.boxes_only,
    )


def case_of(verdict: Verdict, boxes_only: bool) -> Case:
    """With the verdict that its fixes will get, so that they are credited with nothing but their own effect."""
    case = Case(verdict, boxes_only)
    return replace(case, verdict=judged(case, case.pairs))


class Prover:
    """Judges one set of pairs under fixes, and each combination only once."""

    def __init__(self, case: Case, pairs: Pairs, verdict: Verdict) -> None:
        self._case, self._pairs = case, pairs
        self._verdicts: dict[tuple[int, ...], tuple[Sequence[Fix], Verdict]] = {(): ((), verdict)}

    def judge(self, fixes: Sequence[Fix]) -> Verdict:
        key = tuple(map(id, fixes))
        if key not in self._verdicts:
            # Holding the fixes keeps their ids theirs.
            self._verdicts[key] = (fixes, judged(self._case, applied(fixes, self._pairs)))
        return self._verdicts[key][1]

    def prove(self, fixes: Sequence[Fix]) -> Proof:
        """Drops each fix that the others do as well without. Fixes of one id stand or fall together."""
        while True:
            full = self.judge(fixes)
            others = {fix.id: [other for other in fixes if other.id != fix.id] for fix in fixes}
            without = {name: self.judge(rest) for name, rest in others.items()}
            # The first of an id is the fault itself, and the others follow from it.
            tight = {fix.id: fix.tight for fix in reversed(fixes)}
            spare = [name for name in without if not _is_shown(full, without[name], tight[name])]
            if not spare:
                break
            fixes = others[max(spare, key=lambda name: (is_fixed(without[name]), agreement(without[name])))]
        causes = [
            Cause(
                id=name,
                text=" ".join(fix.text for fix in fixes if fix.id == name),
                before=agreement(verdict),
                after=agreement(full),
                complete=is_fixed(full),
                details={key: x for fix in fixes if fix.id == name for key, x in fix.details.items()},
            )
            for name, verdict in without.items()
        ]
        return Proof(fixes, sorted(causes, key=lambda cause: cause.before), full)


def _unmatched(verdict: Verdict) -> int:
    every = (finding for findings in verdict.findings.values() for finding in findings)
    return sum(is_alone(each) or each.difference in ("other_class", "other_shape") for each in every)


def _is_shown(fixed: Verdict, without: Verdict, tight: bool) -> bool:
    if is_fixed(without):
        return False
    lowered = agreement(fixed) < agreement(without) - _JITTER
    if lowered or is_fixed(fixed):
        return not lowered
    before, after = (each.counts[Outcome.DIFFERS] for each in (without, fixed))
    if tight:
        gained = agreement(fixed) >= agreement(without) + _LEAST_GAIN
        mostly_paired = _unmatched(fixed) < sum(fixed.counts.values()) / 2
        matched = (_unmatched(without) - _unmatched(fixed)) * mostly_paired
        return gained or max(before - after, matched) >= max(
            _LEAST_GAIN * sum(without.counts.values()), _LEAST_REMOVED
        )
    return agreement(fixed) > _NEARLY_ALL and before - after >= max(_MOST_REMOVED * before, _LEAST_REMOVED)
