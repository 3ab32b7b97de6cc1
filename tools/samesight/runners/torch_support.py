"""What the runners that execute in torch share."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from typing import Any

from samesight.base import hardware
from samesight.base.arrays import Array, as_array
from samesight.base.errors import SamesightError, explained, require
from samesight.core.plan import Plan, Sensitivity
from samesight.runners.base import Target

_DTYPES = {"fp32": "float32", "bf16": "bfloat16", "fp16": "float16"}


def check_torch(device: str, precision: str, extra: str) -> bool:
    torch = require("torch", extra)
    if device == "cpu":
        return hardware.cpu_has(precision)
    if not torch.cuda.is_available():
        raise SamesightError(
            f"torch {torch.__version__} cannot use {device}. Install a CUDA build that suits the driver."
        )
    _compute_on(device)
    return precision != "bf16" or bool(torch.cuda.get_device_capability(device) >= (8, 0))


def _compute_on(device: str) -> None:
    """A GPU is "available" even if this build of torch has no code for it."""
    import torch

    with explained(f"torch {torch.__version__} cannot compute on {device}", "Install a build for this GPU."):
        torch.ones(1, device=device).add_(1).item()


def on_device(module: Any, device: str) -> Any:
    """The model's own module stays on the CPU, where other runners expect it."""
    import torch

    if device == "cpu":
        return module
    moved = copy.deepcopy(module).to(device)
    for part in moved.modules():
        if isinstance(part, torch.fx.GraphModule):
            _move_graph(part, torch.device(device))
    return moved


def _move_graph(module: Any, device: Any) -> None:
    """torch.export writes the device into each call that makes a tensor, and keeps constants out of `to`'s reach."""
    import torch

    def moved(argument: Any) -> Any:
        return device if isinstance(argument, torch.device) else argument

    for node in module.graph.nodes:
        node.args, node.kwargs = torch.fx.node.map_aggregate((node.args, node.kwargs), moved)
    for part in module.modules():
        vars(part).update(
            {name: each.to(device) for name, each in vars(part).items() if torch.is_tensor(each)}
        )
    module.recompile()


def mixed(module: Any, target: Target, plan: Plan | None) -> Any:
    """The module on the target's device, with the plan's layers exempt from autocast."""
    from samesight.runners.torch_precision import Mixed

    module = on_device(module, target.device)
    return Mixed(module, plan, target.device) if plan else module


def module_sensitivity(module: Any, target: Target, batches: Sequence[Sequence[Array]]) -> list[Sensitivity]:
    import torch

    from samesight.runners.torch_precision import sensitivity

    images = (torch.tensor(inputs[0], device=target.device) for inputs in batches)
    with configured(target):
        return sensitivity(on_device(module, target.device), target.precision, images)


def autocast(target: Target) -> Any:
    """Half precision as people ship it: in products and convolutions, with softmax and norms left in fp32."""
    import torch

    half = target.precision != "fp32"
    dtype = getattr(torch, _DTYPES[target.precision]) if half else None
    return torch.autocast(target.device.partition(":")[0], dtype, enabled=half)


@contextmanager
def configured(target: Target) -> Iterator[None]:
    """The target's threads and device, with no gradients."""
    import torch

    with ExitStack() as stack:
        stack.callback(torch.set_num_threads, torch.get_num_threads())
        torch.set_num_threads(target.threads)
        stack.enter_context(torch.no_grad())
        if target.device != "cpu":
            # Triton compiles for the current device, and a module's own `.cuda()` goes there.
            stack.enter_context(torch.cuda.device(target.device))
            stack.enter_context(without_tf32())
        yield


@contextmanager
def without_tf32() -> Iterator[None]:
    """True fp32: cuDNN's default, TF32, keeps only as many bits as fp16.

    torch has two sets of switches. Inductor reads the old ones, which raises if the two disagree. Switching an old
    one off only makes the new one inherit, and the caller may have asked for TF32 everywhere.
    """
    import torch

    cudnn: Any = torch.backends.cudnn
    matmul: Any = torch.backends.cuda.matmul
    before = {switch: switch.fp32_precision for switch in (cudnn.conv, cudnn.rnn, matmul)}
    cudnn.allow_tf32 = matmul.allow_tf32 = False
    for switch in before:
        switch.fp32_precision = "ieee"
    try:
        yield
    finally:
        cudnn.allow_tf32, matmul.allow_tf32 = (before[switch] == "tf32" for switch in (cudnn.conv, matmul))
        for switch, precision in before.items():
            switch.fp32_precision = precision


def as_arrays(outputs: Mapping[str, Any]) -> dict[str, Array]:
    """Copies, since a module may write its next answer into the same tensor."""
    return {name: as_array(tensor.to("cpu", copy=True)) for name, tensor in outputs.items()}
