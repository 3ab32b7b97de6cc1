"""Where an image lies in a model's input, and the way back from the input to the image."""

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
    corner: tuple[int, int] = (0, 0)

    def boxes_to_image(self, boxes: Array, clip: bool = False) -> Array:
        """boxes: (N, 4) corners in the input's pixels."""
        mapped: Array = (boxes - np.tile(self.corner, 2)) * np.tile(np.divide(self.image, self.resized), 2)
        # An infinite edge is an overflow, which clipping would hide.
        return (
            np.where(np.isfinite(mapped), mapped.clip(0, np.tile(self.image, 2)), mapped) if clip else mapped
        )

    def rotated_to_image(self, boxes: Array) -> Array:
        """boxes: (N, 5) in the input's pixels. A stretch shears a box, and the result follows its width."""
        scale, cos, sin = np.divide(self.image, self.resized), np.cos(boxes[:, 4]), np.sin(boxes[:, 4])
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


def place(image: Size, settings: Settings) -> Placement:
    """Each mode rounds as the library that made it known does, since a pixel more moves every box."""
    size = settings.size
    if size is None or settings.resize in ("none", "short-side"):
        scale = with_nearest_sides if settings.rounding == "nearest" else _with_short_side
        scaled = scale(image, min(size), settings.max_size) if size and settings.resize != "none" else image
        resized = Size(*(max(side // settings.multiple, 1) * settings.multiple for side in scaled))
        return Placement(image, resized, resized)
    if settings.resize == "letterbox":
        gain = min(size.width / image.width, size.height / image.height)
        resized = Size(*(max(round(side * gain), 1) for side in image))
        centred = (size.width - resized.width) // 2, (size.height - resized.height) // 2
        return Placement(image, resized, size, centred if settings.pad_position == "centre" else (0, 0))
    cover = Size(*(int(side / settings.crop_fraction) for side in size))
    if settings.resize == "stretch":
        resized = cover
    elif cover.width * image.height > cover.height * image.width:
        resized = Size(cover.width, cover.width * image.height // image.width)
    else:
        resized = Size(cover.height * image.width // image.height, cover.height)
    return Placement(
        image, resized, size, (-((resized.width - size.width) // 2), -((resized.height - size.height) // 2))
    )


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
