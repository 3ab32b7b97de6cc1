"""Which of some guessed mends are shown, by applying them and judging again."""

from collections.abc import Sequence
from typing import NamedTuple

from samesight.causes.mends import Case, Mend, Pairs, agreement, applied, is_alone, is_mended
from samesight.verdict.types import Cause, Outcome, Verdict

# Where the verdict stays "different", a close fit must still raise the agreement by this much.
_LEAST_GAIN = 0.1
# And any other mend must remove this part of the differences, and no fewer than this many.
_MOST_REMOVED, _LEAST_REMOVED = 0.8, 8
_NEARLY_ALL = 0.9
# Removing a slight bias moves a few detections across a tolerance, either way.
_JITTER = 0.03


class Proof(NamedTuple):
    mends: Sequence[Mend]
    causes: Sequence[Cause]
    verdict: Verdict
    """With the mends applied."""

    @property
    def complete(self) -> bool:
        return is_mended(self.verdict)


class Prover:
    """Judges one set of pairs under mends, and each combination only once."""

    def __init__(self, case: Case, pairs: Pairs, verdict: Verdict) -> None:
        self._case, self._pairs = case, pairs
        self._verdicts: dict[tuple[int, ...], tuple[Sequence[Mend], Verdict]] = {(): ((), verdict)}

    def judge(self, mends: Sequence[Mend]) -> Verdict:
        key = tuple(map(id, mends))
        if key not in self._verdicts:
            # Holding the mends keeps their ids theirs.
            self._verdicts[key] = (mends, self._case.judge(applied(mends, self._pairs)))
        return self._verdicts[key][1]

    def prove(self, mends: Sequence[Mend]) -> Proof:
        """Drops each mend that the others do as well without. Mends of one id stand or fall together."""
        while True:
            full = self.judge(mends)
            others = {mend.id: [other for other in mends if other.id != mend.id] for mend in mends}
            without = {name: self.judge(rest) for name, rest in others.items()}
            # The first of an id is the fault itself, and the others follow from it.
            tight = {mend.id: mend.tight for mend in reversed(mends)}
            spare = [name for name in without if not _is_shown(full, without[name], tight[name])]
            if not spare:
                break
            mends = others[max(spare, key=lambda name: (is_mended(without[name]), agreement(without[name])))]
        causes = [
            Cause(
                id=name,
                text=" ".join(mend.text for mend in mends if mend.id == name),
                before=agreement(verdict),
                after=agreement(full),
                complete=is_mended(full),
                details={key: x for mend in mends if mend.id == name for key, x in mend.details.items()},
            )
            for name, verdict in without.items()
        ]
        return Proof(mends, sorted(causes, key=lambda cause: cause.before), full)


def _unmatched(verdict: Verdict) -> int:
    every = (finding for findings in verdict.findings.values() for finding in findings)
    return sum(is_alone(each) or each.difference in ("other_class", "other_shape") for each in every)


def _is_shown(mended: Verdict, without: Verdict, tight: bool) -> bool:
    if is_mended(without):
        return False
    lowered = agreement(mended) < agreement(without) - _JITTER
    if lowered or is_mended(mended):
        return not lowered
    before, after = (each.counts[Outcome.DIFFERS] for each in (without, mended))
    if tight:
        gained = agreement(mended) >= agreement(without) + _LEAST_GAIN
        mostly_paired = _unmatched(mended) < sum(mended.counts.values()) / 2
        matched = (_unmatched(without) - _unmatched(mended)) * mostly_paired
        return gained or max(before - after, matched) >= max(
            _LEAST_GAIN * sum(without.counts.values()), _LEAST_REMOVED
        )
    return agreement(mended) > _NEARLY_ALL and before - after >= max(_MOST_REMOVED * before, _LEAST_REMOVED)
