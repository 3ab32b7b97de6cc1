"""From proposals to detections, in one stage or a cascade, and from detections to masks and heatmaps."""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from detectors.config.schema import Config, Pooler
from detectors.model.geometry import GEOMETRY
from detectors.model.instance_heads import KeypointHead, MaskHead
from detectors.model.layers import Conv, Linear
from detectors.model.pooling import image_of_each, pool
from detectors.model.selection import ABSENT, Survivors, survivors
from detectors.operators.interface import Operators


class BoxHead(nn.Sequential):
    def __init__(self, config: Config) -> None:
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
        super().__init__(layers)
        self.outputs, self.size = channels, size


class BoxPredictor(nn.Module):
    def __init__(self, head: BoxHead, config: Config) -> None:
        super().__init__()
        boxes = 1 if config.class_agnostic_boxes else config.num_classes
        self.cls_score = Linear(head.outputs, config.num_classes + 1, head.size, exact=True)
        self.bbox_pred = Linear(head.outputs, config.box_length * boxes, head.size, exact=True)

    def forward(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        return self.cls_score(hidden).flatten(1), self.bbox_pred(hidden).flatten(1)


class RoiHeads(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.config, self.geometry = config, GEOMETRY[config.box_length]
        self.is_cascade = config.architecture == "cascade"
        self.stage_weights = config.cascade_box_weights if self.is_cascade else (config.box_weights,)
        heads = [BoxHead(config) for _ in self.stage_weights]
        predictors = [BoxPredictor(head, config) for head in heads]
        # Only a cascade's checkpoint numbers its stages.
        self.box_head = nn.ModuleList(heads) if self.is_cascade else heads[0]
        self.box_predictor = nn.ModuleList(predictors) if self.is_cascade else predictors[0]
        self.mask_head = MaskHead(config) if config.mask_on else None
        self.keypoint_head = KeypointHead(config) if config.keypoint_on else None

    def forward(
        self,
        levels: Sequence[Tensor],
        proposals: Tensor,
        present: Tensor,
        sizes: Tensor,
        operators: Operators,
    ) -> Survivors:
        """Each image's detections, whose groups are their classes. present: (B, R), which proposals there are."""
        logits, deltas = self.classify(self.pool_proposals(levels, proposals, operators))
        every_logits = [logits]
        for stage in range(1, len(self.stage_weights)):
            proposals = self.next_proposals(proposals, deltas, stage - 1, sizes)
            logits, deltas = self.classify(self.pool_proposals(levels, proposals, operators), stage)
            every_logits.append(logits)
        return self.select(every_logits, deltas, proposals, present, sizes, operators)

    def pool_proposals(self, levels: Sequence[Tensor], proposals: Tensor, operators: Operators) -> Tensor:
        return pool(
            levels, proposals.flatten(0, 1), image_of_each(proposals), self.config.box_pooler, operators
        )

    def classify(self, pooled: Tensor, stage: int = 0) -> tuple[Tensor, Tensor]:
        """Logits (N, classes + 1), with the background last, and each class's offsets, or one box's for all."""
        number = f".{stage}" if self.is_cascade else ""
        head, predictor = (self.get_submodule(name + number) for name in ("box_head", "box_predictor"))
        predictions: tuple[Tensor, Tensor] = predictor(head(pooled))
        return predictions

    def next_proposals(self, proposals: Tensor, deltas: Tensor, stage: int, sizes: Tensor) -> Tensor:
        """In a cascade, a stage's boxes are the proposals of the next."""
        return self.geometry.clip(self._moved(proposals, deltas, stage)[:, 0], sizes[:, None])

    def _moved(self, proposals: Tensor, deltas: Tensor, stage: int) -> Tensor:
        """(B, classes or 1, R, 4 or 5)."""
        batch, count, length = proposals.shape
        by_class = deltas.reshape(batch, count, -1, length).transpose(1, 2)
        return self.geometry.decode(by_class, proposals[:, None], self.stage_weights[stage])

    def select(
        self,
        logits: Sequence[Tensor],
        deltas: Tensor,
        proposals: Tensor,
        present: Tensor,
        sizes: Tensor,
        operators: Operators,
    ) -> Survivors:
        """logits: of each stage, whose scores are averaged. deltas and proposals: of the last."""
        config, (batch, count) = self.config, present.shape
        first, *others = (each.softmax(1) for each in logits)
        scores = sum(others, first) * (1 / len(logits)) if others else first
        scores, boxes = scores.view(batch, count, -1).transpose(1, 2), self._moved(proposals, deltas, -1)
        usable = present & boxes.isfinite().all(3).all(1) & scores.isfinite().all(1)
        scores = scores[:, :-1]
        scores = scores.masked_fill(~(usable[:, None] & (scores > config.score_threshold)), ABSENT)
        boxes = self.geometry.clip(boxes, sizes[:, None, None]).expand(-1, config.num_classes, -1, -1)
        return survivors(boxes, scores, config.nms_threshold, config.detections_per_image, operators)

    def masks(
        self, levels: Sequence[Tensor], boxes: Tensor, classes: Tensor, present: Tensor, operators: Operators
    ) -> Tensor:
        """(B, K, side, side)."""
        assert self.mask_head is not None
        head = partial(self.mask_head, fused=operators.fixed_shapes)
        return _of_detections(head, self.config.mask_pooler, levels, boxes, present, operators, classes)

    def heatmaps(
        self, levels: Sequence[Tensor], boxes: Tensor, present: Tensor, operators: Operators
    ) -> Tensor:
        """(B, K, keypoints, side, side)."""
        assert self.keypoint_head is not None
        return _of_detections(
            self.keypoint_head, self.config.keypoint_pooler, levels, boxes, present, operators
        )


def _of_detections(
    head: Callable[..., Tensor],
    pooler: Pooler,
    levels: Sequence[Tensor],
    boxes: Tensor,
    present: Tensor,
    operators: Operators,
    *further: Tensor,
) -> Tensor:
    """What a head makes of each detection's features and `further` values, and zeros where none is present."""
    rows = [boxes.flatten(0, 1), image_of_each(boxes), *(values.flatten() for values in further)]
    if operators.fixed_shapes:
        every = head(pool(levels, rows[0], rows[1], pooler, operators), *rows[2:])
    else:
        # The first row is always taken, since not every runtime convolves an empty batch.
        is_first = torch.arange(present.numel(), device=boxes.device) == 0
        taken = (present.flatten() | is_first).nonzero()[:, 0]
        torch._check(taken.shape[0] > 0)
        rows = [values[taken] for values in rows]
        found = head(pool(levels, rows[0], rows[1], pooler, operators), *rows[2:])
        every = found.new_zeros(present.numel(), *found.shape[1:]).index_put((taken,), found)
    absent = ~present.view(*present.shape, *[1] * (every.ndim - 1))
    return torch.unflatten(every, 0, present.shape).masked_fill(absent, 0)
