"""`operator_attribute`: an operator that the export has set up otherwise, such as a Resize that aligns its corners."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from samesight.core.findings import Cause
from samesight.diagnosis.causes.network.attempts import WORTH_CONFIRMING, Attempt
from samesight.diagnosis.causes.network.editors import Editor, Node
from samesight.diagnosis.causes.network.inside import Inside

_MOST_TRIED = 12
# A change is needless if the others leave less than this many times the distance without it.
_NEEDED = 1.3


class _Change(NamedTuple):
    """One attribute of some nodes that are alike."""

    kind: str
    attribute: str
    own: Any
    wanted: Any
    places: tuple[int, ...]


def operator_attributes(inside: Inside) -> list[Cause]:
    port, trials = inside.port, inside.trials
    if port is None or inside.is_one_graph:
        return []
    attempts: dict[tuple[_Change, ...], Attempt] = {}

    def attempt(changes: Sequence[_Change]) -> Attempt:
        settings: dict[int, dict[str, Any]] = {}
        for change in changes:
            for place in change.places:
                settings.setdefault(place, {})[change.attribute] = change.wanted
        return attempts.setdefault(tuple(changes), Attempt(trials.port, partial(port.write, settings)))

    def left(changes: Sequence[_Change]) -> float:
        return trials.left(attempt(changes), trials.worst) if changes else 1.0

    guesses = list(dict.fromkeys(map(tuple, _guesses(port, inside.reference))))[:_MOST_TRIED]
    promising = [each for each in guesses if trials.left(attempt(each), trials.worst[:1]) < WORTH_CONFIRMING]
    if not promising:
        return []
    chosen = list(min(promising, key=left))
    for other in sorted(promising, key=left):
        taken = {place for change in chosen for place in change.places}
        if taken.isdisjoint(other[0].places) and _NEEDED * left([*chosen, *other]) < left(chosen):
            chosen += other
    for change in chosen[:_MOST_TRIED]:
        rest = [other for other in chosen if other is not change]
        chosen = rest if left(rest) <= _NEEDED * left(chosen) + 1e-3 else chosen
    outcome = trials.shown(attempt(chosen)) if chosen else None
    return [outcome.cause("operator_attribute", *_described(port, chosen))] if outcome else []


def _guesses(port: Editor, reference: Editor | None) -> Iterator[list[_Change]]:
    """All differences from the reference, then each. Then other conventions, for nodes that it has nothing like."""
    theirs = reference.nodes if reference and type(reference) is type(port) else ()
    wanted = _counterparts(port.nodes, theirs)
    differences = _grouped(port.nodes, wanted)
    differences.sort(key=lambda changes: changes[0].kind not in port.conventions)
    if differences:
        yield [change for changes in differences for change in changes]
    yield from (changes for changes in differences if changes[0].kind in port.conventions)
    for kind, ways in port.conventions.items():
        unpaired = [
            place for place, node in enumerate(port.nodes) if node.kind == kind and place not in wanted
        ]
        for way in ways:
            # A linear Resize is seldom meant to be a nearest one.
            alike = [
                at for at in unpaired if way.get("mode") in (None, port.nodes[at].attributes.get("mode"))
            ]
            yield from _grouped(port.nodes, dict.fromkeys(alike, way))
    yield from differences


def _counterparts(own: Sequence[Node], theirs: Sequence[Node]) -> dict[int, Mapping[str, Any]]:
    """The reference's attributes for each node: by its name, by its place among its kind, or those that all share."""
    found: dict[int, Mapping[str, Any]] = {}
    for kind in dict.fromkeys(node.kind for node in own):
        places = [place for place, node in enumerate(own) if node.kind == kind]
        others = [node for node in theirs if node.kind == kind]
        by_name = {node.name: node for node in others}
        if len(by_name) == len(others) and by_name.keys() == {own[place].name for place in places}:
            found |= {place: by_name[own[place].name].attributes for place in places}
        elif len(others) == len(places):
            pairs = list(zip(places, others, strict=True))
            # Two exporters may order the same nodes otherwise, so only attributes that are not just permuted count.
            keys = [
                key
                for key in others[0].attributes
                if sorted(repr(own[place].attributes.get(key)) for place in places)
                != sorted(repr(node.attributes.get(key)) for node in others)
            ]
            found |= {
                at: {key: node.attributes[key] for key in keys if key in node.attributes}
                for at, node in pairs
            }
        elif others:
            shared = others[0].attributes.items()
            common = {key: x for key, x in shared if all(node.attributes.get(key) == x for node in others)}
            found |= dict.fromkeys(places, common)
    return found


def _grouped(nodes: Sequence[Node], wanted: Mapping[int, Mapping[str, Any]]) -> list[list[_Change]]:
    """Nodes that differ in the same way are changed together."""
    groups: dict[tuple[Any, ...], list[int]] = {}
    for place, attributes in wanted.items():
        kind, own = nodes[place][1:]
        if differing := [(key, own[key], x) for key, x in attributes.items() if key in own and own[key] != x]:
            groups.setdefault((kind, *differing), []).append(place)
    return [[_Change(key[0], *each, tuple(places)) for each in key[1:]] for key, places in groups.items()]  # type: ignore[call-arg]


def _described(port: Editor, changes: Sequence[_Change]) -> tuple[str, dict[str, Any]]:
    sentences = []
    for places in dict.fromkeys(change.places for change in changes):
        own = [change for change in changes if change.places == places]
        node = port.nodes[places[0]]
        subject = f"{node.name} ({node.kind}) " + (
            f"and {len(places) - 1} more have" if places[1:] else "has"
        )
        values = ", and ".join(
            f"{each.attribute}={_spelled(each.own)} where the reference needs {_spelled(each.wanted)}"
            for each in own
        )
        advice = port.how_to_set(node.kind, {each.attribute: each.wanted for each in own})
        sentences.append(f"{subject} {values}. {advice}")
    listed = [
        {
            "operator": each.kind,
            "attribute": each.attribute,
            "port": each.own,
            "reference": each.wanted,
            "nodes": [port.nodes[place].name for place in each.places],
        }
        for each in changes
    ]
    nodes = list(dict.fromkeys(port.nodes[place].name for each in changes for place in each.places))
    return " ".join(sentences), {"node": nodes[0], "nodes": nodes, "attributes": listed}


def _spelled(value: Any) -> str:
    return (
        f"{value:.6g}"
        if isinstance(value, float)
        else str(list(value) if isinstance(value, tuple) else value)
    )
