"""The int8 files that `samesight repair` made, and how they are told."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from samesight.core.verdict import Verdict
from samesight.core.words import count_of, duration, table
from samesight.diagnosis.repair.outcome import Repair


@dataclass(frozen=True, kw_only=True, eq=False)
class Point:
    """One file of the trade between loss and time."""

    mend: str = ""
    """What was changed, if it is another tool's file. The next three then say nothing."""
    in_float: frozenset[str] = frozenset()
    """The layers that compute in float. Most of their weights are stored in int8 all the same."""
    fp32_share: float = 0.0
    equalised: bool = False
    """Whether each channel of the activations has a range of its own."""
    activation_bits: int | None = None
    """8 or 16, if it has integers only."""
    size: int
    """In bytes."""
    verdict: Verdict
    """On the images of the search."""
    files: Sequence[Path]
    """The model's, and those beside it. Empty if it was not kept."""
    seconds: float | None = None
    """For the network alone, on one image."""
    notes: Sequence[str] = ()

    @property
    def integers(self) -> str:
        return f"integers only, and {self.activation_bits}-bit activations" if self.activation_bits else ""

    @property
    def outcome(self) -> str:
        loss = self.verdict.loss
        return str(self.verdict.status) + (f", loses {loss.estimate:.1f}%" if loss else "")


@dataclass(frozen=True, kw_only=True)
class Int8Repair(Repair):
    """It has no plan. Its verdict is that of the chosen point's file, which is written whatever that says."""

    verdict: Verdict
    points: Sequence[Point]
    """From the one with most in int8 to the one with least."""
    chosen: Point
    layers: int
    float_size: int
    weight_bits: int

    @property
    def exit_status(self) -> int:
        return self.verdict.exit_status

    def __str__(self) -> str:
        notes = [*self.notes]
        if not self.finished:
            notes.append(
                "The time ran out before every mixed precision was tried. A larger --budget may find a faster one."
            )
        mends = [f"  {number}: {point.mend}." for number, point in enumerate(self.points, 1) if point.mend]
        if mends and not self.chosen.mend:
            notes.append("No fix to the given int8 file was enough, so the float model was quantised afresh.")
        if self.weight_bits < 8 and not self.chosen.mend and len(self.chosen.in_float) < self.layers:
            notes.append(
                f"The int8 layers' weights have {self.weight_bits} bits, since this processor has no VNNI."
            )
        notes += self._trade()
        again = f", where {self.attempts} files were tried" if self.attempts > 1 else ""
        lines = [
            self._headline(),
            f"  It has {self.chosen.size / self.float_size:.0%} of the float model's size. {self._speed()}",
            *(f"  {note}" for note in notes),
            "",
            f"On the {count_of(self.searched, 'image')} of the search:",
            table([["  ", "layers in float", "arithmetic", "size", "time", "verdict"], *self._rows()]),
            *mends,
            *(
                []
                if all(point.files for point in self.points)
                else ["  --points FOLDER tries more, and keeps them all."]
            ),
            "",
            f"On the images that the search did not see{again}:",
            str(self.verdict),
            "",
            f"Wrote {', '.join(map(str, self.written))}.",
        ]
        return "\n".join(lines)

    def _headline(self) -> str:
        kept = len(self.chosen.in_float)
        mix = f"{kept} of {count_of(self.layers, 'layer')} computed in float"
        mix = "only its weights in int8" if kept == self.layers else mix
        mix = (
            f"{self.chosen.mend} in the given int8 file" if self.chosen.mend else self.chosen.integers or mix
        )
        if self.verdict.same:
            return f"{self.model} is the same on {self.on} with {mix}."
        if self.chosen.integers:
            return f"No file of {self.model} with integers only was found the same on {self.on}."
        return f"No int8 file of {self.model} was found the same on {self.on}. The best has {mix}."

    def _trade(self) -> list[str]:
        *others, last = self.points
        if last.integers or not last.seconds:
            return []
        if self.chosen is not last:
            note = f"Row {len(self.points)}, with only the weights in int8, rounds less and is faster here."
            return [note] if self.mixed_s and last.seconds < self.mixed_s else []
        for number, point in enumerate(others, 1):
            if point.verdict.same and point.seconds and point.seconds > last.seconds:
                ratio = point.seconds / last.seconds
                return [f"Row {number} has int8 kernels too, which take {ratio:.2f} times as long here."]
        return []

    def _speed(self) -> str:
        has_kernels = self.chosen.integers or len(self.chosen.in_float) < self.layers
        if self.faster and self.fp32_s and self.mixed_s and has_kernels:
            return f"Its network is {self.fp32_s / self.mixed_s:.2f}x as fast."
        return "It is no faster than fp32 on this machine."

    def _rows(self) -> list[list[str]]:
        def cells(size: int, seconds: float | None) -> list[str]:
            return [f"{size / 1e6:.3g} MB", duration(seconds) if seconds else ""]

        def mix(point: Point) -> list[str]:
            if point.mend:
                return ["as given", ""]
            if point.activation_bits:
                return [f"0, {point.activation_bits}-bit activations", "0.0%"]
            return [
                str(len(point.in_float)) + ", one range a tensor" * (not point.equalised),
                f"{point.fp32_share:.1%}",
            ]

        rows = [
            [
                f"  {number}{'*' * (point is self.chosen)}",
                *mix(point),
                *cells(point.size, point.seconds),
                point.outcome,
            ]
            for number, point in enumerate(self.points, 1)
        ]
        return [
            *rows,
            ["  fp32", str(self.layers or "all"), "100.0%", *cells(self.float_size, self.fp32_s), ""],
        ]
