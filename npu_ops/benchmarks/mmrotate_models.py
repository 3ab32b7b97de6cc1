"""MMRotate's detectors from its own configs, with seeded weights, from an image to tensors. For 0.3 and 1.x."""

import collections.abc
from pathlib import Path
from typing import Any

import mmrotate
import numpy as np
import torch
from torch import Tensor, nn

_IS_OLD = mmrotate.__version__.startswith("0.")
# In 0.3, and in 1.x.
CONFIGS = {
    "Rotated RetinaNet": (
        "rotated_retinanet/rotated_retinanet_obb_r50_fpn_1x_dota_le90.py",
        "rotated_retinanet/rotated-retinanet-rbox-le90_r50_fpn_1x_dota.py",
    ),
    "Oriented R-CNN": (
        "oriented_rcnn/oriented_rcnn_r50_fpn_1x_dota_le90.py",
        "oriented_rcnn/oriented-rcnn-le90_r50_fpn_1x_dota.py",
    ),
}
# 1.x selects its boxes through NumPy, which no tracer follows.
EXPORTABLE = list(CONFIGS) if _IS_OLD else []
# The mean and deviation that each last layer's outputs get: many boxes pass the threshold, and few scores tie.
_OUTPUTS = {
    "retina_cls": (-5.0, 1.0),
    "retina_reg": (0.0, 0.3),
    "rpn_cls": (0.0, 1.0),
    "rpn_reg": (0.0, 0.3),
    "fc_cls": (0.0, 1.0),
    "fc_reg": (0.0, 1.0),
}


def _built(path: Path) -> Any:
    if _IS_OLD:
        from mmcv import Config
        from mmrotate.models import build_detector

        return build_detector(Config.fromfile(str(path)).model)
    from mmengine import Config as NewConfig
    from mmrotate.registry import MODELS
    from mmrotate.utils import register_all_modules

    # 1.0.0rc1 imports it from where Python 3.9 had it.
    vars(collections)["Sequence"] = collections.abc.Sequence
    register_all_modules()
    return MODELS.build(NewConfig.fromfile(str(path)).model)


class Detector(nn.Module):
    """Gives (k, 6) boxes with their scores, and their labels."""

    def __init__(self, name: str, image: Tensor) -> None:
        super().__init__()
        torch.manual_seed(0)
        self.model = _built(Path(mmrotate.__file__).parent / ".mim/configs" / CONFIGS[name][not _IS_OLD])
        self.size = tuple(image.shape[2:])
        self.eval().requires_grad_(False)
        self._standardise(image)

    def _standardise(self, image: Tensor) -> None:
        """Untrained, the layers' outputs would fade, and every score would be the same."""

        def standardise(layer: Any, _: Any, output: Tensor) -> Tensor:
            hook, (mean, deviation) = pending.pop(layer)
            hook.remove()
            factor = deviation / output.std()
            layer.weight *= factor
            if layer.bias is None:
                return output * factor
            layer.bias.copy_((layer.bias - output.mean()) * factor + mean)
            return (output - output.mean()) * factor + mean

        pending = {
            layer: (
                layer.register_forward_hook(standardise),
                _OUTPUTS.get(name.rpartition(".")[2], (0.0, 1.0)),
            )
            for name, layer in self.named_modules()
            if isinstance(layer, nn.Conv2d | nn.Linear)
        }
        self(image)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor]:
        model, about = self.model, {"img_shape": self.size, "ori_shape": self.size}
        if not _IS_OLD:
            from mmdet.structures import DetDataSample

            sample = DetDataSample(metainfo=about | {"scale_factor": (1.0, 1.0)})
            found = model.predict(image, [sample], rescale=False)[0].pred_instances
            return torch.cat([found.bboxes, found.scores[:, None]], 1), found.labels
        # `simple_test` would go on to NumPy, which no exporter follows.
        features, metas = model.extract_feat(image), [about | {"scale_factor": np.ones(4, np.float32)}]
        if hasattr(model, "roi_head"):
            proposals = model.rpn_head.simple_test_rpn(features, metas)
            [boxes], [labels] = model.roi_head.simple_test_bboxes(
                features, metas, proposals, model.test_cfg.rcnn
            )
        else:
            [(boxes, labels)] = model.bbox_head.get_bboxes(*model.bbox_head(features), metas)
        return boxes, labels
