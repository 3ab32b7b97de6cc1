"""Two runs on one image, followed from network to network. The fault is where their tensors first part.

Where the reference can be given the port's tensors, its own code shows what they do to the results.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np

from samesight.base.errors import SamesightError, explained
from samesight.core.fixes import Gauge
from samesight.core.ids import ImageId
from samesight.core.results import Result
from samesight.decoders import choice
from samesight.diagnosis.causes.collapse import NOTICEABLE
from samesight.diagnosis.causes.reruns import distance
from samesight.diagnosis.watching.model_files import is_runnable, model_files, running
from samesight.diagnosis.watching.recovery import ROUNDED
from samesight.diagnosis.watching.registration import unshared
from samesight.diagnosis.watching.runs import (
    Run,
    Watched,
    outputs_error,
    shared_outputs,
    watched,
    with_input,
    with_outputs,
)
from samesight.diagnosis.watching.sightings import Sighting
from samesight.diagnosis.watching.stages import paired_like
from samesight.inputs.settings import Settings
from samesight.models.loading import load_model
from samesight.sides.programs.base import Program

# Outputs are alike if they make no more of the results' gap than the first, and the fault if they make the second.
_SOUND, _FAULTY = 0.2, 0.5
# Of a tensor's size, what another runtime changes.
_RUNTIME = 0.02
# Of an input's variance: more than any filter leaves, once the colours are allowed for.
_OTHER_PICTURE = 0.1
_LEAST_IMAGES = 2
_Part = tuple[str, str]


def departing_part(
    reference: Program,
    port: Program | Callable[[ImageId], Watched],
    paths: Mapping[ImageId, Path],
    gauge: Gauge,
) -> dict[str, str]:
    """With its evidence, if the images that show one agree on it. port: or what a model does with an image."""
    found = []
    for key, path in paths.items():
        ours = watched(reference, path)
        if not ours.runs:
            return {}
        last = ours.runs[-1].planes.shape
        shape = last if ours.runs[-1].layout == "nchw" else (*last[1:], last[0])
        theirs = watched(port, path, expected=shape) if isinstance(port, Program) else port(key)
        if ours.result is not None and theirs.result is not None:
            sides = reference, port if isinstance(port, Program) else None
            own = _Chain(sides, path, (ours.result, theirs.result), gauge).departure(ours.runs, theirs.runs)
            found += [own] if own else []
    return dict(found[:1]) if len(found) >= _LEAST_IMAGES and len(dict(found)) == 1 else {}


def _paired(ours: Sequence[Run], theirs: Sequence[Run]) -> Iterator[tuple[int, int]]:
    """In their order, the runs of what may be one network."""
    start = 0
    for place, other in enumerate(theirs):
        waiting = range(start, len(ours))
        alike = [x for x in waiting if shared_outputs(ours[x].outputs, other.outputs)]
        alike = alike or [x for x in waiting if ours[x].planes.shape == other.planes.shape]
        if alike:
            start = alike[0] + 1
            yield alike[0], place


class _Chain:
    def __init__(
        self, sides: tuple[Program, Program | None], image: Path, results: tuple[Result, Result], gauge: Gauge
    ) -> None:
        (self._reference, self._port), self._image, self._gauge = sides, image, gauge
        self._ours, self._theirs = results
        self._gap = gauge.gap(results)

    def departure(self, ours: Sequence[Run], theirs: Sequence[Run]) -> _Part | None:
        if self._gap <= NOTICEABLE:
            return None
        pairs = list(_paired(ours, theirs))
        for count, places in enumerate(pairs):
            own, other = ours[places[0]], theirs[places[1]]
            if (part := self._part_at(own, other)) == "output":
                continue
            where = "its network" if len(theirs) == 1 else f"its run {places[1] + 1} of a network"
            is_in_step = places == (count, count)
            before = "The runs before it agree. " * (count > 0 and is_in_step)
            if part == "network":
                return part, f"{before}From the same input tensor, {where} gives other outputs."
            after = " Before that, the two do not run the same networks." * (not is_in_step)
            evidence = f"{before}The tensor that it makes for {where} is not the reference's.{after}"
            return (part, evidence) if part else None
        if pairs and len(pairs) == len(ours) == len(theirs):
            return "output", "Each run of a network gives the reference's outputs. The results are others."
        return None

    def _part_at(self, own: Run, other: Run) -> str | None:
        """It is "output" if the fault comes after this run."""
        error = outputs_error(own.outputs, other.outputs)
        given = with_outputs(self._reference, self._image, own, other.outputs) if error else self._ours
        between = _outputs_gap(own, other) if given is None else self._between(self._ours, given)
        if between <= _SOUND * self._gap and (given is not None or error <= _RUNTIME):
            return "output"
        if between < _FAULTY * self._gap:
            return None
        # Outputs of one shape may hold other things, such as logits, which only their own code can read.
        is_read_alike = between < np.inf and (
            given is None or self._between(given, self._theirs) <= _FAULTY * self._gap
        )
        if _have_one_input(own, other):
            return "network" if is_read_alike else None
        if _show_other_pictures(own, other):
            return "input"
        if fed := with_input(self._reference, self._image, own, other.planes):
            result, again = fed
            is_one_network = outputs_error(again.outputs, other.outputs) <= _SOUND * error < np.inf
            if is_one_network or self._between(result, self._theirs) <= _SOUND * self._gap:
                return "input"
            if is_read_alike and self._between(self._ours, result) <= _SOUND * between:
                return "network"
        return "input" if between < np.inf and self._takes_our_input(own, other) else None

    def _between(self, first: Result | None, second: Result | None) -> float:
        return np.inf if first is None or second is None else self._gauge.gap((first, second))

    def _takes_our_input(self, own: Run, other: Run) -> bool:
        """Whether the port's network would give the reference's outputs, were it given the reference's input."""
        if self._port is None:
            return False
        ours, theirs = model_files(self._reference), model_files(self._port)
        if ours and ours.keys() == theirs.keys():
            return True
        return _gap_on_our_input(own, other, self._port) <= _SOUND * _outputs_gap(own, other) < np.inf


