"""A detector in a mix of precisions: what lowering does to each layer, and what a plan says of it."""

from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor, nn

from detectors.compiler.calibration import calibrate
from detectors.compiler.lowering import Lowering, is_quantised
from detectors.compiler.target import detect_target
from detectors.model.base import DetectionModel
from detectors.model.layers import Conv, layers_of
from samesight.plugin.layers import Plan, Sensitivity, SensitivitySums, for_errors


def _lowerable(model: DetectionModel, precision: str) -> dict[str, Conv]:
    return {
        name: layer
        for name, layer in layers_of(model).items()
        if precision != "int8" or is_quantised(name, layer)
    }


def ranges_in(plan: Plan, model: DetectionModel) -> dict[str, Tensor]:
    """Those of its int8 layers. A plan for another model is refused."""
    layers = _lowerable(model, plan.precision)
    plan.check_layers(layers)
    return {
        name: torch.from_numpy(plan.ranges_of(name, (3, layer.channels)))
        for name, layer in layers.items()
        if plan.layers[name] == "int8"
    }


def sensitivity(
    model: DetectionModel, precision: str, batches: Sequence[tuple[Tensor, Tensor]]
) -> list[Sensitivity]:
    """Each layer of the fp32 model hands its input to its copy in the lower precision."""
    ranges = calibrate(model, batches) if precision == "int8" else {}
    exact, coarse = (Lowering(model.config, detect_target(own, "cpu")) for own in ("fp32", precision))
    coarse.bind(coarse.pack(model, ranges))
    layers, lowerable = layers_of(model), _lowerable(model, precision)
    tallies: dict[str, SensitivitySums] = defaultdict(SensitivitySums)

    def observe(name: str, _: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        layer, rounded_copy, tally = layers[name], coarse.layers[name], tallies[name]
        tally.arithmetic += output.numel() * layer.depth
        if name in lowerable and output.numel():
            features = inputs[0].to(rounded_copy.dtype)
            tally.error += float((rounded_copy(features, *inputs[1:]) - output).square().sum())
            tally.energy += float(output.square().sum())
            tally.holds(float(inputs[0].abs().max()), float(output.abs().max()))

    for name, lowered in exact.layers.items():
        lowered.register_forward_hook(partial(observe, name))
    detect = exact.bind(exact.pack(model, {}))
    for batch in for_errors(batches) if precision == "int8" else batches:
        detect(*batch)
    return [
        tallies[name].layer(name, ranges[name].numpy() if name in ranges else None, name in lowerable)
        for name in layers
    ]
