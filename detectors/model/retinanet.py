"""RetinaNet, the detector of one stage."""

from collections import OrderedDict
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from detectors.config.schema import Config
from detectors.model.anchors import anchors_at
from detectors.model.base import DetectionModel
from detectors.model.boxes import clip, decode
from detectors.model.layers import Conv
from detectors.model.selection import ABSENT, Survivors, best, pick, rows_of, survivors
from detectors.operators.interface import Operators
from samesight import SamesightError


def _tower(config: Config) -> nn.Sequential:
    """In a checkpoint, the ReLUs have the odd numbers."""
    width, numbers = config.fpn_channels, range(0, 2 * config.retinanet_convs, 2)
    return nn.Sequential(OrderedDict((str(number), Conv(width, width, 3, relu=True)) for number in numbers))


class RetinaHead(nn.Module):
    def __init__(self, config: Config) -> None:
        super().__init__()
        self.classes, anchors = config.num_classes, config.anchors_by_level[0]
        self.cls_subnet, self.bbox_subnet = _tower(config), _tower(config)
        self.cls_score = Conv(config.fpn_channels, anchors * self.classes, 3, exact=True)
        self.bbox_pred = Conv(config.fpn_channels, anchors * 4, 3, exact=True)

    def forward(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """For each of a level's anchors, logits (B, N, classes) and offsets (B, N, 4)."""
        logits, deltas = self.cls_score(self.cls_subnet(features)), self.bbox_pred(self.bbox_subnet(features))
        batch = features.shape[0]
        return rows_of(logits).reshape(batch, -1, self.classes), rows_of(deltas).reshape(batch, -1, 4)


class RetinaNet(DetectionModel):
    """Its weights are random until some are loaded."""

    head: RetinaHead

    def __init__(self, config: Config) -> None:
        if config.architecture != "retinanet":
            raise SamesightError("this config is an R-CNN's. Make a `detectors.RCNN` of it.")
        super().__init__(config, head=RetinaHead(config))

    def detect(self, levels: Sequence[Tensor], sizes: Tensor, operators: Operators) -> Survivors:
        widths = [features.shape[3] for features in levels]
        return self.select([self.head(features) for features in levels], widths, sizes, operators)

    def select(
        self,
        predictions: Sequence[tuple[Tensor, Tensor]],
        widths: Sequence[int],
        sizes: Tensor,
        operators: Operators,
    ) -> Survivors:
        """predictions: the head's on each level."""
        config = self.config
        by_level = [self._candidates(level, *own, widths[level]) for level, own in enumerate(predictions)]
        boxes, scores, classes = (torch.cat(part, 1)[:, None] for part in zip(*by_level, strict=True))
        is_own = classes == torch.arange(config.num_classes, device=classes.device)[:, None]
        scores = torch.where(is_own & (scores > config.score_threshold), scores, ABSENT)
        boxes = boxes.expand(-1, config.num_classes, -1, -1)
        found = survivors(boxes, scores, config.nms_threshold, config.detections_per_image, operators)
        # Unlike an R-CNN's, its NMS sees the boxes whole.
        return found._replace(boxes=clip(found.boxes, sizes[:, None]))

    def _candidates(
        self, level: int, logits: Tensor, deltas: Tensor, width: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        """The boxes, scores and classes of a level's best pairs of anchor and class."""
        config = self.config
        # The best pairs lie among as many anchors, taken by their best class. That spares sorting millions.
        peaks, anchors = best(logits.amax(2), config.retinanet_top_k)
        likely = pick(logits, anchors).masked_fill((peaks == ABSENT)[..., None], ABSENT)
        top, pairs = best(likely.flatten(1), config.retinanet_top_k)
        places = anchors.gather(1, pairs // config.num_classes)
        boxes = decode(pick(deltas, places), anchors_at(places, level, width, config), config.box_weights)
        return boxes, top.sigmoid(), pairs % config.num_classes
