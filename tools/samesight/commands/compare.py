"""`samesight compare`, and the same for people's own tests."""

from collections.abc import Collection
from dataclasses import replace
from functools import partial
from typing import Any

from samesight.base.collector import collector_paused
from samesight.base.files import StrPath
from samesight.commands.large_sets import examined
from samesight.core.noise import Noise
from samesight.core.tolerances import DEFAULT_MAX_LOSS, DEFAULT_MIN_SCORE
from samesight.core.verdict import Verdict
from samesight.judge import judge
from samesight.reports.writing import leave_for_bazel
from samesight.tasks.coercion import as_results
from samesight.tasks.detections.accuracy.annotations import read_annotations
from samesight.tasks.detections.accuracy.measuring import with_accuracy
from samesight.tasks.store import check_loadable


@collector_paused()
def compare(
    reference: Any,
    candidate: Any,
    *,
    min_score: float = DEFAULT_MIN_SCORE,
    max_loss: float = DEFAULT_MAX_LOSS,
    precision: str | None = None,
    boxes_only: bool = False,
    labels: StrPath | None = None,
    causes: bool = True,
    accept: Collection[str] = (),
    annotations: StrPath | None = None,
) -> Verdict:
    """Say whether two sets of results are the same.

    Each side is a result file, `Results`, COCO results or annotations in memory, or one image's result, a list
    of them or a dict of them by image id. An image's result is `Detections`, `Classes` or another kind's
    type, a dict with boxes, labels and scores as torchvision gives it, or a bare array.

    min_score: the score from which a detection counts.
    max_loss: the percentage of the reference's accuracy that the candidate may lose.
    precision: whose rounding to accept. By default the coarser side's where recorded, and else the results show it.
    boxes_only: leave masks and keypoints out.
    labels: a file of class names for the reports.
    causes: whether to look for the causes of "different".
    accept: ids of causes that are known and intended. They are taken out, and what remains is judged.
    annotations: a COCO annotations file, for both sides' AP in the verdict's `accuracy`. The loss that
        they show then decides.
    """
    # Or the first would be read whole before the second is refused.
    check_loadable(candidate)
    truth = None if annotations is None else read_annotations(annotations)
    first, second = as_results(reference, "the reference"), as_results(candidate, "the candidate")
    if labels:
        # Only now, so that others do not wait for PyYAML.
        from samesight.inputs.labels import load_labels

        first = replace(first, labels=load_labels(labels))
    noise = Noise.stated(precision) if precision else None
    weigh = partial(judge, noise=noise, min_score=min_score, max_loss=max_loss, boxes_only=boxes_only)
    verdict = with_accuracy(weigh(first, second), truth, boxes_only)
    if verdict.same or not (causes or accept):
        return verdict
    # Only now, so that "same" does not wait for it.
    from samesight.diagnosis.causes.acceptance import with_accepted
    from samesight.diagnosis.causes.search import with_causes

    verdict = examined(verdict, weigh, partial(with_causes, boxes_only=boxes_only))
    return with_accepted(verdict, accept, lambda *sides: with_accuracy(weigh(*sides), truth, boxes_only))


def assert_same(reference: Any, candidate: Any, **options: Any) -> Verdict:
    """Raise `AssertionError`, with the summary, unless the verdict is "same". It takes what `compare` takes."""
    __tracebackhide__ = True
    verdict = compare(reference, candidate, **options)
    leave_for_bazel(verdict)
    if not verdict.same:
        raise AssertionError(str(verdict))
    return verdict
