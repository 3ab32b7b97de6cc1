"""The makers' side of `makers_parity`: their own functions, from their repositories, on published models.

Each gives rows of corners, score, class and any keypoints, which are saved by model and image.
"""

import ast
import importlib
import math
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import cv2
import numpy as np
import onnx
import onnxruntime
import torch
import torchvision
from ai_edge_litert.interpreter import Interpreter

ultralytics = importlib.import_module("ultralytics")
Peer = Callable[[Any], Any]
_RECORDED_FROM = 0.05
_NANODET_MEAN, _NANODET_STD = (103.53, 116.28, 123.675), (57.375, 57.12, 58.395)


def _borrowed(*files: Path, **known: Any) -> Any:
    """The functions and classes of these files, without the imports of their training code."""
    names = {"np": np, "cv2": cv2, "torch": torch, "torchvision": torchvision, "math": math, "time": time}
    names |= {"nn": torch.nn, "F": torch.nn.functional, **known}
    future = ast.parse("from __future__ import annotations").body
    for file in files:
        for node in ast.parse(file.read_text()).body:
            if isinstance(node, ast.FunctionDef | ast.ClassDef) and not node.decorator_list:
                try:
                    exec(compile(ast.Module([*future, node], []), file, "exec"), names)
                except NameError:
                    continue
    return SimpleNamespace(**names)


def _session(path: Path) -> Callable[[Any], list[Any]]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    return lambda planes: list(session.run(None, {session.get_inputs()[0].name: np.float32(planes[None])}))


def _yolox(model: Path, makers: Path) -> Peer:
    own, run = (
        _borrowed(
            *(
                makers / "YOLOX/yolox" / name
                for name in ("data/data_augment.py", "utils/demo_utils.py", "utils/boxes.py")
            )
        ),
        _session(model),
    )

    def detect(image: Any) -> Any:
        planes, gain = own.preproc(image, (416, 416))
        table = torch.from_numpy(own.demo_postprocess(run(planes)[0], (416, 416)))
        [rows] = own.postprocess(table, 80, _RECORDED_FROM)
        rows = np.empty((0, 7)) if rows is None else rows.numpy()
        return np.column_stack([rows[:, :4] / gain, rows[:, 4] * rows[:, 5], rows[:, 6]])

    return detect


def _nanodet(model: Path, makers: Path, warps: bool) -> Peer:
    files = (
        "model/module/nms.py",
        "util/box_transform.py",
        "data/transform/warp.py",
        "model/head/gfl_head.py",
    )
    own, run = (
        _borrowed(*(makers / "nanodet/nanodet" / name for name in files), nms=torchvision.ops.nms),
        _session(model),
    )
    head = SimpleNamespace(strides=(8, 16, 32), distribution_project=own.Integral(7))
    head.get_single_level_center_point = partial(own.GFLHead.get_single_level_center_point, head)

    def detect(image: Any) -> Any:
        size = image.shape[1::-1]
        matrix = own.get_resize_matrix(size, (320, 320), True)
        pixels = cv2.warpPerspective(image, matrix, (320, 320))
        if not warps:
            inner = np.round(np.multiply(size, matrix[0, 0])).astype(int)
            left, top = (320 - inner) // 2
            pixels, matrix = np.zeros_like(pixels), np.diag([*inner / size, 1])
            pixels[top : top + inner[1], left : left + inner[0]], matrix[:2, 2] = (
                cv2.resize(image, inner),
                (left, top),
            )
        outputs = [
            torch.from_numpy(x)
            for x in run(((pixels - np.array(_NANODET_MEAN)) / _NANODET_STD).transpose(2, 0, 1))
        ]
        scores, edges = torch.cat(outputs[:3], 1), torch.cat(outputs[3:], 1)
        [(rows, classes)] = own.GFLHead.get_bboxes(
            head, scores.logit(), edges, {"img": torch.empty(1, 3, 320, 320)}
        )
        return np.column_stack(
            [own.warp_boxes(rows[:, :4].numpy(), np.linalg.inv(matrix), *size), rows[:, 4], classes]
        )

    return detect


