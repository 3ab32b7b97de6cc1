"""Finding the decoder that a model's outputs need."""

from functools import cache

import numpy as np

from samesight.base import registry
from samesight.base.errors import SamesightError
from samesight.core.results import Result
from samesight.decoders.base import Decoder, Outputs
from samesight.inputs.geometry import Placement
from samesight.inputs.settings import Settings


@cache
def _decoder(name: str) -> Decoder:
    decoder: Decoder = registry.load("decoders", name)
    return decoder


def choose(outputs: Outputs, placement: Placement, settings: Settings, preferred: str | None = None) -> str:
    """The preferred decoder if it fits, or else the first that recognises the outputs. Those of plug-ins come first."""
    own = registry.own_names("decoders")
    # The rest are a backend's, and take a framework to import.
    names = [
        *(name for name in registry.entries("decoders") if name not in own),
        *own[: own.index("tensors") + 1],
    ]
    recognised = [
        name for name in names if (test := _decoder(name).recognises) and test(outputs, placement, settings)
    ]
    if preferred:
        family = _decoder(preferred).family
        kin = [name for name in recognised if family and _decoder(name).family == family]
        if kin or _decoder(preferred).fits(outputs):
            return [*kin, preferred][0]
    return recognised[0]


def decode(name: str, outputs: Outputs, placement: Placement, settings: Settings) -> Result:
    if not _decoder(name).fits(outputs):
        raise SamesightError(
            f"the model gives {shapes_of(outputs)}, which the {name} decoder cannot read. Try another --decoder."
        )
    with np.errstate(invalid="ignore", over="ignore"):
        return _decoder(name).decode(outputs, placement, settings)


def shapes_of(outputs: Outputs) -> str:
    return ", ".join(f"{name} {list(values.shape)}" for name, values in outputs.items()) or "no tensor"


def raw(name: str, outputs: Outputs) -> Outputs:
    return _decoder(name).raw(outputs)
