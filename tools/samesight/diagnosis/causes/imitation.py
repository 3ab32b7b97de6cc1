"""The search for trials under which the reference gives a program's results."""

from collections.abc import Iterable, Sequence

import numpy as np

from samesight.base.arrays import Floats
from samesight.core.fixes import CANDIDATE, REFERENCE, TIGHT, Case, Fix, Gauge, applied
from samesight.core.ids import ImageId
from samesight.diagnosis.causes.collapse import NOTICEABLE
from samesight.diagnosis.causes.families import Family, Fit
from samesight.diagnosis.causes.pictures import DITHER, FLAT
from samesight.diagnosis.causes.reruns import Reruns
from samesight.diagnosis.causes.trials import Trial
from samesight.diagnosis.causes.undoing import Undoing

Account = list[Trial]
EXACT = 0.05
"""With no more of the gap unexplained than this, nothing further is sought."""
# Rounding is no excuse for an account that leaves more of the gap than this.
_MOST_LEFT = 0.5
_MOST_DITHERED = _MOST_CROSSED = 24
# An account must be this much nearer to an image's own results than to another's.
_MOST_LIKENESS = 0.7
# In each round, the accounts are tried on so many images, and so many go on with those that tie with the best.
_ROUNDS = ((1, 8), (3, 4), (6, 2))
_FITTED_ON, _FITS_FOLLOWED, _MOST_ITERATIONS = 3, 2, 5
_MOST_STEPS = 3
# A step must leave no more of the gap than this.
_PROGRESS = 0.85
# An account does as well as the best if it leaves under this many times as much; or, of mere rounding, this many.
_RIVAL, _RIVAL_IN_ROUNDING = 2.0, 1.3
_APART = ("channel_order", "pad_position", "pad_to_stride", "resize_filter", "resize_mode")
_NEGLIGIBLE = 1e-3
# With the reference's own runs and the proof on two dozen images, that makes about 500.
_MOST_RUNS = 360
# An image with so many things in it shows as much as any.
_ENOUGH_CONTENT = 8


