"""Pooling, with Caffe's output size and its divisor for averages.

The size rounds up, less a last window that would start in the padding.
"""

from dataclasses import replace

import numpy as np

from samesight import SamesightError
from trt.caffe.layers.call import Call
from trt.caffe.layers.products import spatial_setting
from trt.importing.arithmetic import elementwise
from trt.importing.values import Array, Value, constant, node, require_fixed
from trt.importing.windows import Window, pool


def pooling(call: Call) -> Value:
    x, settings = call.image, call.settings
    averages = settings.choice("pool", {0: "MAX", 1: "AVE"}, "MAX") == "AVE"
    rounding = settings.choice("round_mode", {0: "CEIL", 1: "FLOOR"}, "CEIL")
    rounds_up = settings.flag("ceil_mode", True) and rounding == "CEIL"
    strides, pads = spatial_setting(settings, "stride", 2, 1), spatial_setting(settings, "pad", 2, 0)
    if settings.flag("global_pooling", False):
        if any(pads):
            raise SamesightError("global pooling cannot have padding. Remove pad.")
        require_fixed(*x.shape[1:])
        return node("GlobalAveragePool" if averages else "GlobalMaxPool", [x], (*x.shape[:2], 1, 1))

    declared = Window(spatial_setting(settings, "kernel_size", 2, None), strides, pads, pads, (1, 1))
    window = replace(declared, after=[_overhang(x, declared, axis, rounds_up) for axis in range(2)])
    if not averages:
        return pool("MaxPool", x, window)
    if window == declared:
        return pool("AveragePool", x, window, count_include_pad=1)
    # Caffe's divisor counts the declared padding but not the overhang beyond it, which ONNX cannot say.
    means = pool("AveragePool", x, window, count_include_pad=0)
    if not any(pads):
        return means
    shares = np.outer(
        *(_share_inside(x.shape[2 + axis], means.shape[2 + axis], window, axis) for axis in range(2))
    )
    return elementwise("Mul", means, constant(shares[None, None]))


def _overhang(x: Value, window: Window, axis: int, rounds_up: bool) -> int:
    """The padding at the end that gives Caffe's number of windows when the size is rounded down."""
    size, kernel, stride, pad = (
        x.shape[2 + axis],
        window.kernel[axis],
        window.strides[axis],
        window.before[axis],
    )
    room = size + 2 * pad - kernel
    last_start = (-(-room // stride) if rounds_up else room // stride) * stride
    if any(window.before) and last_start >= size + pad:
        last_start -= stride
    if last_start >= size + pad:
        raise SamesightError(
            f"its last window lies outside the {size} pixels that it gets, where Caffe's result is meaningless. "
            "Use another input size, or round_mode: FLOOR."
        )
    return pad if last_start < 0 else max(last_start + kernel - size - pad, pad)


def _share_inside(size: int, count: int, window: Window, axis: int) -> Array:
    pad = window.before[axis]
    starts = np.arange(count) * window.strides[axis] - pad
    stops = np.minimum(starts + window.kernel[axis], size + pad)
    shares: Array = (np.minimum(stops, size) - np.maximum(starts, 0)) / (stops - starts)
    return shares
