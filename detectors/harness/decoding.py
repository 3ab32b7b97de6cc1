"""The `rcnn` decoder: the model's fixed-shape outputs as detections."""

from collections.abc import Mapping

import numpy as np
import torch

from detectors.keypoints import find_keypoints
from detectors.model import rotated_boxes
from detectors.postprocessing import mask_runs
from samesight import Detections
from samesight.plugin import Array, Decoder, Placement, Settings
from samesight.plugin.vision import best_first, class_ids, from_runs


def decode(outputs: Mapping[str, Array], placement: Placement, settings: Settings) -> Detections:
    """Unlike `postprocess`, it keeps a box that is not finite, so that the verdict can name the overflow."""
    rows = best_first(outputs["scores"][0, : int(outputs["count"][0, 0])])
    own = outputs["boxes"][0, rows].astype(np.float64)
    is_rotated = own.shape[1] == 5
    boxes = _rotated_in_image(own, placement) if is_rotated else placement.boxes_to_image(own, clip=True)
    has_area = ~(boxes[:, 2:4] <= (0 if is_rotated else boxes[:, :2])).any(axis=1)
    rows, boxes = rows[has_area], boxes[has_area]
    width, height = placement.image
    masks = keypoints = None
    if "masks" in outputs:
        pairs = zip(torch.tensor(outputs["masks"][0, rows]), torch.tensor(boxes), strict=True)
        masks = [from_runs(mask_runs(mask, box, height, width), height, width) for mask, box in pairs]
    if "heatmaps" in outputs:
        points = find_keypoints(torch.tensor(outputs["heatmaps"][0, rows]), torch.tensor(own[has_area]))
        keypoints = placement.points_to_image(points.double().numpy())
    return Detections(
        boxes, outputs["scores"][0, rows], class_ids(outputs["classes"][0, rows]), masks, keypoints
    )


def _rotated_in_image(boxes: Array, placement: Placement) -> Array:
    """Stretched and clipped by Detectron2's rules, and with the harness's clockwise radians."""
    origin, unit = placement.points_to_image(np.array([[0.0, 0.0], [1.0, 1.0]]))
    scaled = rotated_boxes.scale(torch.tensor(boxes), *(unit - origin).tolist())
    scaled[:, :2] += torch.tensor(origin)
    clipped = rotated_boxes.clip(scaled, torch.tensor(placement.image[::-1]))
    return np.asarray(clipped.numpy() * [1, 1, 1, 1, -np.pi / 180])


DECODER = Decoder(
    lambda outputs: outputs.keys() - {"masks", "heatmaps"} == {"count", "boxes", "scores", "classes"},
    decode,
    raw=lambda outputs: {},
)
