"""From the faults, the doubts and the loss to one of three verdicts."""

import math
from collections.abc import Sequence

from samesight.core.findings import Status
from samesight.core.loss import Loss
from samesight.core.words import count_of

# An estimate within the budget is no "same" while the loss may be this many points over it.
_MOST_HIDDEN = 10.0
# Nor while that much is within this many sampling errors. It is far more than the interval's, since a lucky draw
# of images also understates its own error, and a false "same" is the worst mistake.
_LUCKIEST = 3.5
# More than COCO's validation set are asked for only where the method's own error nearly fills the margin.
_MOST_WANTED = 5000


def decision(faults: Sequence[str], doubts: Sequence[str], loss: Loss | None) -> tuple[Status, list[str]]:
    """The status, and the reasons why it is not "same"."""
    over = loss is not None and (loss.low if loss.measured is None else loss.measured) > loss.budget
    if faults:
        return Status.DIFFERENT, list(faults)
    if loss and over:
        return Status.DIFFERENT, [f"The loss is over the budget of {loss.budget:g}%."]
    open_questions = [*doubts, *(_doubts_of(loss) if loss and loss.measured is None else ())]
    return Status.UNKNOWN if open_questions else Status.SAME, open_questions


def _doubts_of(loss: Loss) -> list[str]:
    if loss.estimate > loss.budget:
        doubt, margin = (
            "The loss is likely over the budget, but may be within it.",
            loss.estimate - loss.budget,
        )
    elif loss.high > loss.budget + _MOST_HIDDEN:
        doubt = f"Too little evidence: on {count_of(loss.scenes, 'distinct image')} the loss may be {loss.high:.0f}%."
        margin = loss.budget + _MOST_HIDDEN - loss.estimate
    else:
        return _doubts_of_luck(loss)
    if (wanted := loss.images_wanted(margin)) and wanted <= _MOST_WANTED:
        return [f"{doubt} {_more(wanted)}"]
    return [
        f"{doubt} It is too near for more images to tell. Measure it with labels, or set another --max-loss."
    ]


def _doubts_of_luck(loss: Loss) -> list[str]:
    most = loss.budget + _MOST_HIDDEN
    wanted = math.ceil(loss.scenes * ((_LUCKIEST * loss.sampling_error / (most - loss.estimate)) ** 2 - 1))
    doubt = (
        f"Too little evidence: a port that loses {most:g}% could do this well on "
        f"{count_of(loss.scenes, 'distinct image')}."
    )
    # No port loses more than everything.
    return [f"{doubt} {_more(wanted)}"] if wanted > 0 and most <= 100 else []


def _more(wanted: int) -> str:
    """Rounded up, since the next images will not be just like these."""
    step = max(10 ** int(math.log10(wanted)), 5)
    return f"About {math.ceil(wanted / step) * step:,} more images would tell."
