"""The other ways in which a model could be fed, each a guess at a fault in preprocessing."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from samesight.base.arrays import Array
from samesight.core.results import Result
from samesight.decoders.base import Outputs
from samesight.inputs.config import input_range, spanning
from samesight.inputs.geometry import Placement
from samesight.inputs.settings import FILTERS, Settings, Size
from samesight.models.types import Model

_SCALING = ("scale", "mean", "std")
_IMAGENET = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
_CLIP = ((0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711))
_LUMA = (0.299, 0.587, 0.114)
_CAFFE_MEAN = (123.68, 116.78, 103.94)
# The last two are what OpenCV makes of one number: a first channel of 114, and the others of 0.
PADDINGS = ((114.0,), (0.0,), (128.0,), (255.0,), (0.0, 0.0, 114.0), (114.0, 0.0, 0.0))
# A range this many times as wide is another unit, whatever the mean.
_OTHER_UNIT = 20
_KEYS = {
    "channel_order": ("channels",),
    "input_layout": ("layout",),
    "resize_filter": ("filter",),
    "resize_mode": ("resize", "crop_fraction"),
    "pad_value": ("pad_value",),
    "pad_position": ("pad_position",),
    "input_size": ("size", "max_size", "rounding", "multiple"),
    "nms_threshold": ("nms_iou",),
    "top_k": ("max_detections",),
}


Decode = Callable[[Outputs, Placement, Settings], Result]


class Trial(NamedTuple):
    id: str
    changes: Mapping[str, Any] = {}
    """Settings, by key."""
    reverses: bool = False
    """Whether the mean and std change order with the channels."""
    rearrange: Callable[[Array], Array] | None = None
    """What is done to the finished input."""
    ignores_exif: bool = False
    words: str = ""
    """For one that no setting describes."""
    deed: str = ""
    """What a program with this fault does, beside what the model expects."""
    picture: Callable[[Image.Image], Image.Image] | None = None
    """What is done to the decoded image."""
    shares: tuple[float, float] | None = None
    """How much of a letterbox's padding lies left and above."""
    stride: int = 0
    """With this, a letterbox is padded only to its next multiple."""
    given: tuple[Array, Placement] | None = None
    """An input that takes the place of one image's own, and where the image lies in it."""
    reading: Callable[[Decode, Outputs, Placement, Settings], Result] | None = None
    """Another use of the decoder, on the same outputs."""

    @property
    def aspect(self) -> str:
        """Trials of one aspect exclude each other."""
        if self.id.startswith(("yuv_", "uv_")):
            return "colour_transform"
        return "scaling" if self.changes.keys() & set(_SCALING) else self.id

    @property
    def keys(self) -> list[str]:
        return [*self.changes, *(("mean", "std") if self.reverses else ())]


IGNORING_EXIF = Trial(
    "exif_rotation", ignores_exif=True, words="images as they are stored, without their EXIF rotation"
)


def changed(settings: Settings, trials: list[Trial]) -> Settings:
    for trial in trials:
        settings = replace(settings, **trial.changes)
    if any(trial.reverses for trial in trials):
        settings = replace(settings, mean=settings.mean[::-1], std=settings.std[::-1])
    return settings


def in_pixels(own: Settings) -> Settings:
    """With which the input holds the resized image's own levels, in RGB or in gray."""
    channels = "gray" if own.channels == "gray" else "rgb"
    return replace(own, scale=1.0, mean=(0.0,), std=(1.0,), mean_file=None, channels=channels)


def matters_of_taste(model: Model) -> list[Trial]:
    filters = (Trial("resize_filter", {"filter": name}) for name in FILTERS if name != model.settings.filter)
    return [trial for trial in filters if is_a_matter_of_taste(trial, model)]


def is_a_matter_of_taste(trial: Trial, model: Model) -> bool:
    """Whether sound programs differ in it.

    They do in their library's bilinear filter, where nothing says which the model knows. And some give an 8-bit
    input the pixels as they are, where scaling and quantising them would come to the same within a level.
    """
    if model.input_range and trial.aspect == "scaling":
        own, other = (black_and_white(changed(model.settings, each)) for each in ([], [trial]))
        as_they_are = black_and_white(spanning(model.settings, *model.input_range))
        level = np.ptp(own) / 255
        return bool(np.abs(other - as_they_are).max() < level / 2 and np.abs(other - own).max() < 1.5 * level)
    filters = {model.settings.filter, trial.changes.get("filter")}
    return filters == {"bilinear", "opencv-linear"} and "filter" in model.assumed


