"""From heatmaps over boxes to keypoints, as Detectron2 finds them."""

import torch
from torch import Tensor

from detectors.kernels import binding
from samesight import SamesightError

# A larger box is searched on a grid of this many steps.
_MOST_STEPS = 2**15


def find_keypoints(heatmaps: Tensor, boxes: Tensor) -> Tensor:
    """(N, K, 3) of x, y and score, from logits (N, K, side, side) and their boxes (N, 4) in the model's input.

    A keypoint is the middle of the pixel where its map, stretched over the box, is highest.
    """
    heatmaps, boxes = heatmaps.float().contiguous(), boxes.float()
    if (
        heatmaps.ndim != 4
        or not 0 < heatmaps.shape[2] == heatmaps.shape[3]
        or boxes.shape != (len(heatmaps), 4)
    ):
        raise SamesightError(
            f"heatmaps of {tuple(heatmaps.shape)} do not fit boxes of {tuple(boxes.shape)}. Give the model's outputs."
        )
    sides = (boxes[:, 2:] - boxes[:, :2]).clamp(min=1)
    steps = sides.nan_to_num(1).clamp(max=_MOST_STEPS).ceil().long().contiguous()
    peaks = torch.empty(*heatmaps.shape[:2], 3)
    binding.check(
        binding.library().detectors_find_peaks(
            heatmaps.data_ptr(),
            steps.data_ptr(),
            *heatmaps.shape[:3],
            peaks.data_ptr(),
            torch.get_num_threads(),
        )
    )
    places = (peaks[..., :2] + 0.5) * (sides / steps)[:, None] + boxes[:, None, :2]
    scores = (heatmaps.flatten(2) - peaks[..., 2:]).exp_().sum(2, keepdim=True).reciprocal()
    return torch.cat([places, scores], 2)
