"""Lining up two runs' images, handing them to the rules for their kind of result, and deciding."""

from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from samesight.base.errors import SamesightError
from samesight.core.findings import Outcome, Status, Weighing
from samesight.core.ids import ImageId, ids_by_folder
from samesight.core.loss import estimated
from samesight.core.noise import Noise
from samesight.core.raw_outputs import weigh_outputs
from samesight.core.results import ImageInfo, Results
from samesight.core.task import Comparison, Task, line_up, task_of
from samesight.core.tolerances import DEFAULT_MAX_LOSS, DEFAULT_MIN_SCORE, FEWEST_FOR_NOISE, QUIET
from samesight.core.verdict import Verdict
from samesight.core.words import count_of

# Two images may well get one answer.
_FEWEST_ALIKE = 3
_ALIKE = 1e-6
_FEWEST_UNDER_NOISE = 4
_MOST_TRIED = 24


def check_limits(min_score: float, max_loss: float = DEFAULT_MAX_LOSS) -> None:
    if not 0 <= min_score <= 1:
        raise SamesightError(f"--min-score is {min_score}. Give a number from 0 to 1.")
    if not 0 <= max_loss <= 100:
        raise SamesightError(f"--max-loss is {max_loss}. Give a percentage from 0 to 100.")


def judge(
    reference: Results,
    candidate: Results,
    *,
    noise: Noise | None = None,
    min_score: float = DEFAULT_MIN_SCORE,
    max_loss: float | None = DEFAULT_MAX_LOSS,
    boxes_only: bool = False,
) -> Verdict:
    """noise: by default what the sides' precisions state.

    max_loss: None asks only whether these results have a fault, for ones that were changed since they were run.
    """
    check_limits(min_score, max_loss or 0)
    noise = noise or Noise.stated(reference.precision, candidate.precision)
    task = task_of(reference.kind)
    ids = reference.by_image.keys(), candidate.by_image.keys()
    reference, candidate = task.aligned(*_with_common_ids(reference, candidate))
    if reference.kind != candidate.kind:
        candidate, reference = task_of(candidate.kind).aligned(candidate, reference)
        task = task_of(reference.kind)
    images, skipped = line_up(reference, candidate)
    _check_kinds(reference, candidate, images)
    infos: Mapping[ImageId, ImageInfo] = ChainMap(reference.images, candidate.images)  # type: ignore[arg-type]
    if all(ids) and ids[0].isdisjoint(ids[1]):
        examples = " and ".join(repr(next(iter(own))) for own in ids)
        doubt = f"The two sides have no image id in common. Theirs look like {examples}."
        weighing = Weighing(task.unit, {}, doubts=[doubt])
    elif images:
        labels = {**candidate.labels, **reference.labels}
        comparison = Comparison(noise, min_score, boxes_only, labels, infos, max_loss is not None)
        weighing = task.weigh(images, comparison)
        weighing.doubts += () if weighing.faults else _too_few_for_noise(task, images, comparison)
        if max_loss is not None:
            outputs = weigh_outputs(reference, candidate, list(images), noise)
            weighing.faults += outputs.faults
            weighing.doubts += [*outputs.doubts, *reference.doubts, *candidate.doubts]
            weighing.notes += outputs.notes
            weighing.measures |= {"output_noise": outputs.noise} if outputs.noise else {}
            weighing.doubts = [*_blank_inputs(images, infos), *weighing.doubts] or [
                *_one_answer(task, reference)
            ]
            # Another tool's results had no decoder of ours, and may be heaps on purpose, as before NMS.
            if reference.runner and (doubt := _implausibility(task, reference, list(images), infos)):
                weighing.faults, weighing.doubts, weighing.credit = [], [doubt], None
    else:
        doubt = "There is nothing to compare: no image has results on both sides."
        weighing = Weighing(task.unit, {}, doubts=[doubt])
    verdict = Verdict(
        status=Status.UNKNOWN,
        reasons=(),
        faults=weighing.faults,
        doubts=weighing.doubts,
        loss=estimated(weighing.credit, max_loss) if weighing.credit and max_loss is not None else None,
        notes=[*reference.notes, *candidate.notes, *weighing.notes, *weighing.excuses],
        excuses=weighing.excuses,
        unit=weighing.unit,
        findings=weighing.findings,
        skipped=skipped,
        measures=weighing.measures,
        precision=noise.precision,
        noise=noise,
        min_score=min_score,
        reference=reference,
        candidate=candidate,
    ).decided()
    verdict = _unless_too_few(verdict if max_loss is None else _unless_too_rough(verdict))
    if not (skipped and weighing.findings):
        return verdict
    rest = f" The other {len(images):,} are the same." if verdict.same else ""
    doubt = f"{count_of(len(skipped), 'image')} could not be compared.{rest}"
    return verdict.decided(doubts=[*verdict.doubts, doubt])