def _ultraface(model: Path, makers: Path) -> Peer:
    folder = makers / "Ultra-Light-Fast-Generic-Face-Detector-1MB/vision/utils"
    own, run = _borrowed(folder / "box_utils.py", folder / "box_utils_numpy.py"), _session(model)
    cells, sides = [[40, 20, 10, 5], [30, 15, 8, 4]], [[10, 16, 24], [32, 48], [64, 96], [128, 192, 256]]
    priors = own.generate_priors(cells, np.divide([[320], [240]], cells), (320, 240), sides).numpy()

    def detect(image: Any) -> Any:
        scores, boxes = run(((cv2.resize(image[..., ::-1], (320, 240)) - 127.0) / 128).transpose(2, 0, 1))
        if "without" in model.name:
            boxes = own.center_form_to_corner_form(own.convert_locations_to_boxes(boxes, priors, 0.1, 0.2))
        rows = np.column_stack([boxes[0], scores[0, :, 1]])
        rows = own.hard_nms(rows[rows[:, 4] > _RECORDED_FROM], 0.3, candidate_size=len(rows))
        return np.column_stack([rows[:, :4] * (image.shape[1::-1] * 2), rows[:, 4], np.ones(len(rows))])

    return detect


def _yunet(model: Path) -> Peer:
    graph = onnx.load(model)

    def detect(image: Any) -> Any:
        # OpenCV's importer needs the size in the file.
        lengths = (1, 3, *(side + -side % 32 for side in image.shape[:2]))
        for axis, length in zip(graph.graph.input[0].type.tensor_type.shape.dim, lengths, strict=True):
            axis.dim_value = length
        onnx.save(graph, "yunet.onnx")
        detector = cv2.FaceDetectorYN.create(
            "yunet.onnx", "", image.shape[1::-1], _RECORDED_FROM, 0.3, 30_000
        )
        faces = detector.detect(image)[1]
        rows = np.empty((0, 15)) if faces is None else faces
        return np.column_stack(
            [rows[:, :2], rows[:, :2] + rows[:, 2:4], rows[:, 14], np.zeros(len(rows)), rows[:, 4:14]]
        )

    return detect


def _yolov5(model: Path, makers: Path) -> Peer:
    helpers = importlib.import_module("ultralytics.utils.ops")
    files = (makers / "yolov5/utils" / name for name in ("augmentations.py", "general.py"))
    own = _borrowed(
        *files, xywh2xyxy=helpers.xywh2xyxy, clip_boxes=helpers.clip_boxes, LOGGER=ultralytics.utils.LOGGER
    )
    interpreter = Interpreter(str(model))
    interpreter.allocate_tensors()

    def detect(image: Any) -> Any:
        pixels = own.letterbox(image, 640, auto=False)[0][None, ..., ::-1]
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], np.float32(pixels / 255))
        interpreter.invoke()
        table = torch.from_numpy(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]))
        table[..., :4] *= 640
        [rows] = own.non_max_suppression(table, _RECORDED_FROM)
        own.scale_boxes((640, 640), rows[:, :4], image.shape)
        return rows.numpy()

    return detect


def _ultralytics(model: Path, task: str) -> Peer:
    yolo = ultralytics.YOLO(model, task=task)

    def detect(image: Any) -> Any:
        [found] = yolo.predict(image, conf=_RECORDED_FROM, rect=False, device="cpu")
        return torch.hstack(
            [found.boxes.data, *([found.keypoints.xy.flatten(1)] if task == "pose" else [])]
        ).numpy()

    return detect


def _peers(zoo: Path, makers: Path) -> Iterator[tuple[str, Peer]]:
    """By a name that starts with the model's path in the zoo."""
    for name, peer in {
        "yolox-nano/yolox_nano.onnx": partial(_yolox, makers=makers),
        "nanodet-m/nanodet_m_320.onnx": partial(_nanodet, makers=makers, warps=False),
        "nanodet-m/nanodet_m_320.onnx with its makers' warp": partial(_nanodet, makers=makers, warps=True),
        "ultraface-rfb/version-RFB-320.onnx": partial(_ultraface, makers=makers),
        "ultraface-rfb/version-RFB-320_without_postprocessing.onnx": partial(_ultraface, makers=makers),
        "yunet/yunet_n_dynamic.onnx": _yunet,
        "yolov5n/yolov5n-fp16.tflite": partial(_yolov5, makers=makers),
        "yolov8n-tflite-a/yolov8n_int8.tflite": partial(_ultralytics, task="detect"),
        "yolo11n-pose/yolo11n-pose_integer_quant.tflite": partial(_ultralytics, task="pose"),
    }.items():
        build: Any = peer
        yield name, build(zoo / name.split()[0])


def main() -> None:
    zoo, makers = map(Path, sys.argv[1:])
    ultralytics.settings.update(sync=False)
    torch.set_num_threads(1)
    onnxruntime.set_default_logger_severity(3)
    images = {int(path.stem): cv2.imread(str(path)) for path in sorted(zoo.glob("photos/*.jpg"))}
    found = {
        f"{name}|{key}": detect(image)
        for name, detect in _peers(zoo, makers)
        for key, image in images.items()
    }
    np.savez("theirs.npz", **found)


if __name__ == "__main__":
    main()
