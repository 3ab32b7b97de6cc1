"""From images to the model's inputs, as Detectron2's predictor resizes and pads them."""

import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import DTypeLike, NDArray
from PIL import Image
from torch import Tensor
from torch.nn import functional as F

from detectors.config.schema import PAD_TO, Config
from samesight import SamesightError
from samesight.plugin import Size
from samesight.plugin.vision import open_image, resized_across_first, upright_rgb, with_nearest_sides

MAX_INPUT_PIXELS = 2**25
"""After resizing. The feature maps take about 400 bytes for each."""


class Inputs(NamedTuple):
    images: Tensor
    """(B, H, W, 3) uint8 in the model's channel order, padded at the bottom and right to a multiple of 32."""
    sizes: Tensor
    """(B, 2) int64: each image's height and width without the padding."""


class Picture(NamedTuple):
    pixels: Image.Image
    order: str

    @property
    def size(self) -> tuple[int, int]:
        return self.pixels.height, self.pixels.width


def is_one_image(value: Any) -> bool:
    return isinstance(value, str | os.PathLike | Image.Image | Picture) or getattr(value, "ndim", 4) < 4


def as_picture(image: Any) -> Picture:
    """From a file, a Pillow image, or a uint8 array or tensor in BGR: (H, W, 3), (3, H, W) or gray."""
    if isinstance(image, Picture):
        return image
    if isinstance(image, str | os.PathLike):
        return Picture(open_image(image), "RGB")
    if isinstance(image, Image.Image) and image.width and image.height:
        return Picture(upright_rgb(image.copy()), "RGB")
    values = np.asarray(image.cpu() if isinstance(image, Tensor) else image)
    if values.ndim == 3 and values.shape[2] != 3 and len(values) == 3:
        values = values.transpose(1, 2, 0)
    if values.dtype != np.uint8 or not values.size or values.ndim < 2 or values.shape[2:] not in ((), (3,)):
        given = f"{values.dtype} {values.shape}" if values.ndim else repr(image)[:60]
        raise SamesightError(
            f"an image is a file, a Pillow image or a uint8 array of (height, width, 3) in BGR, not {given}."
        )
    return Picture(Image.fromarray(values).convert("RGB"), "BGR")


def as_pictures(images: Any) -> list[Picture]:
    listed = [images] if is_one_image(images) or not hasattr(images, "__iter__") else images
    return [as_picture(image) for image in listed]


def resized_size(height: int, width: int, config: Config) -> tuple[int, int]:
    if not config.min_size:
        return height, width
    resized = with_nearest_sides(Size(width, height), config.min_size, config.max_size)
    return resized.height, resized.width


def check_size(height: int, width: int) -> None:
    if height * width > MAX_INPUT_PIXELS:
        raise SamesightError(
            f"an input of {width}x{height} is over the limit of {MAX_INPUT_PIXELS:,} pixels. "
            "Use a smaller size, or tiles."
        )


def _resized(picture: Picture, config: Config) -> NDArray[np.uint8]:
    height, width = resized_size(*picture.size, config)
    check_size(height, width)
    pixels = resized_across_first(picture.pixels, Size(width, height), Image.Resampling.BILINEAR)
    swapped = picture.order != config.pixel_format
    return np.frombuffer(pixels.tobytes("raw", "BGR" if swapped else "RGB"), np.uint8).reshape(
        height, width, 3
    )


def resized_as_it_is(image: Any, config: Config) -> tuple[NDArray[Any], tuple[int, int]]:
    """An image as the model takes it, and its height and width before. Unlike `preprocess`, this takes floats.

    As in Detectron2, those are resized without antialiasing, and are not rounded.
    """
    values = image.numpy(force=True) if isinstance(image, Tensor) else image
    if isinstance(values, np.ndarray) and values.ndim == 3 and values.shape[2] == 1:
        values = values.repeat(3, 2)
    if (
        not isinstance(values, np.ndarray)
        or values.dtype.kind != "f"
        or values.shape[2:] != (3,)
        or not values.size
    ):
        picture = as_picture(values)
        return _resized(picture, config), picture.size
    height, width = values.shape[:2]
    size = resized_size(height, width, config)
    check_size(*size)
    ordered = np.array(values if config.pixel_format == "BGR" else values[..., ::-1], np.float32)
    planes = F.interpolate(torch.from_numpy(ordered).permute(2, 0, 1)[None], size, mode="bilinear")
    return planes[0].permute(1, 2, 0).numpy(), (height, width)


def padded(
    images: Sequence[NDArray[Any]], dtype: DTypeLike = np.uint8
) -> tuple[NDArray[Any], NDArray[np.int64]]:
    """The two inputs, from (height, width, 3) images that are already resized."""
    sizes = np.array([image.shape[:2] for image in images], np.int64)
    height, width = -(-sizes.max(axis=0) // PAD_TO) * PAD_TO
    batch = np.zeros((len(images), height, width, 3), dtype)
    for canvas, image in zip(batch, images, strict=True):
        canvas[: image.shape[0], : image.shape[1]] = image
    return batch, sizes


def preprocess(images: Any, config: Config) -> Inputs:
    """One image, or several of any sizes, as a batch.

    An image is a file, a Pillow image, or a uint8 array or tensor in BGR, as OpenCV reads it.
    """
    pictures = as_pictures(images)
    if not pictures:
        raise SamesightError("no images were given. Give one, or a list of them.")
    return Inputs(*map(torch.from_numpy, padded([_resized(picture, config) for picture in pictures])))
