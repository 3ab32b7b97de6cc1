"""The search for causes in two sides' results alone."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import combinations

import numpy as np

from samesight.base import registry
from samesight.base.errors import SamesightError
from samesight.base.quiet import without_warnings
from samesight.core.findings import Cause, Outcome, Status
from samesight.core.fixes import Case, Fix, Pairs, Part, agreement, applied, is_fixed
from samesight.core.verdict import Verdict
from samesight.diagnosis.causes import mixups, parts
from samesight.diagnosis.causes.clues import clues
from samesight.diagnosis.causes.instability import withheld
from samesight.diagnosis.causes.proof import Proof, Prover, judged
from samesight.diagnosis.causes.sampling import sampled
from samesight.diagnosis.causes.slots import with_slots

# A part that only its errors pick out must be this wrong, unless a cause is shown within it.
_MOSTLY, _DIFFERENCES_AN_IMAGE = 0.8, 3
_MOST_BESIDE_A_PART = 2
PARTS = frozenset({"image_subset", "object_size"})


def with_causes(verdict: Verdict, boxes_only: bool = False) -> Verdict:
    """The verdict with what its results show of its causes. Only "different" has any, or an unstable side."""
    if (unjudged := withheld(verdict)) is not None:
        return unjudged
    if verdict.status is not Status.DIFFERENT:
        return verdict
    verdict = with_slots(verdict, boxes_only)
    if verdict.causes:
        return verdict
    case, notes = sampled(Case(verdict, boxes_only))
    if case.verdict.status is not Status.DIFFERENT:
        slight = ("No known cause. The difference is too slight to show in a sample.",)
        return replace(verdict, clues=slight if notes and verdict.faults else ())
    return as_shown(verdict, case, search(case), notes)


def as_shown(verdict: Verdict, case: Case, proof: Proof, notes: Sequence[str]) -> Verdict:
    """With the causes and clues of a proof on `case`, which may be a sample of it."""
    found = concluded(case, proof)
    return replace(verdict, causes=found.causes, clues=found.clues, notes=[*notes, *verdict.notes])


def concluded(case: Case, proof: Proof) -> Verdict:
    with np.errstate(all="ignore"):
        seen = [] if proof.complete else clues(case, proof)
    undone = None if PARTS & {cause.id for cause in proof.causes} else proof.verdict
    is_whole = case.whole is None and undone is not None
    rest = (proof.verdict.reference, proof.verdict.candidate) if is_whole and proof.complete else None
    causes = tuple(replace(cause, rest=rest, undone=undone) for cause in proof.causes)
    return replace(case.verdict, causes=causes, clues=tuple(seen))


def search(case: Case) -> Proof:
    with guessing():
        return _search(case)
    return Proof((), (), case.verdict)


def close_fits(case: Case) -> list[Fix]:
    """Fixes that fit closely, though another fault may keep them from being shown."""
    with guessing():
        return [fix for fix in next(_guesses(case, case.pairs)) if fix.tight]
    return []


@contextmanager
def guessing() -> Iterator[None]:
    """Most guesses are wrong, and give NaN. One may also heap up more boxes than the verdict takes."""
    with (
        np.errstate(all="ignore"),
        without_warnings(RuntimeWarning),
        suppress(SamesightError),
    ):
        yield


def _search(case: Case) -> Proof:
    """From the simplest account to the freest, since a free one can imitate a simple one."""
    prover = Prover(case, case.pairs, case.verdict)
    if mixed := list(mixups.propose(case)):
        proof = prover.prove([*mixed, *next(_guesses(case, applied(mixed, case.pairs)))])
        if any(fix is mixed[0] for fix in proof.fixes):
            return proof
    guesses = _guesses(case, case.pairs)
    common = next(guesses)
    proofs = [prover.prove(common)]
    if proofs[0].complete:
        return proofs[0]
    if confined := _confined(case, prover, (), need_a_cause=True):
        return confined
    for fixes in guesses:
        proofs.append(prover.prove(fixes))
        if proofs[-1].complete:
            return proofs[-1]
    best = max(proofs, key=lambda proof: agreement(proof.verdict))
    beside = [*(list(some) for n in range(_MOST_BESIDE_A_PART + 1) for some in combinations(common, n))]
    for fixes in beside + ([] if best is proofs[0] else [list(best.fixes)]):
        if confined := _confined(case, prover, fixes, need_a_cause=False):
            return confined
    return best


def _guesses(case: Case, pairs: Pairs) -> Iterator[list[Fix]]:
    """The task's own chains of fixes, and then each cause that another package brings for this kind."""
    yield from case.causes.propose(case, pairs)
    for name in registry.entries("causes"):
        if name.partition(".")[0] == case.verdict.reference.kind:
            yield list(registry.load("causes", name)(case, pairs))


def _confined(case: Case, prover: Prover, fixes: Sequence[Fix], need_a_cause: bool) -> Proof | None:
    """A fault in one part, beside `fixes` in the whole: the rest is the same, and the part alone is not."""
    pairs, verdict = applied(fixes, case.pairs), prover.judge(fixes)
    for part in (*parts.of_images(case, pairs, verdict), *case.causes.parts(pairs, verdict)):
        rest = judged(case, part.outside)
        if not is_fixed(rest) or (alone := judged(case, part.inside)).status is not Status.DIFFERENT:
            continue
        inner = _within(case, part, alone)
        # A few bad images that need the same kind of fix again only show that it is not exact.
        if not part.described and {cause.id for cause in inner} & {fix.id for fix in fixes}:
            continue
        least = max(_MOSTLY * sum(alone.counts.values()), _DIFFERENCES_AN_IMAGE * len(part.inside))
        ruined = alone.counts[Outcome.DIFFERS] >= least
        if not (part.striking or inner or (ruined and (part.described or not need_a_cause))):
            continue
        # The fixes in the whole must be needed outside the part too.
        outside = {key: case.pairs[key] for key in part.outside} if part.id == "image_subset" else case.pairs
        shown = _shown_beside(case, outside, fixes)
        if len(shown) < len({fix.id for fix in fixes}):
            continue
        text = f"The fault is confined to {part.words}."
        cause = Cause(part.id, text, agreement(verdict), agreement(rest), complete=True, details=part.details)
        return Proof(fixes, [*shown, cause, *inner], rest)
    return None


def _shown_beside(case: Case, pairs: Pairs, fixes: Sequence[Fix]) -> Sequence[Cause]:
    if not fixes:
        return ()
    proof = Prover(case, pairs, judged(case, pairs)).prove(fixes)
    return [replace(cause, complete=True) for cause in proof.causes]


def _within(case: Case, part: Part, alone: Verdict) -> list[Cause]:
    prover = Prover(case, part.inside, alone)
    for fixes in _guesses(case, part.inside):
        # Rules that drop detections, and a frame for each image, would fit any few bad images.
        proof = prover.prove([fix for fix in fixes if part.described or fix.tight])
        if proof.complete:
            free = any(cause.details.get("frame") == "each_image" for cause in proof.causes)
            if free and not part.described:
                break
            return [replace(each, text=f"There, t{each.text[1:]}") for each in proof.causes]
    return []
