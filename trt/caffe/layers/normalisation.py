"""Layers that scale, shift or normalise.

As in Caffe: LRN divides `alpha` by the window's size. BatchNorm divides its mean and variance by the third blob, and
takes them for 0 if that is 0. MVN divides by the deviation plus `eps`.
"""

from collections.abc import Sequence

import numpy as np

from samesight import SamesightError
from trt.caffe.layers.call import Call
from trt.importing.arithmetic import elementwise, linear, reduce
from trt.importing.layout import reshape
from trt.importing.values import Shape, Value, constant, node, require_fixed
from trt.importing.windows import Window, pool


def batch_norm(call: Call) -> Value:
    x, epsilon = call.x, call.settings.number("eps", 1e-5)
    channels = x.shape[1] if x.rank > 1 else 1
    sums_of_means, sums_of_variances, count = call.blobs((channels,), (channels,), (1,))
    if not call.settings.flag("use_global_stats", True):
        centred, variance = _moments(x, [0, *range(2, x.rank)])
        return elementwise("Div", centred, elementwise("Sqrt", linear(variance, 1, epsilon)))
    factor = 0 if count[0] == 0 else 1 / float(count[0])
    scale = 1 / np.sqrt(sums_of_variances.astype(np.float64) * factor + epsilon)
    scaled = elementwise("Mul", x, _along(constant(scale), x, 1))
    return elementwise("Add", scaled, _along(constant(-sums_of_means * factor * scale), x, 1))


def scale(call: Call) -> Value:
    x, axis, shape = _broadcast_geometry(call)
    count = 2 - len(call.bottoms) + call.settings.flag("bias_term", False)
    factor, *shifts = [*call.bottoms[1:], *map(constant, call.blobs(*[shape] * count))]
    scaled = elementwise("Mul", x, _along(factor, x, axis))
    return elementwise("Add", scaled, _along(shifts[0], x, axis)) if shifts else scaled


def bias(call: Call) -> Value:
    x, axis, shape = _broadcast_geometry(call)
    shift = call.bottoms[1] if len(call.bottoms) == 2 else constant(call.blobs(shape)[0])
    return elementwise("Add", x, _along(shift, x, axis))


def lrn(call: Call) -> Value:
    x, settings = call.image, call.settings
    size, alpha, beta = (
        settings.integer("local_size", 5),
        settings.number("alpha", 1),
        settings.number("beta", 0.75),
    )
    offset = settings.number("k", 1)
    if size < 1 or size % 2 == 0:
        raise SamesightError(f"local_size is {size}. Make it odd.")
    regions = {0: "ACROSS_CHANNELS", 1: "WITHIN_CHANNEL"}
    if settings.choice("norm_region", regions, regions[0]) == regions[0]:
        require_fixed(x.shape[1])
        return node("LRN", [x], x.shape, size=size, alpha=float(alpha), beta=beta, bias=float(offset))
    margins = [size // 2] * 2
    window = Window((size, size), (1, 1), margins, margins, (1, 1))
    energy = pool("AveragePool", elementwise("Mul", x, x), window, count_include_pad=1)
    # Within a channel, Caffe adds 1 whatever k is.
    return elementwise("Mul", x, elementwise("Pow", linear(energy, alpha, 1), -beta))


def mvn(call: Call) -> Value:
    first_axis = 1 if call.settings.flag("across_channels", False) else 2
    epsilon = call.settings.number("eps", 1e-9)
    x = reshape(call.x, (*call.x.shape[:first_axis], -1))
    result, variance = _moments(x, [first_axis])
    if call.settings.flag("normalize_variance", True):
        result = elementwise("Div", result, linear(elementwise("Sqrt", variance), 1, epsilon))
    return reshape(result, call.x.shape)


def normalize(call: Call) -> Value:
    x, settings = call.x, call.settings
    axes = range(1, x.rank) if settings.flag("across_spatial", True) else [1]
    [factors] = call.blobs((1,) if settings.flag("channel_shared", True) else (x.shape[1],))
    energy = linear(reduce("ReduceSum", elementwise("Mul", x, x), axes), 1, settings.number("eps", 1e-10))
    unit = elementwise("Div", x, elementwise("Sqrt", energy))
    return elementwise("Mul", unit, _along(constant(factors), x, 1))


def _moments(x: Value, axes: Sequence[int]) -> tuple[Value, Value]:
    centred = elementwise("Sub", x, reduce("ReduceMean", x, axes))
    return centred, reduce("ReduceMean", elementwise("Mul", centred, centred), axes)


def _broadcast_geometry(call: Call) -> tuple[Value, int, Shape]:
    """The first bottom, the axis at which the other operand starts, and that operand's shape."""
    x, *others = call.expect_bottoms(1, 2)
    axis, count = x.axis(call.settings.integer("axis", 1)), call.settings.integer("num_axes", 1)
    if others:
        count = others[0].rank
    shape = x.shape[axis:] if count == -1 else x.shape[axis : axis + count]
    if count < -1 or len(shape) < count or (others and others[0].shape != shape):
        operand = f"shape {others[0].shape}" if others else f"num_axes {count}"
        raise SamesightError(f"{operand} does not match {x.shape} from axis {axis}. Correct the axis.")
    if not others:
        require_fixed(*shape)
    return x, axis, shape


def _along(operand: Value, x: Value, axis: int) -> Value:
    return reshape(operand, (*operand.shape, *[1] * (x.rank - axis - operand.rank)))
