"""What a model gives."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor

from detectors.config.schema import Config

_HEATMAPS_RANK = 5


class Outputs(NamedTuple):
    """Each image's first `count` rows are its detections, best first. The rest are zeros."""

    count: Tensor  # type: ignore[assignment]
    """(B, 1) int64."""
    boxes: Tensor
    """(B, K, 4) float32: x0 y0 x1 y1 in the resized image's pixels. Rotated boxes are cx cy w h and degrees."""
    scores: Tensor
    """(B, K) float32."""
    classes: Tensor
    """(B, K) int64."""
    masks: Tensor | None = None
    """(B, K, 28, 28) float32: probabilities over each box. Faster R-CNN has none."""


class KeypointOutputs(NamedTuple):
    """`Outputs` with one more field. It is a type of its own, since callers unpack that one into five."""

    count: Tensor  # type: ignore[assignment]
    boxes: Tensor
    scores: Tensor
    classes: Tensor
    masks: Tensor | None
    heatmaps: Tensor
    """(B, K, keypoints, 56, 56) float32: logits over each box."""


AnyOutputs = Outputs | KeypointOutputs


def output_shapes(config: Config, batch: int) -> dict[str, tuple[tuple[int, ...], torch.dtype]]:
    """Of those that the model has, in their order."""
    rows = (batch, config.detections_per_image)
    shapes: dict[str, tuple[tuple[int, ...], torch.dtype]] = {
        "count": ((batch, 1), torch.int64),
        "boxes": ((*rows, config.box_length), torch.float32),
        "scores": (rows, torch.float32),
        "classes": (rows, torch.int64),
    }
    if config.mask_on:
        shapes["masks"] = ((*rows, *[2 * config.mask_pooler.resolution] * 2), torch.float32)
    if config.keypoint_on:
        sides = [4 * config.keypoint_pooler.resolution] * 2
        shapes["heatmaps"] = ((*rows, config.num_keypoints, *sides), torch.float32)
    return shapes


def as_outputs(given: Iterable[Any] | Mapping[str, Any]) -> AnyOutputs:
    """From tensors or arrays, by name or in order, with or without None for those that the model lacks."""
    if isinstance(given, Mapping):
        given = [*(given[name] for name in Outputs._fields[:4]), given.get("masks"), given.get("heatmaps")]
    count, boxes, scores, classes, *rest = (torch.as_tensor(each) for each in given if each is not None)
    if rest and rest[-1].ndim == _HEATMAPS_RANK:
        return KeypointOutputs(count, boxes, scores, classes, rest[0] if rest[1:] else None, rest[-1])
    return Outputs(count, boxes, scores, classes, *rest)
