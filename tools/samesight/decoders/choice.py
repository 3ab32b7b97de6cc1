"""Finding the decoder that a model's outputs need."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache

import numpy as np

from samesight.base import registry
from samesight.base.errors import SamesightError, explained
from samesight.core.results import ImageInfo, Result
from samesight.core.task import task_of
from samesight.decoders.base import Decoder, Outputs
from samesight.decoders.user import user_decoder
from samesight.inputs.geometry import Placement
from samesight.inputs.settings import Settings
from samesight.inputs.user_function import UserFunction

TENSORS = "tensors"


def decoder_of(name: str) -> Decoder:
    return user_decoder(name) if isinstance(name, UserFunction) else _registered(name)


@cache
def _registered(name: str) -> Decoder:
    decoder: Decoder = registry.load("decoders", name)
    return decoder


def _names() -> list[str]:
    """Those of plug-ins come first. Those after "tensors" are a backend's, and take a framework to import."""
    own = registry.own_names("decoders")
    return [*(name for name in registry.entries("decoders") if name not in own), *own[: own.index(TENSORS)]]


def choose(outputs: Outputs, placement: Placement, settings: Settings, preferred: str | None = None) -> str:
    """The first decoder that recognises one image's outputs and makes something plausible of them.

    preferred: the original's, for a port. That holds while it fits, however wrong the values are, unless
    they are plainly those of another head of its family.
    """
    if not (preferred and decoder_of(preferred).fits(outputs)):
        return next(_readers(_names(), outputs, placement, settings), TENSORS)
    family = decoder_of(preferred).family
    kin = [name for name in _names() if family and decoder_of(name).family == family]
    if not kin or _recognises(preferred, outputs, placement, settings):
        return preferred
    return next(_readers(kin, outputs, placement, settings), preferred)


def is_forced(name: str, outputs: Outputs, placement: Placement, settings: Settings) -> bool:
    """Whether `choose` would take another head of its family, were these a port's outputs."""
    return decoder_of(name).fits(outputs) and choose(outputs, placement, settings, name) != name


def _recognises(name: str, outputs: Outputs, placement: Placement, settings: Settings) -> bool:
    test = decoder_of(name).recognises
    with np.errstate(all="ignore"):
        return bool(test and test(outputs, placement, settings))


def _readers(names: list[str], outputs: Outputs, placement: Placement, settings: Settings) -> Iterator[str]:
    for name in names:
        if _recognises(name, outputs, placement, settings) and not implausible(
            decode(name, outputs, placement, settings), placement
        ):
            yield name


def implausible(result: Result, placement: Placement) -> str:
    return task_of(result.kind).implausible(result, ImageInfo(*placement.image))


def likely(outputs: Outputs, placement: Placement, settings: Settings) -> list[str]:
    """The decoders that make something plausible of one output, or that need most of several."""
    names = sorted(outputs, key=lambda name: outputs[name].size)
    halves = [
        {key: outputs[key] for key in half} for half in (names[: len(names) // 2], names[len(names) // 2 :])
    ]

    def is_likely(name: str) -> bool:
        fits = decoder_of(name).fits
        if len(outputs) > 1:
            return fits(outputs) and not any(map(fits, halves))
        with suppress(SamesightError), explained(name):
            return not implausible(decode(name, outputs, placement, settings), placement)
        return False

    return list(filter(is_likely, _names()))


def decode(name: str, outputs: Outputs, placement: Placement, settings: Settings) -> Result:
    return read(name, outputs, placement, settings)[0]


def read(name: str, outputs: Outputs, placement: Placement, settings: Settings) -> tuple[Result, Outputs]:
    """The result, and the outputs that are compared beside it."""
    decoder = decoder_of(name)
    if not decoder.fits(outputs):
        raise SamesightError(
            f"the model gives {shapes_of(outputs)}, which the {name} decoder cannot read. Try another --decoder."
        )
    with np.errstate(invalid="ignore", over="ignore"):
        outputs = decoder.arranged(outputs, placement, settings) if decoder.arranged else outputs
        return decoder.decode(outputs, placement, settings), raw(name, outputs)


def raw(name: str, outputs: Outputs) -> Outputs:
    return decoder_of(name).raw(outputs)


def shapes_of(outputs: Outputs) -> str:
    return ", ".join(f"{name} {list(values.shape)}" for name, values in outputs.items()) or "no tensor"
