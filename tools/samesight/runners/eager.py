"""The `torch` runner: the module as it is, which is the reference."""

from collections.abc import Sequence
from typing import Any

from samesight.base.arrays import Array
from samesight.core.plan import Sensitivity
from samesight.models.types import TorchGraph
from samesight.runners.base import PRECISIONS, Runner
from samesight.runners.torch_support import (
    as_arrays,
    autocast,
    check_torch,
    configured,
    mixed,
    module_sensitivity,
)


class Eager(Runner):
    graphs = (TorchGraph,)
    limits = "it takes only torch modules"
    devices = ("cpu", "cuda")
    precisions = PRECISIONS
    has_batches = has_inner_tensors = True
    mixes = ("fp16", "bf16")
    graph: TorchGraph
    _module: Any = None

    @classmethod
    def check(cls, device: str, precision: str) -> bool:
        return check_torch(device, precision, "torch")

    @property
    def opens_quickly(self) -> bool:
        return self.target.device == "cpu" and self.plan is None

    def sensitivity(self, batches: Sequence[Sequence[Array]]) -> list[Sensitivity]:
        return module_sensitivity(self.graph.module, self.target, batches)

    def prepare(self, inputs: Sequence[Array]) -> None:
        if self._module is None:
            self._module = mixed(self.graph.module, self.target, self.plan)

    def run(self, inputs: Sequence[Array]) -> dict[str, Array]:
        import torch

        # A copy, since a model may normalise its input in place.
        order = torch.channels_last if self.graph.channels_last else torch.contiguous_format
        image = torch.from_numpy(inputs[0]).to(self.target.device, memory_format=order, copy=True)
        with configured(self.target), autocast(self.target), torch.inference_mode():
            return as_arrays(self._module(image))

    def close(self) -> None:
        self._module = None
