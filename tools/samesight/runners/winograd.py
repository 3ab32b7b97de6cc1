"""Winograd's convolution, written in OpenVINO's own operators.

OpenVINO's direct convolutions already run at the processor's peak, so only less arithmetic is faster. A 3x3
convolution over a 4x4 tile takes 144 products for each pair of channels, and F(4x4, 3x3) takes 36.
"""

from typing import Any

import numpy as np

from samesight.base.arrays import Array

# With fewer channels, moving the tiles costs more than the products that it saves.
_LEAST_CHANNELS = 128
_TILE = 4
_POINTS = (0, 1, -1, 0.5, -2)


def _transforms() -> tuple[Array, Array, Array]:
    """Matrices for the input, the kernel and the output: y = output @ ((kernel @ g) * (input @ d)).

    This is Toom-Cook's product of polynomials, transposed: evaluate at some points and at infinity, multiply,
    and interpolate. The points are those that amplify rounding least.
    """

    def evaluation(terms: int) -> Array:
        return np.vstack([np.vander(np.array(_POINTS, float), terms, increasing=True), np.eye(terms)[-1]])

    spread = np.linalg.inv(evaluation(_TILE + 2)).T
    scale = np.abs(spread).max(axis=1, keepdims=True)
    return spread / scale, evaluation(3) * scale, evaluation(_TILE).T


def use_winograd(model: Any) -> None:
    """Replace each wide 3x3 convolution of stride 1 in an `openvino.Model`."""
    for node in model.get_ordered_ops():
        if node.get_type_name() == "Convolution" and _suits(node):
            weights = node.input_value(1).get_node().get_data()
            node.output(0).replace(_convolution(node.input_value(0), weights).output(0))
    model.validate_nodes_and_infer_types()


def _suits(node: Any) -> bool:
    weights, attributes = node.input_value(1).get_node(), node.get_attributes()
    if weights.get_type_name() != "Constant" or weights.get_element_type().get_type_name() != "f32":
        return False
    shape, batch = list(weights.shape), node.input_value(0).get_partial_shape()[0]
    plain = all(list(attributes[key]) == [1, 1] for key in ("strides", "dilations", "pads_begin", "pads_end"))
    return plain and shape[2:] == [3, 3] and min(shape[:2]) >= _LEAST_CHANNELS and batch == 1


def _convolution(image: Any, weights: Array) -> Any:
    """image: (1, C, H, W). weights: (K, C, 3, 3). Pixels are rows of channels throughout."""
    from openvino import opset13 as ops

    spread, kernel, gather = _transforms()
    filters, channels = weights.shape[:2]
    span = _TILE + 2
    products = np.einsum("ai,kcij,bj->abck", kernel, weights, kernel, optimize=True).reshape(
        -1, channels, filters
    )

    def whole(*values: int) -> Any:
        return ops.constant(np.array(values, np.int32))

    def shaped(node: Any, *shape: int) -> Any:
        return ops.reshape(node, whole(*shape), False)

    def count(stop: Any) -> Any:
        return ops.range(np.int32(0), ops.squeeze(stop, whole(0)), np.int32(1), "i32")

    def mixed(matrix: Array, rows: Any) -> Any:
        both_axes = ops.constant(np.kron(matrix, matrix).astype(np.float32))
        return ops.matmul(both_axes, shaped(rows, span * span, -1), False, False)

    size = ops.gather(ops.shape_of(image, "i32"), whole(2, 3), np.int32(0))
    tiles = ops.divide(ops.add(size, whole(_TILE - 1)), whole(_TILE))
    height, width, down, across = (
        ops.gather(pair, whole(axis), np.int32(0)) for pair in (size, tiles) for axis in (0, 1)
    )
    area = ops.multiply(height, width)

    # For each place in a patch and each patch, the pixel that lies there. Gather gives zeros for an index past
    # the end, which pads the image without copying it.
    def patch_lines(patches: Any, length: Any, step: Any) -> Any:
        lines = ops.add(
            shaped(whole(*range(-1, span - 1)), -1, 1), ops.multiply(count(patches), whole(_TILE))
        )
        inside = ops.logical_and(ops.greater_equal(lines, whole(0)), ops.less(lines, length))
        return ops.select(inside, ops.multiply(lines, step), area)

    sources = ops.add(
        shaped(patch_lines(down, height, width), span, 1, -1, 1),
        shaped(patch_lines(across, width, whole(1)), 1, span, 1, -1),
    )
    pixels = shaped(ops.transpose(image, whole(0, 2, 3, 1)), -1, channels)
    patches = ops.gather(pixels, shaped(sources, -1), np.int32(0))
    spectra = shaped(mixed(spread, patches), span * span, -1, channels)
    results = mixed(gather, ops.matmul(spectra, ops.constant(products.astype(np.float32)), False, False))

    # For each output pixel, the row of `results`, which is ordered by place in the tile and then by tile.
    def result_lines(length: Any, within: Any, between: Any) -> Any:
        place, which = ops.mod(count(length), whole(_TILE)), ops.divide(count(length), whole(_TILE))
        return ops.add(ops.multiply(place, within), ops.multiply(which, between))

    all_tiles = ops.multiply(down, across)
    targets = ops.add(
        shaped(result_lines(height, ops.multiply(all_tiles, whole(_TILE)), across), 1, -1, 1),
        shaped(result_lines(width, all_tiles, whole(1)), 1, 1, -1),
    )
    return ops.transpose(ops.gather(shaped(results, -1, filters), targets, np.int32(0)), whole(0, 3, 1, 2))
