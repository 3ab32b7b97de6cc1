"""Autocast with exceptions. A layer is a module whose own code computes a convolution or a matrix product."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map_only
from torch.utils.flop_counter import FlopCounterMode
from torch.utils.weak import WeakTensorKeyDictionary

from samesight.core.plan import Plan, Sensitivity
from samesight.core.sensitivity import SensitivitySums

_PRODUCTS = {
    *(f"conv{kind}{axes}d" for kind in ("", "_transpose") for axes in (1, 2, 3)),
    *("linear", "matmul", "__matmul__", "mm", "bmm", "addmm", "baddbmm", "einsum"),
    *("scaled_dot_product_attention", "multi_head_attention_forward"),
}
_HALVES = {"fp16": torch.float16, "bf16": torch.bfloat16}
_ROOT = "(model)"


class _ByLayer(TorchFunctionMode):
    """Hands each product to `product`, with the name of the module whose code called it."""

    def __init__(self) -> None:
        super().__init__()
        self._running: list[str] = []

    @contextmanager
    def watching(self, model: nn.Module) -> Iterator[None]:
        """The hooks go again, since the reference runs the same modules."""
        with ExitStack() as stack:
            for name, module in model.named_modules():
                stack.enter_context(module.register_forward_pre_hook(partial(self._enter, name or _ROOT)))
                stack.enter_context(module.register_forward_hook(self._leave, always_call=True))
            stack.enter_context(self)
            yield

    def _enter(self, name: str, *_: object) -> None:
        self._running.append(name)

    def _leave(self, *_: object) -> None:
        self._running.pop()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        arguments = (args, kwargs or {})
        if getattr(func, "__name__", "") in _PRODUCTS and self._running:
            return self.product(self._running[-1], func, arguments)
        return self.other(func, arguments)

    def product(self, layer: str, function: Any, arguments: Any) -> Any:
        raise NotImplementedError

    def other(self, function: Any, arguments: Any) -> Any:
        return function(*arguments[0], **arguments[1])


def _called_on(function: Any, arguments: Any, change: Callable[[Tensor], Tensor]) -> Any:
    args, kwargs = tree_map_only(Tensor, lambda x: change(x) if x.is_floating_point() else x, arguments)
    return function(*args, **kwargs)


class _Following(_ByLayer):
    def __init__(self, plan: Plan, device: str) -> None:
        super().__init__()
        self._plan, self._device = plan, device.partition(":")[0]

    def product(self, layer: str, function: Any, arguments: Any) -> Any:
        if layer not in self._plan.layers:
            self._plan.check_layers([*self._plan.layers, layer])
        if self._plan.layers[layer] != "fp32":
            return self.other(function, arguments)
        with torch.autocast(self._device, enabled=False):
            return _called_on(function, arguments, Tensor.float)


class Mixed(nn.Module):
    """Under autocast, the model with the plan's layers in fp32."""

    def __init__(self, model: nn.Module, plan: Plan, device: str) -> None:
        super().__init__()
        # Which modules compute a product shows only as they run.
        plan.check_layers(
            name or _ROOT for name, _ in model.named_modules() if (name or _ROOT) in plan.layers
        )
        self.model, self._plan, self._device = model, plan, device

    def forward(self, image: Tensor) -> Any:
        with _Following(self._plan, self._device).watching(self.model):
            return self.model(image)


def _floats(values: Any) -> list[Tensor]:
    return [x for x in tree_leaves(values) if isinstance(x, Tensor) and x.is_floating_point() and x.numel()]


def _largest(values: Any) -> list[float]:
    return [float(x.abs().max()) for x in _floats(values)]


class _Measuring(_ByLayer):
    def __init__(self, half: torch.dtype) -> None:
        super().__init__()
        self._half = half
        self.tallies: dict[str, SensitivitySums] = defaultdict(SensitivitySums)
        # The layer whose precision a tensor would have under autocast.
        self._owners: Any = WeakTensorKeyDictionary()

    def product(self, layer: str, function: Any, arguments: Any) -> Any:
        tally = self.tallies[layer]
        with FlopCounterMode(display=False) as counter, sdpa_kernel(SDPBackend.MATH):
            output = function(*arguments[0], **arguments[1])
        rounded_copy = _called_on(function, arguments, lambda x: x.to(self._half).to(x.dtype))
        tally.arithmetic += counter.get_total_flops() / 2
        tally.holds(*_largest([arguments, output]))
        for exact, rounded in zip(_floats(output), _floats(rounded_copy), strict=True):
            tally.error += float((rounded - exact).square().sum())
            tally.energy += float(exact.square().sum())
            self._owners[exact] = layer
        return output

    def other(self, function: Any, arguments: Any) -> Any:
        output = super().other(function, arguments)
        # One operand in fp32 makes the result so, unless it is a scalar. Norms keep the type of their input.
        operands = [x for x in _floats(arguments) if x.ndim]
        operands = operands[:1] if "norm" in getattr(function, "__name__", "") else operands
        if operands and all(x in self._owners for x in operands):
            layer = self._owners[operands[0]]
            self.tallies[layer].holds(*_largest(output))
            for x in _floats(output):
                self._owners[x] = layer
        return output


def sensitivity(model: nn.Module, precision: str, images: Iterable[Tensor]) -> list[Sensitivity]:
    measuring = _Measuring(_HALVES[precision])
    for image in images:
        with measuring.watching(model):
            model(image)
    return [tally.layer(name) for name, tally in measuring.tallies.items()]
