"""What all the detectors share: pixels in, a pyramid, and outputs of a fixed length."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from detectors.config.schema import Config
from detectors.model.backbone import Backbone
from detectors.model.layers import layers_of
from detectors.model.outputs import AnyOutputs, as_outputs
from detectors.model.selection import ABSENT, Survivors
from detectors.operators.interface import Operators, operators_for


class DetectionModel(nn.Module):
    """A detector with FPN, for inference. Its weights are random until some are loaded."""

    samesight_format = "detectron2"

    def __init__(self, config: Config, **heads: nn.Module) -> None:
        super().__init__()
        self.config = config
        self.backbone = Backbone(config)
        for name, head in heads.items():
            self.add_module(name, head)
        for layer in layers_of(self).values():
            if not layer.weight.is_meta:
                layer.weight.normal_(0, layer.depth**-0.5)
        self.eval()

    def normalise(self, images: Tensor, sizes: Tensor) -> Tensor:
        """(B, 3, H, W) float32, with zeros beyond each image's size."""
        channels = zip(images.float().unbind(3), self.config.pixel_mean, self.config.pixel_std, strict=True)
        values = torch.stack([(pixels - mean) / std for pixels, mean, std in channels], 3)
        rows, columns = (
            torch.arange(images.shape[1 + axis], device=sizes.device) < sizes[:, axis, None]
            for axis in (0, 1)
        )
        return values.masked_fill(~(rows[:, :, None] & columns[:, None])[..., None], 0).permute(0, 3, 1, 2)

    def detect(self, levels: Sequence[Tensor], sizes: Tensor, operators: Operators) -> Survivors:
        """Each image's detections, whose groups are their classes."""
        raise NotImplementedError

    def details(self, levels: Sequence[Tensor], found: Survivors, operators: Operators) -> list[Tensor]:
        """The detections' masks and heatmaps, if it has them."""
        return []

    def forward(self, images: Tensor, sizes: Tensor, operators: Operators | None = None) -> AnyOutputs:
        """images: (B, H, W, 3) pixels, and sizes: (B, 2) int64, as `preprocess` makes them."""
        operators = operators or operators_for(images.device, self.config.rotated)
        levels = self.backbone(self.normalise(images, sizes))
        boxes, scores, classes = found = self.detect(levels, sizes, operators)
        present, details = scores != ABSENT, self.details(levels, found, operators)
        return as_outputs(
            [present.sum(1, keepdim=True), boxes, scores.masked_fill(~present, 0), classes, *details]
        )
