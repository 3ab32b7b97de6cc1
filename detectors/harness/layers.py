"""A detector's stages, and its layers as a torch runner computes them."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from detectors.compiler.module import CompiledModel
from detectors.compiler.target import FEATURE_TYPES
from detectors.model.base import DetectionModel
from detectors.model.layers import layers_of
from detectors.operators.interface import operators_for
from samesight.plugin import Array, Target
from samesight.plugin.layers import Layer
from samesight.plugin.torch import as_array, autocast, configured

_OPERATORS = ("nms", "roi_align")
# By the start of a module's name.
_STAGES = {
    "backbone.bottom_up": "backbone",
    "backbone": "FPN",
    "proposal_generator": "proposals",
    "roi_heads.mask_head": "masks",
    "roi_heads.keypoint_head": "keypoints",
    "roi_heads": "box head",
    "head": "box head",
}
# The stage that an operator begins, by the one that it follows. The export has a NonZero before each pooling.
_BEGUN = {
    ("proposals", "roi_align"): "pooling",
    ("proposals", "NonZero"): "pooling",
    ("box head", "nms"): "NMS",
    ("box head", "Softmax"): "NMS",
    ("NMS", "roi_align"): "masks",
    ("NMS", "NonZero"): "masks",
}


def stages_of(layers: Sequence[tuple[str, str]]) -> list[str]:
    """From each one's operator and module, in the order in which they run."""
    stages = ["preprocessing"]
    for operator, module in layers:
        named = [stage for start, stage in _STAGES.items() if module.removeprefix("model.").startswith(start)]
        stages.append(named[0] if named else _BEGUN.get((stages[-1], operator), stages[-1]))
    return stages[1:]


class DetectorPair:
    """Each weighted layer, pooling and NMS. A compiled detector's run on its own kernels, without the code between."""

    can_join = False

    def __init__(
        self,
        reference: DetectionModel,
        port: DetectionModel | CompiledModel,
        target: Target,
        inputs: Sequence[Array],
    ) -> None:
        self._target, self._calls = target, list[tuple[str, Any, Tensor]]()
        own = operators_for(torch.device("cpu"), reference.config.rotated)
        with ExitStack() as stack, torch.no_grad():
            for name, layer in layers_of(reference).items():
                stack.enter_context(layer.register_forward_hook(partial(self._record, name)))
            watched = own._replace(
                nms=partial(self._watch, "nms", own.nms),
                roi_align=partial(self._watch, "roi_align", own.roi_align),
            )
            reference(*map(torch.from_numpy, inputs), watched)
        self._is_lowered = isinstance(port, CompiledModel)
        self._port = port.lowered() if isinstance(port, CompiledModel) else port
        described = [(name, "") if name in _OPERATORS else ("Conv", name) for name, _, _ in self._calls]
        self.layers: Sequence[Layer] = [
            Layer(module or kind, kind, stage)
            for (kind, module), stage in zip(described, stages_of(described), strict=True)
        ]

    def _record(self, name: str, layer: object, arguments: Any, output: Tensor) -> None:
        self._calls.append((name, arguments, output))

    def _watch(self, name: str, operator: Callable[..., Tensor], *arguments: Any) -> Tensor:
        self._record(name, None, arguments, operator(*arguments))
        return self._calls[-1][2]

    def expected(self, index: int) -> Array:
        name, _, output = self._calls[index]
        return _comparable(name, output)

    def apart(self, start: int, end: int) -> Mapping[int, Array]:
        return {index: self._run(*self._calls[index][:2]) for index in range(start, end)}

    def _run(self, name: str, arguments: Any) -> Array:
        device = self._target.device
        kind = FEATURE_TYPES[self._target.precision] if self._is_lowered else torch.float32

        def moved(tensor: Tensor) -> Tensor:
            # The stem gets its pixels in float32.
            is_feature = tensor.ndim == 4 and tensor.shape[1] != 3
            return (
                tensor.to(device, kind, memory_format=torch.channels_last)
                if is_feature
                else tensor.to(device)
            )

        step = (
            getattr(operators_for(torch.device(device), self._port.config.rotated), name)
            if name in _OPERATORS
            else self._port.get_submodule(name)
        )
        with configured(self._target), ExitStack() as stack:
            if not self._is_lowered:
                stack.enter_context(autocast(self._target))
            return _comparable(name, step(*tree_map_only(Tensor, moved, arguments)).cpu())

    def joined(self, start: int, end: int) -> Mapping[int, Array]:
        raise TypeError("a detector's layers run one at a time")

    def save(self, start: int, end: int, folder: Path) -> Mapping[str, str]:
        raise TypeError("a detector's layers run one at a time")


def _comparable(name: str, output: Tensor) -> Array:
    """NMS gives minus infinity for what it drops. Its choice is the places of the rest."""
    return as_array(output.flatten().isfinite().nonzero() if name == "nms" else output)
