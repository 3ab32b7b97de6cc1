"""A plan: the precision of each layer, and the file that holds it."""

import hashlib
import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from samesight.base.arrays import Array
from samesight.base.errors import SamesightError, located
from samesight.base.files import MEGABYTE, StrPath, parse_json, read_bytes
from samesight.core.documents import check_version

LOW_PRECISIONS = ("fp16", "bf16", "int8")
_FORMAT, _VERSION = "samesight-plan", 1
_MAX_BYTES = 64 * MEGABYTE
_MAKE_ANOTHER = "Make one for this model and runner with `samesight repair`."


class Sensitivity(NamedTuple):
    """What sensitivity analysis finds about a convolution or matrix product."""

    name: str
    arithmetic: float
    """Multiplications, summed over the same images for every layer."""
    error: float = 0.0
    """The energy of its own rounding error over that of its output, given exact inputs."""
    largest: float = 0.0
    """The largest magnitude that it, or a cheap layer after it, would have to hold in half precision."""
    ranges: Array | None = None
    """For int8, what calibration found. Its shape is the runner's affair."""
    lowers: bool = True
    """False if the runner keeps it in fp32 in any case."""


class Int8Kernels(NamedTuple):
    """What a Q/DQ graph must be like for a runtime to compute it in int8. The defaults are TensorRT's."""

    unsigned: bool = False
    """Whether activations are uint8 with a zero point. Otherwise they are symmetric int8."""
    rounds_outputs: bool = False
    """Whether a convolution must have an int32 bias, and a Q/DQ pair right after it."""
    propagates: bool = False
    """Whether it finds by itself that a concatenation or a pooling of codes gives codes."""
    casts_weights: bool = False
    """Whether int8 weights may go into a Cast, which it then computes once and not for every image."""


@dataclass(frozen=True, eq=False)
class Plan:
    runner: str
    precision: str
    layers: Mapping[str, str]
    """For each layer that the runner could lower, "fp32" or `precision`."""
    ranges: Mapping[str, Array] = field(default_factory=dict)
    name: str = "the plan"
    weight_bits: int = 8

    @property
    def kept(self) -> frozenset[str]:
        """The layers in fp32."""
        return frozenset(name for name, precision in self.layers.items() if precision == "fp32")

    def check_layers(self, names: Iterable[str]) -> None:
        """names: those that the runner could lower in the model at hand."""
        own = dict.fromkeys(names)
        for name in self.layers:
            if name not in own:
                raise SamesightError(
                    f"{self.name} names a layer {name!r}, which this model lacks. {_MAKE_ANOTHER}"
                )
        for name in own:
            if name not in self.layers:
                raise SamesightError(f"{self.name} leaves out this model's layer {name!r}. {_MAKE_ANOTHER}")

    def ranges_of(self, name: str, shape: tuple[int, ...]) -> Array:
        if self.ranges[name].shape != shape:
            raise SamesightError(
                f"{self.name} has ranges of shape {list(self.ranges[name].shape)} for {name!r}, "
                f"which needs {list(shape)}. {_MAKE_ANOTHER}"
            )
        return self.ranges[name]

    def text(self) -> str:
        head = {"format": _FORMAT, "version": _VERSION, "runner": self.runner, "precision": self.precision}
        if self.weight_bits != 8:
            head["weight_bits"] = self.weight_bits
        # A float32's own text is the shortest that reads back exactly.
        ranges = {name: values.astype(str).astype(float).tolist() for name, values in self.ranges.items()}
        return json.dumps(head | {"layers": dict(self.layers), "ranges": ranges}, indent=1) + "\n"

    def digest(self) -> str:
        return hashlib.sha256(self.text().encode()).hexdigest()


def plan_keeping(
    kept: Collection[str], layers: Sequence[Sensitivity], runner: str, precision: str, weight_bits: int = 8
) -> Plan:
    return Plan(
        runner,
        precision,
        {layer.name: "fp32" if layer.name in kept else precision for layer in layers if layer.lowers},
        {layer.name: np.asarray(layer.ranges, np.float32) for layer in layers if layer.ranges is not None},
        weight_bits=weight_bits,
    )


def read_plan(path: StrPath) -> Plan:
    path = Path(path)
    document = parse_json(read_bytes(path, _MAX_BYTES), path)
    if not isinstance(document, dict) or document.get("format") != _FORMAT:
        raise SamesightError(f"{path} is not a plan. Name a .json file that `samesight repair` wrote.")
    check_version(document, path)
    if not isinstance(document["version"], int):
        raise SamesightError(
            f"{path} is damaged: its version is {document['version']}. Write a whole number."
        )
    with located(str(path)):
        return _checked(document, str(path))


def _checked(document: Mapping[str, Any], name: str) -> Plan:
    runner, precision, layers = map(document.get, ("runner", "precision", "layers"))
    if not isinstance(runner, str) or not runner.strip():
        raise SamesightError(f"its runner is {runner!r:.40}. Write a runner's name, such as openvino.")
    if not isinstance(precision, str) or precision not in LOW_PRECISIONS:
        raise SamesightError(f"its precision is {precision!r:.40}. Choose from {', '.join(LOW_PRECISIONS)}.")
    if not isinstance(layers, dict) or not layers:
        raise SamesightError(f"it has no layers. {_MAKE_ANOTHER}")
    ranges = document.get("ranges", {})
    if not isinstance(ranges, dict):
        raise SamesightError(f"its ranges are not listed by layer. {_MAKE_ANOTHER}")
    for layer, own in layers.items():
        if own not in ("fp32", precision):
            raise SamesightError(f"the layer {layer!r} is {own!r:.40}. Write fp32 or {precision}.")
        if own == "int8" and layer not in ranges:
            raise SamesightError(f"the layer {layer!r} is int8, and has no ranges. {_MAKE_ANOTHER}")
    bits = document.get("weight_bits", 8)
    if bits not in (7, 8):
        raise SamesightError(f"its weight_bits is {bits!r:.40}. Write 7 or 8.")
    numbers = {layer: _numbers(layer, x) for layer, x in ranges.items()}
    return Plan(runner, precision, layers, numbers, name, int(bits))


def _numbers(layer: str, values: Any) -> Array:
    try:
        with np.errstate(over="ignore"):
            numbers = np.asarray(values, np.float32)
        if np.isfinite(numbers).all():
            return numbers
    except (TypeError, ValueError, OverflowError):
        pass
    raise SamesightError(f"the ranges of {layer!r} are not an array of finite numbers. {_MAKE_ANOTHER}")
