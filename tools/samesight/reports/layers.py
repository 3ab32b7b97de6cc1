"""Where a port starts to differ, in words and as data."""

from collections.abc import Iterator
from typing import Any

from samesight.layers.types import Layer, Measure, Trail

_MOST_PROBLEMS = 4


def lines(trail: Trail) -> Iterator[str]:
    if trail.piece and trail.first and trail.departure:
        last = trail.layers[trail.piece[-1]]
        what = _named(trail.first)
        if len(trail.piece) > 1:
            what = f"the {len(trail.piece)} layers from {what} to {_named(last)}"
        seen = trail.departure.detail or (
            f"is off by {trail.departure.error:.2%}, where rounding explains {trail.tolerance:.2%}"
        )
        yield f"It starts in the stage {trail.first.stage}, at {what}."
        yield f"  From the reference's input, that output {seen}."
        if trail.hidden:
            yield "  Layer by layer it does not show: exposing tensors undoes a fusion, or the error adds up."
    else:
        yield f"None of {len(trail.layers):,} layers departs by more than {trail.tolerance:.2%}, by itself or together."
    others = [(layer, found) for layer, found in trail.problems if layer is not trail.first]
    yield from (f"  {_named(layer)} {found.detail}." for layer, found in others[:_MOST_PROBLEMS])
    if len(others) > _MOST_PROBLEMS:
        yield f"  {len(others) - _MOST_PROBLEMS:,} more such layers are in the JSON report."
    yield from trail.notes


def document(trail: Trail) -> dict[str, Any]:
    first = trail.first and trail.departure and _row(trail.first, trail.departure)
    return {
        "image": trail.image,
        "first": first,
        "piece": list(trail.piece or ()),
        "hidden_by_exposure": trail.hidden,
        "tolerance": trail.tolerance,
        "runs": trail.runs,
        "layers": list(map(_row, trail.layers, trail.measures)),
    }


def _row(layer: Layer, found: Measure) -> dict[str, Any]:
    return {"name": layer.name, "kind": layer.kind, "stage": layer.stage, **found._asdict()}


def _named(layer: Layer) -> str:
    return f"{layer.name} ({layer.kind})"
