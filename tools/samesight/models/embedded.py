"""Settings that an exporter has stored inside a model's file."""

import ast
import json
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

from samesight.base.errors import SamesightError
from samesight.inputs.config import YOLO
from samesight.inputs.settings import Settings

_FORMAT, _VERSION = "samesight-settings", 1
_NAMING_FILES = {"calibration", "mean_file", "plan"}


def own_text(settings: Settings, with_scaling: bool = True) -> str:
    """What `samesight convert` stores. A scaling that nobody named is left out, so as not to pass for the model's."""
    left_out = {*_NAMING_FILES, *(() if with_scaling else ("scale", "mean", "std"))}
    keys = {
        entry.name: getattr(settings, entry.name) for entry in fields(settings) if entry.name not in left_out
    }
    keys |= {"size": settings.size and str(settings.size), "labels": dict(settings.labels) or None}
    return json.dumps({"format": _FORMAT, "version": _VERSION, "settings": keys})


def from_own(text: str) -> dict[str, Any]:
    document = json.loads(text)
    if document["version"] > _VERSION:
        raise SamesightError(f"the model's settings are of version {document['version']}. Upgrade samesight.")
    return _without_paths(dict(document["settings"]))


def from_ultralytics(metadata: Mapping[str, Any], shapes: Sequence[tuple[int | None, ...]]) -> dict[str, Any]:
    """It writes `names` and `stride` since YOLOv5, and the rest since v8. In ONNX the values are Python literals."""
    if "names" not in metadata or "stride" not in metadata:
        return {}

    def value(key: str, default: Any = None) -> Any:
        found = metadata.get(key, default)
        return ast.literal_eval(found) if isinstance(found, str) else found

    settings = _without_paths({**YOLO, "labels": value("names")})
    if "imgsz" in metadata:
        height, width = value("imgsz")
        settings["size"] = f"{width}x{height}"
    task = str(metadata.get("task") or "").strip().lower()
    if not task:
        return settings | {"decoder": "yolov5"} if len(shapes[0]) == 3 else {"labels": settings["labels"]}
    if task == "classify":
        return settings | {"decoder": "classes", "resize": "crop", "filter": "bilinear"}
    if task == "obb":
        return settings | {"decoder": "yolo-obb"}
    if task not in ("detect", "segment") or metadata.get("head") == "RTDETRDecoder":
        # Reading only the boxes would leave keypoints unchecked.
        return settings | {"decoder": "tensors"}
    final = value("end2end") or value("args", {}).get("nms")
    return settings | {"decoder": "yolo-end2end" if final or shapes[0][-1:] == (6,) else "yolov8"}


def _without_paths(settings: dict[str, Any]) -> dict[str, Any]:
    """A model's file does not get to name other files to read."""
    spelled = {key.strip().lower().replace("-", "_"): value for key, value in settings.items()}
    if isinstance(spelled.get("labels"), str) or spelled.keys() & _NAMING_FILES:
        raise ValueError("it names another file")
    return settings
