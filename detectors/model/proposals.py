"""The region proposal network."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from detectors.config.schema import Config
from detectors.model.anchors import anchors_at
from detectors.model.geometry import GEOMETRY
from detectors.model.layers import Conv
from detectors.model.selection import ABSENT, best, pick, rows_of, survivors
from detectors.operators.interface import Operators


class ProposalHead(nn.Module):
    def __init__(self, channels: int, anchors: int, box_length: int) -> None:
        super().__init__()
        self.conv = Conv(channels, channels, 3, relu=True)
        self.objectness_logits = Conv(channels, anchors, exact=True)
        self.anchor_deltas = Conv(channels, box_length * anchors, exact=True)


class ProposalGenerator(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config, self.geometry = config, GEOMETRY[config.box_length]
        self.anchors = config.anchors_by_level[0]
        self.rpn_head = ProposalHead(config.fpn_channels, self.anchors, config.box_length)

    def forward(self, levels: Sequence[Tensor], sizes: Tensor, operators: Operators) -> tuple[Tensor, Tensor]:
        """The proposals (B, R, 4 or 5) and their logits (B, R), best first."""
        config = self.config
        boxes, logits = self.candidates(levels)
        finite = boxes.isfinite().all(3) & logits.isfinite()
        boxes = self.geometry.clip(boxes, sizes[:, None, None])
        large = (self.geometry.sides(boxes) > config.rpn_min_size).all(3)
        logits = logits.masked_fill(~(finite & large), ABSENT)
        return survivors(boxes, logits, config.rpn_nms_threshold, config.rpn_post_nms_top_k, operators)[:2]

    def candidates(self, levels: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        """Each level's best boxes (B, levels, N, 4 or 5) and logits. Offsets are computed for those alone."""
        head, config, length = self.rpn_head, self.config, self.config.box_length
        found = []
        for level, features in enumerate(levels):
            hidden = head.conv(features)
            logits, places = best(
                rows_of(head.objectness_logits(hidden)).flatten(1), config.rpn_pre_nms_top_k
            )
            anchors = anchors_at(places, level, hidden.shape[3], config)
            found.append(
                (logits, pick(rows_of(hidden), places // self.anchors), places % self.anchors, anchors)
            )
        logits, hidden, shapes, anchors = (torch.stack(part, 1) for part in zip(*found, strict=True))
        every = head.anchor_deltas(hidden.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        deltas = every.gather(3, length * shapes[..., None] + torch.arange(length, device=shapes.device))
        return self.geometry.decode(deltas, anchors, config.rpn_box_weights), logits
