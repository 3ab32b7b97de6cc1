"""`shared_output_scale`: results of very different sizes, such as boxes and scores, in one quantised tensor."""

from collections.abc import Collection, Sequence

from samesight.core.findings import Cause
from samesight.diagnosis.causes.network.attempts import Outcome
from samesight.diagnosis.causes.network.editors import Extremes, Operator
from samesight.diagnosis.causes.network.rounding import Rounding

# The smaller part then has three bits less than a scale of its own would give it.
_LEAST_RATIO = 8
_MOST_LEFT = 0.6


def after_the_weights(operators: Sequence[Operator]) -> list[int]:
    """The places of the operators that lead to no layer with weights."""
    needed, found = set[str](), []
    for place, operator in reversed([*enumerate(operators)]):
        if operator.has_weights or needed.intersection(operator.outputs):
            needed.update(operator.inputs)
        else:
            found.append(place)
    return found[::-1]


def shared_output_scale(rounding: Rounding, extremes: Extremes) -> tuple[Cause, Collection[int]] | None:
    """With the operators that are to stay in float."""
    operators, trials = rounding.operators, rounding.trials
    tail = after_the_weights(operators)
    steps = {each.tensor: each for each in rounding.quantisers}

    def span(name: str) -> float:
        return extremes[name][1] - extremes[name][0] if name in extremes else 0.0

    def smallest(place: int) -> str:
        return min(operators[place].inputs, key=lambda name: span(name) or float("inf"))

    joins = [
        place
        for place in tail
        if operators[place].joins
        and operators[place].outputs[0] in steps
        and 0 < _LEAST_RATIO * span(smallest(place)) < span(operators[place].outputs[0])
    ]
    if not joins or not rounding.is_reproduced():
        return None
    chosen = _sharing(rounding, joins, tail)
    before = rounding.as_it_is
    outcome = trials.shown(rounding.attempt(chosen), before=before, most_left=_MOST_LEFT)
    if outcome:
        # The arithmetic that leads to such boxes is seldom fit for 8 bits either.
        whole = trials.shown(rounding.attempt(tail), before=before, most_left=_MOST_LEFT)
        if whole and (whole.complete > outcome.complete or whole.left < 0.8 * outcome.left):
            outcome, chosen = whole, tail
    elif not (outcome := _shown_alone(rounding, chosen)):
        return None
    join = operators[joins[-1]]
    shared, small, large = steps[join.outputs[0]], smallest(joins[-1]), max(join.inputs, key=span)
    text = (
        f"{join.name} ({join.kind}) puts values up to {max(map(abs, extremes[large])):.3g} and values up to "
        f"{max(map(abs, extremes[small])):.3g} into the tensor {shared.tensor}, which is quantised in steps of "
        f"{shared.step:.3g}. {rounding.simulation.how_to_leave_out([operators[place] for place in chosen])}"
    )
    details = {
        "node": join.name,
        "tensor": shared.tensor,
        "step": shared.step,
        "parts": {name: extremes[name] for name in join.inputs if name in extremes},
        "nodes": [operators[place].name for place in chosen],
    }
    return outcome.cause("shared_output_scale", text, details), chosen


def _shown_alone(rounding: Rounding, chosen: Collection[int]) -> Outcome | None:
    """Where other layers ruin the results too, undoing this gains nothing until they are in float."""
    trials, alone = rounding.trials, rounding.attempt(set(range(len(rounding.operators))).difference(chosen))
    outcome = trials.shown(rounding.in_float, before=alone)
    if outcome is None or trials.left(alone, trials.keys, rounding.as_it_is) < _MOST_LEFT:
        return None
    return outcome._replace(complete=False, given="With all other layers in float and that undone")


def _sharing(rounding: Rounding, joins: Sequence[int], tail: Sequence[int]) -> list[int]:
    """The joins, what follows them, and the operators before them that were given the same range."""
    operators = rounding.operators
    chosen = set(joins)
    for place in tail:
        if any(rounding.makers.get(name) in chosen for name in operators[place].inputs):
            chosen.add(place)
    owned = list(zip(rounding.quantisers, rounding.owners, strict=True))
    ranges = {own[1:] for own, owner in owned if owner in joins}
    return sorted(chosen | {owner for own, owner in owned if own[1:] in ranges and owner in tail})
