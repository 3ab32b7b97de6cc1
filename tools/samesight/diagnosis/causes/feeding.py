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


def with_stride(image: Size, settings: Settings, trials: Sequence[Trial]) -> Settings:
    """settings: with the trials' changes."""
    if stride := max((trial.stride for trial in trials), default=0):
        return replace(
            settings, size=Size(*(side + -side % stride for side in place(image, settings).resized))
        )
    return settings


def moved(own: Placement, shares: tuple[float, float]) -> Placement:
    left, top = (np.subtract(own.input, own.resized) * shares).astype(int).tolist()
    return replace(own, corner=(left, top))


def rolled(batch: Array, old: Placement, new: Placement, layout: str) -> Array:
    axes = [layout.index(axis) - len(layout) for axis in "wh"]
    return np.roll(batch, np.subtract(new.corner, old.corner).astype(int).tolist(), axes)


def placed(image: Size, own: Settings, trials: list[Trial]) -> Placement:
    placement = place(image, with_stride(image, changed(own, trials), trials))
    for trial in trials:
        placement = moved(placement, trial.shares) if trial.shares else placement
    return placement


def fed(photograph: Photograph, own: Settings, trials: list[Trial]) -> tuple[Array, Placement]:
    """The input as (channels, height, width)."""
    image = photograph.under(trials)
    settings = with_stride(Size(*image.size), changed(own, trials), trials)
    batch, placement = preprocess(image, settings)
    for trial in trials:
        if trial.shares:
            old, placement = placement, moved(placement, trial.shares)
            batch = rolled(batch, old, placement, settings.layout)
    for trial in trials:
        batch = trial.rearrange(batch) if trial.rearrange else batch
    return batch[0] if settings.layout == "nchw" else np.moveaxis(batch[0], 2, 0), placement