class Imitation(Undoing):
    def __init__(
        self, case: Case, reruns: Reruns, fixes: Sequence[Fix] = (), gauge: Gauge | None = None
    ) -> None:
        """fixes: for faults that the results show, which would hide the others. gauge: by default the task's."""
        super().__init__(case, reruns, False, fixes)
        pairs = applied(fixes, case.pairs)
        self.gauge = gauge or case.causes.gauge(case.with_pairs(pairs))
        self._gaps: dict[tuple[str, ImageId], float] = {}
        self.keys = list(case.pairs)
        self.contents = {key: self.gauge.content(pair[CANDIDATE]) for key, pair in pairs.items()}
        gaps = dict(zip(self.keys, self.distances([], self.keys).tolist(), strict=True))
        shown = [key for key in self.keys if gaps[key] or self.contents[key]]
        distinct = case.verdict.distinct(shown)
        # An image that differs wholly shows no progress.
        telling = {
            key: min(gaps[key], 1.05 - gaps[key], 0.3) * np.sqrt(self._content(key)) for key in distinct
        }
        self.telling = sorted(distinct, key=lambda key: (gaps[key] <= NOTICEABLE, -telling[key]))
        # Of the many trials that ruin an image, few spare those that the program spares.
        spared = min(distinct, key=lambda key: (gaps[key] + NOTICEABLE) / self._content(key), default=None)
        self.screened = list(
            dict.fromkeys([*self.telling[:2], *([] if spared is None else [spared]), *self.telling])
        )
        self.screened = self.screened[: _ROUNDS[-1][0]]
        self.is_noticeable = sum(gaps[key] > NOTICEABLE for key in distinct) > 1
        self._finalists: list[Account] = []

    def _content(self, key: ImageId) -> float:
        return min(self.contents[key], _ENOUGH_CONTENT) + 0.1

    def distances(self, trials: Account, keys: Sequence[ImageId]) -> Floats:
        name = repr(trials)
        if wanted := [key for key in keys if (name, key) not in self._gaps]:
            pairs = applied(self._fixes, self.pairs(trials, wanted) or {})
            self._gaps |= {(name, key): self.gauge.gap(pairs[key]) if pairs else np.inf for key in wanted}
        return np.nan_to_num([self._gaps[name, key] for key in keys], nan=np.inf, posinf=np.inf)

    def share(self, account: Account, keys: Sequence[ImageId] = ()) -> float:
        """The part of the gap that it leaves, by default on the screened images."""
        keys = keys or self.screened
        return self.distance(account, keys) / max(self.distance([], keys), 1e-12)

    def unexplained(self, account: Account, keys: Sequence[ImageId] = ()) -> float:
        """The same, of the gap beyond what rounding the pixels does."""
        keys = keys or self.screened
        if not EXACT < (share := self.share(account, keys)) <= _MOST_LEFT:
            return share
        floor = min(self._floor(keys) / self.distance([], keys), share)
        return (share - floor) / (1 - floor)

    def _floor(self, keys: Sequence[ImageId]) -> float:
        """The gap that a sound program has. In a quantised model it is large."""
        keys = keys[:: (len(keys) - 1) // _MOST_DITHERED + 1]
        dithered = self.pairs([DITHER], keys) or {}
        gaps = [
            self.gauge.gap((self._case.pairs[key][REFERENCE], own[REFERENCE]))
            for key, own in dithered.items()
        ]
        return float(np.mean(gaps or [0]))

    def likeness(self, account: Account, keys: Sequence[ImageId]) -> float:
        """Its gap over that to the program's results on other images. Junk comes nearer to any other junk."""
        pairs = list(applied(self._fixes, self.pairs(account, keys) or {}).values())
        others = zip(pairs, pairs[1:] + pairs[:1], strict=True)
        gaps = [self.gauge.gap_across((own[REFERENCE], other[CANDIDATE])) for own, other in others]
        across = float(np.mean(gaps or [0]))
        return self.distance(account, keys) / across if across else 1.0

    def is_specific(self, account: Account) -> bool:
        """Whether it gives each image's own results. Any fault that blanks them looks like any other that does."""
        keys = self.telling[:_MOST_CROSSED]
        if len(keys) >= 2 and self.likeness(account, keys) > _MOST_LIKENESS:
            return False
        # Results that are mapped back differ with the images' sizes, even if the network saw none of them.
        return self.distance(account, self.screened) <= _MOST_LIKENESS * self.distance(
            [*account, FLAT], self.screened
        )

    def is_mere_rounding(self) -> bool:
        """Whether a change of the pixels by one level does far more to the reference."""
        return self.distance([], self.keys) < _MOST_LEFT * self._floor(self.keys)

    def search(
        self, trials: Sequence[Trial], families: Sequence[Family], start: Sequence[Trial] = ()
    ) -> Account:
        """Adds or exchanges one trial at a time. Numbers are fitted where the first listed one is not exact."""
        chosen = list(start)
        for step in range(_MOST_STEPS):
            before = chosen
            others = [trial for trial in trials if not chosen or trial.aspect != chosen[-1].aspect]
            chosen = self._better(chosen, self._best([_with(chosen, trial) for trial in others]), _PROGRESS)
            if step == 0 and self.unexplained(chosen) > EXACT:
                # A free fit can do a little better than the fault itself.
                chosen = self._better(
                    chosen, self._fitted(chosen, families), 1 / _RIVAL if chosen else _PROGRESS
                )
            if step == 1 and len(chosen) > 1 and self.unexplained(chosen) > EXACT:
                # Under a second fault, the first trial may only have looked like the right one.
                exchanged = [_with(chosen[1:], trial) for trial in trials if trial.id in _APART]
                chosen = self._better(chosen, self._best(exchanged), _PROGRESS)
            if chosen is before or self.unexplained(chosen) <= EXACT:
                break
        return chosen

    def settled(self, account: Account) -> tuple[Account, Account | None]:
        """The best on all images of those that did about as well; and another cause that still does, if any."""
        bar = _RIVAL * self.distance(account, self.screened) + _NEGLIGIBLE
        close = [
            other
            for other in self._finalists
            if len(other) <= len(account) and self.distance(other, self.screened) <= bar
        ]
        close = [account, *(other for other in close if other != account)]
        # Most are told apart by a few more images.
        for count in range(len(self.screened), len(self.keys) + len(self.screened), len(self.screened)):
            keys = [*dict.fromkeys([*self.telling, *self.keys])][:count]
            bar = _RIVAL * min(self.distance(other, keys) for other in close) + _NEGLIGIBLE
            close = [other for other in close if self.distance(other, keys) <= bar]
            if self._is_spent:
                close = list({_ids(other): other for other in reversed(close)}.values())[::-1][:2]
        best = min(close, key=lambda other: self.distance(other, self.keys))
        rivals = [other for other in close if _ids(other) != _ids(best)]
        left = self.distance(best, self.keys)
        rounding = min(self._floor(self.keys), left) if rivals else 0
        bar = _RIVAL_IN_ROUNDING * rounding + _RIVAL * (left - rounding) + _NEGLIGIBLE
        return best, next((other for other in rivals if self.distance(other, self.keys) <= bar), None)

    def needed(self, account: Account) -> Account:
        """Without each trial that the others do nearly as well without. On a few images, one may mend a poor fit."""
        for trial in account if len(account) > 1 else ():
            others = [other for other in account if other is not trial]
            if any(
                self.share(others, keys) <= _RIVAL * self.share(account, keys)
                for keys in (self.screened, self.keys)
            ):
                return self.needed(others)
        return account

    @property
    def _is_spent(self) -> bool:
        return self._reruns.runs > _MOST_RUNS

    def _better(self, old: Account, new: Account | None, most: float) -> Account:
        return new if new and self.share(new) < most * self.share(old) else old

    def _best(self, options: list[Account]) -> Account | None:
        for count, most in _ROUNDS:
            keys = self.screened[:count]
            gaps = [np.inf if self._is_spent else self.distance(option, keys) for option in options]
            ranked = [
                index for index in np.argsort(gaps, kind="stable") if gaps[index] < self.distance([], keys)
            ]
            least = min(gaps, default=0)
            tied = least + min(least, TIGHT * (self.distance([], keys) - least)) + _NEGLIGIBLE
            options = [
                options[index] for place, index in enumerate(ranked) if place < most or gaps[index] <= tied
            ]
        self._finalists += options
        return options[0] if options else None

    def _fitted(self, chosen: Account, families: Iterable[Family]) -> Account | None:
        keys = self.telling[:_FITTED_ON]
        # A listed trial that only resembles the fault would be in the way of the fit.
        kept = [
            trial
            for trial in chosen
            if trial.id == "nms_threshold" or (trial.id in _APART and self.share(chosen) < _MOST_LEFT)
        ]

        def misfit(trial: Trial) -> Floats:
            pairs = applied(self._fixes, self.pairs(_with(kept, trial), keys) or {})
            return np.concatenate([np.empty(0), *map(self.gauge.misfit, pairs.values())])

        def gap(trial: Trial) -> float:
            return self.distance(_with(kept, trial), keys)

        exact, fits = EXACT * self.distance([], keys), list[Fit]()
        for family in families:
            if self._is_spent or any(fit.gap <= exact for fit in fits):
                break
            fit = Fit(family, gap, misfit)
            if fit.improve() or fit.gap < _PROGRESS * self.distance(kept, keys):
                fits.append(fit)
        fits = sorted(fits, key=lambda fit: fit.gap)[:_FITS_FOLLOWED]
        for fit in fits:
            for _ in range(_MOST_ITERATIONS):
                before = fit.gap
                if self._is_spent or before <= exact / 4 or not fit.improve() or fit.gap > 0.95 * before:
                    break
            if fit.gap <= exact:
                break
        near = [fit for fit in fits if fit.gap <= _RIVAL * min(each.gap for each in fits) + exact]
        return _with(kept, min(near, key=lambda fit: fit.count).trial) if near else None


def _with(account: Account, trial: Trial) -> Account:
    return [*(kept for kept in account if kept.aspect != trial.aspect), trial]


def _ids(account: Account) -> frozenset[str]:
    return frozenset(trial.id for trial in account)
