"""What becomes of each of Detectron2's config keys: honoured, held to one value, or ignored."""

from typing import Any, NamedTuple


class Honoured(NamedTuple):
    field: str
    """Of `Config`, with a dot for a field of a pooler."""
    default: Any
    """Detectron2's, which describes a C4 model and so is not always the field's."""


class Required(NamedTuple):
    value: Any
    default: Any
    feature: str
    """What another value would ask for."""


CLASS_NAMES = "CLASS_NAMES"
"""The one key that is ours. Detectron2 keeps names in code, with the data set."""


class Keys(NamedTuple):
    """Those that one part of a model reads."""

    honoured: dict[str, Honoured]
    required: dict[str, Required]


def _default_only(value: Any, feature: str) -> Required:
    return Required(value, value, feature)


def _pooler(section: str, field: str) -> dict[str, Honoured]:
    return {
        f"{section}.POOLER_RESOLUTION": Honoured(f"{field}.resolution", 14),
        f"{section}.POOLER_SAMPLING_RATIO": Honoured(f"{field}.sampling_ratio", 0),
    }


def _stages(stages: list[str]) -> dict[str, Required]:
    return {
        "MODEL.RESNETS.OUT_FEATURES": Required(stages, ["res4"], "other stages"),
        "MODEL.FPN.IN_FEATURES": Required(stages, [], "other stages"),
    }


def _heads(name: str) -> dict[str, Required]:
    return {ROI_HEADS: Required(name, "Res5ROIHeads", "C4 or other heads")}


META_ARCHITECTURE, ROI_HEADS = "MODEL.META_ARCHITECTURE", "MODEL.ROI_HEADS.NAME"
KEYPOINT_ON = "MODEL.KEYPOINT_ON"
_ANOTHER_MODEL, _ANOTHER_BACKBONE = "another kind of model", "C4, DC5 or another backbone"
_ANCHORS, _PROPOSALS = "MODEL.ANCHOR_GENERATOR.NAME", "MODEL.PROPOSAL_GENERATOR.NAME"
_BOX_WEIGHTS = {"MODEL.ROI_BOX_HEAD.BBOX_REG_WEIGHTS": Honoured("box_weights", [10.0, 10.0, 5.0, 5.0])}
_BOX_POOLER = "MODEL.ROI_BOX_HEAD.POOLER_TYPE"

