"""Small seeded models, one for each kind of output. Tests name them as `samesight.testing.toy_models:NAME`."""

import torch
from torch import nn
from torch.nn import functional as F

WIDTH = 8


def _trunk() -> nn.Module:
    layers = nn.Sequential(nn.Conv2d(3, WIDTH, 3, 2, 1), nn.ReLU(), nn.Conv2d(WIDTH, WIDTH, 3, 2, 1))
    for layer in layers[::2]:
        nn.init.kaiming_normal_(layer.weight)
    return layers


class Classifier(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.trunk, self.head = _trunk(), nn.Linear(WIDTH, 10)

    def forward(self, image):
        return 4 * self.head(self.trunk(image).mean((2, 3)))


class Queries(nn.Module):
    """DETR's outputs. A third of the queries find something, each at a place of its own."""

    def __init__(self, softmax: bool = True) -> None:
        super().__init__()
        self.trunk, self.head = _trunk(), nn.Linear(WIDTH, 12 * 9)
        prior = torch.full((12, 5), -6.0)
        prior[4:, -1] = 6 if softmax else -6
        prior[range(4), range(4)] = 2
        self.register_buffer("prior", prior)
        self.register_buffer("places", torch.randn(12, 4) / 2 - torch.tensor([0, 0, 1, 1]))

    def forward(self, image):
        rows = self.head(self.trunk(image).mean((2, 3))).view(1, 12, 9)
        return {"logits": rows[..., :5] + self.prior, "pred_boxes": (rows[..., 5:] + self.places).sigmoid()}


def sigmoid_queries() -> nn.Module:
    return Queries(softmax=False)


class Instances(nn.Module):
    """torchvision's outputs, with masks over each box."""

    def __init__(self) -> None:
        super().__init__()
        self.queries = Queries()

    def forward(self, image):
        found = self.queries(image)
        scores, labels = found["logits"][0].softmax(1)[:, :-1].max(1)
        centres, sizes = (100 * found["pred_boxes"][0].float()).chunk(2, 1)
        boxes = torch.cat([centres - sizes / 2, centres + sizes / 2], 1)
        masks = torch.ones(12, 1, 14, 14, device=image.device).tril() * scores[:, None, None, None]
        return [{"boxes": boxes, "labels": labels, "scores": scores, "masks": masks}]


class Segmenter(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.trunk = _trunk()

    def forward(self, image):
        return {"out": F.interpolate(self.trunk(image), image.shape[2:], mode="bilinear")}


class Features(nn.Module):
    """Raw tensors, one of which has the name that an exporter would give the input."""

    def __init__(self) -> None:
        super().__init__()
        self.trunk = _trunk()

    def forward(self, image):
        features = self.trunk(image)
        return {"image": features, "pyramid": [features.flatten(2).transpose(1, 2), features.amax((2, 3))]}


class TurnsPortraits(Features):
    def forward(self, image):
        return super().forward(image.transpose(2, 3) if image.shape[2] > image.shape[3] else image)


class Scaled(Classifier):
    """Its factor is no weight, and lies in a region that torch.export makes a graph of its own."""

    def __init__(self, factor: float) -> None:
        super().__init__()
        self.factor = factor

    def forward(self, image):
        with torch.autocast("cpu", enabled=False):
            return super().forward(image) * self.factor


def takes_32_pixels() -> nn.Module:
    return nn.Sequential(nn.Flatten(), nn.Linear(3 * 32 * 32, 10))


class ChannelsLast(Classifier):
    def forward(self, image):
        return super().forward(image.permute(0, 3, 1, 2))


class BranchesOnPixels(Classifier):
    def forward(self, image):
        return super().forward(image if image.mean() > 0.5 else 1 - image)


class Exotic(nn.Module):
    """ONNX has no operator for it."""

    def forward(self, image):
        return torch.special.bessel_j0(image)
