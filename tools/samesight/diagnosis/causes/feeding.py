"""What a model is fed under trials."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from samesight.base.arrays import Array
from samesight.diagnosis.causes.trials import Trial, changed
from samesight.inputs.geometry import Placement, place
from samesight.inputs.images import open_image, upright_rgb
from samesight.inputs.preprocess import preprocess
from samesight.inputs.settings import Settings, Size


class Photograph:
    def __init__(self, path: Path, bit_depth: int | None = None) -> None:
        self.path, self._bit_depth = path, bit_depth

    @cached_property
    def is_turned(self) -> bool:
        # Pillow raises many types of error for damaged EXIF.
        with suppress(Exception), Image.open(self.path) as image:
            return bool(image.getexif().get(ExifTags.Base.Orientation, 1) != 1)
        return False

    @cached_property
    def upright(self) -> Image.Image:
        return open_image(self.path, self._bit_depth)

    @cached_property
    def stored(self) -> Image.Image:
        if not self.is_turned:
            return self.upright
        with Image.open(self.path) as image:
            bare = image.copy()
        bare.info.clear()
        return upright_rgb(bare)

    def under(self, trials: Sequence[Trial]) -> Image.Image:
        image = self.stored if any(trial.ignores_exif for trial in trials) else self.upright
        for trial in trials:
            image = trial.picture(image) if trial.picture else image
        return image


def _settings_for(image: Size, own: Settings, trials: list[Trial]) -> Settings:
    settings = changed(own, trials)
    if stride := max((trial.stride for trial in trials), default=0):
        return replace(
            settings, size=Size(*(side + -side % stride for side in place(image, settings).resized))
        )
    return settings


def _moved(own: Placement, trials: Sequence[Trial]) -> Placement:
    for shares in (trial.shares for trial in trials if trial.shares):
        left, top = (np.subtract(own.input, own.resized) * shares).astype(int).tolist()
        return replace(own, corner=(left, top))
    return own


def placed(image: Size, own: Settings, trials: list[Trial]) -> Placement:
    return _moved(place(image, _settings_for(image, own, trials)), trials)


def rearranged(batch: Array, trials: Sequence[Trial]) -> Array:
    for trial in trials:
        batch = trial.rearrange(batch) if trial.rearrange else batch
    return batch


def input_for(
    photograph: Photograph, own: Settings, trials: list[Trial], integers: bool = False
) -> tuple[Array, Placement]:
    """A batch of one. integers: as for `preprocess`."""
    for given in (trial.given for trial in trials if trial.given):
        return given
    image = photograph.under(trials)
    settings = _settings_for(Size(*image.size), own, trials)
    batch, usual = preprocess(image, settings, integers)
    if (placement := _moved(usual, trials)) is not usual:
        axes = [settings.layout.index(axis) for axis in "wh"]
        batch = np.roll(batch, np.subtract(placement.corner, usual.corner).astype(int).tolist(), axes)
    return rearranged(batch, trials), placement


def fed(photograph: Photograph, own: Settings, trials: list[Trial]) -> tuple[Array, Placement]:
    """The input as (channels, height, width)."""
    batch, placement = input_for(photograph, own, trials)
    return batch[0] if changed(own, trials).layout == "nchw" else np.moveaxis(batch[0], 2, 0), placement