_COMMON = Keys(
    {
        "INPUT.MIN_SIZE_TEST": Honoured("min_size", 800),
        "INPUT.MAX_SIZE_TEST": Honoured("max_size", 1333),
        "INPUT.FORMAT": Honoured("pixel_format", "BGR"),
        "MODEL.WEIGHTS": Honoured("weights", ""),
        "MODEL.PIXEL_MEAN": Honoured("pixel_mean", [103.53, 116.28, 123.675]),
        "MODEL.PIXEL_STD": Honoured("pixel_std", [1.0, 1.0, 1.0]),
        "MODEL.RESNETS.DEPTH": Honoured("depth", 50),
        "MODEL.RESNETS.NORM": Honoured("resnet_norm", "FrozenBN"),
        "MODEL.RESNETS.NUM_GROUPS": Honoured("groups", 1),
        "MODEL.RESNETS.STRIDE_IN_1X1": Honoured("stride_in_1x1", True),
        "MODEL.RESNETS.STEM_OUT_CHANNELS": Honoured("stem_channels", 64),
        "MODEL.RESNETS.WIDTH_PER_GROUP": Honoured("bottleneck_channels", 64),
        "MODEL.RESNETS.RES2_OUT_CHANNELS": Honoured("res2_channels", 256),
        "MODEL.FPN.OUT_CHANNELS": Honoured("fpn_channels", 256),
        "MODEL.FPN.NORM": Honoured("fpn_norm", ""),
        "MODEL.ANCHOR_GENERATOR.SIZES": Honoured("anchor_sizes", [[32, 64, 128, 256, 512]]),
        "MODEL.ANCHOR_GENERATOR.ASPECT_RATIOS": Honoured("anchor_ratios", [[0.5, 1.0, 2.0]]),
        "MODEL.ANCHOR_GENERATOR.OFFSET": Honoured("anchor_offset", 0.0),
        "TEST.DETECTIONS_PER_IMAGE": Honoured("detections_per_image", 100),
        CLASS_NAMES: Honoured("class_names", []),
    },
    {
        "VERSION": _default_only(2, "another format of config"),
        "MODEL.RESNETS.RES5_DILATION": _default_only(1, "dilated convolutions"),
        "MODEL.RESNETS.DEFORM_ON_PER_STAGE": _default_only([False] * 4, "deformable convolutions"),
        "MODEL.FPN.FUSE_TYPE": _default_only("sum", "averaged levels"),
    },
)
_TWO_STAGES = Keys(
    {
        "MODEL.MASK_ON": Honoured("mask_on", False),
        KEYPOINT_ON: Honoured("keypoint_on", False),
        "MODEL.PROPOSAL_GENERATOR.MIN_SIZE": Honoured("rpn_min_size", 0),
        "MODEL.RPN.BBOX_REG_WEIGHTS": Honoured("rpn_box_weights", [1.0, 1.0, 1.0, 1.0]),
        "MODEL.RPN.PRE_NMS_TOPK_TEST": Honoured("rpn_pre_nms_top_k", 6000),
        "MODEL.RPN.POST_NMS_TOPK_TEST": Honoured("rpn_post_nms_top_k", 1000),
        "MODEL.RPN.NMS_THRESH": Honoured("rpn_nms_threshold", 0.7),
        "MODEL.ROI_HEADS.NUM_CLASSES": Honoured("num_classes", 80),
        "MODEL.ROI_HEADS.SCORE_THRESH_TEST": Honoured("score_threshold", 0.05),
        "MODEL.ROI_HEADS.NMS_THRESH_TEST": Honoured("nms_threshold", 0.5),
        **_pooler("MODEL.ROI_BOX_HEAD", "box_pooler"),
        "MODEL.ROI_BOX_HEAD.NUM_CONV": Honoured("box_convs", 0),
        "MODEL.ROI_BOX_HEAD.CONV_DIM": Honoured("box_conv_channels", 256),
        "MODEL.ROI_BOX_HEAD.NORM": Honoured("box_norm", ""),
        "MODEL.ROI_BOX_HEAD.NUM_FC": Honoured("box_fcs", 0),
        "MODEL.ROI_BOX_HEAD.FC_DIM": Honoured("box_fc_channels", 1024),
        "MODEL.ROI_BOX_HEAD.CLS_AGNOSTIC_BBOX_REG": Honoured("class_agnostic_boxes", False),
        **_pooler("MODEL.ROI_MASK_HEAD", "mask_pooler"),
        "MODEL.ROI_MASK_HEAD.POOLER_TYPE": Honoured("mask_pooler.aligned", "ROIAlignV2"),
        "MODEL.ROI_MASK_HEAD.NUM_CONV": Honoured("mask_convs", 0),
        "MODEL.ROI_MASK_HEAD.CONV_DIM": Honoured("mask_channels", 256),
        "MODEL.ROI_MASK_HEAD.NORM": Honoured("mask_norm", ""),
        "MODEL.ROI_MASK_HEAD.CLS_AGNOSTIC_MASK": Honoured("class_agnostic_masks", False),
    },
    {
        META_ARCHITECTURE: _default_only("GeneralizedRCNN", _ANOTHER_MODEL),
        "MODEL.BACKBONE.NAME": Required(
            "build_resnet_fpn_backbone", "build_resnet_backbone", _ANOTHER_BACKBONE
        ),
        **_stages(["res2", "res3", "res4", "res5"]),
        "MODEL.RPN.HEAD_NAME": _default_only("StandardRPNHead", "another proposal head"),
        "MODEL.RPN.IN_FEATURES": Required(["p2", "p3", "p4", "p5", "p6"], ["res4"], "other levels"),
        "MODEL.RPN.CONV_DIMS": _default_only([-1], "a deeper or wider proposal head"),
        "MODEL.ROI_HEADS.IN_FEATURES": Required(["p2", "p3", "p4", "p5"], ["res4"], "other levels"),
        "MODEL.ROI_BOX_HEAD.NAME": Required("FastRCNNConvFCHead", "", "another box head"),
        "MODEL.ROI_BOX_HEAD.USE_SIGMOID_CE": _default_only(False, "sigmoid scores"),
        "MODEL.ROI_MASK_HEAD.NAME": _default_only(
            "MaskRCNNConvUpsampleHead", "PointRend or another mask head"
        ),
    },
)
_UPRIGHT = Keys(
    {_BOX_POOLER: Honoured("box_pooler.aligned", "ROIAlignV2")},
    {
        _PROPOSALS: _default_only("RPN", "precomputed proposals, or rotated ones without RROIHeads"),
        _ANCHORS: _default_only("DefaultAnchorGenerator", "other anchors, or rotated ones without RROIHeads"),
    },
)
_CASCADE_WEIGHTS = [[10.0, 10.0, 5.0, 5.0], [20.0, 20.0, 10.0, 10.0], [30.0, 30.0, 15.0, 15.0]]
_CASCADE = Keys(
    {"MODEL.ROI_BOX_CASCADE_HEAD.BBOX_REG_WEIGHTS": Honoured("cascade_box_weights", _CASCADE_WEIGHTS)},
    _heads("CascadeROIHeads"),
)
_ROTATED = Keys(
    {"MODEL.ANCHOR_GENERATOR.ANGLES": Honoured("anchor_angles", [[-90, 0, 90]]), **_BOX_WEIGHTS},
    {
        **_heads("RROIHeads"),
        _PROPOSALS: Required("RRPN", "RPN", "proposals that RROIHeads cannot take"),
        _ANCHORS: Required(
            "RotatedAnchorGenerator", "DefaultAnchorGenerator", "anchors that RRPN cannot take"
        ),
        _BOX_POOLER: Required("ROIAlignRotated", "ROIAlignV2", "a pooler that RROIHeads cannot take"),
    },
)
_KEYPOINTS = Keys(
    {
        **_pooler("MODEL.ROI_KEYPOINT_HEAD", "keypoint_pooler"),
        "MODEL.ROI_KEYPOINT_HEAD.POOLER_TYPE": Honoured("keypoint_pooler.aligned", "ROIAlignV2"),
        "MODEL.ROI_KEYPOINT_HEAD.CONV_DIMS": Honoured("keypoint_channels", [512] * 8),
        "MODEL.ROI_KEYPOINT_HEAD.NUM_KEYPOINTS": Honoured("num_keypoints", 17),
    },
    {"MODEL.ROI_KEYPOINT_HEAD.NAME": _default_only("KRCNNConvDeconvUpsampleHead", "another keypoint head")},
)
_RETINANET = Keys(
    {
        "MODEL.RETINANET.NUM_CLASSES": Honoured("num_classes", 80),
        "MODEL.RETINANET.NUM_CONVS": Honoured("retinanet_convs", 4),
        "MODEL.RETINANET.SCORE_THRESH_TEST": Honoured("score_threshold", 0.05),
        "MODEL.RETINANET.TOPK_CANDIDATES_TEST": Honoured("retinanet_top_k", 1000),
        "MODEL.RETINANET.NMS_THRESH_TEST": Honoured("nms_threshold", 0.5),
        "MODEL.RETINANET.BBOX_REG_WEIGHTS": Honoured("box_weights", [1.0, 1.0, 1.0, 1.0]),
    },
    {
        META_ARCHITECTURE: Required("RetinaNet", "GeneralizedRCNN", _ANOTHER_MODEL),
        "MODEL.BACKBONE.NAME": Required(
            "build_retinanet_resnet_fpn_backbone", "build_resnet_backbone", _ANOTHER_BACKBONE
        ),
        **_stages(["res3", "res4", "res5"]),
        _ANCHORS: _default_only("DefaultAnchorGenerator", "rotated or other anchors"),
        "MODEL.RETINANET.IN_FEATURES": _default_only(["p3", "p4", "p5", "p6", "p7"], "other levels"),
        "MODEL.RETINANET.NORM": _default_only("", "norms in RetinaNet's head"),
    },
)
# The broadest come first, since they explain the rest.
_PARTS = {
    "rcnn": (_TWO_STAGES, Keys(_BOX_WEIGHTS, _heads("StandardROIHeads")), _UPRIGHT, _COMMON),
    "cascade": (_TWO_STAGES, _CASCADE, _UPRIGHT, _COMMON),
    "rotated": (_TWO_STAGES, _ROTATED, _COMMON),
    "retinanet": (_RETINANET, _COMMON),
}


