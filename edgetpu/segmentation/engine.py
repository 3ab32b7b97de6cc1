"""A model whose one output is a map of class ids, or of their scores with the classes where its input has channels."""

from typing import Any

import numpy as np

from edgetpu.basic.image_engine import ImageEngine
from edgetpu.basic.pixels import ImageLike
from edgetpu.models.metadata import image_layout
from samesight.plugin import Array


class SegmentationEngine(ImageEngine):
    def segment_with_image(self, img: ImageLike, resample: int | None = None) -> Array:
        """Class ids, (height, width) int32, at the size of the model's output. The image is stretched over it."""
        return self.segment_with_input_tensor(self._fitted(img, resample)[0])

    def segment_with_input_tensor(self, input_tensor: Any) -> Array:
        values, output = self.run(input_tensor)[0][0], self.outputs[0]
        if values.ndim == 3:
            layout = image_layout(self.inputs[0].shape)
            values = values if layout and layout[0] == "nchw" else np.moveaxis(values, 2, 0)
            if len(values) > 1:
                return np.asarray(values.argmax(axis=0), np.int32)
            values = values[0]
        if not output.scale and (output.dtype.kind != "f" or len(output.shape) == 3):
            return np.asarray(values.round(), np.int32)
        # One plane is the foreground's, as probabilities or as logits.
        return np.asarray(values > (0.5 if 0 <= values.min() <= values.max() <= 1 else 0), np.int32)

    def _lacks(self) -> str | None:
        first = self.outputs[0]
        is_map = len(self.outputs) == 1 and len(first.shape) in (3, 4) and first.shape[0] == 1 and first.size
        return None if is_map else "segmenter, whose one output is a map of classes or of their scores"