def _unless_too_rough(verdict: Verdict) -> Verdict:
    doubt = verdict.reference.rough or verdict.candidate.rough
    if not doubt or verdict.same or 2 * verdict.counts[Outcome.DIFFERS] > sum(verdict.counts.values()):
        return verdict
    return verdict.decided(faults=[], loss=None, doubts=[*verdict.doubts, *[doubt] * bool(verdict.faults)])


def _unless_too_few(verdict: Verdict) -> Verdict:
    """Under a quantiser's noise, a port that loses much still gets some images right."""
    lacking = _FEWEST_UNDER_NOISE - verdict.loss.scenes if verdict.loss and verdict.same else 0
    if lacking > 0 and verdict.noise.may_be_quantised and verdict.measures.get("noise", 0) > 2 * QUIET:
        return verdict.decided(
            doubts=[f"Under this much noise, so few images show too little. Give at least {lacking} more."]
        )
    return verdict


def _check_kinds(reference: Results, candidate: Results, images: Mapping[ImageId, Any]) -> None:
    # Results on the disk are of one run, and so of one kind.
    held = (side.by_image.values() for side in (reference, candidate) if isinstance(side.by_image, dict))
    if images and len({reference.kind, candidate.kind, *(result.kind for own in held for result in own)}) > 1:
        raise SamesightError(
            f"{reference.name} holds {reference.kind}, and {candidate.name} holds {candidate.kind}. "
            "Compare results of one kind; --decoder says how to read a model's outputs."
        )


def _with_common_ids(*sides: Results) -> list[Results]:
    if not any(side.spelled for side in sides):
        return list(sides)
    paths = [side.spelled or {key: x.path for key, x in side.images.items() if x.path} for side in sides]
    return list(map(_renamed, sides, ids_by_folder(*paths)))


def _renamed(side: Results, ids: Mapping[ImageId, ImageId]) -> Results:
    changes: dict[str, Any] = {
        name: {ids.get(key, key): value for key, value in getattr(side, name).items()}
        for name in (("by_image", "images", "failures") if ids else ())
    }
    return replace(side, spelled={}, **changes)


def _too_few_for_noise(
    task: Task[Any], images: Mapping[ImageId, Any], comparison: Comparison
) -> Iterator[str]:
    """With no precision stated, only many images can show that large differences are spread as rounding is."""
    noise, lacking = comparison.noise, FEWEST_FOR_NOISE - len(images)
    if (
        noise.is_unstated
        and lacking > 0
        and task.weigh(images, replace(comparison, noise=noise.bounded())).faults
    ):
        yield (
            "The sides differ by more than half precision makes them, and may be quantised or faulty. "
            f"Give --precision, or at least {count_of(lacking, 'more image')}."
        )


def _implausibility(
    task: Task[Any], reference: Results, keys: Sequence[ImageId], infos: Mapping[ImageId, ImageInfo]
) -> str:
    """Junk is no standard to hold a port to. Images in which nothing is seen show neither."""
    tried = [key for key in keys[:: len(keys) // _MOST_TRIED + 1] if key in reference.by_image]
    seen = [
        (task.implausible(own, infos.get(key)), task.confidence(own))
        for key in tried
        for own in [reference.by_image[key]]
    ]
    junk = [words for words, _ in seen if words]
    sound = sum(not words and (sure is None or sure >= DEFAULT_MIN_SCORE) for words, sure in seen)
    if len(junk) <= sound:
        return ""
    return f"The reference gives {junk[0]}, as no sound model does. Check its --decoder and how it is fed."


def _blank_inputs(images: Mapping[ImageId, Any], infos: Mapping[ImageId, Any]) -> Iterator[str]:
    if all(key in infos and infos[key].thumbnail == "" for key in images):
        yield "Every image is blank, which proves nothing. If the picture is in the alpha channel, flatten it first."


def _one_answer(task: Task[Any], reference: Results) -> Iterator[str]:
    keys = list(reference.by_image)
    if len(keys) < _FEWEST_ALIKE:
        return
    first = reference.by_image[keys[0]]
    outputs = (getattr(reference.images.get(key), "outputs", None) for key in keys)
    own = next(outputs)
    if all(Task.distance(task, first, reference.by_image[key]) < _ALIKE for key in keys) and all(
        other == own for other in outputs
    ):
        yield "The reference answers every image alike, which proves nothing. Check its weights and its input."
