"""From proposals to detections, and from detections to masks."""

from collections import OrderedDict
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from detectors.config.schema import STRIDES, Config, Pooler
from detectors.model.boxes import ABSENT, best, clip, decode, pick
from detectors.model.layers import Conv, Doubling, Linear
from detectors.operators.interface import Operators

_POOLED_LEVELS = 4
# A box of this side is pooled from p4, and each doubling moves it up a level.
_CANONICAL_SIDE = 224


def pool(
    levels: Sequence[Tensor], boxes: Tensor, images: Tensor, pooler: Pooler, operators: Operators
) -> Tensor:
    """boxes: (N, 4). images: (N,), the index of each one's image. Gives (N, C, resolution, resolution)."""
    side = ((boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])).sqrt()
    level = (4 + (side / _CANONICAL_SIDE + 1e-8).log2()).floor().clamp(2, 5).long() - 2
    scales = [1 / stride for stride in STRIDES[:_POOLED_LEVELS]]
    places = torch.stack([images, level], 1)
    return operators.roi_align(
        list(levels[:_POOLED_LEVELS]),
        boxes,
        places,
        scales,
        pooler.resolution,
        pooler.sampling_ratio,
        pooler.aligned,
    )


def _image_of_each(boxes: Tensor) -> Tensor:
    return torch.arange(boxes.shape[0], device=boxes.device)[:, None].expand(-1, boxes.shape[1]).flatten()


class BoxPredictor(nn.Module):
    def __init__(self, channels: int, size: int, config: Config) -> None:
        super().__init__()
        self.cls_score = Linear(channels, config.num_classes + 1, size, exact=True)
        self.bbox_pred = Linear(
            channels, 4 * (1 if config.class_agnostic_boxes else config.num_classes), size, exact=True
        )


class MaskHead(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config, channels = config, config.fpn_channels
        for index in range(config.mask_convs):
            self.add_module(
                f"mask_fcn{index + 1}",
                Conv(channels, config.mask_channels, 3, norm=config.mask_norm, relu=True),
            )
            channels = config.mask_channels
        self.deconv = Doubling(channels, config.mask_channels)
        self.predictor = Conv(
            config.mask_channels, 1 if config.class_agnostic_masks else config.num_classes, exact=True
        )

    def forward(self, x: Tensor, classes: Tensor, fused: bool = False) -> Tensor:
        """The probabilities (N, 2 * side, 2 * side) for each one's own class, from (N, C, side, side).

        fused: compute no other class, in a way that only a compiler makes fast.
        """
        config, side = self.config, self.config.mask_pooler.resolution
        for index in range(config.mask_convs):
            x = self.get_submodule(f"mask_fcn{index + 1}")(x)
        # The predictor sees each pixel by itself, so they need not be in their places yet.
        x = self.deconv(x).permute(0, 2, 3, 1).reshape(-1, side, 4 * side, config.mask_channels)
        x = x.permute(0, 3, 1, 2)
        if config.class_agnostic_masks:
            logits: Tensor = self.predictor(x)
        elif fused:
            logits = self.predictor.chosen_outputs(x, classes)
        else:
            logits = self.predictor(x).gather(1, classes.view(-1, 1, 1, 1).expand(-1, 1, side, 4 * side))
        return logits.reshape(-1, side, side, 2, 2).transpose(2, 3).reshape(-1, 2 * side, 2 * side).sigmoid()


class RoiHeads(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config = config
        layers: OrderedDict[str, nn.Module] = OrderedDict()
        channels, size = config.fpn_channels, config.box_pooler.resolution
        for index in range(config.box_convs):
            layers[f"conv{index + 1}"] = Conv(
                channels, config.box_conv_channels, 3, norm=config.box_norm, relu=True
            )
            channels = config.box_conv_channels
        for index in range(config.box_fcs):
            layers[f"fc{index + 1}"] = Linear(channels, config.box_fc_channels, size, relu=True)
            channels, size = config.box_fc_channels, 1
        self.box_head = nn.Sequential(layers)
        self.box_predictor = BoxPredictor(channels, size, config)
        self.mask_head = MaskHead(config) if config.mask_on else None

    def pool_proposals(self, levels: Sequence[Tensor], proposals: Tensor, operators: Operators) -> Tensor:
        return pool(
            levels, proposals.flatten(0, 1), _image_of_each(proposals), self.config.box_pooler, operators
        )

    def classify(self, pooled: Tensor) -> tuple[Tensor, Tensor]:
        """Logits (N, classes + 1), with the background last, and offsets (N, 4 * classes) or (N, 4)."""
        hidden = self.box_head(pooled)
        return self.box_predictor.cls_score(hidden).flatten(1), self.box_predictor.bbox_pred(hidden).flatten(
            1
        )

    def select(
        self,
        logits: Tensor,
        deltas: Tensor,
        proposals: Tensor,
        present: Tensor,
        sizes: Tensor,
        operators: Operators,
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Each image's detections, best first: boxes (B, K, 4), scores that end in ABSENT, and classes."""
        config, (batch, count) = self.config, present.shape
        scores = logits.softmax(1).view(batch, count, -1).transpose(1, 2)
        boxes = decode(
            deltas.reshape(batch, count, -1, 4).transpose(1, 2), proposals[:, None], config.box_weights
        )
        usable = present & boxes.isfinite().all(3).all(1) & scores.isfinite().all(1)
        scores = scores[:, :-1]
        scores = scores.masked_fill(~(usable[:, None] & (scores > config.score_threshold)), ABSENT)
        boxes = clip(boxes, sizes).expand(-1, config.num_classes, -1, -1)
        kept = operators.nms(
            boxes.flatten(0, 1), scores.flatten(0, 1), config.nms_threshold, config.detections_per_image
        )
        scores, places = best(kept.view(batch, -1), config.detections_per_image)
        return (
            pick(boxes.flatten(1, 2), places).masked_fill((scores == ABSENT)[..., None], 0),
            scores,
            places // count,
        )

    def masks(
        self, levels: Sequence[Tensor], boxes: Tensor, classes: Tensor, present: Tensor, operators: Operators
    ) -> Tensor:
        """(B, K, side, side), with zeros where no detection is present."""
        assert self.mask_head is not None
        rows = (boxes.flatten(0, 1), _image_of_each(boxes), classes.flatten())
        if operators.fixed_shapes:
            masks: Tensor = self.mask_head(
                pool(levels, *rows[:2], self.config.mask_pooler, operators), rows[2], fused=True
            )
        else:
            # The first row is always taken, since not every runtime convolves an empty batch.
            taken = (present.flatten() | (torch.arange(present.numel(), device=boxes.device) == 0)).nonzero()[
                :, 0
            ]
            torch._check(taken.shape[0] > 0)
            own_boxes, images, own_classes = (values[taken] for values in rows)
            found = self.mask_head(
                pool(levels, own_boxes, images, self.config.mask_pooler, operators), own_classes
            )
            masks = found.new_zeros(present.numel(), *found.shape[1:]).index_put((taken,), found)
        return torch.unflatten(masks, 0, present.shape).masked_fill(~present[..., None, None], 0)
