"""A program's runs of networks on one image, and running it again with a tensor of another's in one of them."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from samesight.base.arrays import Array
from samesight.core.results import Result
from samesight.core.task import apart
from samesight.decoders.base import Outputs
from samesight.diagnosis.watching.sightings import image_in
from samesight.diagnosis.watching.stages import paired_like
from samesight.inputs.geometry import Placement
from samesight.inputs.settings import Size
from samesight.sides.pipeline import Seen
from samesight.sides.programs.base import Program
from samesight.sides.programs.saved_tensors import Call, Splice

# Of a tensor's size: what storing it in the program's own type changes.
_STORED = 0.01


class Run(NamedTuple):
    """Of a network, on an image."""

    planes: Array
    layout: str
    outputs: Outputs
    call: int = 0
    place: int = 0
    """Of the image among the call's inputs."""

    @property
    def placement(self) -> Placement:
        size = Size(*self.planes.shape[:0:-1])
        return Placement(size, size, size)


class Watched(NamedTuple):
    result: Result | None
    """None if the program failed."""
    runs: list[Run]


def watched(
    program: Program, image: Path, splices: Sequence[Splice] = (), expected: Sequence[int] = ()
) -> Watched:
    """expected: the shape for a tensor whose file states none."""
    seen, calls = program.watched(image, splices)
    return Watched(seen.result if isinstance(seen, Seen) else None, _runs(calls, expected))


def _runs(calls: Sequence[Call], expected: Sequence[int]) -> list[Run]:
    """Without a warm-up on a blank tensor."""
    runs = []
    for call in calls:
        images = ((place, image_in(values, expected)) for place, values in enumerate(call.inputs.values()))
        for place, (tensor, layout) in [(place, found) for place, found in images if found][:1]:
            planes = tensor if layout == "nchw" else np.moveaxis(tensor, 2, 0)
            runs += [Run(planes, layout, call.outputs, call.number, place)] if np.ptp(tensor) else []
    return runs


def shared_outputs(ours: Outputs, theirs: Mapping[str, Array]) -> Outputs:
    """Theirs under our names. An export may leave out those that only training needs."""
    if alike := paired_like(ours, theirs):
        return alike
    named = {
        name: np.full(values.shape, place, np.uint8) for place, (name, values) in enumerate(ours.items())
    }
    places, names = paired_like(dict(theirs), named) or {}, list(ours)
    pairs = ((names[found.flat[0]], theirs[name]) for name, found in places.items() if found.size)
    return {name: values.reshape(ours[name].shape) for name, values in pairs}


def outputs_error(ours: Outputs, theirs: Outputs) -> float:
    """Over their size. Infinite if they cannot be paired."""
    return max((apart(ours[x], values) for x, values in shared_outputs(ours, theirs).items()), default=np.inf)


def with_input(program: Program, image: Path, run: Run, planes: Array) -> tuple[Result | None, Run] | None:
    """What it gives if that run gets these. None unless they were seen to go in."""
    if planes.shape != run.planes.shape:
        return None
    values = planes if run.layout == "nchw" else np.moveaxis(planes, 0, 2)
    result, runs = watched(program, image, [Splice(run.call, "input", run.place, values)])
    again = next((each for each in runs if each.call == run.call), None)
    return (result, again) if again and _went_in(planes, run.planes, again.planes) else None


def with_outputs(program: Program, image: Path, run: Run, outputs: Outputs) -> Result | None:
    """What it gives if that run gives these. None unless they were seen to go in."""
    given, names = shared_outputs(run.outputs, outputs), list(run.outputs)
    if not given:
        return None
    splices = [Splice(run.call, "output", names.index(name), values) for name, values in given.items()]
    result, runs = watched(program, image, splices)
    again = next((each.outputs for each in runs if each.call == run.call), {})
    is_in = all(x in again and _went_in(given[x], run.outputs[x], again[x]) for x in given)
    return result if is_in else None


def _went_in(given: Array, before: Array, after: Array) -> bool:
    return apart(given, after) <= min(_STORED, apart(given, before) / 2)
