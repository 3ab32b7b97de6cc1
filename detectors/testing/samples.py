"""A model, boxes and a photograph, with no download."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from detectors.loading import load_config
from detectors.model.base import DetectionModel
from detectors.model.building import with_random_weights
from samesight import SamesightError
from samesight.plugin.vision import open_image, photographs

_PHOTOGRAPH = "motorcycle_left.png"


def get_model_no_weights(config_path: Any) -> DetectionModel:
    """The model of a zoo name or any other config, on the CPU, with random weights."""
    return with_random_weights(load_config(config_path))


def random_boxes(num_boxes: int, max_coord: float = 100, device: str | torch.device = "cpu") -> Tensor:
    """(N, 4) float32 of x0 y0 x1 y1, within 1 and `max_coord`. No side is under 1."""
    if num_boxes < 0 or max_coord <= 2:
        raise SamesightError(
            f"cannot make {num_boxes} boxes up to {max_coord}. Give 0 or more, and a max_coord above 2."
        )
    corners, sides = 1 + torch.rand(2, num_boxes, 2, device=device) * (max_coord / 2 - 1)
    return torch.cat([corners, corners + sides], 1)


def get_sample_coco_image(tensor: bool = True) -> Any:
    """uint8 in BGR: a (3, H, W) tensor, or an (H, W, 3) array.

    It is scikit-image's photograph of a motorcycle in a garage, which holds several of COCO's classes.
    """
    path = next(path for path in photographs() if path.name == _PHOTOGRAPH)
    pixels = np.asarray(open_image(path))[..., ::-1].copy()
    return torch.from_numpy(pixels).permute(2, 0, 1).contiguous() if tensor else pixels