def of_bytes(own: Settings) -> Iterator[Trial]:
    """The slips of code that fills the input byte by byte."""
    if own.preprocess or own.mean_file:
        return
    yield from _grays(own)
    if own.channels == "gray":
        return
    black, white = black_and_white(own)
    level = (white - black) / 255

    def on_pixels(change: Callable[[Array], Array], batch: Array) -> Array:
        # Another trial may have changed the layout.
        axis = 1 if batch.shape[1] == len(black) else 3
        pixels = change((np.moveaxis(batch, axis, 3) - black) / level)
        return np.ascontiguousarray(np.moveaxis(pixels * level + black, 3, axis), np.float32)

    def signed(pixels: Array) -> Array:
        return np.asarray(pixels - 256 * (pixels > 127.5))

    def from_alpha(pixels: Array) -> Array:
        return np.concatenate([np.full_like(pixels[..., :1], 255), pixels[..., :2]], 3)

    def with_alpha(pixels: Array) -> Array:
        memory = np.concatenate([pixels, np.full_like(pixels[..., :1], 255)], 3).ravel()
        return memory[: pixels.size].reshape(pixels.shape)

    deed = "reads its pixels as signed bytes, so that levels from 128 up are negative"
    yield Trial("input_quantisation", deed=deed, rearrange=partial(on_pixels, signed))
    deed = "copies its pixels' bytes into an int8 input as they are, where the model expects 128 less"
    yield Trial(
        "input_quantisation", deed=deed, rearrange=partial(on_pixels, lambda pixels: signed(pixels) + 128)
    )
    deed = "takes the first three bytes of ARGB pixels for red, green and blue"
    yield Trial("channel_order", deed=deed, rearrange=partial(on_pixels, from_alpha))
    deed = "reads RGBA pixels as if they had three bytes"
    yield Trial("input_layout", deed=deed, rearrange=partial(on_pixels, with_alpha))


