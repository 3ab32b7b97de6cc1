"""Which layers to keep in fp32, found in a number of trials that grows with the logarithm of their count."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence

from samesight.core.plan import Sensitivity

Kept = frozenset[str]
# Half of fp16's largest value, since other images reach further than those measured.
_SAFE_IN_FP16 = 65504 / 2
_STRETCHES = 4
# Lowering less of the arithmetic than this saves too little to pay for a trial.
_LEAST_SHARE = 0.02


class Search:
    def __init__(self, layers: Sequence[Sensitivity], precision: str) -> None:
        self._arithmetic = {layer.name: layer.arithmetic for layer in layers}
        self._fixed = frozenset(layer.name for layer in layers if not layer.lowers)
        free = [layer for layer in layers if layer.lowers]
        # These stay even where the runner hides an overflow, as one does that only emulates fp16.
        self.overflowing = frozenset(
            layer.name for layer in free if precision == "fp16" and layer.largest > _SAFE_IN_FP16
        )
        rest = [layer for layer in free if layer.name not in self.overflowing]
        rest.sort(key=lambda layer: layer.error / max(layer.arithmetic, 1), reverse=True)
        self.ranking = [layer.name for layer in rest]
        """First comes the layer that makes the most error for its arithmetic."""

    @property
    def most_trials(self) -> int:
        return 1 + math.ceil(math.log2(len(self.ranking) or 1)) + _STRETCHES

    def share(self, kept: Kept) -> float:
        """Of all the arithmetic, the part that is then in fp32."""
        return self._share_of(kept | self._fixed)

    def passing(self, passes: Callable[[Kept], bool]) -> Iterator[Kept]:
        """Mixes that pass, each with less in fp32 than the one before. fp32 alone is no mix."""
        if not self.ranking:
            return
        if passes(self.overflowing):
            yield self.overflowing
            return
        failing, enough = 0, len(self.ranking)
        while enough - failing > 1:
            count = (failing + enough) // 2
            if passes(self._keeping(count)):
                enough = count
                yield self._keeping(count)
            else:
                failing = count
        # A layer's own error does not show how much of it reaches the result, and whole stages may be harmless.
        kept = self._keeping(enough)
        for stretch in self._stretches(kept - self.overflowing):
            if self._share_of(stretch) >= _LEAST_SHARE and passes(kept - stretch):
                kept -= stretch
                yield kept

    def safer(self, kept: Kept) -> Kept | None:
        """With a quarter of the lowered layers, the worst, in fp32 too. None if that leaves none lowered."""
        lowered = [name for name in self.ranking if name not in kept]
        return kept.union(lowered[: math.ceil(len(lowered) / 4)]) if len(lowered) > 1 else None

    def _keeping(self, count: int) -> Kept:
        return self.overflowing.union(self.ranking[:count])

    def _share_of(self, names: Iterable[str]) -> float:
        return math.fsum(self._arithmetic[name] for name in names) / (sum(self._arithmetic.values()) or 1)

    def _stretches(self, names: Kept) -> list[Kept]:
        """Runs of neighbours with about the same arithmetic, the heaviest first."""
        stretches: list[set[str]] = [set() for _ in range(_STRETCHES)]
        total, before = sum(self._arithmetic[name] for name in names) or 1, 0.0
        for name, arithmetic in self._arithmetic.items():
            if name in names:
                stretches[min(int((before + arithmetic / 2) / total * _STRETCHES), _STRETCHES - 1)].add(name)
                before += arithmetic
        return sorted(map(frozenset, stretches), key=self._share_of, reverse=True)
