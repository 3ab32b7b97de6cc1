"""Each port's verdicts on random draws of the photographs, beside its true loss and the peers' answers."""

import sys
from collections.abc import Container, Iterator
from contextlib import ExitStack
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from samesight.benchmarks import gates
from samesight.benchmarks.published.recording import Study
from samesight.core.findings import Status
from samesight.core.loss import Loss
from samesight.core.results import Results
from samesight.core.tolerances import DEFAULT_MAX_LOSS
from samesight.datasets.parts import in_memory
from samesight.diagnosis.causes.ports import examined_port
from samesight.diagnosis.causes.reruns import Reruns
from samesight.diagnosis.probing import measured_noise
from samesight.diagnosis.views import with_loss_by_views
from samesight.judge import judge

SIZES = (30, 100)
_RESAMPLINGS = 100


class Truth(NamedTuple):
    model: str
    port: str
    precision: str | None
    has_fault: bool
    loss: float
    low: float
    high: float
    """Of nine in ten resamplings of the labelled photographs."""
    width_with_labels: float
    """Of the same interval, from as many photographs as the larger draws have."""

    @property
    def is_sound(self) -> bool:
        return not self.has_fault and self.loss <= DEFAULT_MAX_LOSS


class Draw(NamedTuple):
    truth: Truth
    images: int
    losses: dict[str, Loss | None]
    """As `compare` estimates it, and `check` if the reference is run."""
    with_labels: float
    """The loss that the labels of these images show."""
    answers: dict[str, Status]
    """By checker."""


def draws_of(study: Study, count: int, checks: int, without: Container[str] = ()) -> Iterator[Draw]:
    """without: the names of ports to leave out."""
    reference = study.results(None)
    keys, random = list(study.images.paths), np.random.default_rng(0)
    ones, own_metric = np.ones(len(keys)), study.images.metric(reference)
    resamplings = np.vstack(
        [random.multinomial(size, ones / len(keys), _RESAMPLINGS) for size in (len(keys), max(SIZES))]
    )
    resampled = np.array(list(map(own_metric, resamplings)))
    with ExitStack() as outer:
        original = Reruns(study.pipeline(None, outer), study.images.paths) if checks else None
        for port in (port for port in study.ports if port.name not in without):
            print(f"judging {study.model.name}: {port.name}", file=sys.stderr)
            candidate = study.results(port)
            metric = study.images.metric(candidate)
            losses = 100 * (1 - np.array(list(map(metric, resamplings))) / resampled)
            (low, high), of_a_draw = np.quantile(losses.reshape(2, -1), [0.05, 0.95], axis=1).T
            lost = 100 * (1 - metric(ones) / own_metric(ones))
            truth = Truth(
                study.model.name,
                port.name,
                candidate.precision,
                bool(port.fault),
                lost,
                low,
                high,
                np.ptp(of_a_draw),
            )
            with ExitStack() as stack:
                reruns = Reruns(study.pipeline(port, stack), study.images.paths) if checks else None
                for size, number in ((size, number) for size in SIZES for number in range(count)):
                    chosen = np.random.default_rng([size, number, *port.name.encode()]).permutation(
                        len(keys)
                    )[:size]
                    sides = [
                        in_memory(side, (keys[index] for index in chosen)) for side in (reference, candidate)
                    ]
                    # As other tools write them: no precision, no sizes and no raw outputs.
                    verdict = judge(*(Results(by_image=side.by_image) for side in sides))
                    counts = np.bincount(chosen, minlength=len(keys))
                    with_labels = 100 * (1 - metric(counts) / own_metric(counts))
                    passes = {
                        "allclose": gates.allclose(*sides),
                        "fixed thresholds": gates.fixed_thresholds(*sides),
                        "labels": with_labels <= DEFAULT_MAX_LOSS,
                    }
                    answers = {"compare": verdict.status} | {
                        peer: Status.SAME if passed else Status.DIFFERENT for peer, passed in passes.items()
                    }
                    estimates = {"compare": verdict.loss}
                    if original:
                        estimates["check"] = with_loss_by_views(judge(sides[0], sides[1]), original).loss
                    # The rates ask nothing else of `check` on the larger draws.
                    if original and reruns and number < checks and (size == min(SIZES) or truth.is_sound):
                        settings = replace(
                            original.model.settings, decoder=original.pipeline.decoder or "auto"
                        )
                        noise = measured_noise(sides[0], sides[1], [original, reruns], judge)
                        checked = with_loss_by_views(judge(sides[0], sides[1], noise=noise), original)
                        answers["check"] = examined_port(
                            checked, reruns, settings, False, causes=False, original=original
                        ).status
                    yield Draw(truth, size, estimates, with_labels, answers)
