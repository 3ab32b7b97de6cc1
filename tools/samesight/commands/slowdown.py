"""Whether a runner has become slower, beyond the noise of both measurements."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from samesight.base.errors import SamesightError
from samesight.core.words import duration

REPEATS = 7
"""The processes that time a runner. Runs in one process share its memory layout and cores, and so agree too well."""
DEFAULT_MAX_SLOWDOWN = 5.0
"""In percent. It stands for the drift from day to day, which minutes of measuring cannot show."""
_CONFIDENCE = 0.995
# Of seven, the fastest and the slowest, so that one stalled process neither fails a runner nor excuses it.
_TRIMMED = 0.2


@dataclass(frozen=True)
class Speed:
    """A runner beside its baseline. Changes are fractions of the baseline's time for an image."""

    runner: str
    baseline_s: float
    now_s: float
    noise: float
    limit: float
    """The noise, and on top of it the slow-down that is accepted."""

    @property
    def change(self) -> float:
        return self.now_s / self.baseline_s - 1

    @property
    def slower(self) -> bool:
        return self.change > self.limit

    def __str__(self) -> str:
        return (
            f"{self.runner} is {'SLOWER than' if self.slower else 'within'} its baseline: {duration(self.now_s)} "
            f"for {duration(self.baseline_s)}, {self.change:+.0%}. "
            f"The limit is {self.limit:+.0%}, with {self.noise:.0%} of noise."
        )


def check_max_slowdown(percent: float) -> None:
    if not 0 <= percent < math.inf:
        raise SamesightError(f"--max-slowdown is {percent}. Give a percentage from 0 up, such as 10.")


def seconds_per_image(image_s: Sequence[float], images: int) -> float:
    """From times in the order of running. Each image counts by its median, and a large one counts for more."""
    return float(np.mean([np.median(image_s[first::images]) for first in range(images)]))


def weigh_speed(runner: str, before: Sequence[float], now: Sequence[float], max_slowdown: float) -> Speed:
    """Yuen's t-test on the logarithms of each process's seconds per image."""
    from scipy import stats

    logs = np.log(now), np.log(before)
    now_s, baseline_s = (math.exp(stats.trim_mean(side, _TRIMMED)) for side in logs)
    test = stats.ttest_ind(*logs, equal_var=False, trim=_TRIMMED, alternative="greater")
    spread = now_s / baseline_s / math.exp(test.confidence_interval(_CONFIDENCE).low)
    return Speed(runner, baseline_s, now_s, spread - 1, spread * (1 + max_slowdown / 100) - 1)
