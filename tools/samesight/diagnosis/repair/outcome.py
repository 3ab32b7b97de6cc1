"""What `samesight repair` found, and how it is told."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from samesight.base import registry
from samesight.core.plan import Plan
from samesight.core.verdict import Verdict
from samesight.core.words import count_of, duration, table

# Timings of one program differ by this much.
_LEAST_GAIN = 0.03


@dataclass(frozen=True, kw_only=True)
class Repair:
    model: str
    on: str
    """RUNNER:PRECISION."""
    searched: int
    """The number of images that the search saw."""
    trials: int
    resumed: int
    """Of the trials, those whose outcome an earlier run had left."""
    finished: bool
    """False if the budget stopped the search."""
    plan: Plan | None = None
    """None unless its verdict is "same"."""
    verdict: Verdict | None = None
    """On the images that the search did not see, for the last mix that was judged there."""
    attempts: int = 0
    """How many mixes were judged there."""
    fp32_share: float | None = None
    """The part of the arithmetic that the plan leaves in fp32."""
    fp32_s: float | None = None
    """Seconds for an image on the same runner, as are the next two."""
    lowered_s: float | None = None
    """With every layer lowered."""
    mixed_s: float | None = None
    emulated: bool = False
    """Whether this machine only emulates the precision, so that a gain is likely noise."""
    written: Sequence[Path] = ()
    notes: Sequence[str] = ()

    @property
    def faster(self) -> bool:
        return self._gains(self.mixed_s)

    def _gains(self, seconds: float | None) -> bool:
        return bool(
            not self.emulated and self.fp32_s and seconds and seconds < (1 - _LEAST_GAIN) * self.fp32_s
        )

    @property
    def saving_kept(self) -> float | None:
        """Of the time that lowering every layer saves, the part that the plan saves."""
        if not (self.fp32_s and self.mixed_s and self.lowered_s and self._gains(self.lowered_s)):
            return None
        return (self.fp32_s - self.mixed_s) / (self.fp32_s - self.lowered_s)

    @property
    def exit_status(self) -> int:
        return 0 if self.plan else 1 if self.finished else 2

    def _repr_html_(self) -> str:
        """Jupyter shows the report."""
        return str(registry.load("displays", "notebook")(self))

    def __str__(self) -> str:
        earlier = f", {self.resumed} of them from an earlier run" if self.resumed else ""
        lines = [
            self._headline(),
            f"  The search took {count_of(self.trials, 'trial')} on {count_of(self.searched, 'image')}{earlier}.",
        ]
        if not self.finished:
            lines.append("  The budget ran out. Run the same command again to go on from here.")
        lines += [f"  {note}" for note in self.notes]
        if self.plan:
            lines += ["", self._times(self.plan), self._pace()]
        if self.verdict is not None:
            again = f", for the last of {self.attempts} mixes judged on them" if self.attempts > 1 else ""
            lines += ["", f"On the images that the search did not see{again}:", str(self.verdict)]
        wrote = " and ".join(map(str, self.written)) or "nothing"
        return "\n".join([*lines, "", f"Wrote {wrote}."])

    def _headline(self) -> str:
        if self.plan:
            return (
                f"{self.model} is the same on {self.on} with {len(self.plan.kept)} of "
                f"{count_of(len(self.plan.layers), 'layer')} kept in fp32. "
                f"{self.fp32_share:.1%} of the arithmetic is in fp32."
            )
        if self.finished:
            return f"No mix of {self.model} on {self.on} was found the same, so no mix is faster than fp32. Use fp32."
        return f"No mix of {self.model} on {self.on} has been found the same yet."

    def _times(self, plan: Plan) -> str:
        rows = [("fp32", self.fp32_s), (f"all {plan.precision}", self.lowered_s), ("this mix", self.mixed_s)]
        return table(
            [[f"  {name}", f"{duration(seconds)} an image" if seconds else "fails"] for name, seconds in rows]
        )

    def _pace(self) -> str:
        if self.emulated:
            return (
                "  This machine only emulates the precision, so no mix is faster than fp32 here. "
                "Time the plan on its device with `samesight bench`."
            )
        if not (self.faster and self.fp32_s and self.mixed_s):
            return "  No mix that was found the same is faster than fp32 on this machine. Use fp32 here."
        kept = (
            ""
            if self.saving_kept is None
            else f", and keeps {self.saving_kept:.0%} of the time that all saves"
        )
        return f"  The mixed precision is {self.fp32_s / self.mixed_s:.2f}x as fast as fp32{kept}."
