"""The one table of runners, model formats and what else backends bring. Each is imported when it is asked for.

Another distribution adds to it with entry points in the groups `samesight.runners` (a name and a `Runner`
class) and `samesight.formats` (a file suffix and a function from a path and weights to a `Source`).
"""

import pkgutil
from importlib.metadata import EntryPoint, entry_points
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
    "pieces",
    "onnx",
]

_TABLE: dict[Group, dict[str, str]] = {
    "tasks": {
        "detections": "samesight.tasks.detections.task:DetectionTask",
        "classes": "samesight.tasks.classes.task:ClassificationTask",
        "segmentation": "samesight.tasks.segmentation.task:SegmentationTask",
        "tensors": "samesight.tasks.tensors.task:TensorTask",
    },
    "causes": {},
    "runners": {
        "torch": "samesight.runners.eager:Eager",
        "compiled": "samesight.runners.compiled:Compiled",
        "onnxruntime": "samesight.runners.onnx_runtime:OnnxRuntime",
        "openvino": "samesight.runners.open_vino:OpenVino",
        "tensorrt": "trt.harness.runners:TensorRt",
        "litert": "edgetpu.harness.runners:LiteRt",
        "edgetpu": "edgetpu.harness.runners:EdgeTpu",
    },
    "formats": {
        "huggingface": "samesight.models.hugging_face:load",
        "function": "samesight.models.torch_module:load",
        ".onnx": "samesight.models.onnx_file:load",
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
    "decoders": {"rcnn": "detectors.harness.decoding:decode"},
    "geometry": {"rotated_iou": "npu_ops.kernels.arrays:iou"},
    "writers": {
        ".onnx": "trt.harness.writers:write_onnx",
        ".engine": "trt.harness.writers:write_engine",
        ".plan": "trt.harness.writers:write_engine",
        ".tflite": "edgetpu.conversion.writer:write",
    },
    "inputs": {"mean": "trt.caffe.mean:read_mean"},
    "pieces": {".tflite": "edgetpu.harness.layers:run_piece"},
    "onnx": {"survey": "trt.graphs.surveying:survey_file", "typed": "trt.graphs.preparing:typed_file"},
    "devices": {"edgetpu": "edgetpu.harness.diagnosis:devices"},
}


def entries(group: Group) -> dict[str, EntryPoint]:
    own = {name: EntryPoint(name, value, f"samesight.{group}") for name, value in _TABLE[group].items()}
    return own | {
        entry.name: entry for entry in entry_points(group=f"samesight.{group}") if entry.name not in own
    }


def has(group: Group, name: str) -> bool:
    return name in _TABLE[group] or name in entries(group)


def load(group: Group, name: str) -> Any:
    # Looking through the installed distributions takes milliseconds, and some of ours are asked for at each image.
    own = _TABLE[group].get(name)
    with explained(f"cannot load {name!r} from samesight.{group}", "Reinstall the package that brings it."):
        return pkgutil.resolve_name(own) if own else entries(group)[name].load()
