"""What `compiled` does with a torch module on a GPU or in 16 bits: torch.export and AOTInductor."""

import os
import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from samesight.base import hardware
from samesight.base.arrays import Array
from samesight.base.errors import SamesightError, require
from samesight.base.quiet import quiet
from samesight.base.triton_check import check_triton
from samesight.core.plan import Sensitivity
from samesight.models.types import Graph, TorchGraph
from samesight.runners.base import PRECISIONS, Runner
from samesight.runners.torch_support import (
    as_arrays,
    autocast,
    check_torch,
    configured,
    mixed,
    module_sensitivity,
)


class Inductor(Runner):
    graphs = (TorchGraph,)
    devices = ("cpu", "cuda")
    precisions = PRECISIONS
    has_batches = has_inner_tensors = True
    mixes = ("fp16", "bf16")
    graph: TorchGraph
    _builds: Any = None
    _package: Any = None

    @classmethod
    def check(cls, device: str, precision: str) -> bool:
        native = check_torch(device, precision, "compiled")
        require("setuptools", "compiled")
        if not shutil.which(os.environ.get("CXX", "clang++" if sys.platform == "darwin" else "g++")):
            raise SamesightError(
                "the compiled runner needs a C++ compiler. Install g++, or name a compiler in CXX."
            )
        if device != "cpu" and require("torch.utils.cpp_extension", "compiled").CUDA_HOME is None:
            raise SamesightError(
                f"the compiled runner needs the CUDA toolkit for {device}. Install it, or name it in CUDA_HOME."
            )
        if device != "cpu":
            check_triton()
        return native

    @classmethod
    def takes(cls, graph: Graph) -> bool:
        return isinstance(graph, TorchGraph) and not graph.needs_torchscript

    def sensitivity(self, batches: Sequence[Sequence[Array]]) -> list[Sensitivity]:
        return module_sensitivity(self.graph.module, self.target, batches)

    def prepare(self, inputs: Sequence[Array]) -> None:
        from samesight.runners.builds import Builds

        if self._builds is None:
            Inductor.check(self.target.device, self.target.precision)
            machine = (sorted(hardware.cpu_flags()), hardware.gpu_names())
            facts = (self.target, self.free_axes, machine, *([self.plan.digest()] if self.plan else []))
            self._builds = Builds(self.graph, facts, ".pt2", self._trace, self._read)
        self._package = self._builds.get(inputs[0])
        self.built, self.build_path = self._builds.built, self._builds.path

    def run(self, inputs: Sequence[Array]) -> dict[str, Array]:
        with configured(self.target):
            return as_arrays(self._package(self._tensor(inputs[0])))

    def close(self) -> None:
        self._builds = self._package = None

    def _tensor(self, image: Array) -> Any:
        import torch

        return torch.tensor(image, device=self.target.device)

    def _trace(self, image: Array) -> Any:
        from samesight.runners.builds import trace_of
        from samesight.runners.exporting import export

        module = mixed(self.graph.module, self.target, self.plan)
        with quiet(), configured(self.target), autocast(self.target):
            return trace_of(export(module, self._tensor(image), self.free_axes), self._write)

    def _write(self, program: Any, path: Path) -> None:
        import torch._inductor

        # Freezing folds the norms into the convolutions and packs their weights.
        options = {"freezing": True, "force_layout_optimization": True}
        with quiet(), configured(self.target), autocast(self.target):
            torch._inductor.aoti_compile_and_package(
                program, package_path=str(path), inductor_configs=options
            )

    def _read(self, path: Path) -> Any:
        import torch._inductor

        index = int(self.target.device.partition(":")[2] or -1)
        with quiet():
            return torch._inductor.aoti_load_package(str(path), device_index=index)
