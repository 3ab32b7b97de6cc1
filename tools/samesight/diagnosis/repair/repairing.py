"""The search within its budget, and then the verdict on images that it has not seen."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from samesight import __version__
from samesight.base import hardware
from samesight.core.plan import Plan, plan_keeping
from samesight.core.verdict import Verdict
from samesight.core.words import count_of
from samesight.diagnosis.repair.outcome import Repair
from samesight.diagnosis.repair.search import Kept, Search
from samesight.diagnosis.repair.trial_log import TrialLog
from samesight.diagnosis.repair.trials import Trials, now

_log = logging.getLogger("samesight")
# Each further mix that is judged on the unseen images makes them less so.
_MOST_ATTEMPTS = 3
# The verdict and the timings take about as long as this many trials.
_CLOSING_TRIALS = 4
_MOST_NAMED = 3


class _OutOfTime(Exception):
    pass


class Repairing:
    def __init__(self, trials: Trials, deadline: float) -> None:
        self._trials, self._deadline = trials, deadline
        self._layers = trials.sensitivity()
        self._search = Search(self._layers, trials.target.precision)
        machine = (hardware.cpu_name(), hardware.gpu_names())
        self._trial_log = TrialLog(__version__, machine, trials.identity(), self._plan(frozenset()).digest())
        self._outcomes: dict[Kept, bool] = {}
        self._durations: list[float] = []
        self._finished = True

    def run(self) -> Repair:
        kept = None
        with suppress(_OutOfTime):
            for passing in self._search.passing(self._passes):
                kept = passing
        trials, outcome = self._trials, self._outcome(None, 0)
        while kept is not None:
            _log.info("Judging on the other %s", count_of(len(trials.unseen), "image"))
            # A small bias can pass in each half and show in both together, where `check` would find it.
            whole = trials.verdict(self._plan(kept), trials.searched | trials.unseen)
            verdict, attempts = trials.on_unseen(whole), outcome.attempts + 1
            if verdict.same and whole.same:
                return self._timed(self._outcome(verdict, attempts), kept)
            kept = self._safer(kept) if attempts < _MOST_ATTEMPTS else None
            outcome = self._outcome(verdict, attempts)
            if verdict.same:
                note = " ".join(
                    ["The last mixed precision is not the same on all the images together.", *whole.reasons]
                )
                outcome = replace(outcome, notes=[*outcome.notes, note])
        return outcome

    def _plan(self, kept: Kept) -> Plan:
        target = self._trials.target
        return plan_keeping(kept, self._layers, target.runner, target.precision, self._trials.weight_bits)

    def _passes(self, kept: Kept) -> bool:
        if kept not in self._outcomes:
            known = self._trial_log.outcome(kept)
            self._outcomes[kept] = self._try(kept) if known is None else known
        return self._outcomes[kept]

    def _try(self, kept: Kept) -> bool:
        started = now()
        # The first runs in any case, so that repeating a command always brings the search on.
        if self._durations and started + (1 + _CLOSING_TRIALS) * max(self._durations) > self._deadline:
            self._finished = False
            raise _OutOfTime
        verdict = self._trials.verdict(self._plan(kept), self._trials.searched, draft=True)
        self._trial_log.record(kept, verdict.same)
        self._durations.append(now() - started)
        _log.info(
            "Trial %d of about %d: %s and %.1f%% of the arithmetic in fp32 is %s. %.0f s of the budget are left",
            len(self._outcomes) + 1,
            max(self._search.most_trials, len(self._outcomes) + 1),
            count_of(len(kept), "layer"),
            100 * self._search.share(kept),
            verdict.status,
            max(self._deadline - now(), 0),
        )
        return verdict.same

    def _safer(self, kept: Kept) -> Kept | None:
        """The next mix with more in fp32 that passes on the searched images."""
        with suppress(_OutOfTime):
            safer = self._search.safer(kept)
            while safer is not None and not self._passes(safer):
                safer = self._search.safer(safer)
            return safer
        return None

    def _outcome(self, verdict: Verdict | None, attempts: int) -> Repair:
        trials = self._trials
        return Repair(
            model=trials.model.name,
            on=str(trials.target),
            searched=len(trials.searched),
            trials=len(self._outcomes),
            resumed=len(self._outcomes) - len(self._durations),
            finished=self._finished,
            verdict=verdict,
            attempts=attempts,
            emulated=trials.emulated,
            notes=self._notes(),
        )

    def _notes(self) -> Sequence[str]:
        notes = self._trials.left_out()
        names = [layer.name for layer in self._layers if layer.name in self._search.overflowing]
        if names:
            rest = f" and {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
            notes.append(f"Beyond fp16's range, or near it: {', '.join(names[:_MOST_NAMED])}{rest}.")
        return notes

    def _timed(self, outcome: Repair, kept: Kept) -> Repair:
        _log.info("Timing the mixed precision against fp32")
        plan = self._plan(kept)
        fp32_s, *rest = self._trials.seconds([None, plan, *([self._plan(frozenset())] if kept else [])])
        share = self._search.share(kept)
        return replace(
            outcome, plan=plan, fp32_share=share, fp32_s=fp32_s, mixed_s=rest[0], lowered_s=rest[-1]
        )
