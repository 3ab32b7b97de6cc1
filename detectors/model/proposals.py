"""The region proposal network."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from detectors.config.schema import STRIDES, Config
from detectors.model.boxes import ABSENT, best, clip, decode, pick
from detectors.model.layers import Conv
from detectors.operators.interface import Operators


class ProposalHead(nn.Module):
    def __init__(self, channels: int, anchors: int) -> None:
        super().__init__()
        self.conv = Conv(channels, channels, 3, relu=True)
        self.objectness_logits = Conv(channels, anchors, exact=True)
        self.anchor_deltas = Conv(channels, 4 * anchors, exact=True)


def _rows(features: Tensor) -> Tensor:
    """From (B, C, H, W) to (B, H * W, C)."""
    return features.permute(0, 2, 3, 1).flatten(1, 2)


class ProposalGenerator(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        self.anchors = len(config.anchor_sizes[0]) * len(config.anchor_ratios[0])
        self.rpn_head = ProposalHead(config.fpn_channels, self.anchors)

    def forward(self, levels: Sequence[Tensor], sizes: Tensor, operators: Operators) -> tuple[Tensor, Tensor]:
        """The proposals (B, R, 4) and their logits (B, R), best first."""
        config = self.config
        boxes, logits = self.candidates(levels)
        finite = boxes.isfinite().all(3) & logits.isfinite()
        boxes = clip(boxes, sizes)
        large = (boxes[..., 2:] - boxes[..., :2] > config.rpn_min_size).all(3)
        logits = logits.masked_fill(~(finite & large), ABSENT)
        kept = operators.nms(
            boxes.flatten(0, 1), logits.flatten(0, 1), config.rpn_nms_threshold, config.rpn_post_nms_top_k
        )
        logits, places = best(kept.view_as(logits).flatten(1), config.rpn_post_nms_top_k)
        return pick(boxes.flatten(1, 2), places).masked_fill((logits == ABSENT)[..., None], 0), logits

    def candidates(self, levels: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Each level's best boxes (B, levels, N, 4) and logits. Offsets are computed for those alone."""
        head, count = self.rpn_head, self.config.rpn_pre_nms_top_k
        found = []
        for level, features in enumerate(levels):
            hidden = head.conv(features)
            logits, places = best(_rows(head.objectness_logits(hidden)).flatten(1), count)
            pixels, shapes = places // self.anchors, places % self.anchors
            found.append(
                (
                    logits,
                    pick(_rows(hidden), pixels),
                    shapes,
                    self._anchors(level, pixels, shapes, hidden.shape[3]),
                )
            )
        logits, hidden, shapes, anchors = (torch.stack(part, 1) for part in zip(*found, strict=True))
        every = head.anchor_deltas(hidden.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        deltas = every.gather(3, 4 * shapes[..., None] + torch.arange(4, device=shapes.device))
        return decode(deltas, anchors, self.config.rpn_box_weights), logits

    def _anchors(self, level: int, pixels: Tensor, shapes: Tensor, width: int) -> Tensor:
        config = self.config
        # The ONNX exporter has no remainder by a dynamic size.
        rows = pixels // width
        x, y = ((place + config.anchor_offset) * STRIDES[level] for place in (pixels - rows * width, rows))
        sides = [
            (math.sqrt(size**2 / ratio), math.sqrt(size**2 / ratio) * ratio)
            for size in config.anchor_sizes[level]
            for ratio in config.anchor_ratios[level]
        ]
        # Selected and not looked up, since a table would be copied to the device in mid-run.
        half_width, half_height = (
            sum((shapes == shape) * (side[axis] / 2) for shape, side in enumerate(sides)) for axis in (0, 1)
        )
        return torch.stack([x - half_width, y - half_height, x + half_width, y + half_height], -1)
