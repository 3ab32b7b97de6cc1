"""Compiling a lowered model with torch.export and AOTInductor, and keeping the program."""

import hashlib
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache as memoised
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from torch import Tensor, nn

from detectors.compiler.lowering import Lowering
from detectors.compiler.target import Target
from detectors.config.schema import PAD_TO, Config
from detectors.model.base import DetectionModel
from detectors.operators.interface import Operators, operators_for
from samesight.plugin import cache, explained
from samesight.plugin.system import quiet
from samesight.plugin.torch import Inductor

_log = logging.getLogger("samesight")
_NAME_ALONE = staticmethod(lambda operator, *_: str(operator))
Constants = Mapping[str, Sequence[Tensor]]
Forward = Callable[..., Sequence[Tensor]]
"""Takes the lowered model, its operators, the images and their sizes, and any further inputs."""
Program = Callable[[list[Tensor]], list[Tensor]]
"""Takes the inputs and then the constants, in one list."""


def detect(model: DetectionModel, operators: Operators, images: Tensor, sizes: Tensor) -> Sequence[Tensor]:
    return [output for output in model(images, sizes, operators) if output is not None]


class _Traced(nn.Module):
    def __init__(self, lowering: Lowering, forward: Forward) -> None:
        super().__init__()
        device = torch.device(lowering.target.device)
        self._lowering, self._forward = lowering, forward
        # A CUDA graph needs fixed shapes. So do torch's convolutions on the CPU: for a batch whose length depends on
        # the data, Inductor reads their results as channels first, whatever they are.
        self._operators = operators_for(device, lowering.config.rotated)._replace(
            fixed_shapes=lowering.target.convolutions == "torch"
        )
        self.model = lowering.model

    def forward(self, inputs: Sequence[Tensor], constants: Constants) -> Sequence[Tensor]:
        try:
            return self._forward(self._lowering.bind(constants), self._operators, *inputs)
        finally:
            self._lowering.bind({})


def free_sides(config: Config) -> dict[int, Any]:
    """The images' height and width, for `torch.export`.

    The tracer takes a side of 1 for a constant, so the coarsest level gets more. Its graph has no such limit.
    """
    least = config.strides[-1] // PAD_TO + 1
    return {axis: PAD_TO * torch.export.Dim(name, min=least) for axis, name in ((1, "rows"), (2, "columns"))}


def export(
    lowering: Lowering, constants: Constants, forward: Forward = detect, further: Sequence[Tensor] = ()
) -> Any:
    """For any batch and image size. further: examples of `forward`'s other inputs, each for a batch of 2."""
    device, dim = lowering.target.device, torch.export.Dim
    # The compiler tunes its loops for the example's size.
    images = torch.zeros(2, 25 * PAD_TO, 42 * PAD_TO, 3, dtype=torch.uint8, device=device)
    sizes = torch.tensor([images.shape[1:3]] * 2, device=device)
    inputs = [images, sizes, *further]
    shapes: list[Any] = [{0: dim.DYNAMIC} for _ in inputs]
    shapes[0] |= free_sides(lowering.config)
    fixed = {name: [None] * len(tensors) for name, tensors in constants.items()}
    return torch.export.export(
        _Traced(lowering, forward), (inputs, constants), dynamic_shapes=(shapes, fixed)
    )


def compile_to(path: Path, exported: Any) -> None:
    import torch._inductor.exc

    # The wrapper only calls the kernels, and optimising it takes longer than compiling them.
    options = {"cpp.dynamic_threads": True, "aot_inductor.compile_wrapper_opt_level": "O0"}
    # For its log, torch 2.10 spells out all that leads to each of our operators. That doubles with every residual
    # block, and never ends.
    with mock.patch.object(torch._inductor.exc.OperatorIssue, "operator_str", _NAME_ALONE):
        torch._inductor.aoti_compile_and_package(exported, package_path=str(path), inductor_configs=options)


def load(path: Path, target: Target, rotated: bool = False) -> Program:
    """`aoti_load_package` would import the compiler, which takes longer than all the rest of loading."""
    operators_for(torch.device(target.device), rotated)
    index = torch.device(target.device).index
    # With threads of its own, it could not be captured in a CUDA graph.
    loader = torch._C._aoti.AOTIModelPackageLoader(
        str(path), "model", True, 1, -1 if index is None else index
    )
    run: Program = loader.run
    return run


@memoised
def code_version() -> str:
    """Changes with any code that shapes a program or its constants."""
    root = Path(__file__).parents[1]
    sources = [
        path for part in ("compiler", "model", "operators") for path in sorted((root / part).glob("*.py"))
    ]
    sources = [path for path in sources if not path.stem.endswith("_test")] + [root / "kernels/layout.h"]
    return hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()[:12]


def built_for(target: Target) -> dict[str, str]:
    return {"machine": target.machine(), "torch": str(torch.__version__), "detectors": code_version()}


def cached(lowering: Lowering, constants: Constants) -> tuple[Path, bool]:
    """The detector's program in the cache, and whether it had to be compiled."""
    target = lowering.target
    preprocessing = {
        key: getattr(Config, key)
        for key in ("min_size", "max_size", "pixel_format", "weights", "class_names")
    }
    folder = cache.folder_for(
        replace(lowering.config, **preprocessing), target, built_for(target), sorted(lowering.kept)
    )

    def build(draft: Path) -> None:
        Inductor.check(target.device, "fp32")
        _log.info("Compiling for this machine. It can take minutes, and is kept in %s", folder.parent)
        with quiet(), explained("cannot compile the detector", "Set SAMESIGHT_DEBUG=1 for the whole error."):
            compile_to(draft, export(lowering, constants))

    path = folder / "program.pt2"
    return path, cache.ensure(path, build)
