"""For the report: the tensor that a model was fed, beside the one that it expects."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

import numpy as np
from PIL import Image

from samesight.base.arrays import Array
from samesight.base.errors import SamesightError, explained
from samesight.core.ids import ImageId
from samesight.core.pictures import InputPicture, Inputs, data_url
from samesight.inputs.settings import Settings

_MOST_IMAGES, _AMONG, _SIDE = 2, 4, 448


def pictured_inputs(
    keys: Iterable[ImageId],
    tensors: Callable[[ImageId], tuple[Array, Array]],
    settings: Settings,
    seen: bool = False,
) -> dict[ImageId, Inputs]:
    """Of the first few keys, those that show it best. A gray photograph would hide a fault of the colours.

    tensors: fed and expected, as (channels, height, width). settings: the expected's.
    """
    made, shown, found = {}, {}, {}
    for key in list(keys)[:_AMONG]:
        with _if_possible():
            made[key] = fed, expected = tensors(key)
            shown[key] = np.nan_to_num(np.abs(fed - expected).mean()) if fed.shape == expected.shape else 0
    for key in sorted(shown, key=lambda key: -shown[key])[:_MOST_IMAGES]:
        with _if_possible():
            fed, expected = made[key]
            pictures = [_picture(own, _pixels(own, expected, settings)) for own in (fed, expected)]
            found[key] = Inputs(pictures[0], pictures[1], _difference(fed, expected), seen)
    return found


@contextmanager
def _if_possible() -> Iterator[None]:
    """A cause stands without its picture."""
    with suppress(SamesightError), explained("cannot draw an input"), np.errstate(all="ignore"):
        yield


def _pixels(planes: Array, expected: Array, settings: Settings) -> Array:
    """The expected preprocessing, backwards. What a user's function does is known only by its range."""
    if settings.preprocess or settings.mean_file:
        return np.asarray(255 * (planes - expected.min()) / np.ptp(expected))
    mean, std = (np.resize(own, len(planes))[:, None, None] for own in (settings.mean, settings.std))
    return np.asarray(((planes * std + mean) * settings.scale)[:: -1 if settings.channels == "bgr" else 1])


def _picture(planes: Array, pixels: Array) -> InputPicture:
    height, width = planes.shape[1:]
    shown = np.moveaxis(pixels, 0, 2) if len(pixels) == 3 else pixels[0]
    return InputPicture(_url(shown), (width, height), float(planes.min()), float(planes.max()))


def _difference(fed: Array, expected: Array) -> str | None:
    if fed.shape != expected.shape:
        return None
    apart = np.abs(fed - expected).max(axis=0)
    return _url(255 * np.sqrt(apart / apart.max()))


def _url(pixels: Array) -> str:
    image = Image.fromarray(np.nan_to_num(pixels).clip(0, 255).round().astype(np.uint8))
    image.thumbnail((_SIDE, _SIDE))
    return data_url(image, "jpeg")