def keys_of(architecture: str, keypoint_on: bool = False) -> Keys:
    """Those that such a model reads. As in Detectron2, the others' values do not matter."""
    parts = [*_PARTS[architecture], *([_KEYPOINTS] if keypoint_on and architecture != "retinanet" else [])]
    return Keys(
        {key: entry for part in parts for key, entry in part.honoured.items()},
        {key: entry for part in parts for key, entry in part.required.items()},
    )


_EVERY = [keys_of(architecture, keypoint_on=True) for architecture in _PARTS]
READ: frozenset[str] = frozenset(key for keys in _EVERY for key in (*keys.honoured, *keys.required))
KEY_OF_FIELD: dict[str, str] = {
    entry.field: key for keys in reversed(_EVERY) for key, entry in keys.honoured.items()
}
"""Where architectures differ, Faster R-CNN's."""

# They bear on training, on evaluation, or on parts that the keys above rule out. A section stands for all within it.
_IGNORED_BY_SECTION = {
    "": "CUDNN_BENCHMARK DATALOADER DATASETS FLOAT32_PRECISION GLOBAL OUTPUT_DIR SEED SOLVER VIS_PERIOD",
    "INPUT.": "CROP MASK_FORMAT MAX_SIZE_TRAIN MIN_SIZE_TRAIN MIN_SIZE_TRAIN_SAMPLING RANDOM_FLIP",
    "MODEL.": "DEVICE LOAD_PROPOSALS PANOPTIC_FPN SEM_SEG_HEAD",
    "MODEL.BACKBONE.": "FREEZE_AT",
    "MODEL.RESNETS.": "DEFORM_MODULATED DEFORM_NUM_GROUPS",
    "MODEL.RETINANET.": "BBOX_REG_LOSS_TYPE FOCAL_LOSS_ALPHA FOCAL_LOSS_GAMMA IOU_LABELS IOU_THRESHOLDS "
    "PRIOR_PROB SMOOTH_L1_LOSS_BETA",
    "MODEL.ROI_BOX_CASCADE_HEAD.": "IOUS",
    "MODEL.ROI_BOX_HEAD.": "BBOX_REG_LOSS_TYPE BBOX_REG_LOSS_WEIGHT FED_LOSS_FREQ_WEIGHT_POWER "
    "FED_LOSS_NUM_CLASSES SMOOTH_L1_BETA TRAIN_ON_PRED_BOXES USE_FED_LOSS",
    "MODEL.ROI_HEADS.": "BATCH_SIZE_PER_IMAGE IOU_LABELS IOU_THRESHOLDS POSITIVE_FRACTION PROPOSAL_APPEND_GT",
    "MODEL.ROI_KEYPOINT_HEAD.": "LOSS_WEIGHT MIN_KEYPOINTS_PER_IMAGE NORMALIZE_LOSS_BY_VISIBLE_KEYPOINTS",
    "MODEL.RPN.": "BATCH_SIZE_PER_IMAGE BBOX_REG_LOSS_TYPE BBOX_REG_LOSS_WEIGHT BOUNDARY_THRESH IOU_LABELS "
    "IOU_THRESHOLDS LOSS_WEIGHT POSITIVE_FRACTION POST_NMS_TOPK_TRAIN PRE_NMS_TOPK_TRAIN SMOOTH_L1_BETA",
    # Detectron2's predictor does not augment either: only its training script does, to evaluate.
    "TEST.": "AUG EVAL_PERIOD EXPECTED_RESULTS KEYPOINT_OKS_SIGMAS PRECISE_BN",
}
IGNORED = frozenset(
    section + name for section, names in _IGNORED_BY_SECTION.items() for name in names.split()
)
