"""How much rounding can do, as a value that the verdict takes.

Its unit is what bfloat16 does to a typical network: a median error of 0.04 in a logit, of 0.2% of a box's size,
or of 1% in an output.
"""

from dataclasses import dataclass, replace

from samesight.base.errors import SamesightError

SCALES = {
    # Its own rounding is 65,000 times finer, but reordered sums, folded norms and Winograd's convolutions
    # cost some bits, and result files are often written with two or three decimals.
    "fp32": 1 / 32,
    # Three more bits than bf16, less one for values that fall among the subnormals.
    "fp16": 1 / 4,
    "bf16": 1.0,
    # 256 even steps over a tensor's whole range are coarser than 8 bits at each magnitude.
    "int8": 4.0,
}
"""For where nothing can be measured."""
_UNKNOWN_PRECISION = "bf16"
_MOST_RAISED = 3
FLOOR = 0.1
"""Noise under this is too small to matter, whatever made it."""


@dataclass(frozen=True)
class Noise:
    precision: str
    """The coarser side's."""
    scale: float
    """What rounding does to the results."""
    output_scale: float
    """What it does to the raw outputs."""
    open_ended: bool = False
    """Whether it may do any amount more, if that is spread as rounding is. The loss then bounds it."""
    measured: bool = False

    @classmethod
    def stated(cls, *precisions: str | None) -> "Noise":
        """From the sides' precisions alone. A quantiser can do anything, and so can a precision that is not known."""
        precision = coarsest(*precisions)
        return cls(
            precision, SCALES[precision], SCALES[precision], precision == "int8" or not all(precisions)
        )

    @property
    def may_be_quantised(self) -> bool:
        return self.open_ended or self.precision == "int8"

    @property
    def is_unstated(self) -> bool:
        return self.open_ended and self.precision != "int8"

    def bounded(self) -> "Noise":
        """For where no loss would bound it."""
        return replace(self, scale=min(self.scale, _MOST_RAISED * SCALES[self.precision]), open_ended=False)


def coarsest(*precisions: str | None) -> str:
    """The precision whose rounding dominates. None stands for one that is not known."""
    names = [(precision or _UNKNOWN_PRECISION).lower() for precision in precisions]
    for name in names:
        if name not in SCALES:
            raise SamesightError(f"unknown precision {name!r}. Choose from {', '.join(SCALES)}.")
    return max(names, key=SCALES.__getitem__)
