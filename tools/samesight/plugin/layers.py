"""For a graph of a backend's own kind: showing its layers to `explain`, and mixing precisions for `repair`."""

from typing import TYPE_CHECKING

from samesight.base.lazy import on_first_use

__all__ = [
    "LOW_PRECISIONS",
    "OTHER_INPUTS",
    "PRECISIONS",
    "Editor",
    "Extremes",
    "Key",
    "Layer",
    "Match",
    "NetworkPair",
    "Node",
    "Operator",
    "Plan",
    "Quantiser",
    "Sensitivity",
    "SensitivitySums",
    "Sides",
    "Simulation",
    "Step",
    "Subgraph",
    "Unround",
    "for_errors",
    "known_precision",
    "stages_of",
]

if TYPE_CHECKING:
    from samesight.core.plan import LOW_PRECISIONS, Plan, Sensitivity
    from samesight.core.sensitivity import SensitivitySums, for_errors
    from samesight.core.trail import Layer
    from samesight.diagnosis.causes.network.editors import (
        Editor,
        Extremes,
        Node,
        Operator,
        Quantiser,
        Simulation,
        Unround,
    )
    from samesight.diagnosis.layers.networks import OTHER_INPUTS, Key, Match, NetworkPair, Step, Subgraph
    from samesight.diagnosis.layers.pairing import Sides
    from samesight.diagnosis.layers.stages import stages_of
    from samesight.runners.base import PRECISIONS
    from samesight.runners.choice import known_precision
else:
    __getattr__ = on_first_use(__name__, __file__)
