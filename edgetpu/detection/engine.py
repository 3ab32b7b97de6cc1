"""An SSD that ends in TFLite's post-processing, with its four outputs in TensorFlow 1's order or 2's."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from edgetpu.basic.image_engine import ImageEngine
from edgetpu.basic.pixels import ImageLike
from edgetpu.basic.ranking import best_places
from samesight.plugin.vision import ssd


class DetectionCandidate:
    """bounding_box: [[x1, y1], [x2, y2]], the top left corner and the bottom right one, clipped to the image."""

    __slots__ = ("bounding_box", "label_id", "score")

    def __init__(self, label_id: int, score: float, x1: float, y1: float, x2: float, y2: float) -> None:
        self.label_id, self.score, self.bounding_box = label_id, score, np.array([[x1, y1], [x2, y2]])

    def __repr__(self) -> str:
        numbers = ", ".join(f"{number:.4g}" for number in (self.score, *self.bounding_box.flat))
        return f"DetectionCandidate({self.label_id}, {numbers})"


class DetectionEngine(ImageEngine):
    def detect_with_image(
        self,
        img: ImageLike,
        threshold: float = 0.1,
        top_k: int = 3,
        keep_aspect_ratio: bool = False,
        relative_coord: bool = True,
        resample: int | None = None,
    ) -> list[DetectionCandidate]:
        """The `top_k` best objects that score `threshold` or more, best first.

        img, resample: as for `classify_with_image`.
        keep_aspect_ratio: pad the image with black, at its right or bottom, and do not stretch it.
        relative_coord: boxes are in fractions of the upright image, or else in its pixels.
        """
        values, fit = self._fitted(img, resample, keep_aspect_ratio)
        candidates = self.detect_with_input_tensor(values, threshold, top_k)
        for candidate in candidates:
            fractions = np.minimum(candidate.bounding_box / fit.filled, 1)
            candidate.bounding_box = fractions if relative_coord else fractions * fit.original
        return candidates

    def detect_with_input_tensor(
        self, input_tensor: Any, threshold: float = 0.1, top_k: int = 3
    ) -> list[DetectionCandidate]:
        boxes, scores, classes = ssd.rows(self.run(input_tensor))
        return [
            DetectionCandidate(int(classes[row]), float(scores[row]), *boxes[row].clip(0, 1).tolist())
            for row in best_places(scores, threshold, top_k)
        ]

    def detect_with_images(
        self, images: Iterable[ImageLike], *options: Any, **named: Any
    ) -> Iterator[list[DetectionCandidate]]:
        """`detect_with_image` for each, in order, with several under way at once."""
        return self._each(images, lambda engine, image: engine.detect_with_image(image, *options, **named))

    def _lacks(self) -> str | None:
        is_ssd = ssd.order_of([tensor.size for tensor in self.outputs])
        return None if is_ssd else "SSD, whose four outputs are boxes, classes, scores and their count"
