"""Settings that an exporter has stored inside a model's file."""

import ast
import json
from collections.abc import Mapping, Sequence
from dataclasses import fields
from typing import Any

from samesight.base.errors import SamesightError
from samesight.decoders.yolo_tables import grid_family
from samesight.inputs.conventions import YOLO
from samesight.inputs.settings import Settings, parse_settings
from samesight.inputs.user_function import names_code

_FORMAT, _VERSION = "samesight-settings", 1
_NAMING_FILES = {"calibration", "mean_file", "plan", "preprocess"}
_PLAIN_RGB = {"channels": "rgb", "scale": 255, "mean": 0, "std": 1}
_DECODERS = {"obb": "yolo-obb", "pose": "yolo-pose", "semantic": "segmentation"}


def own_text(settings: Settings, with_scaling: bool = True) -> str:
    """What `samesight convert` stores. A scaling that nobody named is left out, so as not to pass for the model's."""
    left_out = {*_NAMING_FILES, *(() if with_scaling else ("scale", "mean", "std"))}
    keys = {
        entry.name: getattr(settings, entry.name) for entry in fields(settings) if entry.name not in left_out
    }
    keys |= {"size": settings.size and str(settings.size), "labels": dict(settings.labels) or None}
    keys |= {key: keys[key] or None for key in ("dictionary", "priors", "inputs", "outputs")}
    if settings.preprocess:
        keys = {key: keys[key] for key in ("labels", "dictionary", "priors", "inputs", "outputs", "decoder")}
    keys["decoder"] = None if names_code(settings.decoder) else settings.decoder
    return json.dumps({"format": _FORMAT, "version": _VERSION, "settings": keys})


def from_own(text: str) -> dict[str, Any]:
    document = json.loads(text)
    if document["version"] > _VERSION:
        raise SamesightError(f"the model's settings are of version {document['version']}. Upgrade samesight.")
    return without_paths(dict(document["settings"]))


def from_ultralytics(metadata: Mapping[str, Any], shapes: Sequence[tuple[int | None, ...]]) -> dict[str, Any]:
    """It writes `names` and `stride` since YOLOv5, and the rest since v8. In ONNX the values are Python literals."""
    if "names" not in metadata or "stride" not in metadata:
        return {}

    def value(key: str, default: Any = None) -> Any:
        found = metadata.get(key, default)
        return ast.literal_eval(found) if isinstance(found, str) else found

    settings = without_paths({**YOLO, **_PLAIN_RGB, "labels": value("names")})
    if "imgsz" in metadata:
        height, width = value("imgsz")
        settings["size"] = f"{width}x{height}"
    task = str(metadata.get("task") or "").strip().lower()
    if not task:
        return settings | {"decoder": "yolov5"} if len(shapes[0]) == 3 else {"labels": settings["labels"]}
    if task == "classify":
        return settings | {
            "decoder": "classes",
            "resize": "crop",
            "filter": "bilinear",
            "rounding": "nearest",
        }
    if task == "depth":
        return settings | {"decoder": "depth", "resize": "stretch"}
    if task in _DECODERS:
        return settings | {"decoder": _DECODERS[task], "keypoints": value("kpt_shape", [None])[0]}
    if task not in ("detect", "segment"):
        return settings
    # Before the head was named, only the description told.
    if (
        "rtdetr"
        in f"{metadata.get('head')} {metadata.get('description')}".lower()
        .replace("-", "")
        .split(" trained")[0]
    ):
        return settings | {"resize": "stretch", "decoder": "rtdetr"}
    final = value("end2end") or value("args", {}).get("nms")
    # The maps of a head that is cut short are no table.
    if len(shapes) > 2 or (len(shapes) > 1 and task == "detect"):
        return settings
    # Six columns may also be those of two classes, with the anchors first.
    final = final or (shapes[0][-1:] == (6,) and not grid_family(shapes, parse_settings(settings)["size"]))
    return settings | {"decoder": "yolo-end2end" if final else "yolov8"}


def without_paths(settings: dict[str, Any]) -> dict[str, Any]:
    """A model's file does not get to name other files to read, or code to run."""
    spelled = {key.strip().lower().replace("-", "_"): value for key, value in settings.items()}
    names_a_file = any(isinstance(spelled.get(key), str) for key in ("labels", "dictionary", "priors"))
    if names_a_file or spelled.keys() & _NAMING_FILES or names_code(spelled.get("decoder")):
        raise ValueError("it names another file")
    return settings
