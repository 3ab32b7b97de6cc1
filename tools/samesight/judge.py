"""Lining up two runs' images, and handing them to the rules for their kind of result."""

from dataclasses import replace
from functools import partial

from samesight.base.errors import SamesightError
from samesight.core.findings import Status, Weighing
from samesight.core.results import Results
from samesight.core.task import Comparison, line_up, task_of
from samesight.core.tolerances import DEFAULT_MIN_SCORE, coarsest
from samesight.core.verdict import Verdict
from samesight.core.words import count_of

_IF_QUANTISED_ALIKE = (
    "The sides differ as much as two quantisations do. If both ran the same quantised model, that is too much: "
    "pass --precision bf16."
)
_IF_QUANTISED_ANEW = (
    "Both sides name one .tflite file, so they get no allowance for quantising. "
    "If it was quantised anew between the runs, pass --precision int8."
)


def check_min_score(min_score: float) -> None:
    if not 0 <= min_score <= 1:
        raise SamesightError(f"--min-score is {min_score}. Give a number from 0 to 1.")


def judge(
    reference: Results,
    candidate: Results,
    *,
    precision: str | None = None,
    min_score: float = DEFAULT_MIN_SCORE,
    boxes_only: bool = False,
) -> Verdict:
    check_min_score(min_score)
    weigh = partial(_judge, reference, candidate, min_score, boxes_only)
    if precision:
        return weigh(coarsest(precision))
    if reference.precision != "int8" or not task_of(reference.kind).lenient_in_int8:
        return weigh(coarsest(reference.precision, candidate.precision))
    # Two runs of one quantised model share its error, and int8's tolerances would hide even swapped channels.
    if _ran_one_tflite_file(reference, candidate):
        verdict, note = weigh("bf16"), _IF_QUANTISED_ANEW
        in_doubt = verdict.status is Status.DIFFERENT and weigh("int8").same
    else:
        verdict, note = weigh("int8"), _IF_QUANTISED_ALIKE
        in_doubt = verdict.same and weigh("bf16").status is Status.DIFFERENT
    return replace(verdict, notes=[*verdict.notes, note]) if in_doubt else verdict


def _ran_one_tflite_file(reference: Results, candidate: Results) -> bool:
    """Such a file holds its own quantisation, where other runners calibrate theirs."""
    is_tflite = (reference.model or "").lower().endswith(".tflite")
    return is_tflite and (reference.model, reference.runner) == (candidate.model, candidate.runner)


def _judge(
    reference: Results, candidate: Results, min_score: float, boxes_only: bool, precision: str
) -> Verdict:
    task = task_of(reference.kind)
    reference, candidate = task.aligned(reference, candidate)
    images, skipped = line_up(reference, candidate)
    if any(result.kind != reference.kind for pair in images.values() for result in pair):
        raise SamesightError(
            f"{reference.name} holds {reference.kind}, and {candidate.name} holds {candidate.kind}. "
            "Compare results of one kind; --decoder says how to read a model's outputs."
        )
    if images:
        labels, infos = {**candidate.labels, **reference.labels}, {**candidate.images, **reference.images}
        weighing = task.weigh(images, Comparison(precision, min_score, boxes_only, labels, infos))
    else:
        weighing = Weighing(
            task.unit, {}, doubts=["There is nothing to compare: no image has results on both sides."]
        )
    if skipped and images:
        rest = "" if weighing.faults or weighing.doubts else f" The other {len(images):,} are the same."
        weighing.doubts.append(f"{count_of(len(skipped), 'image')} could not be compared.{rest}")
    notes = [*reference.notes, *candidate.notes, *weighing.notes]
    if reference.by_image and candidate.by_image and reference.by_image.keys().isdisjoint(candidate.by_image):
        examples = " and ".join(repr(next(iter(side.by_image))) for side in (reference, candidate))
        notes.append(f"The two sides have no image id in common. Theirs look like {examples}.")
    return Verdict(
        status=Status.DIFFERENT if weighing.faults else Status.UNKNOWN if weighing.doubts else Status.SAME,
        reasons=weighing.faults or weighing.doubts,
        notes=notes,
        unit=weighing.unit,
        findings=weighing.findings,
        skipped=skipped,
        measures=weighing.measures,
        precision=precision,
        min_score=min_score,
        reference=reference,
        candidate=candidate,
    )
