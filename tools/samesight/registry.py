"""The one table of runners, model formats and what else backends bring. Each is imported when it is asked for.

Another distribution adds to it with entry points in the groups `samesight.runners` (a name and a `Runner`
class) and `samesight.formats` (a file suffix and a function from a path and weights to a `Source`).
"""

from importlib.metadata import EntryPoint, entry_points
from typing import Any, Literal

from samesight.errors import explained

Group = Literal["runners", "formats", "decoders", "geometry"]

_TABLE: dict[Group, dict[str, str]] = {
    "runners": {
        "torch": "samesight.runners.eager:Eager",
        "compiled": "samesight.runners.compiled:Compiled",
        "onnxruntime": "samesight.runners.onnx_runtime:OnnxRuntime",
        "openvino": "samesight.runners.open_vino:OpenVino",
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
    },
    "decoders": {"rcnn": "detectors.harness.decoding:decode"},
    "geometry": {"rotated_iou": "npu_ops.kernels.arrays:iou"},
}


def entries(group: Group) -> dict[str, EntryPoint]:
    own = {name: EntryPoint(name, value, f"samesight.{group}") for name, value in _TABLE[group].items()}
    return own | {
        entry.name: entry for entry in entry_points(group=f"samesight.{group}") if entry.name not in own
    }


def load(group: Group, name: str) -> Any:
    with explained(f"cannot load {name!r} from samesight.{group}", "Reinstall the package that brings it."):
        return entries(group)[name].load()
