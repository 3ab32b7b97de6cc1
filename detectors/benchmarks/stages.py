"""The model stage by stage, beside what Detectron2 recorded of its own stages."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from detectors.model.boxes import ABSENT
from detectors.model.rcnn import RCNN, Outputs
from detectors.operators.interface import Operators
from detectors.postprocessing import postprocess

GIVEN = ("proposals", "proposed", "class logits", "box offsets", "boxes", "scores", "classes")
"""A stage that follows a choice starts from Detectron2's choice, so that a near-tie does not taint it."""
_NAMES = (
    *(
        "normalised",
        "res2",
        "res3",
        "res4",
        "res5",
        "p2",
        "p3",
        "p4",
        "p5",
        "p6",
        "objectness",
        "anchor offsets",
    ),
    *("proposals", "pooled", "class logits", "box offsets", "boxes", "scores", "classes", "masks"),
)
_PER_PROPOSAL = ("pooled", "class logits", "box offsets")


def staged(model: RCNN, operators: Operators, images: Tensor, sizes: Tensor, *given: Tensor) -> list[Tensor]:
    proposals, proposed, logits, offsets, boxes, scores, classes = given
    heads, rpn = model.roi_heads, model.proposal_generator
    normalised = model.normalise(images, sizes)
    bottom_up = model.backbone.bottom_up(normalised)
    levels = model.backbone.pyramid(bottom_up)
    hidden = [rpn.rpn_head.conv(level) for level in levels]
    dense = [
        torch.cat([layer(level).flatten(1) for level in hidden], 1)
        for layer in (rpn.rpn_head.objectness_logits, rpn.rpn_head.anchor_deltas)
    ]
    pooled = heads.pool_proposals(levels, proposals, operators)
    own_boxes, own_scores, own_classes = heads.select(
        logits.flatten(0, 1), offsets.flatten(0, 1), proposals, proposed, sizes, operators
    )
    return [
        *(normalised, *bottom_up, *levels, *dense, rpn(levels, sizes, operators)[0]),
        *(pooled, *heads.classify(pooled)),
        *(own_boxes, own_scores.masked_fill(own_scores == ABSENT, 0), own_classes),
        *([heads.masks(levels, boxes, classes, scores > 0, operators)] if model.config.mask_on else []),
    ]


def errors(outputs: Sequence[Tensor], theirs: Mapping[str, Any]) -> dict[str, float]:
    """Each stage's largest error, over its largest value. Proposals are left to `found_proposals`."""
    ours = {name: values.cpu().float() for name, values in zip(_NAMES, outputs, strict=False)}
    del ours["proposals"]
    found = {}
    for name, values in ours.items():
        expected = theirs[name].float()
        if name in _PER_PROPOSAL:
            values, expected = values[theirs["proposed"].flatten()], expected[theirs["proposed"]]
        assert values.shape == expected.shape, (name, values.shape, expected.shape)
        error = (values - expected).abs().nan_to_num(torch.inf).max()
        found[name] = float(error / expected.abs().max().clamp(min=torch.finfo().tiny))
    return found


def found_proposals(outputs: Sequence[Tensor], theirs: Mapping[str, Any], tolerance: float) -> float:
    """The share of Detectron2's proposals that are among ours. Rounding reorders them, and settles their ties."""
    expected = theirs["proposals"]
    distances = torch.cdist(expected, outputs[_NAMES.index("proposals")].cpu(), torch.inf).amin(2)
    return float((distances <= tolerance * expected.max())[theirs["proposed"]].float().mean())


def pasting_error(theirs: Mapping[str, Any], sizes: Tensor, pictures: Sequence[Any]) -> float:
    """`postprocess` on Detectron2's outputs: the boxes' relative error, or the share of mask pixels that differ."""
    count = (theirs["scores"] > 0).sum(1, keepdim=True)
    outputs = Outputs(count, theirs["boxes"], theirs["scores"], theirs["classes"], theirs.get("masks"))
    worst = 0.0
    for ours, expected in zip(postprocess(outputs, sizes, pictures), theirs["final"], strict=True):
        boxes = expected["pred_boxes"]
        worst = max(worst, float((ours.pred_boxes - boxes).abs().max() / boxes.max()))
        if (masks := expected.get("pred_masks")) is not None:
            worst = max(worst, float((ours.pred_masks != masks).sum() / masks.sum().clamp(min=1)))
    return worst
