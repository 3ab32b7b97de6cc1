"""How often the right cause is named, and how often a wrong one."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from samesight.benchmarks.known_faults import IN_DETECTIONS, IN_MASKS, Fault
from samesight.commands.check import check
from samesight.commands.compare import compare
from samesight.commands.run import run
from samesight.core.findings import Status
from samesight.core.results import Results
from samesight.core.verdict import Verdict
from samesight.tasks.detections.coco import from_coco, to_coco
from samesight.tasks.detections.result import Detections


class Attempt(NamedTuple):
    name: str
    expected: tuple[str, ...]
    also: tuple[str, ...]
    named: tuple[str, ...]
    different: bool
    """Whether the verdict saw a fault at all. Where it did not, there is nothing to explain."""

    @property
    def right(self) -> bool:
        """An expected cause comes first, and all are there."""
        if not self.expected:
            return not self.named
        return set(self.expected) <= set(self.named) and self.named[0] in self.expected

    @property
    def wrong(self) -> bool:
        return not set(self.named) <= {*self.expected, *self.also}


def _attempt(name: str, expected: tuple[str, ...], also: tuple[str, ...], verdict: Verdict) -> Attempt:
    named = tuple(cause.id for cause in verdict.causes)
    return Attempt(name, expected, also, named, verdict.status is Status.DIFFERENT)


def bare(results: Results) -> Results:
    """As another tool would write them: no precision, no sizes, and no trace of an image without detections."""
    if results.kind == Detections.kind:
        return from_coco(to_coco(results.by_image), results.name)
    return Results(by_image=results.by_image)


def sample(results: Sequence[Results], count: int, seed: int) -> list[Results]:
    """The same images of each, in their order. The first one's sizes serve for all."""
    keys = list(results[0].images)
    chosen = [keys[index] for index in sorted(np.random.default_rng(seed).permutation(len(keys))[:count])]
    images, nothing = {key: results[0].images[key] for key in chosen}, Detections([], [], [])
    return [
        replace(each, by_image={key: each.by_image.get(key, nothing) for key in chosen}, images=images)
        for each in results
    ]


def in_results(
    reference: Results, port: Results, faults: Mapping[str, Fault], as_bare: bool
) -> Iterator[Attempt]:
    """Each fault is put into the port's results, on top of its rounding."""
    stored = bare if as_bare else lambda results: results
    for name, fault in faults.items():
        yield _attempt(name, fault.causes, fault.also, compare(stored(reference), stored(fault.change(port))))


def unseen_faults(reference: Results, port: Results) -> tuple[list[str], int]:
    """The faults that are not called different once they are put into a detector's port, and how many were tried."""
    has_masks = any(getattr(found, "masks", None) for found in port.by_image.values())
    faults = IN_DETECTIONS | IN_MASKS if has_masks else IN_DETECTIONS
    verdicts = {name: compare(reference, fault.change(port), causes=False) for name, fault in faults.items()}
    return [name for name, verdict in verdicts.items() if verdict.status is not Status.DIFFERENT], len(faults)


def in_preprocessing(
    model: Any,
    images: Sequence[Path],
    faults: Mapping[str, tuple[tuple[str, ...], Mapping[str, Any]]],
    scratch: Path,
    **settings: Any,
) -> Iterator[Attempt]:
    """The port is run with wrong settings, and the search sees only its results, so it must guess them."""
    for name, (expected, wrong) in faults.items():
        run(model, images, out=scratch / "port.json", **{**settings, **wrong})
        shared = {key: value for key, value in settings.items() if key != "on"}
        yield _attempt(name, expected, (), check(model, images, against=scratch / "port.json", **shared))
