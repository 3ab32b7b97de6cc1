"""Wrote this example's images, its detector of a red, a green and a blue patch, and a faulty port of that."""

from pathlib import Path

import numpy as np
import onnx
from PIL import Image

HERE = Path(__file__).parent
SIDE = 64

# A colour's box spans the rows and columns in which it is bright, and its score is its brightest pixel.
DETECTOR = """
<ir_version: 9, opset_import: ["" : 18]>
patches (float[1, 3, 64, 64] image) => (float[3, 4] boxes, int64[3] labels, float[3] scores)
<int64[3] order = {ORDER}, int64[3] ids = {0, 1, 2}, int64[2] down = {0, 2}, int64[2] across = {0, 3},
 int64[1] last = {1}, float bright = {0.5}> {
    rgb = Gather<axis = 1>(image, order)
    columns = ReduceMax<keepdims = 0>(rgb, down)
    rows = ReduceMax<keepdims = 0>(rgb, across)
    in_columns = Greater(columns, bright)
    in_rows = Greater(rows, bright)
    xs = Cast<to = 1>(in_columns)
    ys = Cast<to = 1>(in_rows)
    first_x = ArgMax<axis = 1>(xs)
    first_y = ArgMax<axis = 1>(ys)
    x0 = Cast<to = 1>(first_x)
    y0 = Cast<to = 1>(first_y)
    width = ReduceSum(xs, last)
    height = ReduceSum(ys, last)
    x1 = Add(x0, width)
    y1 = Add(y0, height)
    boxes = Concat<axis = 1>(x0, y0, x1, y1)
    labels = Identity(ids)
    scores = ReduceMax<keepdims = 0>(rows, last)
}
"""


def patches(seed: int) -> Image.Image:
    random = np.random.default_rng(seed)
    pixels = np.full((SIDE, SIDE, 3), 30, np.uint8)
    for channel in range(3):
        (left, top), (width, height) = random.integers(0, 40, 2), random.integers(10, 24, 2)
        pixels[top : top + height, left : left + width, channel] = random.integers(170, 250)
    return Image.fromarray(pixels)


if __name__ == "__main__":
    for name, order in {"patches.onnx": "0, 1, 2", "patches_bgr.onnx": "2, 1, 0"}.items():
        onnx.save(onnx.parser.parse_model(DETECTOR.replace("ORDER", order)), HERE / name)
    (HERE / "images").mkdir(exist_ok=True)
    for seed in range(8):
        patches(seed).save(HERE / f"images/scene {seed}.png")
