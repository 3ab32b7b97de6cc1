"""Merges scaling by channel into the operator before it, so that every precision starts from the same weights."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from trt.importing.values import Array, Value, constant, in_dependency_order


def fold_channel_scales(outputs: Sequence[Value]) -> None:
    values = in_dependency_order(outputs, lambda value: value.inputs)
    uses = Counter([*outputs, *(source for value in values for source in value.inputs)])
    for value in values:
        if value.operator == "BatchNormalization" and uses[value.inputs[0]] == 1:
            with np.errstate(all="ignore"):
                _absorb_source(value)


def _absorb_source(value: Value) -> None:
    source = value.inputs[0]
    weights = _arrays(source.inputs[1:])
    if source.operator not in ("BatchNormalization", "Conv", "Gemm") or len(weights) < len(source.inputs) - 1:
        return
    scale, shift = _arrays(value.inputs[1:3])
    filters, bias = weights[0], weights[1] if len(weights) > 1 else 0
    if np.any(scale != 1):
        filters = filters * scale.reshape(-1, *[1] * (filters.ndim - 1))
    value.inputs = (source.inputs[0], constant(filters), constant(bias * scale + shift), *source.inputs[3:])
    value.operator, value.attributes, value.label = source.operator, source.attributes, source.label
    # Frees the earlier copy of the weights.
    source.inputs = ()


def _arrays(values: Sequence[Value]) -> list[Array]:
    return [value.array for value in values if value.array is not None]
