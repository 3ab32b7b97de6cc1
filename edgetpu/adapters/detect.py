"""An SSD or EfficientDet that ends in TFLite's post-processing."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from edgetpu.adapters.common import input_size, real_output
from edgetpu.errors import ArgumentError
from samesight.plugin.vision import ssd

__all__ = ["BBox", "Object", "get_objects"]

# Count, scores, classes and boxes. A file may list them in any order.
_SIGNATURE_NAMES = [f"output_{index}" for index in range(4)]


class BBox(NamedTuple):
    xmin: float
    ymin: float
    xmax: float
    ymax: float

    @property
    def width(self) -> float:
        return self.xmax - self.xmin

    @property
    def height(self) -> float:
        return self.ymax - self.ymin

    @property
    def area(self) -> float:
        return self.width * self.height

    @property
    def valid(self) -> bool:
        """Whether it is not inside out."""
        return min(self.width, self.height) >= 0

    def scale(self, sx: float, sy: float) -> "BBox":
        return BBox(*(side * factor for side, factor in zip(self, (sx, sy) * 2, strict=True)))

    def translate(self, dx: float, dy: float) -> "BBox":
        return BBox(*(side + shift for side, shift in zip(self, (dx, dy) * 2, strict=True)))

    def map(self, f: Callable[[float], float]) -> "BBox":
        return BBox(*(f(side) for side in self))

    @staticmethod
    def intersect(a: "BBox", b: "BBox") -> "BBox":
        """Not `valid` if they are apart."""
        return BBox(*map(max, a[:2], b[:2]), *map(min, a[2:], b[2:]))

    @staticmethod
    def union(a: "BBox", b: "BBox") -> "BBox":
        """The least box that holds both."""
        return BBox(*map(min, a[:2], b[:2]), *map(max, a[2:], b[2:]))

    @staticmethod
    def iou(a: "BBox", b: "BBox") -> float:
        shared = BBox.intersect(a, b)
        return shared.area / (a.area + b.area - shared.area) if shared.valid and shared.area else 0.0


class Object(NamedTuple):
    id: int
    score: float
    bbox: BBox


def get_objects(
    interpreter: Any, score_threshold: float = -math.inf, image_scale: tuple[float, float] = (1.0, 1.0)
) -> list[Object]:
    """Those that reach the threshold, in the model's order, with boxes in whole pixels of the original image.

    image_scale: as `set_resized_input` gave it.
    """
    names = [details["name"] for details in interpreter.get_output_details()]
    places = map(names.index, _SIGNATURE_NAMES) if sorted(names) == _SIGNATURE_NAMES else range(len(names))
    outputs = [real_output(interpreter, place) for place in places]
    if not ssd.order_of([values.size for values in outputs]):
        raise ArgumentError(
            f"the outputs are {[list(values.shape) for values in outputs]}, and not an SSD's boxes, classes, scores "
            "and count. `samesight.run` decodes YOLO and other heads."
        )
    to_pixels = [side / scale for side, scale in zip(input_size(interpreter), image_scale, strict=True)]
    return [
        Object(int(label), float(score), BBox(*box.tolist()).scale(*to_pixels).map(int))
        for box, score, label in zip(*ssd.rows(outputs), strict=True)
        if score >= score_threshold
    ]
