"""The one table of tasks, decoders, formats, runners and what else backends bring, each imported when asked for.

Another distribution adds to it with entry points in the group `samesight.GROUP`. docs/plugins.md shows how.
"""

import pkgutil
import sys
from functools import cache
from typing import Any, Literal

from samesight.base.errors import explained

Group = Literal[
    "tasks",
    "causes",
    "runners",
    "formats",
    "decoders",
    "geometry",
    "writers",
    "devices",
    "inputs",
    "subgraphs",
    "displays",
]

_TABLE: dict[Group, dict[str, str]] = {
    "tasks": {
        "detections": "samesight.tasks.detections.task:DetectionTask",
        "classes": "samesight.tasks.classes.task:ClassificationTask",
        "segmentation": "samesight.tasks.segmentation.task:SegmentationTask",
        "keypoints": "samesight.tasks.keypoints.task:KeypointTask",
        "embeddings": "samesight.tasks.embeddings.task:EmbeddingTask",
        "dense": "samesight.tasks.dense.task:DenseTask",
        "text": "samesight.tasks.text.task:TextTask",
        "tensors": "samesight.tasks.tensors.task:TensorTask",
    },
    "causes": {},
    "runners": {
        "torch": "samesight.runners.eager:Eager",
        "compiled": "samesight.runners.compiled:Compiled",
        "onnxruntime": "samesight.runners.onnx_runtime:OnnxRuntime",
        "openvino": "samesight.runners.open_vino:OpenVino",
        "ncnn": "samesight.runners.ncnn_runtime:Ncnn",
        "mnn": "samesight.runners.mnn_runtime:Mnn",
        "executorch": "samesight.runners.executorch_runtime:ExecuTorch",
        "tensorrt": "trt.harness.runners:TensorRt",
        "litert": "edgetpu.harness.runners:LiteRt",
        "edgetpu": "edgetpu.harness.runners:EdgeTpu",
    },
    "formats": {
        "huggingface": "samesight.models.hugging_face:load",
        "function": "samesight.models.torch_module:load",
        ".onnx": "samesight.models.onnx_file:load",
        ".xml": "samesight.models.openvino_ir:load",
        ".param": "samesight.runners.ncnn_runtime:load",
        ".mnn": "samesight.runners.mnn_runtime:load",
        ".pte": "samesight.runners.executorch_runtime:load",
        "torchscript:": "samesight.models.saved_modules:load_torchscript",
        "pt2:": "samesight.models.saved_modules:load_exported",
        "detectron2": "detectors.harness.formats:load_detector",
        ".yaml": "detectors.harness.formats:load_detector",
        ".yml": "detectors.harness.formats:load_detector",
        ".rcnn": "detectors.harness.formats:load_package",
        "rcnn-onnx": "detectors.harness.formats:load_export",
        ".tflite": "edgetpu.harness.formats:load",
        ".prototxt": "trt.harness.formats:load_imported",
        ".uff": "trt.harness.formats:load_imported",
        ".engine": "trt.harness.formats:load_engine",
        ".plan": "trt.harness.formats:load_engine",
        ".trt": "trt.harness.formats:load_engine",
    },
    # In the order in which they are asked whether they recognise a model's outputs.
    "decoders": {
        "efficient-nms": "samesight.decoders.nms_outputs:EFFICIENT_NMS",
        "ssd": "samesight.decoders.ssd:DECODER",
        "detectron2": "samesight.decoders.instances:DETECTRON2",
        "torchvision": "samesight.decoders.instances:TORCHVISION",
        "paddle": "samesight.decoders.instances:PADDLE",
        "mmdeploy": "samesight.decoders.instances:MMDEPLOY",
        "rows": "samesight.decoders.instances:ROWS",
        "caffe-ssd": "samesight.decoders.nms_outputs:CAFFE",
        "anchor-boxes": "samesight.decoders.anchors:BOXES",
        "prior-boxes": "samesight.decoders.anchors:OFFSETS",
        "detr": "samesight.decoders.queries:SOFTMAX",
        "detr-sigmoid": "samesight.decoders.queries:SIGMOID",
        "yunet": "samesight.decoders.grids:YUNET",
        "nanodet": "samesight.decoders.grids:NANODET",
        "yolox": "samesight.decoders.grids:YOLOX",
        "yolov5-cells": "samesight.decoders.grids:V5_CELLS",
        "yolov5": "samesight.decoders.yolo:V5",
        "yolov8": "samesight.decoders.yolo:V8",
        "yolo-end2end": "samesight.decoders.yolo:END_TO_END",
        "yolo-obb": "samesight.decoders.yolo:ROTATED",
        "yolo-pose": "samesight.decoders.yolo:POSE",
        "rtdetr": "samesight.decoders.queries:RTDETR",
        "keypoints": "samesight.decoders.keypoints:REGRESSED",
        "heatmaps": "samesight.decoders.keypoints:HEATMAPS",
        "simcc": "samesight.decoders.keypoints:SIMCC",
        "embedding": "samesight.decoders.embeddings:EMBEDDING",
        "ctc": "samesight.decoders.ctc:CTC",
        "depth": "samesight.decoders.dense:DEPTH",
        "matte": "samesight.decoders.dense:MATTE",
        "image": "samesight.decoders.dense:IMAGE",
        "classes": "samesight.decoders.class_scores:CLASSES",
        "segmentation": "samesight.decoders.class_scores:SEGMENTATION",
        "tensors": "samesight.decoders.class_scores:TENSORS",
        "rcnn": "detectors.harness.decoding:DECODER",
    },
    "geometry": {"rotated_iou": "npu_ops.kernels.arrays:iou"},
    "writers": {
        ".onnx": "samesight.sides.conversion:ONNX_WRITER",
        ".engine": "trt.harness.writers:ENGINE_WRITER",
        ".plan": "trt.harness.writers:ENGINE_WRITER",
        ".tflite": "edgetpu.harness.writer:WRITER",
    },
    "inputs": {"mean": "trt.caffe.mean:read_mean"},
    "subgraphs": {
        ".onnx": "samesight.diagnosis.layers.onnx_network:replay",
        ".pt2": "samesight.diagnosis.layers.torch_network:replay",
        ".tflite": "edgetpu.harness.layers:replay",
    },
    "displays": {"notebook": "samesight.reports.notebook:cell"},
    "devices": {"edgetpu": "edgetpu.harness.diagnosis:devices"},
}


def entries(group: Group) -> list[str]:
    """The names: our own, and then those of other distributions."""
    return list(_TABLE[group] | _installed(group, tuple(sys.path)))


@cache
def _installed(group: Group, search_path: tuple[str, ...]) -> dict[str, Any]:
    """Looking through the distributions takes milliseconds, and so does importing the means."""
    from importlib.metadata import entry_points

    return {entry.name: entry for entry in entry_points(group=f"samesight.{group}")}


def own_names(group: Group) -> list[str]:
    return list(_TABLE[group])


def has(group: Group, name: str) -> bool:
    return name in _TABLE[group] or name in entries(group)


def load(group: Group, name: str) -> Any:
    own = _TABLE[group].get(name)
    with explained(f"cannot load {name!r} from samesight.{group}", "Reinstall the package that brings it."):
        return pkgutil.resolve_name(own) if own else _installed(group, tuple(sys.path))[name].load()


@cache
def own_packages() -> frozenset[str]:
    return frozenset(value.partition(".")[0] for group in _TABLE.values() for value in group.values())
