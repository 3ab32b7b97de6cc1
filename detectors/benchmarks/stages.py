"""The model stage by stage, beside what Detectron2 recorded of its own stages."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from detectors.model.base import DetectionModel
from detectors.model.outputs import as_outputs
from detectors.model.rcnn import RCNN
from detectors.model.retinanet import RetinaNet
from detectors.model.selection import ABSENT, Survivors
from detectors.operators.interface import Operators
from detectors.postprocessing import postprocess

Stages = dict[str, Tensor]
_CHOICES = ("proposals", "proposed", "class logits", "box offsets", "boxes", "scores", "classes")
_PER_PROPOSAL = ("pooled", "class logits", "box offsets")
_NEAR_PIXELS = 0.01


def given(theirs: Mapping[str, Any]) -> Stages:
    """A stage that follows a choice starts from Detectron2's choice, so that a near-tie does not taint it."""
    return {name: values for name, values in theirs.items() if name.startswith(_CHOICES)}


def staged(
    model: DetectionModel, operators: Operators, images: Tensor, sizes: Tensor, theirs: Stages
) -> Stages:
    """Under Detectron2's names. Those of a cascade's stages and of RetinaNet's levels end in their number."""
    normalised = model.normalise(images, sizes)
    bottom_up = model.backbone.bottom_up(normalised)
    levels = model.backbone.pyramid(bottom_up)
    names = [f"p{stride.bit_length() - 1}" for stride in model.config.strides]
    ours = {"normalised": normalised} | dict(zip(names, levels, strict=True))
    ours |= {f"res{stage}": bottom_up[stage - 2] for stage in model.backbone.stages}
    of_heads: Any = _of_rcnn if isinstance(model, RCNN) else _of_retinanet
    found = of_heads(model, operators, levels, sizes, theirs, ours)
    ours |= {
        "boxes": found.boxes,
        "scores": found.scores.masked_fill(found.scores == ABSENT, 0),
        "classes": found.groups,
    }
    chosen = Survivors(
        theirs["boxes"], theirs["scores"].masked_fill(theirs["scores"] == 0, ABSENT), theirs["classes"]
    )
    details = [
        name
        for name, is_on in (("masks", model.config.mask_on), ("heatmaps", model.config.keypoint_on))
        if is_on
    ]
    return ours | dict(zip(details, model.details(levels, chosen, operators), strict=True))


def _of_rcnn(
    model: RCNN, operators: Operators, levels: Sequence[Tensor], sizes: Tensor, theirs: Stages, ours: Stages
) -> Survivors:
    heads, rpn = model.roi_heads, model.proposal_generator
    hidden = [rpn.rpn_head.conv(level) for level in levels]
    for name, layer in (
        ("objectness", rpn.rpn_head.objectness_logits),
        ("anchor offsets", rpn.rpn_head.anchor_deltas),
    ):
        ours[name] = torch.cat([layer(level).flatten(1) for level in hidden], 1)
    ours["proposals 0"], stages = rpn(levels, sizes, operators)[0], range(len(heads.stage_weights))
    for stage in stages:
        proposals, offsets = theirs[f"proposals {stage}"], theirs[f"box offsets {stage}"].flatten(0, 1)
        pooled = ours[f"pooled {stage}"] = heads.pool_proposals(levels, proposals, operators)
        ours[f"class logits {stage}"], ours[f"box offsets {stage}"] = heads.classify(pooled, stage)
        if stage + 1 in stages:
            ours[f"proposals {stage + 1}"] = heads.next_proposals(proposals, offsets, stage, sizes)
    logits = [theirs[f"class logits {stage}"].flatten(0, 1) for stage in stages]
    return heads.select(logits, offsets, proposals, theirs["proposed"], sizes, operators)


def _of_retinanet(
    model: RetinaNet,
    operators: Operators,
    levels: Sequence[Tensor],
    sizes: Tensor,
    theirs: Stages,
    ours: Stages,
) -> Survivors:
    names = [
        (f"class logits of level {level}", f"box offsets of level {level}") for level in range(len(levels))
    ]
    for pair, features in zip(names, levels, strict=True):
        ours.update(zip(pair, model.head(features), strict=True))
    predictions = [(theirs[logits], theirs[offsets]) for logits, offsets in names]
    return model.select(predictions, [features.shape[3] for features in levels], sizes, operators)


def errors(ours: Stages, theirs: Mapping[str, Any]) -> dict[str, float]:
    """Each stage's largest error, over its largest value. The first proposals are left to `found_proposals`."""
    found = {}
    for name in ours.keys() - {"proposals 0"}:
        values, expected = ours[name].cpu().float(), theirs[name].float()
        if name.rpartition(" ")[0] in _PER_PROPOSAL:
            values, expected = values[theirs["proposed"].flatten()], expected[theirs["proposed"]]
        assert values.shape == expected.shape, (name, values.shape, expected.shape)
        error = (values - expected).abs().nan_to_num(torch.inf).max()
        found[name] = float(error / expected.abs().max().clamp(min=torch.finfo().tiny))
    return found


def found_proposals(ours: Stages, theirs: Mapping[str, Any], tolerance: float) -> float | None:
    """The share of Detectron2's proposals that are among ours. Rounding reorders them, and settles their ties."""
    if (expected := theirs.get("proposals 0")) is None:
        return None
    distances = torch.cdist(expected, ours["proposals 0"].cpu(), torch.inf).amin(2)
    return float((distances <= tolerance * expected.max())[theirs["proposed"]].float().mean())


def postprocessing_errors(
    theirs: Mapping[str, Any], sizes: Tensor, pictures: Sequence[Any]
) -> tuple[float, float | None]:
    """`postprocess` on Detectron2's outputs.

    Gives the worst of the boxes' and keypoint scores' relative errors and the share of mask pixels that differ, and
    the share of keypoints that lie in the same pixel. Rounding may settle a tie between two pixels either way.
    """
    outputs = as_outputs({**theirs, "count": (theirs["scores"] > 0).sum(1, keepdim=True)})
    worst, same = [], []
    for ours, expected in zip(postprocess(outputs, sizes, pictures), theirs["final"], strict=True):
        boxes = expected["pred_boxes"]
        worst.append((ours.pred_boxes - boxes).abs().max() / boxes.max())
        if (masks := expected.get("pred_masks")) is not None:
            worst.append((ours.pred_masks != masks).sum() / masks.sum().clamp(min=1))
        if (points := expected.get("pred_keypoints")) is not None:
            gaps = (ours.pred_keypoints - points).abs()
            worst.append(gaps[..., 2].max() / points[..., 2].max())
            same.append((gaps[..., :2] <= _NEAR_PIXELS).all(2).flatten())
    return float(max(worst)), float(torch.cat(same).float().mean()) if same else None
