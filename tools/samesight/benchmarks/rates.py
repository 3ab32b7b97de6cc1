"""How often each check is wrong, over many subsets of the images."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from samesight.benchmarks.faults import Change
from samesight.benchmarks.recordings import Recordings
from samesight.core.findings import Status
from samesight.core.ids import ImageId
from samesight.core.results import Results
from samesight.judge import judge
from samesight.tasks.detections.result import Detections

IMAGES = 20
Gate = Callable[[Results, Results], bool]


class Rate(NamedTuple):
    case: str
    sound: bool
    wrong: dict[str, float]
    """By check, the share of subsets. "Could not tell" counts as wrong."""


def error_rates(
    recordings: Recordings,
    harmless: Mapping[str, Change],
    faults: Mapping[str, Change],
    peers: Mapping[str, Gate],
    subsets: int,
) -> Iterator[Rate]:
    reference, noisiest = recordings.reference, list(recordings.sound.values())[-1]
    noisiest = replace(noisiest, images=reference.images)
    sound = recordings.sound | {name: change(noisiest) for name, change in harmless.items()}
    faulty = recordings.faulty | {name: change(noisiest) for name, change in faults.items()}
    keys, random = list(reference.by_image), np.random.default_rng(0)
    samples = [[keys[index] for index in random.choice(len(keys), IMAGES, False)] for _ in range(subsets)]
    for cases, right in ((sound, Status.SAME), (faulty, Status.DIFFERENT)):
        for name, candidate in cases.items():
            pairs = [(_subset(reference, sample), _subset(candidate, sample)) for sample in samples]
            wrong = {"samesight": [judge(*pair).status is not right for pair in pairs]}
            for peer, passes in peers.items():
                wrong[peer] = [passes(*pair) != (right is Status.SAME) for pair in pairs]
            yield Rate(name, right is Status.SAME, {check: float(np.mean(x)) for check, x in wrong.items()})


def _subset(results: Results, keys: list[ImageId]) -> Results:
    """The verdict gets no more than a bare list would tell it: no precision, and no image sizes."""
    by_image = {key: results.by_image.get(key, Detections([], [], [])) for key in keys}
    return Results(by_image=by_image)
