"""The configs of Detectron2's model zoo that can run here, and where their checkpoints are."""

import os
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from detectors.config.datasets import CITYSCAPES, COCO, COCO_PEOPLE, DATASETS, VOC
from detectors.config.documents import in_thirds_of_octaves
from detectors.config.schema import Config, Pooler

SCHEME = "detectron2://"
BASE = Config(class_names=DATASETS[COCO].classes)

_MASK = replace(BASE, mask_on=True)
_LVIS = Config(mask_on=True, num_classes=1230, score_threshold=0.0001, detections_per_image=300)
_CITYSCAPES = Config(
    mask_on=True, num_classes=8, min_size=1024, max_size=2048, class_names=DATASETS[CITYSCAPES].classes
)
_DETECTRON1 = replace(BASE, box_pooler=Pooler(resolution=7, sampling_ratio=2, aligned=False))
_NORMED = replace(_MASK, fpn_norm=True, box_convs=4, box_fcs=1, box_norm=True, mask_norm=True)
_GROUP_NORMED = replace(
    _NORMED, resnet_norm="GN", fpn_norm="GN", box_norm="GN", mask_norm="GN", stride_in_1x1=False
)
_CASCADE = replace(_MASK, architecture="cascade", class_agnostic_boxes=True)
_KEYPOINT = Config(keypoint_on=True, num_classes=1, class_names=DATASETS[COCO_PEOPLE].classes)
_RETINANET = replace(
    BASE,
    architecture="retinanet",
    anchor_sizes=in_thirds_of_octaves((32, 64, 128, 256, 512)),
    box_weights=(1, 1, 1, 1),
)
_BASES = {
    "Base-RCNN-FPN.yaml": BASE,
    "Base-Keypoint-RCNN-FPN.yaml": _KEYPOINT,
    "Base-RetinaNet.yaml": _RETINANET,
}

_STD = (57.375, 57.12, 58.395)
# By a part of a config's name.
_BACKBONES: dict[str, dict[str, Any]] = {
    "_R_50_": {},
    "_R_101_": {"depth": 101},
    "_X_101_32x8d_": {
        "depth": 101,
        "groups": 32,
        "bottleneck_channels": 8,
        "stride_in_1x1": False,
        "pixel_std": _STD,
    },
}


def _model(name: str, job: int | None, checksum: str, base: Config, **changes: Any) -> tuple[str, Config]:
    weights = f"{SCHEME}{name}/{job}/model_final_{checksum}.pkl" if job else ""
    [backbone] = (fields for part, fields in _BACKBONES.items() if part in name)
    return name, replace(base, weights=weights, **backbone, **changes)


