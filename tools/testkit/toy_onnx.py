"""ONNX files written from text, as stand-ins for those that people bring."""

from pathlib import Path

import onnx


def write_onnx(path: Path, graph: str, **metadata: object) -> Path:
    """graph: in ONNX's text syntax, from the inputs' bracket on."""
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : 18]> toy {graph}')
    onnx.helper.set_model_props(model, {key: str(value) for key, value in metadata.items()})
    onnx.save(model, path)
    return path


def channel_means(
    path: Path, image: str = "float[1, 3, H, W]", axes: str = "2, 3", **metadata: object
) -> Path:
    """A model that gives each channel's mean twice, so that it is taken for raw tensors."""
    graph = f"""({image} x) => (float[?, ?] means, float[?, ?] again) <int64[2] axes = {{{axes}}}> {{
        real = Cast<to = 1>(x)
        means = ReduceMean<keepdims = 0>(real, axes)
        again = Neg(means)
    }}"""
    return write_onnx(path, graph, **metadata)


def channel_classifier(
    path: Path, image: str = "float[1, 3, H, W]", axes: str = "2, 3", gain: float = 8
) -> Path:
    """A classifier whose classes are the channels."""
    constants = f"int64[2] axes = {{{axes}}}, float gain = {{{gain}}}"
    graph = f"""({image} x) => (float[1, 3] logits) <{constants}> {{
        real = Cast<to = 1>(x)
        means = ReduceMean<keepdims = 0>(real, axes)
        logits = Mul(means, gain)
    }}"""
    return write_onnx(path, graph)


def grid_detector(path: Path, shift: float = 0, cells: int = 4) -> Path:
    """A detector with a box in each cell of a grid, whose brightness gives its score and moves it a little."""
    side = 16 * cells
    corners = [
        16 * cell + edge + shift
        for y in range(cells)
        for x in range(cells)
        for cell, edge in ((x, 1), (y, 1), (x, 13), (y, 13))
    ]
    count = cells**2
    grid, kinds = (str(values)[1:-1] for values in (corners, [n % 3 for n in range(count)]))
    graph = f"""(float[1, 3, {side}, {side}] x)
        => (float[{count}, 4] boxes, int64[{count}] labels, float[{count}] scores)
        <float[{count}, 4] grid = {{{grid}}}, int64[{count}] kinds = {{{kinds}}},
        int64[1] one = {{1}}, int64[1] flat = {{-1}}> {{
        gray = ReduceMean(x, one)
        pooled = AveragePool<kernel_shape = [16, 16], strides = [16, 16]>(gray)
        scores = Reshape(pooled, flat)
        column = Unsqueeze(scores, one)
        boxes = Add(grid, column)
        labels = Identity(kinds)
    }}"""
    return write_onnx(path, graph)
