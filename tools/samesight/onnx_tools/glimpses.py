"""A little of each of a graph's tensors, from one run. All is reduced inside the graph, so no tensor is held."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import onnx
from onnx.helper import make_node

from samesight.base.arrays import Array
from samesight.base.errors import explained
from samesight.onnx_tools.sessions import cpu_session

_SAMPLES = 256
_PARTS = ("shape", "low", "high", "total", "sample")
_CONSTANTS = {
    "glimpse/flat": np.array([-1]),
    "glimpse/zero": np.zeros(1, np.float32),
    "glimpse/places": np.random.default_rng(0).random(_SAMPLES),
}


class Glimpse(NamedTuple):
    shape: tuple[int, ...]
    low: float
    """No more than zero, as `high` is no less."""
    high: float
    total: float
    """The sum of its magnitudes."""
    sample: Array
    """Its values at places that depend only on its size."""


def glimpse_of(values: Array) -> Glimpse:
    flat = np.append(values.astype(np.float32), np.float32(0))
    places = (_CONSTANTS["glimpse/places"] * values.size).astype(int)
    return Glimpse(
        values.shape, float(flat.min()), float(flat.max()), float(np.abs(flat).sum()), flat[places]
    )


def glimpses(
    model: onnx.ModelProto, names: Sequence[str], feeds: Sequence[Mapping[str, Array]], threads: int
) -> list[dict[str, Glimpse]]:
    """For each feed."""
    names, wanted = list(dict.fromkeys(names)), set(names)
    probed = onnx.ModelProto()
    probed.CopyFrom(model)
    probed.ir_version, graph = max(model.ir_version, 4), probed.graph
    graph.ClearField("node")
    graph.initializer.extend(onnx.numpy_helper.from_array(x, name) for name, x in _CONSTANTS.items())
    graph.node.extend(probe for value in graph.input if value.name in wanted for probe in _probes(value.name))
    for node in model.graph.node:
        graph.node.extend(
            [node, *(probe for name in node.output if name in wanted for probe in _probes(name))]
        )
    outputs = [f"{name}/glimpse/{part}" for name in names for part in _PARTS]
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs)
    session, found = cpu_session(probed, threads, in_order=True), []
    for feed in feeds:
        with explained("ONNX Runtime cannot run it"):
            parts = [iter(session.run(outputs, feed))] * len(_PARTS)
        found.append(
            {
                name: Glimpse(tuple(shape.tolist()), float(low), float(high), float(total), sample)
                for name, shape, low, high, total, sample in zip(names, *parts, strict=True)
            }
        )
    return found


def _probes(tensor: str) -> Iterator[onnx.NodeProto]:
    def node(kind: str, inputs: Sequence[str], output: str, **attributes: int) -> onnx.NodeProto:
        named = [each if each in _CONSTANTS else f"{tensor}/glimpse/{each}" for each in inputs]
        return make_node(kind, named, [f"{tensor}/glimpse/{output}"], **attributes)  # type: ignore[arg-type]

    yield make_node("Shape", [tensor], [f"{tensor}/glimpse/shape"])
    yield make_node("Cast", [tensor], [f"{tensor}/glimpse/real"], to=onnx.TensorProto.FLOAT)
    yield node("Reshape", ["real", "glimpse/flat"], "flat")
    # With this, an empty tensor has values too.
    yield node("Concat", ["flat", "glimpse/zero"], "padded", axis=0)
    yield node("ReduceMin", ["padded"], "low", keepdims=0)
    yield node("ReduceMax", ["padded"], "high", keepdims=0)
    yield node("ReduceL1", ["padded"], "total", keepdims=0)
    yield node("Size", ["flat"], "size")
    yield node("Cast", ["size"], "length", to=onnx.TensorProto.DOUBLE)
    yield node("Mul", ["length", "glimpse/places"], "places")
    yield node("Cast", ["places"], "indices", to=onnx.TensorProto.INT64)
    yield node("Gather", ["padded", "indices"], "sample")
