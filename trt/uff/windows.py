"""UFF's operators that have a data order."""

from collections.abc import Sequence
from dataclasses import replace

from samesight import SamesightError
from trt.importing.arithmetic import elementwise, linear
from trt.importing.layout import inverse, pad, reshape, transpose
from trt.importing.values import Value, node, require_fixed
from trt.importing.windows import Window, convolve, deconvolve, dense, pool
from trt.uff.graph import Node
from trt.uff.orders import in_standard_order
from trt.uff.shapes import known_integers


def convolution(source: Node, x: Value, weights: Value) -> Value:
    filters, groups = _standard_weights(source, weights), source.integer("number_groups", 1)

    def operate(image: Value) -> Value:
        grouped = filters
        if groups > 1 and filters.shape[1] == image.shape[1] == groups:
            # TensorFlow's depthwise filters have a multiplier in place of the outputs.
            grouped = reshape(_swap_channels(filters), (-1, 1, *filters.shape[2:]))
        return convolve(image, [grouped], _window(source, image, filters.shape[2:]), groups)

    return in_standard_order(x, source.order(0, x.rank), operate)


def transposed_convolution(source: Node, x: Value, weights: Value, shape: Value) -> Value:
    order = source.order(0, x.rank)
    filters = _swap_channels(_standard_weights(source, weights))
    sizes = [known_integers(shape)[axis] for axis in inverse(order)][2:]

    def operate(image: Value) -> Value:
        # It undoes the convolution of an image of the size asked for, and so has that convolution's padding.
        whole = Value((*image.shape[:2], *sizes))
        window = _window(source, whole, filters.shape[2:])
        if window.positions(whole) != list(image.shape[2:]):
            raise SamesightError(
                f"it cannot make size {sizes} from {image.shape[2:]}. Use the declared input."
            )
        spare = [size - made for size, made in zip(sizes, window.transposed_positions(image), strict=True)]
        after = [cut - extra for cut, extra in zip(window.after, spare, strict=True)]
        window = replace(window, after=[max(cut, 0) for cut in after])
        result = deconvolve(image, [filters], window, source.integer("number_groups", 1))
        return pad(result, [0] * x.rank, [0, 0, *(max(-cut, 0) for cut in after)])

    return in_standard_order(x, order, operate)


def pooling(source: Node, x: Value) -> Value:
    """The converter makes `padding` from a Pad before the pool, so it counts as zeros. SAME padding does not."""

    def operate(image: Value) -> Value:
        window = _window(source, image, source.integers("kernel"))
        zeros = any(source.integers("padding"))
        if source.kind == "Pool avg":
            return pool("AveragePool", image, window, count_include_pad=int(zeros))
        if zeros and image.operator != "Relu":
            image = pad(image, [0, 0, *window.before], [0, 0, *window.after])
            window = replace(window, before=[0] * (x.rank - 2), after=[0] * (x.rank - 2))
        return pool("MaxPool", image, window)

    return in_standard_order(x, source.order(0, x.rank), operate)


def fully_connected(source: Node, x: Value, weights: Value) -> Value:
    rows = x if x.rank == 2 else reshape(x, (x.shape[0], -1))
    return dense(transpose(rows, inverse(source.order(0, 2))), [_standard_weights(source, weights)])


def batch_norm(source: Node, x: Value, gamma: Value, beta: Value, mean: Value, variance: Value) -> Value:
    if source.flag("is_training") or not mean.shape or not mean.shape[0]:
        raise SamesightError("it is in training mode. Freeze the model for inference, and convert it again.")
    if source.operation == "BatchNorm":
        order = source.order(0, x.rank)
    else:
        order = [0, 1, 2, 3] if "NCHW" in source.text("data_format", "NHWC") else [0, 2, 3, 1]
    deviation = elementwise("Sqrt", linear(variance, 1, source.number("epsilon")))
    scale = elementwise("Div", gamma, deviation)
    shift = elementwise("Sub", beta, elementwise("Mul", mean, scale))
    scale, shift = (reshape(term, (-1, *[1] * (x.rank - 2))) for term in (scale, shift))
    return in_standard_order(
        x, order, lambda image: elementwise("Add", elementwise("Mul", image, scale), shift)
    )


def lrn(source: Node, x: Value) -> Value:
    """The converter says that channels come first, and copies TensorFlow's LRN, where they always come last."""
    require_fixed(*x.shape[1:])
    size = 2 * source.integer("window_size") + 1
    terms = {
        "alpha": source.number("alpha") * size,
        "beta": source.number("beta"),
        "bias": source.number("k"),
    }
    return in_standard_order(
        x, [0, 2, 3, 1], lambda image: node("LRN", [image], image.shape, size=size, **terms)
    )


def _standard_weights(source: Node, weights: Value) -> Value:
    require_fixed(*weights.shape)
    return transpose(weights, inverse(source.order(1, weights.rank)))


def _swap_channels(filters: Value) -> Value:
    return transpose(filters, [1, 0, *range(2, filters.rank)])


def _window(source: Node, image: Value, kernel: Sequence[int]) -> Window:
    ones, pads = [1] * len(kernel), source.integers("padding") or [0] * len(kernel)
    window = Window(
        kernel, source.integers("strides") or ones, pads, pads, source.integers("dilation") or ones
    )
    if source.text("implicit_padding", "") != "same":
        return window
    totals = [
        max((size - 1) // stride * stride + span - size, 0)
        for size, stride, span in zip(image.shape[2:], window.strides, window.spans, strict=True)
    ]
    return replace(
        window, before=[total // 2 for total in totals], after=[total - total // 2 for total in totals]
    )
