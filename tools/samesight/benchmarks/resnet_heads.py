"""ResNet-50's trained weights as models of the other two kinds of result."""

from pathlib import Path
from typing import Any

import torch
import transformers

from samesight.base.quiet import quiet

SETTINGS = {"size": 320, "resize": "stretch", "mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)}
_MAP_CLASSES = 20


class Features(torch.nn.Module):
    """Raw tensors: the last stage's sparse activations, and their means."""

    def __init__(self, folder: Path) -> None:
        super().__init__()
        library: Any = transformers
        with quiet():
            self.model = library.AutoModelForImageClassification.from_pretrained(folder).eval()

    def forward(self, image: torch.Tensor) -> Any:
        stages = self.model.resnet(image)
        return {"features": stages.last_hidden_state, "pooled": stages.pooler_output.flatten(1)}


class ActivationMap(Features):
    """A segmentation map from the classifier's answer at each place. Its classes are often nearly tied."""

    def forward(self, image: torch.Tensor) -> Any:
        logits = self.model.classifier[1](super().forward(image)["features"].permute(0, 2, 3, 1))
        return logits.unflatten(3, (_MAP_CLASSES, -1)).amax(4).permute(0, 3, 1, 2)
