"""The search for causes in two sides' results alone."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import combinations
from warnings import catch_warnings

import numpy as np

from samesight.causes import angles, boxes, class_ids, cuts, masks, parts, scores, whole_images
from samesight.causes.clues import clues
from samesight.causes.mends import Case, Mend, Pairs, agreement, applied, is_mended
from samesight.causes.proof import Proof, Prover
from samesight.causes.sampling import sampled
from samesight.causes.twins import Twins
from samesight.errors import SamesightError
from samesight.results.types import Classes, Detections, SegmentationMap
from samesight.verdict.types import Cause, Outcome, Status, Verdict

# A part that only its errors pick out must be this wrong, unless a cause is shown within it.
_MOSTLY, _DIFFERENCES_AN_IMAGE = 0.8, 3
_MOST_BESIDE_A_PART = 2
PARTS = frozenset({"image_subset", "object_size"})


def with_causes(verdict: Verdict, boxes_only: bool = False) -> Verdict:
    """The verdict with what its results show of its causes. Only "different" has any."""
    if verdict.status is not Status.DIFFERENT:
        return verdict
    case, notes = sampled(Case(verdict, boxes_only))
    if case.verdict.status is not Status.DIFFERENT:
        return replace(verdict, clues=("No known cause. The difference is too slight to show in a sample.",))
    found = concluded(case, search(case))
    return replace(verdict, causes=found.causes, clues=found.clues, notes=[*notes, *verdict.notes])


def concluded(case: Case, proof: Proof) -> Verdict:
    with np.errstate(all="ignore"):
        seen = [] if proof.complete else clues(case, proof)
    return replace(case.verdict, causes=tuple(proof.causes), clues=tuple(seen))


def search(case: Case) -> Proof:
    with guessing():
        return _search(case)
    return Proof((), (), case.verdict)


def close_fits(case: Case) -> list[Mend]:
    """Mends that fit closely, though another fault may keep them from being shown."""
    with guessing():
        return [mend for mend in next(_guesses(case, case.pairs)) if mend.tight]
    return []


@contextmanager
def guessing() -> Iterator[None]:
    """Most guesses are wrong, and give NaN. One may also heap up more boxes than the verdict takes."""
    with (
        np.errstate(all="ignore"),
        catch_warnings(action="ignore", category=RuntimeWarning),
        suppress(SamesightError),
    ):
        yield


def _search(case: Case) -> Proof:
    """From the simplest account to the freest, since a free one can imitate a simple one."""
    prover = Prover(case, case.pairs, case.verdict)
    guesses = _guesses(case, case.pairs)
    common = next(guesses)
    proofs = [prover.prove(common)]
    if proofs[0].complete:
        return proofs[0]
    if confined := _confined(case, prover, (), need_a_cause=True):
        return confined
    for mends in guesses:
        proofs.append(prover.prove(mends))
        if proofs[-1].complete:
            return proofs[-1]
    best = max(proofs, key=lambda proof: agreement(proof.verdict))
    beside = [*(list(some) for n in range(_MOST_BESIDE_A_PART + 1) for some in combinations(common, n))]
    for mends in beside + ([] if best is proofs[0] else [list(best.mends)]):
        if confined := _confined(case, prover, mends, need_a_cause=False):
            return confined
    return best


def _guesses(case: Case, pairs: Pairs) -> Iterator[list[Mend]]:
    """Chains of mends. In each, boxes come first, since all else is fitted to detections paired by them."""
    kind = case.verdict.reference.kind
    if kind == Detections.kind:
        fits = boxes.BoxFits(case, pairs)
        yield _after_boxes(case, pairs, list(boxes.rounding(pairs)) or fits.common())
        if own := fits.image_by_image():
            yield _after_boxes(case, pairs, own)
    elif kind == Classes.kind:
        yield whole_images.for_classes(pairs, case.labels)
    else:
        yield whole_images.for_maps(pairs) if kind == SegmentationMap.kind else []


def _after_boxes(case: Case, pairs: Pairs, mends: list[Mend]) -> list[Mend]:
    pairs = applied(mends, pairs)
    twins = Twins(pairs)
    stages: tuple[Callable[[Twins], Iterator[Mend]], ...] = (
        partial(boxes.clipping, case),
        angles.propose,
        partial(class_ids.propose, min_score=case.verdict.min_score),
        scores.propose,
        partial(masks.propose, case, earlier=mends),
    )
    for propose in stages:
        if found := list(propose(twins)):
            mends = mends + found
            twins = Twins(applied(found, twins.pairs))
    return mends + cuts.propose(case, twins.pairs)


def _confined(case: Case, prover: Prover, mends: Sequence[Mend], need_a_cause: bool) -> Proof | None:
    """A fault in one part, beside `mends` in the whole: the rest is the same, and the part alone is not."""
    pairs, verdict = applied(mends, case.pairs), prover.judge(mends)
    for part in (*parts.of_images(case, pairs, verdict), *parts.of_objects(pairs, verdict)):
        rest = case.judge(part.outside)
        if not is_mended(rest) or (alone := case.judge(part.inside)).status is not Status.DIFFERENT:
            continue
        inner = _within(case, part, alone)
        least = max(_MOSTLY * sum(alone.counts.values()), _DIFFERENCES_AN_IMAGE * len(part.inside))
        ruined = alone.counts[Outcome.DIFFERS] >= least
        if not (part.striking or inner or (ruined and (part.described or not need_a_cause))):
            continue
        # The mends in the whole must be needed outside the part too.
        outside = {key: case.pairs[key] for key in part.outside} if part.id == "image_subset" else case.pairs
        shown = _shown_beside(case, outside, mends)
        if len(shown) < len({mend.id for mend in mends}):
            continue
        text = f"The fault is confined to {part.words}."
        cause = Cause(part.id, text, agreement(verdict), agreement(rest), complete=True, details=part.details)
        return Proof(mends, [*shown, cause, *inner], rest)
    return None


def _shown_beside(case: Case, pairs: Pairs, mends: Sequence[Mend]) -> Sequence[Cause]:
    if not mends:
        return ()
    proof = Prover(case, pairs, case.judge(pairs)).prove(mends)
    return [replace(cause, complete=True) for cause in proof.causes]


def _within(case: Case, part: parts.Part, alone: Verdict) -> list[Cause]:
    prover = Prover(case, part.inside, alone)
    for mends in _guesses(case, part.inside):
        # Rules that drop detections, and a frame for each image, would fit any few bad images.
        proof = prover.prove([mend for mend in mends if part.described or mend.tight])
        if proof.complete:
            free = any(cause.details.get("frame") == "each_image" for cause in proof.causes)
            if free and not part.described:
                break
            return [replace(each, text=f"There, t{each.text[1:]}") for each in proof.causes]
    return []
