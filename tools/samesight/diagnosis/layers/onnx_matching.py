"""The layers of two ONNX graphs that can be compared, and the parts between them that cannot be told apart."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from samesight.base.arrays import Array
from samesight.core.trail import Layer
from samesight.core.words import count_of
from samesight.diagnosis.layers.networks import OTHER_INPUTS, Match
from samesight.diagnosis.layers.onnx_evidence import FOLDED_INTO_A_RANGE, Partners
from samesight.diagnosis.layers.onnx_index import Index
from samesight.diagnosis.layers.onnx_network import OnnxNetwork
from samesight.diagnosis.layers.stages import stages_of

_MOST_LISTED = 5
_OTHER_SHAPES = "The difference starts at the input, which is {} for the reference and {} for the port."
Staging = Callable[[Sequence[tuple[str, str]]], list[str]]
"""Each node's stage, from its operator and the name of its weights."""


def matches_of(
    networks: tuple[OnnxNetwork, OnnxNetwork],
    inputs: tuple[Mapping[str, Array], Mapping[str, Array]],
    staging: Staging | None,
    threads: int,
) -> list[Match]:
    """In the reference's order."""
    first, second = map(Index, networks)
    partners, nodes = Partners(first, second, inputs, threads), networks[0].nodes
    weights = [getattr(first.weights_of(node), "name", "") for node in nodes]
    described = [(node.op_type, name) for node, name in zip(nodes, weights, strict=True)]
    stages = staging(described) if staging else stages_of(list(map(_module_of, nodes, weights)))
    (image, pixels), (_, their_pixels) = (next(iter(own.items())) for own in inputs)
    # Inputs in two layouts may hold the same picture, which the tensors after them then show.
    is_fed_otherwise = pixels.shape == their_pixels.shape and not np.array_equal(pixels, their_pixels)
    taken, matches = set(partners.of.values()), []
    for name in (name for name in first.tensors if partners.of.get(name) in second.tensors):
        partner, limits = second.rounded(partners.of[name])
        (mine, read), (theirs, their_read) = (
            first.region(name, partners.of),
            second.region(partners.of[name], taken),
        )
        # An operator whose output the other side has too is sound.
        mine, theirs = (
            [each for each in own if each not in equal or each == own[-1]]
            for own, equal in zip((mine, theirs), partners.equal, strict=True)
        )
        if limits and mine[1:] and first.maker(name).op_type in FOLDED_INTO_A_RANGE:
            mine.pop()
        place = first.places[mine[-1]]
        title = weights[place].removesuffix(".weight") if "." in weights[place] else nodes[place].name or name
        layer = Layer(title, nodes[place].op_type, stages[place], limits)
        if image in read and is_fed_otherwise:
            layer = layer._replace(stage="preprocessing", unpaired=OTHER_INPUTS)
        elif image in read and pixels.shape != their_pixels.shape:
            layer = layer._replace(
                stage="preprocessing", unpaired=_OTHER_SHAPES.format(pixels.shape, their_pixels.shape)
            )
        elif mine[1:] or theirs[1:] or set(map(partners.of.get, read)) != their_read:
            layer = layer._replace(unpaired=_between(_listed(first, mine), _listed(second, theirs)))
        matches.append(Match(name, partner, layer))
    return matches


def _between(mine: str, theirs: str) -> str:
    return f"The difference starts where the reference has {mine}, and the port {theirs}. These cannot be paired."


def _listed(side: Index, tensors: Sequence[str]) -> str:
    nodes = list({side.places[name]: side.maker(name) for name in tensors}.values())
    named = [f"{node.name or node.output[0]} ({node.op_type})" for node in nodes]
    if len(named) == 1:
        return named[0]
    kinds = (
        ", ".join(node.op_type for node in nodes)
        if len(nodes) <= _MOST_LISTED
        else count_of(len(nodes), "operator")
    )
    return f"{kinds}, from {nodes[0].name or tensors[0]} to {nodes[-1].name or tensors[-1]}"


def _module_of(node: Any, weights: str) -> str:
    """torch's exporter lists the modules around a node, TorchScript's puts them in its name, and others in weights'."""
    for entry in node.metadata_props:
        if entry.key == "pkg.torch.onnx.name_scopes":
            # The last is the operator itself.
            return "".join(re.findall(r"'([^']*)'", entry.value)[-2:-1])
    path = node.name if node.name.startswith("/") else weights
    return str(path.replace("/", ".").rpartition(".")[0])
