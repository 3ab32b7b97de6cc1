"""Other people's ways to lower an ONNX file's precision. Each writes a file from a float one and some inputs."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper
from onnxruntime import quantization

from samesight.base.arrays import Array

Feeds = Sequence[dict[str, Array]]
Quantiser = Callable[[Path, Path, Feeds], None]
_PRODUCTS = ["Conv", "MatMul", "Gemm"]
_FIRST_OPSET_WITH_CHANNELS = 13


class _Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, feeds: Feeds) -> None:
        self._feeds: Iterator[dict[str, Array]] = iter(feeds)

    def get_next(self) -> dict[str, Array] | None:
        return next(self._feeds, None)


def _prepared(source: Path) -> onnx.ModelProto:
    model = onnx.load(source)
    if model.opset_import[0].version < _FIRST_OPSET_WITH_CHANNELS:
        model = onnx.version_converter.convert_version(model, _FIRST_OPSET_WITH_CHANNELS)
    # Old exporters list the weights among the inputs too.
    weights = {each.name for each in model.graph.initializer}
    for listed in [each for each in model.graph.input if each.name in weights]:
        model.graph.input.remove(listed)
    return model


def _static(source: Path, out: Path, feeds: Feeds, images: int, **options: Any) -> None:
    model = _prepared(source)
    # A head's last steps join boxes and scores, which no one scale holds.
    options.setdefault("op_types_to_quantize", _PRODUCTS)
    quantization.quantize_static(
        model, out, _Reader(feeds[:images]), activation_type=quantization.QuantType.QUInt8, **options
    )


def _weights(source: Path, out: Path, feeds: Feeds, bits: int) -> None:
    """As codes with a scale for each output channel, which the runtime turns back into floats."""
    model = _prepared(source)
    names = {node.input[1] for node in model.graph.node if node.op_type in _PRODUCTS}
    for tensor in [each for each in model.graph.initializer if each.name in names]:
        values, name = numpy_helper.to_array(tensor), tensor.name
        scale = np.abs(values).reshape(len(values), -1).max(axis=1).clip(1e-12) / (2 ** (bits - 1) - 1)
        codes = np.rint(values.T / scale).T.astype(np.int8)
        tensor.CopyFrom(numpy_helper.from_array(codes, f"{name}_codes"))
        model.graph.initializer.append(numpy_helper.from_array(scale, f"{name}_scale"))
        node = onnx.helper.make_node("DequantizeLinear", [f"{name}_codes", f"{name}_scale"], [name], axis=0)
        model.graph.node.insert(0, node)
    onnx.save(model, out)


QUANTISERS: dict[str, Quantiser] = {
    "int8 weights": partial(_weights, bits=8),
    "int8 by channel": partial(_static, images=16, per_channel=True),
    "int8 by channel from 2 images": partial(_static, images=2, per_channel=True),
    "int8 by tensor": partial(_static, images=16),
    "int8 with averaged ranges": partial(
        _static, images=16, per_channel=True, extra_options={"CalibMovingAverage": True}
    ),
}
