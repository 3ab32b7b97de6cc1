"""The demo's app: a small program around DETR as anyone might write it, with one mistake."""

from typing import Any

import numpy as np
import torch
from PIL import Image
from transformers import AutoModelForObjectDetection

from samesight.base.arrays import Array

MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])


class App:
    def __init__(self, model: str) -> None:
        self._network = AutoModelForObjectDetection.from_pretrained(model, trust_remote_code=False).eval()

    @torch.no_grad()
    def detect(self, bgr: Array) -> dict[str, Any]:
        """bgr: a frame as a camera or OpenCV gives it."""
        height, width = bgr.shape[:2]
        gain = min(800 / min(height, width), 1333 / max(height, width))
        size = int(width * gain), int(height * gain)
        pixels = np.asarray(Image.fromarray(bgr).resize(size, Image.Resampling.BILINEAR))
        outputs = self._network(torch.tensor((pixels / 255 - MEAN) / STD).float().permute(2, 0, 1)[None])

        scores, labels = outputs.logits[0].softmax(-1)[:, :-1].max(-1)
        centres, sizes = outputs.pred_boxes[0].split(2, -1)
        boxes = torch.cat([centres - sizes / 2, centres + sizes / 2], -1) * torch.tensor([width, height] * 2)
        kept = scores > 0.25
        return {"boxes": boxes[kept], "scores": scores[kept], "labels": labels[kept]}
