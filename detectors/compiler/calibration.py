"""The ranges that each layer's input takes on the user's images."""

from collections.abc import Iterable
from functools import partial

import torch
from torch import Tensor, nn

from detectors.compiler.lowering import Lowering, is_quantised
from detectors.compiler.target import detect_target
from detectors.model.base import DetectionModel
from detectors.model.layers import layers_of
from samesight import SamesightError


def calibrate(model: DetectionModel, batches: Iterable[tuple[Tensor, Tensor]]) -> dict[str, Tensor]:
    """For each layer that int8 quantises, (3, channels): its input's least, most and mean."""
    lowering = Lowering(model.config, detect_target("fp32", "cpu"))
    seen: dict[str, tuple[Tensor, Tensor, Tensor, int]] = {}

    def observe(name: str, layer: nn.Module, inputs: tuple[Tensor, ...]) -> None:
        rows = inputs[0].permute(0, 2, 3, 1).flatten(0, 2)
        low, high, total, count = seen.get(name, (rows[0], rows[0], torch.zeros(()), 0))
        seen[name] = (
            low.minimum(rows.amin(0)),
            high.maximum(rows.amax(0)),
            total + rows.sum(0),
            count + len(rows),
        )

    for name, layer in layers_of(model).items():
        if is_quantised(name, layer):
            lowering.layers[name].register_forward_pre_hook(partial(observe, name))
    lowered = lowering.bind(lowering.pack(model, {}))
    counts = [int(lowered(*batch).count.sum()) for batch in batches]
    if not counts:
        raise SamesightError("int8 is calibrated on images like yours. Give some in `calibration`.")
    if (model.config.mask_on or model.config.keypoint_on) and not any(counts):
        raise SamesightError(
            "the model finds nothing in the calibration images, so its last head has no ranges. Use others."
        )
    ranges = {
        name: torch.stack([low, high, total / count]) for name, (low, high, total, count) in seen.items()
    }
    for name, values in ranges.items():
        if not values.isfinite().all():
            raise SamesightError(
                f"the input of {name} is not finite on the calibration images. Check the weights."
            )
    return ranges
