"""Layers that work element by element, or along one axis."""

import functools
import math
from collections.abc import Callable

from samesight import SamesightError
from trt.caffe.layers.call import Call
from trt.importing import arithmetic
from trt.importing.arithmetic import as_float, elementwise, linear, take_along, top_indices
from trt.importing.layout import concatenate, reshape
from trt.importing.values import Value, constant


def plain(operator: str) -> Callable[[Call], Value]:
    return lambda call: elementwise(operator, call.x)


def relu(call: Call) -> Value:
    slope = call.settings.number("negative_slope", 0)
    return elementwise("LeakyRelu", call.x, alpha=slope) if slope else elementwise("Relu", call.x)


def relu6(call: Call) -> Value:
    return arithmetic.clip(call.x, 0, 6)


def prelu(call: Call) -> Value:
    [slopes] = call.blobs((1,) if call.settings.flag("channel_shared", False) else (call.x.shape[1],))
    return elementwise("PRelu", call.x, constant(slopes.reshape(-1, *[1] * (call.x.rank - 2))))


def elu(call: Call) -> Value:
    return elementwise("Elu", call.x, alpha=call.settings.number("alpha", 1.0))


def swish(call: Call) -> Value:
    return elementwise("Mul", call.x, elementwise("Sigmoid", linear(call.x, call.settings.number("beta", 1))))


def clip(call: Call) -> Value:
    return arithmetic.clip(
        call.x, call.settings.number("min", -math.inf), call.settings.number("max", math.inf)
    )


def threshold(call: Call) -> Value:
    return as_float(elementwise("Greater", call.x, call.settings.number("threshold", 0)))


def power(call: Call) -> Value:
    exponent = call.settings.number("power", 1)
    return _inner(call) if exponent == 1 else elementwise("Pow", _inner(call), exponent)


def exp(call: Call) -> Value:
    return elementwise("Exp", linear(_inner(call), _log_of_base(call)))


def log(call: Call) -> Value:
    return linear(elementwise("Log", _inner(call)), 1 / _log_of_base(call))


def dropout(call: Call) -> Value:
    """Faster R-CNN's fork can scale when it tests instead of when it trains."""
    ratio = call.settings.number("dropout_ratio", 0.5)
    return call.x if call.settings.flag("scale_train", True) else linear(call.x, 1 - ratio)


def eltwise(call: Call) -> Value:
    operation = call.settings.choice("operation", {0: "PROD", 1: "SUM", 2: "MAX"}, "SUM")
    terms, coefficients = call.bottoms, call.settings.numbers("coeff")
    if len({term.shape for term in terms}) > 1:
        shapes = " and ".join(str(term.shape) for term in terms)
        raise SamesightError(f"its bottoms have shapes {shapes}. Use an input size at which they are equal.")
    if coefficients and (len(coefficients) != len(terms) or operation == "PROD"):
        raise SamesightError("coeff is for SUM, with one for each bottom. Correct it.")
    if coefficients and operation == "SUM":
        terms = [linear(term, coefficient) for term, coefficient in zip(terms, coefficients, strict=True)]
    operator = {"PROD": "Mul", "SUM": "Add", "MAX": "Max"}[operation]
    return functools.reduce(lambda left, right: elementwise(operator, left, right), terms)


def axpy(call: Call) -> Value:
    """SENet's gate: one factor for each image and channel."""
    gate, x, shortcut = call.expect_bottoms(3)
    gate = reshape(gate, (*x.shape[:2], *[1] * (x.rank - 2)))
    return elementwise("Add", elementwise("Mul", gate, x), shortcut)


def softmax(call: Call) -> Value:
    return arithmetic.softmax(call.x, call.settings.integer("axis", 1))


def reduction(call: Call) -> Value:
    operation = call.settings.choice("operation", {1: "SUM", 2: "ASUM", 3: "SUMSQ", 4: "MEAN"}, "SUM")
    operator = {"SUM": "ReduceSum", "ASUM": "ReduceL1", "SUMSQ": "ReduceSumSquare", "MEAN": "ReduceMean"}
    axis = call.x.axis(call.settings.integer("axis", 0))
    reduced = arithmetic.reduce(operator[operation], call.x, range(axis, call.x.rank))
    return linear(reshape(reduced, call.x.shape[:axis]), call.settings.number("coeff", 1))


def argmax(call: Call) -> Value:
    x, count = call.x, call.settings.integer("top_k", 1)
    gives_values = call.settings.flag("out_max_val", False)
    if "axis" in call.settings:
        axis = x.axis(call.settings.integer("axis", 0))
        places = top_indices(x, axis, count)
        return take_along(x, places, axis) if gives_values else as_float(places)
    rows = reshape(x, (x.shape[0], 1, -1))
    places = top_indices(rows, 2, count)
    result = (
        concatenate([as_float(places), take_along(rows, places, 2)], 1) if gives_values else as_float(places)
    )
    return reshape(result, (*result.shape, *[1] * (x.rank - 3)))


def _inner(call: Call) -> Value:
    return linear(call.x, call.settings.number("scale", 1), call.settings.number("shift", 0))


def _log_of_base(call: Call) -> float:
    base = call.settings.number("base", -1)
    if base != -1 and (base <= 0 or base == 1):
        raise SamesightError(f"its base is {base}. Give a positive one other than 1, or -1 for e.")
    return 1 if base == -1 else math.log(base)
