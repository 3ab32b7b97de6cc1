"""From the model's outputs back to the original images."""

from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from detectors.instances import Instances
from detectors.kernels import binding
from detectors.keypoints import find_keypoints
from detectors.model.geometry import GEOMETRY
from detectors.model.outputs import AnyOutputs, KeypointOutputs, as_outputs
from detectors.preprocessing import as_picture, is_one_image
from samesight import SamesightError
from samesight.plugin import explained
from samesight.plugin.system import limits
from samesight.plugin.vision import from_runs

# Enough for a mask that crosses each column of the image four times.
_RUNS_PER_COLUMN = 8


def mask_runs(mask: Tensor, box: Tensor, height: int, width: int) -> NDArray[np.int64]:
    """The lengths of the runs down the image's columns, outside first, of a square mask stretched over its box."""
    mask, box = mask.float().contiguous(), box.float().contiguous()
    if (
        mask.shape != (len(mask), len(mask))
        or box.shape != (4,)
        or not 0 < height * width <= limits.MAX_PIXELS
        or height < 0
    ):
        raise SamesightError(
            f"cannot paste a mask of {tuple(mask.shape)} into an image of {width}x{height}. Check the sizes."
        )
    runs, count = np.empty(0, np.int64), _RUNS_PER_COLUMN * width
    while count > len(runs):
        runs = np.empty(count, np.int64)
        count = binding.library().detectors_paste_runs(
            mask.data_ptr(), len(mask), box.data_ptr(), height, width, runs.ctypes.data, len(runs)
        )
    binding.check(count > 0)
    return runs[:count]


def _dense(every_runs: Sequence[NDArray[np.int64]], height: int, width: int) -> Tensor:
    masks = np.zeros((len(every_runs), height, width), bool)
    for mask, runs in zip(masks, every_runs, strict=True):
        mask[:] = np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(width, height).T
    return torch.from_numpy(masks)


def _is_size(value: Any) -> bool:
    return (
        isinstance(value, tuple | list) and len(value) == 2 and all(isinstance(side, Real) for side in value)
    )


def _original_sizes(originals: Any) -> list[tuple[int, int]]:
    if (
        getattr(originals, "shape", (0,))[-1:] == (2,)
        and originals.ndim < 3
        and "uint8" not in str(originals.dtype)
    ):
        originals = originals.tolist()
    listed = [originals] if is_one_image(originals) or _is_size(originals) else originals
    return [(int(each[0]), int(each[1])) if _is_size(each) else as_picture(each).size for each in listed]


def postprocess(outputs: Any, sizes: Any, originals: Any, *, rle: bool = False) -> list[Instances]:
    """Each image's detections in its own pixels, on the CPU.

    outputs: the model's, in order or by name, as tensors or arrays. sizes: (B, 2), from `preprocess`.
    originals: the images that `preprocess` took, or the height and width of each.
    rle: give masks as COCO's run lengths, which is faster and far smaller for large images.
    """
    with explained("these are not the model's outputs, sizes and images", "Pass them in that order."):
        found = as_outputs(values.cpu() for values in as_outputs(outputs) if values is not None)
        resized, targets = torch.as_tensor(sizes).tolist(), _original_sizes(originals)
    if not len(found.count) == len(resized) == len(targets):
        raise SamesightError(
            f"outputs for {len(found.count)} images came with {len(resized)} sizes and {len(targets)} originals. "
            "Give one of each for every image."
        )
    return [_of_image(found, index, resized[index], size, rle) for index, size in enumerate(targets)]


def _of_image(
    found: AnyOutputs, index: int, resized: Sequence[int], size: tuple[int, int], rle: bool
) -> Instances:
    (height, width), count = size, int(found.count[index])
    across, down, own = width / resized[1], height / resized[0], found.boxes[index, :count].float()
    geometry = GEOMETRY[own.shape[1]]
    boxes = geometry.clip(geometry.scale(own, across, down), torch.tensor(size))
    rows = (geometry.sides(boxes) > 0).all(1).nonzero()[:, 0]
    fields: dict[str, Any] = {
        "pred_boxes": boxes[rows],
        "scores": found.scores[index, rows].float(),
        "pred_classes": found.classes[index, rows].long(),
    }
    if found.masks is not None:
        runs = [mask_runs(found.masks[index, row], boxes[row], *size) for row in rows.tolist()]
        if rle:
            fields["pred_masks_rle"] = [from_runs(lengths, *size) for lengths in runs]
        else:
            fields["pred_masks"] = _dense(runs, *size)
    if isinstance(found, KeypointOutputs):
        heatmaps = found.heatmaps[index, rows].float()
        fields["pred_keypoints"] = find_keypoints(heatmaps, own[rows]) * torch.tensor([across, down, 1])
        fields["pred_keypoint_heatmaps"] = heatmaps
    return Instances(size, **fields)
