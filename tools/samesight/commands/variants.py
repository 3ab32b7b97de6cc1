"""Causes that a program shows itself, when it can be run in another way."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from samesight.core.findings import Cause
from samesight.core.fixes import CANDIDATE, TIGHT, Case, agreement, is_fixed
from samesight.core.ids import ImageId
from samesight.core.verdict import Verdict
from samesight.diagnosis.causes.collapse import NOTICEABLE
from samesight.diagnosis.causes.proof import judged
from samesight.diagnosis.causes.reruns import distance
from samesight.diagnosis.causes.undoing import flags_for
from samesight.inputs.images import ImageFile
from samesight.sides.programs.base import Program
from samesight.sides.side import results_on

_SCREENED, _WORTH_A_LOOK = 4, 0.9


def with_variants(
    verdict: Verdict, side: int, program: Program, files: Mapping[ImageId, ImageFile], boxes_only: bool
) -> Verdict:
    """With a fault and its cause, if a variant makes the difference collapse. side: which the program is."""
    case = Case(verdict, boxes_only)
    for variant in program.variants() if verdict.findings else ():
        before = {key: distance(*pair) for key, pair in case.pairs.items()}
        worst = sorted((key for key in before if before[key] > NOTICEABLE), key=lambda key: -before[key])
        pairs, left = {}, 1.0
        for keys in (worst[:_SCREENED], list(before)) if worst else ():
            with variant.applied():
                again = results_on(program, {key: files[key] for key in keys}).by_image
            for key, result in again.items():
                own = case.pairs[key]
                pairs[key] = (own[0], result) if side == CANDIDATE else (result, own[1])
            after = [distance(*pairs[key]) if key in pairs else before[key] for key in keys]
            if (left := float(np.sum(after) / sum(before[key] for key in keys))) > _WORTH_A_LOOK:
                break
        if left > _WORTH_A_LOOK:
            continue
        flags = flags_for(variant.settings, side == CANDIDATE)
        rest = judged(case, pairs)
        if left > TIGHT or len(pairs) < len(before) or not is_fixed(rest):
            note = f"{variant.id} may be {1 - left:.0%} of the difference. Add {' '.join(flags)} to judge the rest."
            verdict = replace(verdict, notes=[*verdict.notes, note])
            continue
        fault = f"Other preprocessing takes away {1 - left:.0%} of the difference, so that is not rounding."
        details = {**variant.settings, "difference_left": round(left, 3)}
        cause = Cause(variant.id, variant.text, agreement(verdict), agreement(rest), True, flags, details)
        return verdict.decided(faults=verdict.faults or [fault], causes=(replace(cause, undone=rest),))
    return verdict