def _grays(own: Settings) -> Iterator[Trial]:
    """Gray for a model of colour, and other ways to gray for a model of that."""

    def mixing(words: str, *weights: float) -> Trial:
        return Trial("colour_transform", words=words, picture=partial(_mixed, weights))

    def first_plane(batch: Array) -> Array:
        pixels = np.moveaxis(batch, own.layout.index("c"), 3)
        plane = pixels.ravel()[: pixels.size // 3].reshape(*pixels.shape[:3], 1)
        return np.ascontiguousarray(np.moveaxis(plane, 3, own.layout.index("c")))

    if own.channels != "gray":
        yield mixing("the image in gray, in place of its colours", *_LUMA)
        return
    for name, weights in zip(("red", "green", "blue"), np.eye(3).tolist(), strict=True):
        yield mixing(f"the {name} channel alone, in place of gray", *weights)
    yield mixing("the mean of red, green and blue, in place of their weighted gray", *[1 / 3] * 3)
    words = "the first third of an image's RGB or BGR bytes, read as gray pixels"
    yield Trial("input_layout", words=words, picture=_bytes_as_gray)
    yield Trial("input_layout", {"channels": "rgb"}, words=words, rearrange=first_plane)


def _mixed(weights: Sequence[float], image: Image.Image) -> Image.Image:
    return image.convert("L", (*weights, 0)).convert("RGB")


def _bytes_as_gray(image: Image.Image) -> Image.Image:
    return Image.frombytes("L", image.size, image.tobytes()).convert("RGB")


def restoring(own: Settings, other: Settings) -> Iterator[Trial]:
    """Each way in which the two sides' settings differ, set to the other side's."""
    for name, keys in _KEYS.items():
        changes = {key: getattr(other, key) for key in keys if getattr(own, key) != getattr(other, key)}
        if changes and None not in changes.values():
            yield Trial(name, changes)
    if not _scale_alike(own, other):
        yield scaling(own, other)
    if {own.decoder, other.decoder} == {"detr", "detr-sigmoid"}:
        yield Trial("score_transform", {"decoder": other.decoder})


def swaps(own: Settings) -> Iterator[Trial]:
    """Of red and blue: before the mean and std are applied, and after them if that is not the same."""
    if own.channels != "gray":
        swapped = {"channels": "bgr" if own.channels == "rgb" else "rgb"}
        yield Trial("channel_order", swapped)
        if len({*own.mean}) > 1 or len({*own.std}) > 1:
            yield Trial("channel_order", swapped, reverses=True)


def usual(model: Model, has_exif: bool) -> Iterator[Trial]:
    """The conventions that ports get wrong."""
    own = model.settings
    yield from swaps(own)
    if own.channels == "gray":
        words = "gray that is made with the weights of red and blue exchanged"
        yield Trial("channel_order", words=words, picture=partial(_mixed, _LUMA[::-1]))
    tried = [own]
    for name, other in _scalings(model):
        fits = own.channels != "gray" or len(other.mean) + len(other.std) == 2
        if fits and not any(_scale_alike(other, known) for known in tried):
            tried.append(other)
            yield scaling(own, other, name)
    if own.size:
        yield from (Trial("resize_filter", {"filter": name}) for name in FILTERS if name != own.filter)
        fractions = dict.fromkeys((1.0, own.crop_fraction, 0.875))
        for resize, fraction in [("letterbox", 1.0), *product(("stretch", "crop"), fractions)]:
            if (resize, fraction) != (own.resize, own.crop_fraction):
                yield Trial("resize_mode", {"resize": resize, "crop_fraction": fraction})
        for position in ("centre", "top-left") if own.resize != "letterbox" else ():
            yield Trial("resize_mode", {"resize": "letterbox", "pad_value": (0.0,), "pad_position": position})
    if own.size and own.size.width != own.size.height and not own.varies:
        words = f"an image of {Size(*own.size[::-1])}, whose memory is read as {own.size}"
        rearrange = partial(_with_exchanged_sides, own.layout)
        yield Trial("input_layout", {"size": Size(*own.size[::-1])}, rearrange=rearrange, words=words)
    if own.resize == "letterbox":
        yield from (Trial("pad_value", {"pad_value": pad}) for pad in PADDINGS if pad != own.pad_value)
        yield Trial(
            "pad_position", {"pad_position": "top-left" if own.pad_position == "centre" else "centre"}
        )
    yield from _layouts(own.layout)
    if has_exif:
        yield IGNORING_EXIF


def _scalings(model: Model) -> Iterator[tuple[str, Settings]]:
    own = model.settings
    if model.input_range:
        yield "input_quantisation", spanning(own, *model.input_range)
    for other in usual_scalings(own):
        # For whole numbers, the only choice is where zero lies.
        is_whole = model.integer_pixels and other.scale == 1 and other.std == (1.0,)
        yield "input_quantisation" * is_whole, other


def usual_scalings(own: Settings) -> Iterator[Settings]:
    order = -1 if own.channels == "bgr" else 1
    zero, one = (0.0,), (1.0,)
    for scale, mean, std in (
        (255.0, zero, one),
        (1.0, zero, one),
        (255.0, (0.5,), (0.5,)),
        (1.0, (128.0,), one),
        (255.0, _IMAGENET[0][::order], _IMAGENET[1][::order]),
        (255.0, _CLIP[0][::order], _CLIP[1][::order]),
        (1.0, _CAFFE_MEAN[::order], one),
        (1.0, own.mean, own.std),
        (own.scale * 255, own.mean, own.std),
        (own.scale, zero, own.std),
        (own.scale, own.mean, one),
        (own.scale, own.mean[::-1], own.std[::-1]),
    ):
        yield replace(own, scale=scale, mean=mean, std=std)


def black_and_white(settings: Settings) -> Array:
    """(2, 3): what black and white become."""
    return np.asarray((np.array([[0] * 3, [255] * 3]) / settings.scale - settings.mean) / settings.std)


def _scale_alike(one: Settings, other: Settings) -> bool:
    return bool(
        np.abs(black_and_white(one) - black_and_white(other)).max() < 1e-3 * np.ptp(black_and_white(one))
    )


def scaling(own: Settings, other: Settings, name: str = "") -> Trial:
    widths = [np.ptp(input_range(side)) for side in (own, other)]
    by_channel = any(np.ptp(black_and_white(side), axis=1).any() for side in (own, other))
    name = name or (
        "normalisation" if by_channel and max(widths) < _OTHER_UNIT * min(widths) else "value_range"
    )
    return Trial(
        name, {key: getattr(other, key) for key in _SCALING if getattr(own, key) != getattr(other, key)}
    )


def _with_exchanged_sides(layout: str, batch: Array) -> Array:
    return batch.reshape(batch.swapaxes(*map(layout.index, "hw")).shape)


def _layouts(layout: str) -> Iterator[Trial]:
    """An input of the right shape can still be filled in the wrong order."""
    other, axes = ("nhwc", (0, 2, 3, 1)) if layout == "nchw" else ("nchw", (0, 3, 1, 2))
    yield Trial("input_layout", {"layout": other})
    for order, source in ((axes, other), (tuple(np.argsort(axes)), "")):

        def rearrange(batch: Array, order: tuple[int, ...] = order, written: bool = bool(source)) -> Array:
            if written:
                return batch.transpose(order).reshape(batch.shape)
            return np.ascontiguousarray(
                batch.reshape(np.take(batch.shape, np.argsort(order))).transpose(order)
            )

        words = f"its {layout} input reshaped to or from {other}, and not transposed"
        yield Trial("input_layout", rearrange=rearrange, words=words)
    height, width = map(layout.index, "hw")
    words = "its input with the height and the width exchanged"
    yield Trial(
        "input_layout", rearrange=lambda x: np.ascontiguousarray(x.swapaxes(height, width)), words=words
    )
