"""`samesight check`: run a model as it was trained and as it will ship, and compare."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from samesight.causes.preprocessing import with_causes_by_running
from samesight.causes.reruns import Reruns
from samesight.causes.search import with_causes
from samesight.errors import SamesightError
from samesight.files import StrPath
from samesight.inputs.images import Images, find_images
from samesight.layers.finding import check_saveable, with_trail
from samesight.models.loading import load_model, load_pair
from samesight.pipeline import Pipeline
from samesight.results.store import load_results, names_results
from samesight.results.types import Results
from samesight.runners.choice import check_choice, chosen_target, reference_target, target_for, with_streams
from samesight.verdict.judge import check_min_score, judge
from samesight.verdict.tolerances import DEFAULT_MIN_SCORE, coarsest
from samesight.verdict.types import Verdict


def check(
    model: Any,
    images: Images,
    *,
    on: str | None = None,
    against: Any = None,
    against_set: Mapping[str, Any] | None = None,
    min_score: float = DEFAULT_MIN_SCORE,
    precision: str | None = None,
    boxes_only: bool = False,
    causes: bool = True,
    layers: bool = False,
    save: StrPath | None = None,
    device: str | None = None,
    threads: int | None = None,
    streams: int | None = None,
    weights: StrPath | None = None,
    config: StrPath | None = None,
    **settings: Any,
) -> Verdict:
    """Compare a model in fp32 on its own framework with the same model, or a converted one, on `on`.

    against: a port of the model, in any form that `model` can take. It gets the model's settings, except where
    its file or `against_set` says otherwise. Or it is a result file that the port wrote for these images.
    causes: whether to look for the causes of "different", which with `against` runs a side again.
    layers: whether to look for the first layer that departs, as `explain` does. save: a folder for that piece.
    The other arguments are those of `run` and `compare`.
    """
    check_min_score(min_score)
    precision = precision and coarsest(precision)
    if against_set and against is None:
        raise SamesightError("--against-set describes a converted model. Name that with --against.")
    if save is not None:
        check_saveable(Path(save), layers and not names_results(against))
    paths = find_images(images)
    if on:
        check_choice(on, device, threads)
    recorded = load_results(against) if names_results(against) else None
    if recorded and (on or against_set):
        raise SamesightError(
            f"{against} holds results, which cannot be run. Leave out --on and --against-set."
        )
    original = load_model(model, weights, config, settings)
    weigh = partial(judge, precision=precision, min_score=min_score, boxes_only=boxes_only)
    if recorded:
        target = chosen_target(None, original.graph, device, threads, exact=True)
        with Pipeline(original, reference_target(original.graph, target)) as only:
            only.build(paths.values())
            verdict = weigh(only.record(paths), recorded)
            return (
                with_causes_by_running(verdict, Reruns(only, paths), None, boxes_only) if causes else verdict
            )
    original, port = (
        (original, original) if against is None else load_pair(original, against, against_set or {})
    )
    # A converted file is judged as it is: more rounding on top would only widen the tolerances.
    target = target_for(port, on, device, threads, exact=against is not None)
    target = with_streams(target, streams, len(paths))
    with (
        Pipeline(original, reference_target(original.graph, target)) as first,
        Pipeline(port, target) as second,
    ):
        second.build(paths.values())
        reference = first.record(paths, warm_up=True)
        second.preferred_decoder = first.decoder
        candidate = second.record(paths, warm_up=True)
        verdict = timed(weigh(reference, candidate))
        if causes and against is not None:
            settings_used = replace(original.settings, decoder=first.decoder or "auto")
            verdict = with_causes_by_running(verdict, Reruns(second, paths), settings_used, boxes_only)
        elif causes:
            # One model gets the same input on both sides, so its preprocessing cannot be the cause.
            verdict = with_causes(verdict, boxes_only)
        return with_trail(verdict, (original, port), second.runner, paths, save) if layers else verdict


def timed(verdict: Verdict) -> Verdict:
    """The verdict with its speed-up, for two sides that ran one after the other with the same threads."""
    return replace(verdict, speedup=_rate(verdict.candidate) / _rate(verdict.reference))


def _rate(results: Results) -> float:
    assert results.timing is not None
    return results.timing.images_per_s
