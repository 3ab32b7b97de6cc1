"""torchvision's own detectors at a small size, with seeded weights that find things."""

import numpy as np
import torch
from torch import nn
from torchvision.models import detection

from samesight.testing.toy_images import blotches

_UNTRAINED = {"weights": None, "weights_backbone": None, "num_classes": 3}
_RCNN = {"min_size": 64, "max_size": 128, "rpn_post_nms_top_n_test": 12, "box_detections_per_img": 5}


def _fitted(detector: nn.Module) -> nn.Module:
    """With its norms at their start, a deep model's signal dies out or explodes, and all scores tie."""
    for layer in detector.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum, layer.eps = 1.0, 0.1
    pixels = np.stack([blotches(96, 96, seed) for seed in range(4)])
    with torch.no_grad():
        batch = torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255
        detector.backbone.train()(detector.eval().transform(batch)[0].tensors)
    return detector.eval()


def faster_rcnn(**options) -> nn.Module:
    return _fitted(detection.fasterrcnn_mobilenet_v3_large_320_fpn(**_UNTRAINED, **_RCNN, **options))


def mask_rcnn(**options) -> nn.Module:
    return _fitted(detection.maskrcnn_resnet50_fpn(**_UNTRAINED, **_RCNN, **options))


def ssdlite(**options) -> nn.Module:
    return _fitted(detection.ssdlite320_mobilenet_v3_large(**_UNTRAINED, detections_per_img=5, **options))
