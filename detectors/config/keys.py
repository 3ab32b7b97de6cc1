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

HONOURED = {
    "INPUT.MIN_SIZE_TEST": Honoured("min_size", 800),
    "INPUT.MAX_SIZE_TEST": Honoured("max_size", 1333),
    "INPUT.FORMAT": Honoured("pixel_format", "BGR"),
    "MODEL.WEIGHTS": Honoured("weights", ""),
    "MODEL.MASK_ON": Honoured("mask_on", False),
    "MODEL.PIXEL_MEAN": Honoured("pixel_mean", [103.53, 116.28, 123.675]),
    "MODEL.PIXEL_STD": Honoured("pixel_std", [1.0, 1.0, 1.0]),
    "MODEL.RESNETS.DEPTH": Honoured("depth", 50),
    "MODEL.RESNETS.STRIDE_IN_1X1": Honoured("stride_in_1x1", True),
    "MODEL.RESNETS.STEM_OUT_CHANNELS": Honoured("stem_channels", 64),
    "MODEL.RESNETS.WIDTH_PER_GROUP": Honoured("bottleneck_channels", 64),
    "MODEL.RESNETS.RES2_OUT_CHANNELS": Honoured("res2_channels", 256),
    "MODEL.FPN.OUT_CHANNELS": Honoured("fpn_channels", 256),
    "MODEL.FPN.NORM": Honoured("fpn_norm", ""),
    "MODEL.ANCHOR_GENERATOR.SIZES": Honoured("anchor_sizes", [[32, 64, 128, 256, 512]]),
    "MODEL.ANCHOR_GENERATOR.ASPECT_RATIOS": Honoured("anchor_ratios", [[0.5, 1.0, 2.0]]),
    "MODEL.ANCHOR_GENERATOR.OFFSET": Honoured("anchor_offset", 0.0),
    "MODEL.PROPOSAL_GENERATOR.MIN_SIZE": Honoured("rpn_min_size", 0),
    "MODEL.RPN.BBOX_REG_WEIGHTS": Honoured("rpn_box_weights", [1.0, 1.0, 1.0, 1.0]),
    "MODEL.RPN.PRE_NMS_TOPK_TEST": Honoured("rpn_pre_nms_top_k", 6000),
    "MODEL.RPN.POST_NMS_TOPK_TEST": Honoured("rpn_post_nms_top_k", 1000),
    "MODEL.RPN.NMS_THRESH": Honoured("rpn_nms_threshold", 0.7),
    "MODEL.ROI_HEADS.NUM_CLASSES": Honoured("num_classes", 80),
    "MODEL.ROI_HEADS.SCORE_THRESH_TEST": Honoured("score_threshold", 0.05),
    "MODEL.ROI_HEADS.NMS_THRESH_TEST": Honoured("nms_threshold", 0.5),
    "MODEL.ROI_BOX_HEAD.POOLER_RESOLUTION": Honoured("box_pooler.resolution", 14),
    "MODEL.ROI_BOX_HEAD.POOLER_SAMPLING_RATIO": Honoured("box_pooler.sampling_ratio", 0),
    "MODEL.ROI_BOX_HEAD.POOLER_TYPE": Honoured("box_pooler.aligned", "ROIAlignV2"),
    "MODEL.ROI_BOX_HEAD.NUM_CONV": Honoured("box_convs", 0),
    "MODEL.ROI_BOX_HEAD.CONV_DIM": Honoured("box_conv_channels", 256),
    "MODEL.ROI_BOX_HEAD.NORM": Honoured("box_norm", ""),
    "MODEL.ROI_BOX_HEAD.NUM_FC": Honoured("box_fcs", 0),
    "MODEL.ROI_BOX_HEAD.FC_DIM": Honoured("box_fc_channels", 1024),
    "MODEL.ROI_BOX_HEAD.BBOX_REG_WEIGHTS": Honoured("box_weights", [10.0, 10.0, 5.0, 5.0]),
    "MODEL.ROI_BOX_HEAD.CLS_AGNOSTIC_BBOX_REG": Honoured("class_agnostic_boxes", False),
    "MODEL.ROI_MASK_HEAD.POOLER_RESOLUTION": Honoured("mask_pooler.resolution", 14),
    "MODEL.ROI_MASK_HEAD.POOLER_SAMPLING_RATIO": Honoured("mask_pooler.sampling_ratio", 0),
    "MODEL.ROI_MASK_HEAD.POOLER_TYPE": Honoured("mask_pooler.aligned", "ROIAlignV2"),
    "MODEL.ROI_MASK_HEAD.NUM_CONV": Honoured("mask_convs", 0),
    "MODEL.ROI_MASK_HEAD.CONV_DIM": Honoured("mask_channels", 256),
    "MODEL.ROI_MASK_HEAD.NORM": Honoured("mask_norm", ""),
    "MODEL.ROI_MASK_HEAD.CLS_AGNOSTIC_MASK": Honoured("class_agnostic_masks", False),
    "TEST.DETECTIONS_PER_IMAGE": Honoured("detections_per_image", 100),
    CLASS_NAMES: Honoured("class_names", []),
}
KEY_OF_FIELD = {honoured.field: key for key, honoured in HONOURED.items()}

