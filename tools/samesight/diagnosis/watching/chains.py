"""Two runs on one image, followed from network to network. The fault is where their tensors first part."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from samesight.base.arrays import Array
from samesight.base.errors import SamesightError, explained
from samesight.core.fixes import Gauge
from samesight.core.ids import ImageId
from samesight.core.task import apart
from samesight.decoders import choice
from samesight.decoders.base import Outputs
from samesight.diagnosis.causes.collapse import NOTICEABLE
from samesight.diagnosis.causes.reruns import distance
from samesight.diagnosis.watching.model_files import is_runnable, model_files, running
from samesight.diagnosis.watching.recovery import ROUNDED
from samesight.diagnosis.watching.registration import linear_misfit
from samesight.diagnosis.watching.sightings import Sighting, images_in
from samesight.diagnosis.watching.stages import paired_like
from samesight.inputs.geometry import Placement
from samesight.inputs.settings import Settings, Size
from samesight.models.loading import load_model
from samesight.sides.pipeline import Seen
from samesight.sides.programs.base import Program
from samesight.sides.programs.saved_tensors import Call

# Outputs are alike if they make no more of the results' gap than the first, and the fault if they make the second.
_SOUND, _FAULTY = 0.2, 0.5
# Of a tensor's size, what another runtime changes.
_RUNTIME = 0.02
# Of an input's variance: more than any filter leaves, once the colours are allowed for.
_OTHER_PICTURE = 0.1
_LEAST_IMAGES = 2


class _Run(NamedTuple):
    """Of a network, on an image."""

    planes: Array
    layout: str
    outputs: Outputs

    @property
    def placement(self) -> Placement:
        size = Size(*self.planes.shape[:0:-1])
        return Placement(size, size, size)


def _runs(calls: Sequence[Call]) -> list[_Run]:
    """Without a warm-up on a blank tensor."""
    return [
        _Run(tensor if layout == "nchw" else np.moveaxis(tensor, 2, 0), layout, outputs)
        for call in calls
        for tensor, layout, outputs in list(images_in([call]))[:1]
        if np.ptp(tensor)
    ]


def departing_part(
    sides: tuple[Program, Program], paths: Mapping[ImageId, Path], gaps: Mapping[ImageId, float]
) -> dict[str, str]:
    """With its evidence, if the images that show one agree on it. gaps: between the two programs' results."""
    found = []
    for key, path in paths.items():
        ours, theirs = (_runs(side.watched(path)[1]) for side in sides)
        found += [own] if (own := _first_departure(ours, theirs, gaps[key], sides)) else []
    return dict(found[:1]) if len(found) >= _LEAST_IMAGES and len(dict(found)) == 1 else {}


def _first_departure(
    ours: Sequence[_Run], theirs: Sequence[_Run], gap: float, sides: tuple[Program, Program]
) -> tuple[str, str] | None:
    for place, (own, other) in enumerate(zip(ours, theirs, strict=False)):
        where = "its network" if len(theirs) == 1 else f"its run {place + 1} of a network"
        before = "The runs before it agree. " * bool(place)
        between = _outputs_gap(own, other)
        if between <= _SOUND * gap and _error(own.outputs, other.outputs) <= _RUNTIME:
            continue
        if not _FAULTY * gap <= between < np.inf:
            return None
        if _have_one_input(own, other):
            return "network", f"{before}From the same input tensor, {where} gives other outputs."
        if _show_other_pictures(own, other) or _takes_our_input(own, other, between, sides):
            return "input", f"{before}The tensor that it makes for {where} is not the reference's."
        return None
    if ours and len(ours) == len(theirs):
        return "output", "Each run of a network gives the reference's outputs. The results are others."
    return None


def _error(ours: Outputs, theirs: Outputs) -> float:
    alike = paired_like(ours, theirs)
    return max(apart(ours[name], alike[name]) for name in ours) if alike else np.inf


