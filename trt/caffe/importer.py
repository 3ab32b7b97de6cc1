"""Caffe to ONNX."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import onnx

from samesight import SamesightError
from samesight.plugin import explained, located
from trt.caffe.blobs import read_caffemodel
from trt.caffe.layers.call import Call
from trt.caffe.layers.table import HARMLESS_FIELDS, LAYERS
from trt.caffe.network import Layer, read_network
from trt.caffe.weights import Weights
from trt.caffe.wiring import Source, Wiring, wire
from trt.importing.batch import build_model, settle_shapes
from trt.importing.names import unsupported
from trt.importing.values import Value

_SETTINGS_BLOCKS = [block for block, _ in LAYERS.values()]


def import_caffe(
    prototxt: Path,
    weights: Path | None,
    input_shapes: Mapping[str, Sequence[int]] | None = None,
    outputs: Sequence[str] | None = None,
) -> onnx.ModelProto:
    """The network in its TEST phase, in float32, with the axis "batch" free where the graph allows it.

    input_shapes: whole shapes, with the batch axis first, in place of the declared ones.
    outputs: names of blobs or layers. By default, the tops that no layer reads.
    """
    network = read_network(Path(prototxt))
    with located(str(prototxt)):
        wiring = wire(network, outputs)
        _refuse_unsupported(wiring)
        shapes = settle_shapes(network.inputs, input_shapes or {}, wiring.inputs)
    stored = {} if weights is None else read_caffemodel(Path(weights))
    with located(str(prototxt)):
        return build_model(
            network.name,
            shapes,
            lambda inputs: _convert(wiring, inputs, Weights(weights, stored, network.layers)),
        )


def _refuse_unsupported(wiring: Wiring) -> None:
    names_by_type: dict[str, list[str]] = {}
    for layer in wiring.steps:
        if layer.type not in LAYERS:
            names_by_type.setdefault(layer.type, []).append(layer.name)
    if names_by_type:
        raise unsupported("layers", names_by_type)


def _convert(wiring: Wiring, inputs: Mapping[str, Value], weights: Weights) -> dict[str, Value]:
    values: dict[Source, Value] = {(name, None): value for name, value in inputs.items()}
    for layer, sources in wiring.steps.items():
        with (
            located(str(layer)),
            explained("cannot convert it", "Check its fields."),
            np.errstate(all="ignore"),
        ):
            tops = _convert_layer(layer, [values[source] for source in sources], weights)
        for name, top in zip(layer.tops, tops, strict=True):
            top.label = top.label or layer.name
            values[name, layer] = top
    weights.check()
    return {name: values[source] for name, source in wiring.outputs.items()}


def _convert_layer(layer: Layer, bottoms: list[Value], weights: Weights) -> list[Value]:
    if not bottoms:
        raise SamesightError("it has no bottom. Give it one.")
    block_name, convert = LAYERS[layer.type]
    settings = layer.definition.block(block_name)
    # Asking for any field opens the block to the search for unread ones.
    settings.ignore("engine")
    result = convert(Call(layer, settings, bottoms, weights))
    # Caffe pays no heed to the block of another type.
    layer.definition.ignore(*_SETTINGS_BLOCKS)
    if unknown := list(layer.definition.unread(HARMLESS_FIELDS)):
        raise SamesightError(
            f"{', '.join(unknown)} is not supported here, and may change the result. Remove it if it does not."
        )
    tops = result if isinstance(result, list) else [result]
    if len(tops) != len(layer.tops):
        raise SamesightError(f"it has {len(layer.tops)} tops. Only {len(tops)} is supported.")
    return tops