def _outputs_gap(own: Run, other: Run) -> float:
    """Between what they decode to, since a tensor's size lies in its boxes and its meaning in a few scores."""
    if not (alike := shared_outputs(own.outputs, other.outputs)):
        return np.inf
    ours, placement = {name: own.outputs[name] for name in alike}, own.placement
    settings = Settings(size=placement.input, layout=own.layout)
    with suppress(SamesightError), explained("cannot read the outputs"):
        name = choice.choose(ours, placement, settings)
        return distance(*(choice.decode(name, each, placement, settings) for each in (ours, alike)))
    return np.inf


def _have_one_input(own: Run, other: Run) -> bool:
    first, second = own.planes, other.planes
    return first.shape == second.shape and bool(
        np.sqrt(np.mean((first - second) ** 2)) <= ROUNDED * np.ptp(first) / 255
    )


def _show_other_pictures(own: Run, other: Run) -> bool:
    """A converter can build other colours into a port, but no other picture."""
    return own.planes.shape == other.planes.shape and unshared(own.planes, other.planes) > _OTHER_PICTURE


def _gap_on_our_input(own: Run, other: Run, program: Program) -> float:
    """Infinite unless it names a file that gives its outputs from its own tensor."""
    for path in filter(is_runnable, model_files(program).values()):
        with suppress(SamesightError):
            model = load_model(path, None, None, {"size": str(other.placement.input)})
            with running(model, 1) as port:
                axes = (0, 1, 2) if model.settings.layout == "nchw" else (1, 2, 0)
                batches = (np.ascontiguousarray(each.planes.transpose(axes))[None] for each in (other, own))
                again, mended = (port.outputs_for(batch, other.placement)[0] for batch in batches)
            if outputs_error(other.outputs, again) <= _RUNTIME:
                return _outputs_gap(own, own._replace(outputs=mended))
    return np.inf


def left_without_its_input(
    ours: Sequence[Sighting], theirs: Sequence[Sighting], gaps: Mapping[ImageId, float], port: Program
) -> tuple[float, float] | None:
    """The gap between the networks, before and after the port's gets our tensors. None unless those made it."""
    runs = [[Run(x.planes(), x.layout, x.outputs) for x in pair] for pair in zip(ours, theirs, strict=True)]
    before = float(np.mean([_outputs_gap(own, other) for own, other in runs]))
    if not _FAULTY * np.mean([gaps[each.key] for each in ours]) <= before < np.inf:
        return None
    after = float(np.mean([_gap_on_our_input(own, other, port) for own, other in runs]))
    return (before, after) if after <= _SOUND * before else None


def unsteady_part(program: Program, paths: Mapping[ImageId, Path], gauge: Gauge) -> dict[str, str]:
    """The first that changes when it gets an image again, after another."""
    keys = list(paths)
    first, second = ({key: watched(program, paths[key]) for key in order} for order in (keys, keys[::-1]))
    found = []
    for key in keys:
        (result, runs), (again, later) = first[key], second[key]
        if result is not None and again is not None and gauge.gap((result, again)) > NOTICEABLE:
            found += [own] if (own := _changed(runs, later)) else []
    return dict(found[:1]) if len(dict(found)) == 1 else {}


def _changed(first: Sequence[Run], second: Sequence[Run]) -> _Part | None:
    for own, other in zip(first, second, strict=False):
        if not np.array_equal(own.planes, other.planes):
            return "input", "It makes another input tensor of one image each time."
        if not (alike := paired_like(own.outputs, other.outputs)):
            return None
        if not all(np.allclose(own.outputs[name], alike[name], 1e-3, 1e-5) for name in alike):
            return "network", "One input tensor gives other outputs each time."
    return ("output", "The same outputs give other results each time.") if first and second else None
