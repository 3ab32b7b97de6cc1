"""The benchmark's figures, each with an interval from resampling the ports."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np

from samesight.benchmarks.published.draws import Draw, Truth
from samesight.core.findings import Status
from samesight.core.words import table

_CHECKERS = ("check", "compare", "allclose", "fixed thresholds", "labels")
_Which = Callable[[Truth], bool]
_RATES: list[tuple[str, int, _Which, Status]] = [
    ("loses over 20%", 30, lambda port: port.loss > 20, Status.SAME),
    ("loses over 20%", 30, lambda port: port.loss > 20, Status.DIFFERENT),
    ("has a fault", 30, lambda port: port.has_fault, Status.SAME),
    ("has a fault", 30, lambda port: port.has_fault, Status.DIFFERENT),
    ("sound", 30, lambda port: port.is_sound, Status.DIFFERENT),
    ("sound fp16", 30, lambda port: port.is_sound and port.precision == "fp16", Status.SAME),
    ("sound, loses under 5%", 100, lambda port: port.is_sound and port.loss < 5, Status.SAME),
]
_RESAMPLINGS = 1000


def _figure(values: Sequence[tuple[Truth, float]], middle: Callable[..., float], form: str) -> str:
    by_port = defaultdict(list)
    for truth, value in values:
        by_port[truth].append(value)
    if not by_port:
        return "-"
    ports, random = list(by_port.values()), np.random.default_rng(0)
    resamplings = random.integers(len(ports), size=(_RESAMPLINGS, len(ports)))
    low, high = np.quantile(
        [middle([*chain(*(ports[i] for i in each))]) for each in resamplings], [0.05, 0.95]
    )
    return f"{middle([*chain(*ports)]):{form}} ({low:{form}} to {high:{form}})"


def rates_table(draws: Sequence[Draw]) -> str:
    rows = [["a port that", "ports", "images", "is", *_CHECKERS]]
    for name, images, which, status in _RATES:
        own = [draw for draw in draws if draw.images == images and which(draw.truth)]
        cells = [
            _figure(
                [(x.truth, x.answers[checker] is status) for x in own if checker in x.answers], np.mean, ".1%"
            )
            for checker in _CHECKERS
        ]
        rows.append([name, str(len({draw.truth for draw in own})), str(images), status, *cells])
    return table(rows)


def _nearness(losses: Sequence[tuple[Truth, float]]) -> list[str]:
    errors = [(truth, abs(loss - truth.loss)) for truth, loss in losses]
    return [
        _figure([(x, error <= max(5, x.loss / 4)) for x, error in errors], np.mean, ".1%"),
        _figure([(x, error <= 2) for x, error in errors if x.loss < 5], np.mean, ".1%"),
    ]


def loss_table(draws: Sequence[Draw]) -> str:
    """The estimate from 100 images, and under it what their labels show."""
    rows = [
        ["models", "loss", "within 5, or a quarter", "within 2, under 5%", "holds the truth", "median width"]
    ]
    large = [draw for draw in draws if draw.images == 100 and draw.losses["compare"]]
    for name in ("all", *dict.fromkeys(draw.truth.model for draw in large)):
        own = [draw for draw in large if name in ("all", draw.truth.model)]
        for checker in own[0].losses if own else ():
            losses = [(draw.truth, loss) for draw in own if (loss := draw.losses[checker])]
            rows.append(
                [
                    name,
                    checker,
                    *_nearness([(truth, loss.estimate) for truth, loss in losses]),
                    _figure([(x, loss.low <= x.loss <= loss.high) for x, loss in losses], np.mean, ".1%"),
                    _figure([(x, loss.high - loss.low) for x, loss in losses], np.median, ".1f"),
                ]
            )
        rows += [
            [
                "",
                "with labels",
                *_nearness([(draw.truth, draw.with_labels) for draw in own]),
                "-",
                _figure([(x.truth, x.truth.width_with_labels) for x in own], np.median, ".1f"),
            ],
        ]
    return table(rows)


def ports_table(draws: Sequence[Draw]) -> str:
    rows = [["model", "port", "true loss", "from 100 images", "check, from 30", "compare, from 30"]]
    for truth in dict.fromkeys(draw.truth for draw in draws):
        own = [draw for draw in draws if draw.truth == truth]
        losses = (draw.losses.get("check", draw.losses["compare"]) for draw in own if draw.images == 100)
        estimates = [loss.estimate for loss in losses if loss]
        answers = (
            [draw.answers[checker] for draw in own if draw.images == 30 and checker in draw.answers]
            for checker in _CHECKERS[:2]
        )
        rows.append(
            [
                truth.model,
                truth.port,
                f"{truth.loss:.1f} ({truth.low:.1f} to {truth.high:.1f})",
                f"{np.median(estimates or [np.nan]):.1f}",
                *(", ".join(f"{each.count(x)} {x}" for x in Status if x in each) for each in answers),
            ]
        )
    return table(rows)
