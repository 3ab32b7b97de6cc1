"""A toy YOLO, and a user's program around it that can be given faults."""

import numpy as np
import onnx
from PIL import Image

from testkit.toy_images import write_images
from testkit.toy_onnx import write_onnx

SIDE, STEP = 64, 1 / 200
SIZES = [(128, 80), (90, 128), (128, 60), (100, 70), (64, 100), (120, 84)] * 2
SETTINGS = {"size": SIDE, "resize": "letterbox", "filter": "bilinear", "decoder": "yolov5", "threads": 1}


def yolo(path, quantised=False):
    """One anchor in each cell of 8 pixels, which sees the cells around it. Boxes are fractions of the input."""
    random = np.random.default_rng(0)
    weights = random.normal(0, 0.04, (8, 3, 6, 6)).repeat(4, 2).repeat(4, 3) + random.normal(
        0, 0.1, (8, 3, 24, 24)
    )
    weights -= weights.mean(axis=(2, 3), keepdims=True) * 0.9
    base = [
        [(8 * x + 2) / SIDE, (8 * y + 2) / SIDE, 0.16, 0.16, 0, 0, 0, 0] for y in range(8) for x in range(8)
    ]
    numbers = [", ".join(map(str, np.round(values, 4).ravel())) for values in (weights, base)]
    last = (
        "q = QuantizeLinear(t, step, zero) y = DequantizeLinear(q, step, zero)"
        if quantised
        else "y = Identity(t)"
    )
    graph = f"""(float[1, 3, {SIDE}, {SIDE}] x) => (float[1, 64, 8] y)
    <float[8, 3, 24, 24] w = {{{numbers[0]}}}, float[64, 8] base = {{{numbers[1]}}}, float half = {{0.5}},
     float[8] bias = {{0, 0, 0, 0, -1.5, 1, 1, 1}}, float[8] reach = {{0.06, 0.06, 0.1, 0.1, 1, 1, 1, 1}},
     int64[3] flat = {{1, 8, 64}}, float step = {{{STEP}}}, uint8 zero = {{0}}> {{
        centred = Sub(x, half)
        cells = Conv<strides = [8, 8], pads = [8, 8, 8, 8]>(centred, w, bias)
        columns = Reshape(cells, flat)
        rows = Transpose<perm = [0, 2, 1]>(columns)
        squeezed = Sigmoid(rows)
        scaled = Mul(squeezed, reach)
        t = Add(scaled, base)
        {last}
    }}"""
    return write_onnx(path, graph)


def with_models(folder):
    """Photographs, the model, and some ports of it."""
    (folder / "photos").mkdir()
    write_images(folder / "photos", SIZES)
    yolo(folder / "quantised.onnx", quantised=True)
    model = onnx.load(yolo(folder / "model.onnx"))

    def save(name, **changes):
        port = onnx.ModelProto()
        port.CopyFrom(model)
        for tensor in (each for each in port.graph.initializer if each.name in changes):
            values = changes[tensor.name](onnx.numpy_helper.to_array(tensor))
            tensor.CopyFrom(onnx.numpy_helper.from_array(np.array(values, np.float32), tensor.name))
        onnx.save(port, folder / name)

    save("takes_bgr_bytes.onnx", w=lambda w: w[:, ::-1] / 255, half=lambda _: 127.5)
    save("other_anchors.onnx", **dict.fromkeys(("base", "reach"), lambda x: x * [1, 1, 1.3, 1.3, 1, 1, 1, 1]))
    save("damaged.onnx", w=lambda w: np.roll(w, 3, axis=3))
    return folder


def detect(session, image, picture=None, pad=(114,) * 3, share=0.5, tensor=None, table=None, slips=()):
    image = picture(image) if picture else image
    size = np.rint(np.multiply(image.size, SIDE / max(image.size))).astype(int)
    corner = ((SIDE - size) * share).astype(int)
    canvas = Image.new("RGB", (SIDE, SIDE), pad)
    canvas.paste(image.resize(size.tolist(), Image.BILINEAR), corner.tolist())
    pixels = np.asarray(canvas, np.float32).transpose(2, 0, 1)[None] / 255
    rows = session.run(None, {"x": tensor(pixels) if tensor else pixels})[0][0]
    rows = table(rows) if table else rows
    scores, classes = rows[:, 4] * rows[:, 5:].max(axis=1), rows[:, 5:].argmax(axis=1)
    low, high = (SIDE * (rows[:, :2] + way * rows[:, 2:4] / 2) for way in (-1, 1))
    far = low + high if "corners" in slips else high
    kept = []
    for row in np.argsort(-scores, kind="stable")[: np.sum(scores >= 0.25)]:
        shared = (np.minimum(far[row], far[kept]) - np.maximum(low[row], low[kept])).clip(0).prod(axis=1)
        either = (far - low)[row].prod() + (far - low)[kept].prod(axis=1) - shared
        if not any((shared > 0.45 * either) & (classes[kept] == classes[row])):
            kept.append(row)
    for row in kept:
        box = (np.array([low[row], high[row]]) - corner * ("padding" not in slips)) * image.size / size
        box = box.clip(0, image.size) // 1 if "whole" in slips else box.clip(0, image.size)
        score = rows[row, 5:].max() if "objectness" in slips else scores[row]
        label = int(classes[row]) + ("from 1" in slips)
        yield {
            "category_id": label,
            "bbox": [*box[0].tolist(), *(box[1] - box[0]).tolist()],
            "score": float(score),
        }


def exchanged_chroma(image):
    luma, u, v = image.convert("YCbCr").split()
    return Image.merge("YCbCr", (luma, v, u)).convert("RGB")


def video_range(image):
    luma, *chroma = image.convert("YCbCr").split()
    chroma = [each.point(lambda level: round(128 + (level - 128) * 224 / 255)) for each in chroma]
    return Image.merge("YCbCr", (luma.point(lambda level: round(16 + level * 219 / 255)), *chroma)).convert(
        "RGB"
    )


def aligned_rows(image):
    pixels = np.asarray(image)
    buffer = np.pad(pixels, ((0, 0), (0, -image.width % 32), (0, 0))).ravel()
    return Image.fromarray(buffer[: pixels.size].reshape(pixels.shape))