_STAGES = ["res2", "res3", "res4", "res5"]
_LEVELS = ["p2", "p3", "p4", "p5", "p6"]


def _default_only(value: Any, feature: str) -> Required:
    return Required(value, value, feature)


# The broadest come first, since they explain the rest.
REQUIRED = {
    "VERSION": _default_only(2, "another format of config"),
    "MODEL.META_ARCHITECTURE": _default_only("GeneralizedRCNN", "another kind of model"),
    "MODEL.BACKBONE.NAME": Required(
        "build_resnet_fpn_backbone", "build_resnet_backbone", "C4, DC5 or another backbone"
    ),
    "MODEL.ROI_HEADS.NAME": Required("StandardROIHeads", "Res5ROIHeads", "C4, cascade or other heads"),
    "MODEL.KEYPOINT_ON": _default_only(False, "keypoints"),
    "MODEL.PROPOSAL_GENERATOR.NAME": _default_only("RPN", "rotated or precomputed proposals"),
    "MODEL.RESNETS.NORM": _default_only("FrozenBN", "a norm that is not a batch norm"),
    "MODEL.RESNETS.NUM_GROUPS": _default_only(1, "ResNeXt"),
    "MODEL.RESNETS.RES5_DILATION": _default_only(1, "dilated convolutions"),
    "MODEL.RESNETS.DEFORM_ON_PER_STAGE": _default_only([False] * 4, "deformable convolutions"),
    "MODEL.RESNETS.OUT_FEATURES": Required(_STAGES, ["res4"], "other stages"),
    "MODEL.FPN.IN_FEATURES": Required(_STAGES, [], "other stages"),
    "MODEL.FPN.FUSE_TYPE": _default_only("sum", "averaged levels"),
    "MODEL.ANCHOR_GENERATOR.NAME": _default_only("DefaultAnchorGenerator", "rotated or other anchors"),
    "MODEL.RPN.HEAD_NAME": _default_only("StandardRPNHead", "another proposal head"),
    "MODEL.RPN.IN_FEATURES": Required(_LEVELS, ["res4"], "other levels"),
    "MODEL.RPN.CONV_DIMS": _default_only([-1], "a deeper or wider proposal head"),
    "MODEL.ROI_HEADS.IN_FEATURES": Required(_LEVELS[:4], ["res4"], "other levels"),
    "MODEL.ROI_BOX_HEAD.NAME": Required("FastRCNNConvFCHead", "", "another box head"),
    "MODEL.ROI_BOX_HEAD.USE_SIGMOID_CE": _default_only(False, "sigmoid scores"),
    "MODEL.ROI_BOX_HEAD.USE_FED_LOSS": _default_only(False, "the sigmoid scores of federated loss"),
    "MODEL.ROI_MASK_HEAD.NAME": _default_only("MaskRCNNConvUpsampleHead", "PointRend or another mask head"),
    "TEST.AUG.ENABLED": _default_only(False, "test-time augmentation"),
}

# They bear on training, on evaluation, or on parts that the keys above rule out. A section stands for all within it.
_IGNORED_BY_SECTION = {
    "": "CUDNN_BENCHMARK DATALOADER DATASETS FLOAT32_PRECISION GLOBAL OUTPUT_DIR SEED SOLVER VIS_PERIOD",
    "INPUT.": "CROP MASK_FORMAT MAX_SIZE_TRAIN MIN_SIZE_TRAIN MIN_SIZE_TRAIN_SAMPLING RANDOM_FLIP",
    "MODEL.": "DEVICE LOAD_PROPOSALS PANOPTIC_FPN RETINANET ROI_BOX_CASCADE_HEAD ROI_KEYPOINT_HEAD SEM_SEG_HEAD",
    "MODEL.ANCHOR_GENERATOR.": "ANGLES",
    "MODEL.BACKBONE.": "FREEZE_AT",
    "MODEL.RESNETS.": "DEFORM_MODULATED DEFORM_NUM_GROUPS",
    "MODEL.ROI_BOX_HEAD.": "BBOX_REG_LOSS_TYPE BBOX_REG_LOSS_WEIGHT FED_LOSS_FREQ_WEIGHT_POWER "
    "FED_LOSS_NUM_CLASSES SMOOTH_L1_BETA TRAIN_ON_PRED_BOXES",
    "MODEL.ROI_HEADS.": "BATCH_SIZE_PER_IMAGE IOU_LABELS IOU_THRESHOLDS POSITIVE_FRACTION PROPOSAL_APPEND_GT",
    "MODEL.RPN.": "BATCH_SIZE_PER_IMAGE BBOX_REG_LOSS_TYPE BBOX_REG_LOSS_WEIGHT BOUNDARY_THRESH IOU_LABELS "
    "IOU_THRESHOLDS LOSS_WEIGHT POSITIVE_FRACTION POST_NMS_TOPK_TRAIN PRE_NMS_TOPK_TRAIN SMOOTH_L1_BETA",
    "TEST.": "EVAL_PERIOD EXPECTED_RESULTS KEYPOINT_OKS_SIGMAS PRECISE_BN",
    "TEST.AUG.": "FLIP MAX_SIZE MIN_SIZES",
}
IGNORED = frozenset(
    section + name for section, names in _IGNORED_BY_SECTION.items() for name in names.split()
)
