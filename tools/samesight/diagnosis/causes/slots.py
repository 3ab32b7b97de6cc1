"""Differences that follow an image's slot in its batch."""

import math
from collections.abc import Collection
from dataclasses import replace

from samesight.core.findings import Cause
from samesight.core.fixes import Case, agreement, is_fixed
from samesight.core.ids import ImageId
from samesight.core.verdict import Verdict
from samesight.diagnosis.causes.proof import judged

_BY_CHANCE = 0.001


def with_slots(verdict: Verdict, boxes_only: bool) -> Verdict:
    """A note where some slots have no image that differs, and the cause where chance would not do that."""
    infos, tallies = verdict.candidate.images, verdict.tallies
    by_slot: dict[int, list[ImageId]] = {}
    for key, tally in tallies.items():
        if tally.total and key in infos and (slot := infos[key].slot) is not None:
            by_slot.setdefault(slot, []).append(key)
    differing = {slot: sum(tallies[key].differ > 0 for key in keys) for slot, keys in by_slot.items()}
    faulty = {slot for slot, count in differing.items() if count}
    sound = [key for slot in by_slot.keys() - faulty for key in by_slot[slot]]
    if not (faulty and sound):
        return verdict
    images, differ = sum(map(len, by_slot.values())), sum(differing.values())
    text = (
        f"{differ} of the {images - len(sound)} images in {_named(faulty)} of a batch differ, "
        f"and none of the {len(sound)} in {_named(by_slot.keys() - faulty)}."
    )
    # That all the differing images fall into any such choice of slots.
    ways = math.comb(len(by_slot), len(faulty)) * math.comb(images - len(sound), differ)
    case = Case(verdict, boxes_only)
    if ways / math.comb(images, differ) < _BY_CHANCE:
        rest = judged(case, {key: case.pairs[key] for key in sound})
        if is_fixed(rest):
            details = {"slots": sorted(faulty)}
            cause = Cause(
                "batch_slots", text, agreement(verdict), agreement(rest), complete=True, details=details
            )
            return replace(verdict, causes=(cause,))
    return replace(verdict, notes=[*verdict.notes, text])


def _named(slots: Collection[int]) -> str:
    *first, last = map(str, sorted(slots))
    return f"slots {', '.join(first)} and {last}" if first else f"slot {last}"
