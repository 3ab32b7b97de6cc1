"""Convolutions and inner products."""

import math

import numpy as np

from samesight import SamesightError
from trt.caffe.layers.call import Call
from trt.caffe.prototxt import Block
from trt.importing.layout import reshape
from trt.importing.values import Array, Shape, Value, checked_shape, constant, require_fixed
from trt.importing.windows import Window, convolve, deconvolve, dense


def convolution(call: Call) -> list[Value]:
    return _convolution(call, call.settings.integer("group", 1))


def depthwise_convolution(call: Call) -> list[Value]:
    """Forks differ in whether it needs `group`."""
    return _convolution(call, call.settings.integer("group", call.bottoms[0].shape[1]))


def deconvolution(call: Call) -> list[Value]:
    window, groups = _window(call), call.settings.integer("group", 1)
    inputs, outputs = _channels(call, groups)
    shape = (inputs, outputs // groups, *window.kernel)
    if call.settings.block("weight_filler").text("type") == "bilinear" and not call.weights.find(call.layer):
        call.settings.ignore("bias_term")
        weights = [constant(_bilinear_filters(shape))]
    else:
        weights = [*map(constant, _filters_and_bias(call, shape, outputs))]
    return [deconvolve(x, weights, window, groups) for x in call.bottoms]


def inner_product(call: Call) -> Value:
    axis, outputs = call.x.axis(call.settings.integer("axis", 1)), _output_count(call)
    inputs = math.prod(call.x.shape[axis:])
    require_fixed(inputs)
    transposed = call.settings.flag("transpose", False)
    matrix, *bias = _filters_and_bias(call, (inputs, outputs) if transposed else (outputs, inputs), outputs)
    weights = [constant(matrix.T if transposed else matrix), *map(constant, bias)]
    return reshape(dense(reshape(call.x, (-1, inputs)), weights), (*call.x.shape[:axis], outputs))


def spatial_setting(settings: Block, name: str, axes: int, default: int | None) -> list[int]:
    """From `name`, given once or for each axis, or from the pair that ends in _h and _w."""
    stem = name.removesuffix("_size")
    pair = [f"{stem}_h", f"{stem}_w"]
    sizes = settings.integers(name)
    if any(field in settings for field in pair):
        if sizes:
            raise SamesightError(f"it has both {name} and {pair[0]} or {pair[1]}. Keep one form.")
        sizes = [settings.integer(field, 0) for field in pair]
    elif not sizes and default is not None:
        sizes = [default]
    if len(sizes) not in (1, axes):
        raise SamesightError(
            f"it has {len(sizes)} values of {name} for {axes} axes. Give one, or one for each."
        )
    return sizes * axes if len(sizes) == 1 else sizes


def _convolution(call: Call, groups: int) -> list[Value]:
    window = _window(call)
    inputs, outputs = _channels(call, groups)
    weights = [*map(constant, _filters_and_bias(call, (outputs, inputs // groups, *window.kernel), outputs))]
    return [convolve(x, weights, window, groups) for x in call.bottoms]


def _window(call: Call) -> Window:
    x, settings = call.bottoms[0], call.settings
    if x.rank not in (3, 4, 5):
        raise SamesightError(f"it needs 3 to 5 axes, and gets shape {x.shape}. Check the input's shape.")
    if x.axis(settings.integer("axis", 1)) != 1:
        raise SamesightError("only axis 1 is supported for channels. Put a Reshape before it.")
    kernel, strides, pads, dilations = (
        spatial_setting(settings, name, x.rank - 2, default)
        for name, default in (("kernel_size", None), ("stride", 1), ("pad", 0), ("dilation", 1))
    )
    return Window(kernel, strides, pads, pads, dilations)


def _channels(call: Call, groups: int) -> tuple[int, int]:
    inputs, outputs = call.bottoms[0].shape[1], _output_count(call)
    if groups < 1 or inputs % groups or outputs % groups:
        raise SamesightError(
            f"{inputs} inputs and {outputs} outputs do not make {groups} groups. Correct group."
        )
    return inputs, outputs


def _output_count(call: Call) -> int:
    count = call.settings.integer("num_output", 0)
    if count < 1:
        raise SamesightError("it has no outputs. Give it num_output.")
    return count


def _filters_and_bias(call: Call, shape: Shape, outputs: int) -> list[Array]:
    return call.blobs(shape, (outputs,)) if call.settings.flag("bias_term", True) else call.blobs(shape)


def _bilinear_filters(shape: Shape) -> Array:
    """What Caffe's filler leaves in an upsampling layer that the weights do not mention."""
    if len(checked_shape(shape)) != 4 or shape[2] != shape[3]:
        raise SamesightError("the bilinear filler needs a square kernel. Correct the kernel.")
    factor = math.ceil(shape[3] / 2)
    centre = (shape[3] - 1) / (2 * factor)
    ramp = 1 - np.abs(np.arange(shape[3]) / factor - centre)
    return np.broadcast_to(np.outer(ramp, ramp), shape)
