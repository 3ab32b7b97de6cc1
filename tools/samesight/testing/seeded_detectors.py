"""torchvision's own detectors, with seeded weights that find things."""

import numpy as np
import torch
from torch import nn
from torchvision.models import detection
from torchvision.models.detection import anchor_utils, faster_rcnn, keypoint_rcnn, mask_rcnn

from testkit.toy_images import blotches

_WIDTH, _CLASSES = 32, 3
_SMALL = {"min_size": 64, "max_size": 128}
_RCNN = _SMALL | {"rpn_post_nms_top_n_test": 12, "box_detections_per_img": 5}
_UNTRAINED = {"weights": None, "weights_backbone": None, "num_classes": _CLASSES}


def _fitted(detector: nn.Module) -> nn.Module:
    """At their start, a deep model's signal dies out or explodes, and all scores tie. So each layer is scaled."""

    def to_unit_spread(layer, inputs, output):
        if output.numel() and output.std() > 0:
            layer.weight /= output.std()
            return layer.forward(*inputs)

    layers = [
        layer for layer in detector.modules() if isinstance(layer, nn.Conv2d | nn.ConvTranspose2d | nn.Linear)
    ]
    with torch.no_grad():
        for layer in layers:
            if layer.bias is not None:
                layer.bias.zero_()
        hooks = [layer.register_forward_hook(to_unit_spread) for layer in layers]
        pixels = np.stack([blotches(96, 96, seed) for seed in range(2)])
        detector.eval()(torch.from_numpy(pixels).permute(0, 3, 1, 2) / 255)
        for hook in hooks:
            hook.remove()
        # Boxes then stay near their anchors, and do not all grow to the image's edges.
        for name, layer in detector.named_modules():
            if name.endswith(("bbox_pred", "bbox_reg")):
                layer.weight *= 0.2
    return detector


def _backbone() -> nn.Module:
    layers = nn.Sequential(nn.Conv2d(3, _WIDTH, 4, 4), nn.ReLU(), nn.Conv2d(_WIDTH, _WIDTH, 3, 2, 1))
    layers.out_channels = _WIDTH
    return layers


def _small_rcnn(kind: type, **heads: nn.Module) -> nn.Module:
    return _fitted(
        kind(
            _backbone(),
            rpn_anchor_generator=anchor_utils.AnchorGenerator(((24, 40),), ((1.0,),)),
            box_head=faster_rcnn.TwoMLPHead(_WIDTH * 7 * 7, _WIDTH),
            box_predictor=faster_rcnn.FastRCNNPredictor(_WIDTH, _CLASSES),
            **heads,
            **_RCNN,
        )
    )


def small_faster_rcnn() -> nn.Module:
    return _small_rcnn(detection.FasterRCNN)


def small_mask_rcnn() -> nn.Module:
    predictor = mask_rcnn.MaskRCNNPredictor(_WIDTH, _WIDTH, _CLASSES)
    return _small_rcnn(detection.MaskRCNN, mask_head=nn.ReLU(), mask_predictor=predictor)


def small_keypoint_rcnn() -> nn.Module:
    predictor = keypoint_rcnn.KeypointRCNNPredictor(_WIDTH, 2)
    return _small_rcnn(detection.KeypointRCNN, keypoint_head=nn.ReLU(), keypoint_predictor=predictor)


def small_retinanet() -> nn.Module:
    anchors = anchor_utils.AnchorGenerator(((24, 40),), ((1.0,),))
    return _fitted(
        detection.RetinaNet(_backbone(), _CLASSES, anchor_generator=anchors, detections_per_img=5, **_SMALL)
    )


def small_fcos() -> nn.Module:
    anchors = anchor_utils.AnchorGenerator(((8,),), ((1.0,),))
    detector = _fitted(
        detection.FCOS(_backbone(), _CLASSES, anchor_generator=anchors, detections_per_img=5, **_SMALL)
    )
    # Its edges end in a ReLU, which would leave most boxes flat.
    nn.init.ones_(detector.head.regression_head.bbox_reg.bias)
    return detector


def fasterrcnn_mobilenet() -> nn.Module:
    return _fitted(detection.fasterrcnn_mobilenet_v3_large_320_fpn(**_UNTRAINED, **_RCNN))


def maskrcnn_resnet50() -> nn.Module:
    return _fitted(detection.maskrcnn_resnet50_fpn(**_UNTRAINED, **_RCNN))


def ssdlite_mobilenet() -> nn.Module:
    return _fitted(detection.ssdlite320_mobilenet_v3_large(**_UNTRAINED, detections_per_img=5))
