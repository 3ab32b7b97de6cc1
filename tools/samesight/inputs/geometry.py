"""Where an image lies in a model's input, and the way back from the input to the image."""

import math
from dataclasses import dataclass

import numpy as np

from samesight.base.arrays import Array
from samesight.inputs.settings import Settings, Size


@dataclass(frozen=True)
class Placement:
    """The image is resized to `resized`, and its top left corner put at `corner` of the input."""

    image: Size
    resized: Size
    input: Size
    corner: tuple[float, float] = (0, 0)
    gain: float | None = None
    """The one factor by which results are mapped back, where its makers ignore the rounding of the sides."""

    @property
    def _scale(self) -> Array:
        return np.divide(self.image, self.resized) if self.gain is None else np.full(2, 1 / self.gain)

    def boxes_to_image(self, boxes: Array, clip: bool = False) -> Array:
        """boxes: (N, 4) corners in the input's pixels."""
        mapped: Array = (boxes - np.tile(self.corner, 2)) * np.tile(self._scale, 2)
        return clipped(mapped, np.tile(self.image, 2)) if clip else mapped

    def points_to_image(self, points: Array, clip: bool = False) -> Array:
        """points: (..., 2) x and y in the input's pixels. Further columns stay as they are."""
        mapped = (points[..., :2] - np.array(self.corner, float)) * self._scale
        mapped = clipped(mapped, np.array(self.image)) if clip else mapped
        return np.concatenate([mapped, points[..., 2:]], axis=-1)

    def at_image_scale(self) -> "Placement":
        """The same, with the input measured in the image's pixels."""
        scale = self._scale
        left, top = (scale * self.corner).tolist()
        return Placement(
            self.image, self.image, Size(*map(round, (scale * self.input).tolist())), (left, top)
        )

    def rotated_to_image(self, boxes: Array) -> Array:
        """boxes: (N, 5) in the input's pixels. A stretch shears a box, and the result follows its width."""
        scale, cos, sin = self._scale, np.cos(boxes[:, 4]), np.sin(boxes[:, 4])
        along = np.hypot(cos * scale[0], sin * scale[1])
        turn = np.arctan2(cos * sin * (scale[1] - scale[0]), cos**2 * scale[0] + sin**2 * scale[1])
        sides = boxes[:, 2] * along, boxes[:, 3] * scale.prod() / along
        return np.column_stack([(boxes[:, :2] - self.corner) * scale, *sides, boxes[:, 4] + turn])

    def pixel_centres(self, plane: Array) -> tuple[Array, Array]:
        """Where the image's columns and rows lie in a (height, width) plane that spans the whole input."""
        xs, ys = (
            ((np.arange(image) + 0.5) * resized / image + corner) * length / whole
            for image, resized, corner, whole, length in zip(
                self.image, self.resized, self.corner, self.input, plane.shape[::-1], strict=True
            )
        )
        return xs, ys


def clipped(positions: Array, limits: Array) -> Array:
    """An infinite one is an overflow, which clipping would hide."""
    return np.where(np.isfinite(positions), positions.clip(0, limits), positions)


def place(image: Size, settings: Settings) -> Placement:
    """Each mode rounds as the library that made it known does, since a pixel more moves every box."""
    size = settings.size
    if size is None or settings.resize in ("none", "short-side"):
        scale = with_nearest_sides if settings.rounding == "nearest" else _with_short_side
        scaled = scale(image, min(size), settings.max_size) if size and settings.resize != "none" else image
        resized = Size(*(max(side // settings.multiple, 1) * settings.multiple for side in scaled))
        return Placement(image, resized, Size(*(side + -side % settings.pad_multiple for side in resized)))
    if settings.resize == "height":
        exact = size.height * image.width / image.height
        width = min(math.ceil(exact), max(size.width, int(exact)), settings.max_size)
        return Placement(image, Size(width, size.height), Size(max(width, size.width), size.height))
    if settings.resize == "letterbox":
        gain = min(size.width / image.width, size.height / image.height)
        truncates = settings.rounding == "truncate"
        resized = Size(*(max(int(side * gain) if truncates else round(side * gain), 1) for side in image))
        centred = (size.width - resized.width) // 2, (size.height - resized.height) // 2
        corner = centred if settings.pad_position == "centre" else (0, 0)
        return Placement(image, resized, size, corner, gain if truncates else None)
    cover = Size(*(int(side / settings.crop_fraction) for side in size))
    if settings.resize == "stretch":
        resized = cover
    elif cover.width * image.height > cover.height * image.width:
        resized = Size(cover.width, cover.width * image.height // image.width)
    else:
        resized = Size(cover.height * image.width // image.height, cover.height)
    whole = round if settings.rounding == "nearest" else math.floor
    left, top = (-whole((long - short) / 2) for long, short in zip(resized, size, strict=True))
    return Placement(image, resized, size, (left, top))


def _with_short_side(image: Size, wanted: int, longest: int) -> Size:
    short, long = sorted(image)
    exact = longest * short / long if long / short * wanted > longest else wanted
    if round(exact) == short:
        return image
    new_short, new_long = max(round(exact), 1), int(exact * long / short)
    return Size(new_short, new_long) if image.width < image.height else Size(new_long, new_short)


def with_nearest_sides(image: Size, wanted: int, longest: int) -> Size:
    """In the order of Detectron2's arithmetic, which decides a side that ends in a half."""
    scale = wanted / min(image)
    sides = (scale * image.width, wanted) if image.height < image.width else (wanted, scale * image.height)
    shrink = min(longest / max(sides), 1)
    return Size(*(max(int(side * shrink + 0.5), 1) for side in sides))


def sample(plane: Array, xs: Array, ys: Array) -> Array:
    """Bilinear values of a (height, width, ...) array on a grid. Pixel i spans i to i + 1; edges repeat."""
    for axis, positions in ((1, xs), (0, ys)):
        last = plane.shape[axis] - 1
        at = np.clip(positions - 0.5, 0, last)
        low = at.astype(np.intp)
        weight = (at - low).astype(np.float32).reshape((-1,) + (1,) * (plane.ndim - axis - 1))
        plane = plane.take(low, axis) * (1 - weight) + plane.take(np.minimum(low + 1, last), axis) * weight
    return plane
