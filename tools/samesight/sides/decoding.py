"""Choosing a side's decoder by what it makes of some images, and saying what was assumed."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from PIL import Image

from samesight.base.errors import SamesightError, explained
from samesight.core import raw_outputs
from samesight.core.results import Result
from samesight.core.task import task_of
from samesight.core.tolerances import DEFAULT_MIN_SCORE
from samesight.core.words import count_of
from samesight.decoders import choice
from samesight.decoders.base import Outputs, in_any_order
from samesight.inputs.conventions import MAKERS, SCALING, USUAL, Convention
from samesight.inputs.geometry import Placement
from samesight.inputs.settings import Settings, as_flags, parse_settings
from samesight.inputs.user_function import names_code
from samesight.models.types import Model

_log = logging.getLogger("samesight")
Probe = Callable[[Image.Image, Settings], tuple[Outputs, Placement]]
"""Runs one image."""
_ENOUGH_VOTES, _MOST_NAMED, _TRIED_ON = 2, 3, 4
# A convention is kept over a later one that does no better than this.
_AS_GOOD = 0.9
_TILES, _TILE = 40, 8
_NEUTRAL = {"mean": 0, "std": 1}
_OF_PIXELS = ("channels", "scale", "mean", "std")


class _Sample(NamedTuple):
    image: Image.Image
    outputs: Outputs
    placement: Placement


class Decoding:
    def __init__(self, model: Model) -> None:
        self._model = model
        self.decoder = None if model.settings.decoder == "auto" else model.settings.decoder
        self.preferred: str | None = None
        """The original's, if this is a port."""
        self._is_guessed = False
        self._notes: list[str] = []

    def settle(self, images: Iterable[Image.Image], probe: Probe) -> None:
        """images: a few from all over the set, of which it takes no more than it needs."""
        model = self._model
        if self.preferred == choice.TENSORS and "decoder" not in model.named:
            self._use(choice.TENSORS)
        may_be_blind = not (self.preferred or model.settings.preprocess or model.stated.keys() & SCALING)
        if self.decoder and not may_be_blind:
            return
        samples: list[_Sample] = []
        votes, sighted = Counter[str](), Counter[str]()
        for image in images:
            # The run proper meets the same errors, and reports them.
            with suppress(SamesightError):
                sample = _Sample(image, *probe(image, model.settings))
                name = self.decoder or self._chosen(sample.outputs, sample.placement, model.settings)
                confidence = self._confidence(name, sample, model.settings)
                samples.append(sample)
                votes[name] += 1
                sighted[name] += confidence is None or confidence >= DEFAULT_MIN_SCORE
                if sighted[name] >= (
                    1 if name in (self.decoder, self.preferred) else _ENOUGH_VOTES + (name == choice.TENSORS)
                ):
                    break
        if not votes:
            return
        best = max(votes, key=lambda name: (votes[name], name != choice.TENSORS, sighted[name]))
        if not self.decoder:
            self._take(best, samples[0].outputs, samples[0].placement)
        if may_be_blind and not sighted[best]:
            self._try_conventions(best, samples[:_TRIED_ON], probe)

    def decoded(
        self, outputs: Outputs, placement: Placement, settings: Settings
    ) -> tuple[Result, raw_outputs.Samples]:
        """The result, and a sample of the outputs that are compared beside it."""
        if self.decoder is None:
            self._take(self._chosen(outputs, placement, settings), outputs, placement)
        assert self.decoder is not None
        result, raw = self._read(self.decoder, outputs, placement, settings)
        return result, raw_outputs.sampled(
            raw, self.decoder if choice.decoder_of(self.decoder).family else None
        )

    def notes(self) -> list[str]:
        model = self._model
        assumed = {key: getattr(model.settings, key) for key in model.assumed}
        assumed |= {"decoder": self.decoder} if self._is_guessed else {}
        return [*([f"Assumed for {model.name}: {as_flags(assumed)}."] if assumed else []), *self._notes]

    def _use(self, name: str) -> None:
        self.decoder = name
        _log.info("Reading the outputs of %s with --decoder %s", self._model.name, name)

    def _take(self, name: str, outputs: Outputs, placement: Placement) -> None:
        self._use(name)
        # A port that only follows its original has guessed nothing.
        self._is_guessed = name != choice.TENSORS and (name != self.preferred or bool(self._model.assumed))
        if name != choice.TENSORS or name == self.preferred:
            return
        settings = self._model.settings
        mapped = self._mapped(outputs, settings)
        names = "".join(f"{name}, " for name in choice.likely(mapped, placement, settings)[:_MOST_NAMED])
        self._notes.append(
            f"No decoder recognises the outputs of {self._model.name} ({choice.shapes_of(mapped):.200}), so they are "
            f"taken as plain tensors. Try --decoder {names}{'or ' * bool(names)}FILE.py:FUNCTION, to read them."
        )

    def _chosen(self, outputs: Outputs, placement: Placement, settings: Settings) -> str:
        preferred = None if names_code(self.preferred) else self.preferred
        with explained(f"cannot decode the outputs of {self._model.name}", "Try another --decoder."):
            return choice.choose(self._mapped(outputs, settings), placement, settings, preferred)

    def _mapped(self, outputs: Outputs, settings: Settings) -> Outputs:
        lacking = [name for name in settings.outputs if name not in outputs]
        # A converter may have renamed those of the original.
        if not settings.outputs or (lacking and self.preferred and "outputs" not in self._model.named):
            return outputs
        if lacking:
            raise SamesightError(
                f"--outputs names {', '.join(lacking)}, "
                f"and {self._model.name} gives {choice.shapes_of(outputs)}. Check the name."
            )
        return {new: outputs[name] for name, new in settings.outputs.items()}

    def _read(
        self, name: str, outputs: Outputs, placement: Placement, settings: Settings
    ) -> tuple[Result, Outputs]:
        mapped = self._mapped(outputs, settings)
        with explained(f"cannot decode the outputs of {self._model.name}", "Try another --decoder."):
            result, raw = choice.read(name, mapped, placement, settings)
        unread = (
            {} if mapped is outputs else {key: x for key, x in outputs.items() if key not in settings.outputs}
        )
        return result, {**in_any_order(unread), **raw}

    def _confidence(self, name: str, sample: _Sample, settings: Settings) -> float | None:
        result = self._read(name, sample.outputs, sample.placement, settings)[0]
        return (
            0.0 if choice.implausible(result, sample.placement) else task_of(result.kind).confidence(result)
        )

    def _try_conventions(self, name: str, samples: Sequence[_Sample], probe: Probe) -> None:
        own = self._model.settings

        def confidences(convention: Convention, images: Iterable[Image.Image]) -> list[float]:
            settings = replace(own, **parse_settings({**_NEUTRAL, **convention}))
            with suppress(SamesightError):
                return [
                    self._confidence(name, _Sample(image, *probe(image, settings)), settings) or 0
                    for image in images
                ]
            return [0]

        images = [sample.image for sample in samples]
        before = np.mean([self._confidence(name, sample, own) or 0 for sample in samples])
        seen = [(each, confidences(each, images)) for each in self._conventions(name)]
        working = [
            (each, np.mean(found))
            for each, found in seen
            # Pixels far out of its range make a model see things in anything.
            if max(found) >= DEFAULT_MIN_SCORE > max(confidences(each, map(_shuffled, images)))
            and np.mean(found) > 2 * before
        ]
        if working:
            best = next(each for each, mean in working if mean >= _AS_GOOD * max(mean for _, mean in working))
            # Without these, the flags could read as the very ones in use.
            dropped = {key: x for key, x in _NEUTRAL.items() if np.any(np.not_equal(getattr(own, key), x))}
            self._notes.append(
                f"In the {count_of(len(images), 'image')} tried, {self._model.name} sees next to nothing as it is fed. "
                f"It sees things with {as_flags(parse_settings({**best, **dropped, **best}))}."
            )

    def _conventions(self, name: str) -> list[Convention]:
        """Its makers' first. None changes the input's size, for which the runner was built."""
        own = self._model.settings
        kept = (
            *_OF_PIXELS,
            *(("pad_position", "pad_value", "rounding") if own.resize == "letterbox" else ()),
        )
        makers = {key: value for key, value in MAKERS.get(name, {}).items() if key in kept}
        listed = [makers, *USUAL] if "scale" in makers else list(USUAL)
        gray = [
            {key: x for key, x in each.items() if key != "channels"}
            for each in listed
            if not isinstance(each.get("mean"), tuple)
        ]
        return list(gray if own.channels == "gray" else listed)


def _shuffled(image: Image.Image) -> Image.Image:
    """Its colours and textures, with none of its objects."""
    tiles = (
        np.asarray(image.resize((_TILES * _TILE,) * 2))
        .reshape(_TILES, _TILE, _TILES, _TILE, 3)
        .swapaxes(1, 2)
    )
    mixed = np.random.default_rng(0).permutation(tiles.reshape(-1, _TILE, _TILE, 3)).reshape(tiles.shape)
    return Image.fromarray(mixed.swapaxes(1, 2).reshape(_TILES * _TILE, -1, 3)).resize(image.size)
