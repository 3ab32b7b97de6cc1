"""A model with one output of class scores."""

from collections.abc import Iterable, Iterator
from typing import Any

from edgetpu.basic.image_engine import ImageEngine
from edgetpu.basic.pixels import ImageLike
from edgetpu.basic.ranking import best_places

Classes = list[tuple[int, float]]


class ClassificationEngine(ImageEngine):
    def classify_with_image(
        self, img: ImageLike, threshold: float = 0.1, top_k: int = 3, resample: int | None = None
    ) -> Classes:
        """The id and score of the `top_k` best classes that score `threshold` or more, best first.

        img: a Pillow image, or a file's path, which is faster for a large JPEG.
        resample: one of Pillow's filters. By default TFLite's bilinear one.
        """
        return self.classify_with_input_tensor(self._fitted(img, resample)[0], threshold, top_k)

    def classify_with_input_tensor(
        self, input_tensor: Any, threshold: float = 0.0, top_k: int = 3
    ) -> Classes:
        scores = self.run_inference(input_tensor)[1]
        return [(place, float(scores[place])) for place in best_places(scores, threshold, top_k)]

    def classify_with_images(
        self, images: Iterable[ImageLike], *options: Any, **named: Any
    ) -> Iterator[Classes]:
        """`classify_with_image` for each, in order, with several under way at once."""
        return self._each(images, lambda engine, image: engine.classify_with_image(image, *options, **named))

    def _lacks(self) -> str | None:
        first = self.outputs[0]
        is_list = len(self.outputs) == 1 and first.size == max(first.shape, default=1)
        return None if is_list else "classifier, whose one output is a list of scores"
