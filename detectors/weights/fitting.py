"""Checking a checkpoint's tensors against a model's, and saying why they differ."""

import re
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor

from samesight import SamesightError

BACKBONE_ONLY = (
    "it is an ImageNet backbone, where training starts, and not a detector. Give a trained checkpoint as the "
    "weights: your model_final.pth, or a zoo name such as mask_rcnn_R_50_FPN_3x."
)

# Copies of what the config says, what only training uses, and a head that only adds an output.
_HARMLESS = re.compile(
    r"pixel_(mean|std)|(proposal_generator\.)?anchor_generator\.cell_anchors\.\d+|.*\.num_batches_tracked"
    r"|.*\.fed_loss_cls_weights|loss_normalizer|sem_seg_head\..*"
)
_OPTIONAL_HEADS = ("roi_heads.mask_head.", "roi_heads.keypoint_head.")
_DETECTOR_PARTS = ("backbone.", "proposal_generator.", "roi_heads.")
# As Detectron2, Caffe2 and torchvision name a bare ResNet's first layer.
_BARE_STEMS = ("stem.conv1.weight", "conv1_w", "conv1.weight")
_MOST_LISTED = 8

# The first pattern that a name matches gives the keys to check, without their MODEL section.
_WHY_ABSENT = {
    r".*conv2_offset": "RESNETS.DEFORM_ON_PER_STAGE (unsupported)",
    r".*bottom_up\..*\.running_": "RESNETS.NORM",
    r".*bottom_up\.res[34]\.\d+\.conv": "RESNETS.DEPTH",
    r"backbone\.(top_block|fpn_\w+2\.weight)|head\.(cls_score|bbox_pred)": "META_ARCHITECTURE",
    r"head\.": "RETINANET.NUM_CONVS",
    r"backbone\.fpn_.*(norm|bias)": "FPN.NORM",
    r".*rpn_head\.conv": "RPN.CONV_DIMS (unsupported)",
    r".*box_(head|predictor)\.\d": "ROI_HEADS.NAME",
    r"roi_heads\.res5": "ROI_HEADS.NAME (C4 is unsupported)",
    r".*box_head\.conv\d+\.weight": "ROI_BOX_HEAD.NUM_CONV",
    r".*box_head\.conv": "ROI_BOX_HEAD.NORM",
    r".*box_head\.fc": "ROI_BOX_HEAD.NUM_FC",
    r".*mask_head\.(deconv|predictor)": "MASK_ON",
    r".*mask_fcn\d+\.weight": "ROI_MASK_HEAD.NUM_CONV",
    r".*mask_fcn": "ROI_MASK_HEAD.NORM",
    r".*score_lowres": "KEYPOINT_ON",
    r".*conv_fcn": "ROI_KEYPOINT_HEAD.CONV_DIMS",
}
_WHY_MISSHAPEN = {
    r".*stem": "RESNETS.STEM_OUT_CHANNELS",
    r".*bottom_up.*conv[12]": "RESNETS.WIDTH_PER_GROUP or NUM_GROUPS",
    r".*bottom_up": "RESNETS.RES2_OUT_CHANNELS",
    r"backbone\.fpn_|.*rpn_head\.conv": "FPN.OUT_CHANNELS",
    r".*rpn_head": "ANCHOR_GENERATOR.SIZES and ASPECT_RATIOS",
    r".*box_head\.conv": "ROI_BOX_HEAD.CONV_DIM",
    r".*box_head\.fc": "ROI_BOX_HEAD.FC_DIM or POOLER_RESOLUTION",
    r".*cls_score\.bias": "ROI_HEADS.NUM_CLASSES",
    r".*bbox_pred\.bias": "ROI_BOX_HEAD.CLS_AGNOSTIC_BBOX_REG",
    r".*mask_head\.predictor\.bias": "ROI_MASK_HEAD.CLS_AGNOSTIC_MASK",
    r".*mask_head\.(mask_fcn|deconv)": "ROI_MASK_HEAD.CONV_DIM",
    r".*score_lowres\.bias": "ROI_KEYPOINT_HEAD.NUM_KEYPOINTS",
    r".*conv_fcn": "ROI_KEYPOINT_HEAD.CONV_DIMS",
    r"head\.cls_score\.bias": "RETINANET.NUM_CLASSES",
    r"head\.bbox_pred\.bias": "ANCHOR_GENERATOR.SIZES and ASPECT_RATIOS",
}
# One cause often makes the signs of lesser ones.
_HIDING = {
    "META_ARCHITECTURE": ("R", "FPN", "MASK", "KEYPOINT"),
    "ROI_HEADS.NAME": ("ROI_BOX_HEAD",),
    "MASK_ON": ("ROI_MASK_HEAD",),
    "KEYPOINT_ON": ("ROI_KEYPOINT_HEAD",),
}
_CLASS_BIASES = re.compile(r"roi_heads\.box_predictor\.(\d\.)?cls_score\.bias")


