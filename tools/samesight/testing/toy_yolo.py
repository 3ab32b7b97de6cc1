"""Small seeded models with the outputs of YOLO's exports, for an input of 64 by 64 pixels."""

import torch
from torch import nn
from torch.nn import functional as F

SIDE, CLASSES, PROTOTYPES = 64, 3, 2
_STRIDES = (8, 16, 32)
# Cells that find something, each with its class. Neighbours of one class overlap enough for NMS.
_FINDERS = {18: 0, 19: 0, 20: 1, 45: 2, 46: 2, 70: 1}


class V8(nn.Module):
    def __init__(self, masks: bool = False) -> None:
        super().__init__()
        self.masks = masks
        self.head = nn.Conv2d(3, 4 + CLASSES + PROTOTYPES, 1)
        self.prototypes = nn.Conv2d(3, PROTOTYPES, 1)
        centres = [
            [x + step / 2, y + step / 2]
            for step in _STRIDES
            for y in range(0, SIDE, step)
            for x in range(0, SIDE, step)
        ]
        boxes = torch.cat([torch.tensor(centres), torch.full((len(centres), 2), 24.0)], 1)
        prior = torch.full((len(centres), CLASSES), -8.0)
        for rank, (cell, label) in enumerate(_FINDERS.items()):
            prior[cell, label] = 3.5 - rank / 2
        boxes[[19, 46], 0] -= 6
        self.register_buffer("boxes", boxes)
        self.register_buffer("prior", prior)

    def parts(self, image):
        """For each cell: centre and size, class scores, and its mix of the prototypes."""
        cells = torch.cat([self.head(F.avg_pool2d(image, step)).flatten(2) for step in _STRIDES], 2)
        moves, logits, mixes = cells.transpose(1, 2).float().split([4, CLASSES, PROTOTYPES], 2)
        return self.boxes + moves, (self.prior + logits / 2).sigmoid(), mixes

    def with_masks(self, image, table):
        return table, self.prototypes(F.avg_pool2d(image, 4) * 8 - 4)

    def forward(self, image):
        table = torch.cat(self.parts(image)[: 2 + self.masks], 2).transpose(1, 2)
        return self.with_masks(image, table) if self.masks else table


class V5(V8):
    def forward(self, image):
        boxes, scores, mixes = self.parts(image)
        # Three anchors to a cell, of which the first is the surest that it holds an object.
        tables = [
            torch.cat([boxes, torch.full_like(boxes[..., :1], sure), scores, mixes][: 3 + self.masks], 2)
            for sure in (0.9, 0.3, 0.01)
        ]
        table = torch.cat(tables, 1)
        return self.with_masks(image, table) if self.masks else table


class EndToEnd(V8):
    def forward(self, image):
        boxes, scores, mixes = (part[:, :80] for part in self.parts(image))
        centres, sizes = boxes.chunk(2, 2)
        best, labels = scores.max(2, keepdim=True)
        columns = [centres - sizes / 2, centres + sizes / 2, best, labels.float(), mixes]
        table = torch.cat(columns[: 4 + self.masks], 2)
        return self.with_masks(image, table) if self.masks else table


def v5_with_masks() -> nn.Module:
    return V5(masks=True)


def v8_with_masks() -> nn.Module:
    return V8(masks=True)


def end_to_end_with_masks() -> nn.Module:
    return EndToEnd(masks=True)
