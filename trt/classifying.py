"""The steps before and after a classifier."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from samesight import SamesightError
from samesight.plugin import Array, Settings, StrPath
from samesight.plugin.vision import open_image, parse_settings, preprocess, softmax, upright_rgb


class Prediction(NamedTuple):
    index: int  # type: ignore[assignment]
    label: str
    probability: float


def image_to_nchw(
    image: Any, height: int, width: int, mean: Any = 0, scale: Any = 1, channels: str = "rgb"
) -> Array:
    """(1, C, height, width) float32 of (pixel - mean) / scale, with pixels from 0 to 255, stretched bilinearly.

    image: a file, a Pillow image, or (height, width, 3) RGB bytes.
    mean, scale: one number, or one for each channel in the order of `channels`: "rgb", "bgr" or "gray".
    """
    keys = parse_settings(
        {"size": f"{width}x{height}", "mean": mean, "std": scale, "channels": channels}, "image_to_nchw"
    )
    if 0 in keys["std"] or (keys["channels"] == "gray" and len(keys["mean"] + keys["std"]) > 2):
        raise SamesightError(
            "image_to_nchw takes a mean, and a scale other than 0, for each channel or one for all."
        )
    return preprocess(_as_rgb(image), Settings(resize="stretch", scale=1, **keys))[0]


def _as_rgb(image: Any) -> Image.Image:
    if isinstance(image, str | os.PathLike):
        return open_image(image)
    if isinstance(image, Image.Image):
        return upright_rgb(image.copy())
    pixels = np.asarray(image)
    if pixels.dtype != np.uint8 or not pixels.size or pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,)):
        raise SamesightError(
            f"an image is a file, a Pillow image or (height, width, 3) uint8, not {pixels.dtype} {pixels.shape}."
        )
    return Image.fromarray(pixels).convert("RGB")


def top_classes(
    output: Any, labels: StrPath | Sequence[str] | Mapping[int, str] | None = None, k: int = 5
) -> list[list[Prediction]]:
    """Each image's `k` best classes, best first.

    output: (batch, classes, ...) probabilities or logits, or the list of one that `read_prediction_outputs` gives.
    labels: a file of class names, a list or a dict. A class without a name gets its index.
    """
    if k < 1:
        raise SamesightError(f"k is {k}. Give 1 or more.")
    is_outputs = isinstance(output, list | tuple) and len(output) == 1 and isinstance(output[0], np.ndarray)
    values = np.atleast_2d(np.asarray(output[0] if is_outputs else output, np.float64))
    if not values.size or values[0].size != max(values.shape[1:]):
        raise SamesightError(
            f"an output of {list(values.shape)} is no list of classes for each image. Pick another."
        )
    values = values.reshape(len(values), -1)
    if not (values.min() >= 0 and values.max() <= 1 and np.allclose(values.sum(axis=1), 1, atol=0.02)):
        values = softmax(values)
    names = parse_settings({"labels": labels}, "top_classes").get("labels", {})
    return [
        [
            Prediction(index, names.get(index, str(index)), float(row[index]))
            for index in np.argsort(-row, kind="stable")[:k].tolist()
        ]
        for row in values
    ]