def fitted(found: dict[str, Tensor], wanted: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """A float32 copy on the CPU of each wanted tensor. They are taken out of `found`, to keep the peak low."""
    if not any(name.startswith(_DETECTOR_PARTS) for name in found) and found.keys() & _BARE_STEMS:
        raise SamesightError(BACKBONE_ONLY)
    turned_off = tuple(head for head in _OPTIONAL_HEADS if not any(name.startswith(head) for name in wanted))
    missing = [name for name in wanted if name not in found]
    misshapen = [name for name in wanted if name in found and found[name].shape != wanted[name].shape]
    unused = [
        name
        for name in found
        if name not in wanted and not _HARMLESS.fullmatch(name) and not name.startswith(turned_off)
    ]
    if missing or misshapen or unused:
        shapes = [
            f"{name} is {list(found[name].shape)}, not {list(wanted[name].shape)}" for name in misshapen
        ]
        lists = (
            _listed("Missing", missing) + _listed("Misshapen", shapes) + _listed("Not in the model", unused)
        )
        raise SamesightError(
            f"it does not fit the config. {lists}{_advice(missing + unused, misshapen, found)}"
        )
    if others := [name for name in wanted if not found[name].is_floating_point() or found[name].is_meta]:
        raise SamesightError(f"{_listed('These hold no floats', others)}Save the weights before quantising.")
    tensors = {name: found.pop(name).to("cpu", torch.float32, copy=True).contiguous() for name in wanted}
    if broken := [name for name, tensor in tensors.items() if not tensor.isfinite().all()]:
        raise SamesightError(
            f"{_listed('Not finite', broken)}Use a checkpoint from before training diverged."
        )
    return tensors


def _listed(title: str, names: Sequence[str]) -> str:
    more = f"; and {len(names) - _MOST_LISTED:,} more" if len(names) > _MOST_LISTED else ""
    return f"{title}: {'; '.join(names[:_MOST_LISTED])}{more}. " if names else ""


def _advice(absent: Sequence[str], misshapen: Sequence[str], found: Mapping[str, Tensor]) -> str:
    if not any(name.startswith("backbone.bottom_up.") for name in found):
        return "Give a checkpoint that Detectron2 saved for a ResNet with FPN."
    keys = [
        next((key for pattern, key in reasons.items() if re.match(pattern, name)), None)
        for names, reasons in ((absent, _WHY_ABSENT), (misshapen, _WHY_MISSHAPEN))
        for name in names
    ]
    for cause, lesser in _HIDING.items():
        if cause in keys:
            keys = [key for key in keys if key and not key.startswith(lesser)]
    if biases := next(filter(_CLASS_BIASES.fullmatch, misshapen), None):
        classes = f"ROI_HEADS.NUM_CLASSES (the checkpoint has {found[biases].numel() - 1})"
        keys = [classes, *(key for key in keys if key and not re.search("NUM_CLASSES|AGNOSTIC", key))]
    if not any(keys):
        return "Give the config that it was trained with."
    return f"Check {', '.join(f'MODEL.{key}' for key in dict.fromkeys(keys) if key)}."