# A name without a folder means the first that has it.
MODELS = dict(
    [
        _model("COCO-Detection/faster_rcnn_R_50_FPN_1x", 137257794, "b275ba", BASE),
        _model("COCO-Detection/faster_rcnn_R_50_FPN_3x", 137849458, "280758", BASE),
        _model("COCO-Detection/faster_rcnn_R_101_FPN_3x", 137851257, "f6e8b1", BASE),
        _model("COCO-Detection/faster_rcnn_X_101_32x8d_FPN_3x", 139173657, "68b088", BASE),
        _model("COCO-Detection/retinanet_R_50_FPN_1x", 190397773, "bfca0b", _RETINANET),
        _model("COCO-Detection/retinanet_R_50_FPN_3x", 190397829, "5bd44e", _RETINANET),
        _model("COCO-Detection/retinanet_R_101_FPN_3x", 190397697, "971ab9", _RETINANET),
        _model("COCO-InstanceSegmentation/mask_rcnn_R_50_FPN_1x", 137260431, "a54504", _MASK),
        _model("COCO-InstanceSegmentation/mask_rcnn_R_50_FPN_3x", 137849600, "f10217", _MASK),
        _model("COCO-InstanceSegmentation/mask_rcnn_R_101_FPN_3x", 138205316, "a3ec72", _MASK),
        _model("COCO-InstanceSegmentation/mask_rcnn_R_50_FPN_1x_giou", None, "", _MASK),
        _model("COCO-InstanceSegmentation/mask_rcnn_X_101_32x8d_FPN_3x", 139653917, "2d9806", _MASK),
        _model("COCO-Keypoints/keypoint_rcnn_R_50_FPN_1x", 137261548, "04e291", _KEYPOINT),
        _model("COCO-Keypoints/keypoint_rcnn_R_50_FPN_3x", 137849621, "a6e10b", _KEYPOINT),
        _model("COCO-Keypoints/keypoint_rcnn_R_101_FPN_3x", 138363331, "997cc7", _KEYPOINT),
        _model("COCO-Keypoints/keypoint_rcnn_X_101_32x8d_FPN_3x", 139686956, "5ad38f", _KEYPOINT),
        _model("LVISv0.5-InstanceSegmentation/mask_rcnn_R_50_FPN_1x", 144219072, "571f7c", _LVIS),
        _model("LVISv0.5-InstanceSegmentation/mask_rcnn_R_101_FPN_1x", 144219035, "824ab5", _LVIS),
        _model("LVISv0.5-InstanceSegmentation/mask_rcnn_X_101_32x8d_FPN_1x", 144219108, "5e3439", _LVIS),
        _model("LVISv1-InstanceSegmentation/mask_rcnn_R_50_FPN_1x", None, "", _LVIS, num_classes=1203),
        _model("LVISv1-InstanceSegmentation/mask_rcnn_R_101_FPN_1x", None, "", _LVIS, num_classes=1203),
        _model("LVISv1-InstanceSegmentation/mask_rcnn_X_101_32x8d_FPN_1x", None, "", _LVIS, num_classes=1203),
        _model("Cityscapes/mask_rcnn_R_50_FPN", 142423278, "af9cf5", _CITYSCAPES),
        _model(
            "PascalVOC-Detection/faster_rcnn_R_50_FPN", None, "", BASE,
            num_classes=20, class_names=DATASETS[VOC].classes,
        ),
        _model("Detectron1-Comparisons/faster_rcnn_R_50_FPN_noaug_1x", 137781054, "7ab50c", _DETECTRON1),
        _model(
            "Detectron1-Comparisons/mask_rcnn_R_50_FPN_noaug_1x", 137781281, "62ca52", _DETECTRON1,
            mask_on=True, mask_pooler=Pooler(resolution=14, sampling_ratio=2, aligned=False),
        ),
        _model(
            "Detectron1-Comparisons/keypoint_rcnn_R_50_FPN_1x", 137781195, "cce136", _KEYPOINT,
            box_pooler=_DETECTRON1.box_pooler, keypoint_pooler=Pooler(resolution=14, sampling_ratio=2, aligned=False),
        ),
        _model("Misc/cascade_mask_rcnn_R_50_FPN_1x", 138602847, "e9d89b", _CASCADE),
        _model("Misc/cascade_mask_rcnn_R_50_FPN_3x", 144998488, "480dd8", _CASCADE),
        _model("Misc/mask_rcnn_R_50_FPN_3x_gn", 138602888, "dc5d9e", _GROUP_NORMED),
        _model("Misc/scratch_mask_rcnn_R_50_FPN_3x_gn", 138602908, "01ca85", _GROUP_NORMED),
        _model("Misc/scratch_mask_rcnn_R_50_FPN_9x_gn", 183808979, "da7b4c", _GROUP_NORMED, pixel_std=_STD),
        _model(
            "Misc/mask_rcnn_R_50_FPN_1x_cls_agnostic", None, "", _MASK,
            class_agnostic_boxes=True, class_agnostic_masks=True,
        ),
        _model("Misc/mask_rcnn_R_50_FPN_3x_syncbn", 169527823, "3b3c51", _NORMED),
        _model(
            "Misc/scratch_mask_rcnn_R_50_FPN_9x_syncbn", 184226666, "5ce33e", _NORMED,
            pixel_std=_STD, stride_in_1x1=False,
        ),
    ]
)  # fmt: skip


def full_name(text: str | os.PathLike[str]) -> str | None:
    """The key in MODELS for a name with or without its folder and `.yaml`."""
    name = os.fspath(text).removeprefix(SCHEME).removeprefix("configs/").removesuffix(".yaml")
    return next((known for known in MODELS if name in (known, known.partition("/")[2])), None)


def as_base(path: PurePosixPath) -> Config | None:
    """What a file of the zoo gives to one that extends it, wherever the zoo's folder was.

    That excludes the trained checkpoint, which the zoo's files do not name.
    """
    if path.name in _BASES:
        return _BASES[path.name]
    name = full_name(f"{path.parent.name}/{path.name}") or full_name(path.name)
    return replace(MODELS[name], weights="") if name else None
