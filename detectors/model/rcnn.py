"""The whole detector."""

from collections.abc import Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from detectors.config.schema import Config
from detectors.model.backbone import Backbone
from detectors.model.boxes import ABSENT
from detectors.model.heads import RoiHeads
from detectors.model.layers import layers_of
from detectors.model.proposals import ProposalGenerator
from detectors.operators.interface import Operators, operators_for


class Outputs(NamedTuple):
    """Each image's first `count` rows are its detections, best first. The rest are zeros."""

    count: Tensor  # type: ignore[assignment]
    """(B, 1) int64."""
    boxes: Tensor
    """(B, K, 4) float32: x0 y0 x1 y1 in the resized image's pixels."""
    scores: Tensor
    """(B, K) float32."""
    classes: Tensor
    """(B, K) int64."""
    masks: Tensor | None = None
    """(B, K, 28, 28) float32: probabilities over each box. Faster R-CNN has none."""


class RCNN(nn.Module):
    """Faster or Mask R-CNN with FPN, for inference. Its weights are random until some are loaded."""

    samesight_format = "detectron2"

    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.backbone = Backbone(config)
        self.proposal_generator = ProposalGenerator(config)
        self.roi_heads = RoiHeads(config)
        for layer in layers_of(self).values():
            if not layer.weight.is_meta:
                layer.weight.normal_(0, (layer.channels * layer.size**2) ** -0.5)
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

    def forward(self, images: Tensor, sizes: Tensor, operators: Operators | None = None) -> Outputs:
        """images: (B, H, W, 3) pixels, and sizes: (B, 2) int64, as `preprocess` makes them."""
        operators = operators or operators_for(images.device)
        heads = self.roi_heads
        levels = self.backbone(self.normalise(images, sizes))
        proposals, objectness = self.proposal_generator(levels, sizes, operators)
        logits, deltas = heads.classify(heads.pool_proposals(levels, proposals, operators))
        boxes, scores, classes = heads.select(
            logits, deltas, proposals, objectness != ABSENT, sizes, operators
        )
        present = scores != ABSENT
        masks = heads.masks(levels, boxes, classes, present, operators) if self.config.mask_on else None
        return Outputs(present.sum(1, keepdim=True), boxes, scores.masked_fill(~present, 0), classes, masks)


def with_weights(config: Config, weights: Mapping[str, Tensor]) -> RCNN:
    """It shares their memory."""
    model = skeleton(config)
    model.load_state_dict(weights, assign=True)
    return model


def skeleton(config: Config) -> RCNN:
    """The model with shapes for weights, which takes no time or memory."""
    with torch.device("meta"):
        return RCNN(config)