def _outputs_gap(own: _Run, other: _Run) -> float:
    """Between what they decode to, since a tensor's size lies in its boxes and its meaning in a few scores."""
    if not (alike := paired_like(own.outputs, other.outputs)):
        return np.inf
    placement = own.placement
    settings = Settings(size=placement.input, layout=own.layout)
    with suppress(SamesightError), explained("cannot read the outputs"):
        name = choice.choose(own.outputs, placement, settings)
        return distance(*(choice.decode(name, each, placement, settings) for each in (own.outputs, alike)))
    return np.inf


def _have_one_input(own: _Run, other: _Run) -> bool:
    first, second = own.planes, other.planes
    return first.shape == second.shape and bool(
        np.sqrt(np.mean((first - second) ** 2)) <= ROUNDED * np.ptp(first) / 255
    )


def _show_other_pictures(own: _Run, other: _Run) -> bool:
    """A converter can build other colours into a port, but no other picture."""
    if own.planes.shape != other.planes.shape:
        return False
    first, second = (each.planes.reshape(len(each.planes), -1).T.astype(float) for each in (own, other))
    return bool(linear_misfit(first, second).var() > _OTHER_PICTURE * second.var(axis=0).mean())


def _takes_our_input(own: _Run, other: _Run, gap: float, sides: tuple[Program, Program]) -> bool:
    """Whether the second program's network would give the first's outputs, were it given the first's input."""
    ours, theirs = map(model_files, sides)
    return (
        bool(ours and ours.keys() == theirs.keys()) or _gap_on_our_input(own, other, sides[1]) <= _SOUND * gap
    )


def _gap_on_our_input(own: _Run, other: _Run, program: Program) -> float:
    """Infinite unless it names a file that gives its outputs from its own tensor."""
    for path in filter(is_runnable, model_files(program).values()):
        with suppress(SamesightError):
            model = load_model(path, None, None, {"size": str(other.placement.input)})
            with running(model, 1) as port:
                axes = (0, 1, 2) if model.settings.layout == "nchw" else (1, 2, 0)
                batches = (np.ascontiguousarray(each.planes.transpose(axes))[None] for each in (other, own))
                again, mended = (port.outputs_for(batch, other.placement)[0] for batch in batches)
            if _error(other.outputs, again) <= _RUNTIME:
                return _outputs_gap(own, own._replace(outputs=mended))
    return np.inf


def left_without_its_input(
    ours: Sequence[Sighting], theirs: Sequence[Sighting], gaps: Mapping[ImageId, float], port: Program
) -> tuple[float, float] | None:
    """The gap between the networks, before and after the port's gets our tensors. None unless those made it."""
    runs = [[_Run(x.planes(), x.layout, x.outputs) for x in pair] for pair in zip(ours, theirs, strict=True)]
    before = float(np.mean([_outputs_gap(own, other) for own, other in runs]))
    if not _FAULTY * np.mean([gaps[each.key] for each in ours]) <= before < np.inf:
        return None
    after = float(np.mean([_gap_on_our_input(own, other, port) for own, other in runs]))
    return (before, after) if after <= _SOUND * before else None


def unsteady_part(program: Program, paths: Mapping[ImageId, Path], gauge: Gauge) -> dict[str, str]:
    """The first that changes when it gets an image again, after another."""
    keys = list(paths)
    first, second = ({key: program.watched(paths[key]) for key in order} for order in (keys, keys[::-1]))
    found = []
    for key in keys:
        (seen, calls), (again, later) = first[key], second[key]
        if not (isinstance(seen, Seen) and isinstance(again, Seen)):
            continue
        if gauge.gap((seen.result, again.result)) > NOTICEABLE and (
            own := _changed(_runs(calls), _runs(later))
        ):
            found.append(own)
    return dict(found[:1]) if len(dict(found)) == 1 else {}


def _changed(first: Sequence[_Run], second: Sequence[_Run]) -> tuple[str, str] | None:
    for own, other in zip(first, second, strict=False):
        if not np.array_equal(own.planes, other.planes):
            return "input", "It makes another input tensor of one image each time."
        if not (alike := paired_like(own.outputs, other.outputs)):
            return None
        if not all(np.allclose(own.outputs[name], alike[name], 1e-3, 1e-5) for name in alike):
            return "network", "One input tensor gives other outputs each time."
    return ("output", "The same outputs give other results each time.") if first and second else None
