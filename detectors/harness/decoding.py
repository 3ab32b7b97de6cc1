"""The `rcnn` decoder: the model's fixed-shape outputs as detections."""

from collections.abc import Mapping

import numpy as np
import torch

from detectors.postprocessing import mask_runs
from samesight import Detections
from samesight.plugin import Array, Decoder, Placement, Settings
from samesight.plugin.vision import best_first, class_ids, from_runs


def decode(outputs: Mapping[str, Array], placement: Placement, settings: Settings) -> Detections:
    """Unlike `postprocess`, it keeps a box that is not finite, so that the verdict can name the overflow."""
    rows = best_first(outputs["scores"][0, : int(outputs["count"][0, 0])])
    boxes = placement.boxes_to_image(outputs["boxes"][0, rows].astype(np.float64), clip=True)
    has_area = ~(boxes[:, 2:] <= boxes[:, :2]).any(axis=1)
    rows, boxes = rows[has_area], boxes[has_area]
    width, height = placement.image
    masks = None
    if "masks" in outputs:
        pairs = zip(torch.tensor(outputs["masks"][0, rows]), torch.tensor(boxes), strict=True)
        masks = [from_runs(mask_runs(mask, box, height, width), height, width) for mask, box in pairs]
    return Detections(boxes, outputs["scores"][0, rows], class_ids(outputs["classes"][0, rows]), masks)


DECODER = Decoder(
    lambda outputs: outputs.keys() - {"masks"} == {"count", "boxes", "scores", "classes"},
    decode,
    raw=lambda outputs: {},
)
