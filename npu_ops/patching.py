"""Making an installed mmcv run our operators.

Its functions keep their identity and get other code. So it does not matter who holds one, or since when: a module that
imported it by name, a config, a registry's class, or a layer that has been built.
"""

import sys
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack
from importlib import import_module
from operator import attrgetter
from types import FunctionType
from typing import Any

import torch
from torch import Tensor

from npu_ops.arguments import BadArgument
from npu_ops.exporting import proposals
from npu_ops.exporting.values import LEAST_OPSET
from samesight import SamesightError
from samesight.plugin.system import brief

_OLDEST = (1, 5, 3)
_TORCH_EXPORTS_ATAN2 = torch.__version__ >= "2.1"
_active: list["Patch"] = []
_restore = ExitStack()


class Patch(AbstractContextManager["Patch"]):
    """What `patch` did. mmcv is itself again once every patch is undone."""

    def __init__(self, version: str, replaced: Iterable[str], devices: Iterable[str]) -> None:
        self.version, self.replaced, self.devices = version, tuple(replaced), tuple(devices)

    def undo(self) -> None:
        if self in _active:
            _active.remove(self)
        if not _active:
            _restore.close()

    def __exit__(self, *_: object) -> None:
        self.undo()

    def __repr__(self) -> str:
        return (
            f"npu_ops replaced {', '.join(self.replaced)} in mmcv {self.version}, "
            f"for tensors on {' and '.join(self.devices)}."
        )


def apply(replacements: dict[str, Callable[..., Any]], devices: str | Iterable[str]) -> Patch:
    """replacements: by `module:name` under `mmcv.ops`."""
    kinds = [_kind(each) for each in ([devices] if isinstance(devices, str | torch.device) else devices)]
    if not kinds:
        raise BadArgument("devices is empty. Give 'cpu', or a list such as ['cpu', 'cuda'].")
    version = _import_mmcv()
    functions = {place: _find(place) for place in replacements}
    if not _active:
        for place, function in functions.items():
            _redirect(function, replacements[place])
        _make_exportable()
    names = dict.fromkeys(place.partition(":")[2].partition(".")[0] for place in replacements)
    _active.append(Patch(version, names, kinds))
    return _active[-1]


def _make_exportable() -> None:
    # Without one, torch's exporter looks into `forward` and finds our operator.
    _set_symbolic(sys.modules["mmcv.ops.roi_align_rotated"].RoIAlignRotatedFunction, None)
    _set_symbolic(sys.modules["mmcv.ops.nms"].NMSop, staticmethod(proposals.upright_nms))
    _translate(proposals.repeat_interleave)
    if not _TORCH_EXPORTS_ATAN2:
        _translate(proposals.atan2)


def _translate(translation: Callable[..., Any]) -> None:
    """It takes the place of torch's for the operator of its name."""
    exporter: Any = torch.onnx
    name = f"aten::{translation.__name__}"
    # torch 1.13 trips over an annotation that is no class.
    exporter.register_custom_op_symbolic(name, lambda *given: translation(*given), LEAST_OPSET)
    _restore.callback(exporter.unregister_custom_op_symbolic, name, LEAST_OPSET)


def _set_symbolic(function: Any, ours: object) -> None:
    """function: an autograd function, whose `symbolic` is its translation to ONNX."""
    if theirs := vars(function).get("symbolic"):
        del function.symbolic
        _restore.callback(setattr, function, "symbolic", theirs)
    if ours:
        function.symbolic = ours
        _restore.callback(delattr, function, "symbolic")


def _kind(device: str) -> str:
    try:
        return torch.device(device).type
    except (RuntimeError, TypeError) as error:
        raise BadArgument(
            f"devices holds {device!r}. Give kinds of device, such as 'cpu' and 'cuda'."
        ) from error


def _import_mmcv() -> str:
    try:
        mmcv = import_module("mmcv")
        import_module("mmcv.ops")
    # A build for another torch can fail with any error.
    except Exception as error:
        raise SamesightError(
            f"cannot import mmcv.ops: {brief(error)}. Install an mmcv with operators, built for torch "
            f"{torch.__version__}: mmcv from 2.0, or mmcv-full before it."
        ) from error
    if mmcv.version_info[:3] < _OLDEST:
        raise SamesightError(
            f"mmcv is {mmcv.__version__}, whose rotated operators are not those of today. Install 1.5.3 or later."
        )
    return str(mmcv.__version__)


def _find(place: str) -> FunctionType:
    module, _, name = place.partition(":")
    try:
        # `mmcv.ops.box_iou_rotated` is the function, which hides its module.
        found = attrgetter(name)(sys.modules[f"mmcv.ops.{module}"])
    except (KeyError, AttributeError):
        found = None
    if not isinstance(found, FunctionType) or found.__closure__:
        raise SamesightError(
            f"{name} in mmcv.ops.{module} is not mmcv's own function, so nothing was replaced. "
            "Call patch() before any other code that changes mmcv."
        )
    return found


def _forward(*arguments: Any, _npu_ops: Callable[..., Any], **named: Any) -> Any:
    """It runs with mmcv's globals, so it may name none."""
    return _npu_ops(*arguments, **named)


def _redirect(function: Any, ours: Callable[..., Any]) -> None:
    theirs = FunctionType(function.__code__, function.__globals__, function.__name__, function.__defaults__)
    theirs.__kwdefaults__, theirs.__annotations__ = function.__kwdefaults__, function.__annotations__

    def choose(*arguments: Any, **named: Any) -> Any:
        given = {each.device.type for each in (*arguments, *named.values()) if isinstance(each, Tensor)}
        # A tracer can't see mmcv's kernels, and would take their results for constants.
        is_traced = torch.jit.is_tracing()  # type: ignore[attr-defined,no-untyped-call]
        is_ours = is_traced or any(given.intersection(patch.devices) for patch in _active)
        return (ours if is_ours else theirs)(*arguments, **named)

    changes = {"__code__": _forward.__code__, "__defaults__": None, "__kwdefaults__": {"_npu_ops": choose}}
    for name, value in changes.items():
        _restore.callback(setattr, function, name, getattr(function, name))
        setattr(function, name, value)
    # For `inspect.signature`.
    function.__wrapped__ = theirs
    _restore.callback(delattr, function, "__wrapped__")
