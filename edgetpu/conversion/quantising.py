"""A float .tflite model in integers throughout."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from edgetpu.conversion.coral import for_coral, operator_names, packed, taking_bytes, unpacked
from edgetpu.conversion.integer_kernels import with_biases_that_fit, without_hard_swish
from samesight.plugin import Array, explained, require
from samesight.plugin.system import hardware, quiet


def quantised(
    content: bytes,
    samples: Iterable[Array],
    input_range: tuple[float, float],
    name: str,
    activation_bits: int = 8,
) -> bytes:
    """input_range: the real values of the darkest and the brightest pixel."""
    with quiet():
        library = require("ai_edge_quantizer.quantizer", "litert-torch")
    from ai_edge_quantizer import qtyping, recipe

    with quiet(), explained(f"cannot quantise {name}", "Convert it again with `samesight convert`."):
        for_the_compiler, content = activation_bits == 8, _signed(for_coral(content))
        content = content if for_the_compiler else without_hard_swish(content)
        model = unpacked(content)
        signature = model.signatureDefs[0]
        chosen = recipe.static_wi8_ai8() if for_the_compiler else recipe.static_wi8_ai16()
        quantiser = library.Quantizer(bytearray(content), chosen)
        if for_the_compiler:
            # It predates per-channel weights in this operator.
            connected = qtyping.TFLOperationName.FULLY_CONNECTED
            quantiser.add_static_config(".*", connected, 8, 8, qtyping.QuantGranularity.TENSORWISE)
        ranges: dict[str, Any] = {}
        # Given all at once, it would take a moving average, in which the first image counts most.
        for sample in samples:
            data = {signature.signatureKey.decode(): [{signature.inputs[0].name.decode(): sample}]}
            for tensor, seen in quantiser.calibrate(data, num_threads=hardware.default_threads()).items():
                known = ranges.setdefault(tensor, seen)
                known |= {key: widen(known[key], seen[key]) for key, widen in _WIDEN.items() if key in seen}
        image = ranges[model.subgraphs[0].tensors[signature.inputs[0].tensorIndex].name.decode()]
        image |= {key: np.full_like(image[key], end) for key, end in zip(_WIDEN, input_range, strict=True)}
        in_int8 = bytes(quantiser.quantize(ranges, enable_progress_report=False).quantized_model)
        in_int8 = with_biases_that_fit(content, in_int8)
        return taking_bytes(for_coral(in_int8)) if for_the_compiler else for_coral(in_int8)


def _signed(content: bytes) -> bytes:
    """The quantiser runs a model through its signature, which an older file lacks."""
    model = unpacked(content)
    if model.signatureDefs:
        return content
    graph = model.subgraphs[0]
    ends = (
        [schema.TensorMapT(graph.tensors[x].name, x) for x in side] for side in (graph.inputs, graph.outputs)
    )
    model.signatureDefs = [schema.SignatureDefT(*ends, signatureKey=b"serving_default")]
    return packed(model)


def float_islands(content: bytes) -> list[str]:
    """The operators in float whose results are quantised again. Those at the end can run on any host."""
    model, wanted, found = unpacked(content), set[int](), []
    graph = model.subgraphs[0]
    for name, operator in reversed(list(zip(operator_names(model), graph.operators, strict=True))):
        is_wanted = not wanted.isdisjoint(operator.outputs)
        if name == "QUANTIZE" or (is_wanted and name != "DEQUANTIZE"):
            wanted |= {
                x for x in operator.inputs if x >= 0 and graph.tensors[x].type == schema.TensorType.FLOAT32
            }
            found += [name] * (name != "QUANTIZE")
    return found[::-1]


_WIDEN = {"min": np.minimum, "max": np.maximum}
