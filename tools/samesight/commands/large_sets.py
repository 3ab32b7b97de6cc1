"""Looking into a verdict whose results are on the disk, and may not be in memory at once."""

from collections.abc import Callable

from samesight.core.on_demand import OnDemand
from samesight.core.results import Results
from samesight.core.verdict import Verdict
from samesight.diagnosis.gaps import with_gaps


def examined(
    whole: Verdict, weigh: Callable[[Results, Results], Verdict], examine: Callable[[Verdict], Verdict]
) -> Verdict:
    """All the images have been judged together, by `weigh`. Only what looks further gets a part of a large set."""
    sides = whole.reference, whole.candidate
    if not (whole.findings and any(isinstance(side.by_image, OnDemand) for side in sides)):
        return with_gaps(examine, whole)
    # Only now, so that `compare` does not wait for all that runs a model.
    from samesight.datasets.parts import images_that_fit, in_memory, sized
    from samesight.diagnosis.causes.sampling import worst_and_others

    fitting = images_that_fit(*map(sized, sides))
    if fitting is None:
        return with_gaps(examine, whole)
    keys = worst_and_others(whole, list(whole.findings), fitting)
    part = weigh(*(in_memory(side, keys) for side in sides))
    # It is asked what the whole has shown.
    part = part.decided(faults=whole.faults, doubts=whole.doubts, loss=whole.loss, notes=whole.notes)
    seen = with_gaps(examine, part)
    sample = [f"Causes were sought in {len(keys):,} of the images."] if seen.causes or seen.clues else []
    return whole.decided(
        faults=seen.faults,
        doubts=seen.doubts,
        loss=seen.loss,
        causes=seen.causes,
        parts=seen.parts,
        may_be_exported=seen.may_be_exported,
        inputs=seen.inputs,
        clues=seen.clues,
        trail=seen.trail,
        notes=[*seen.notes, *sample],
    )
