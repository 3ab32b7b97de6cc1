"""The preprocessing that mmdeploy writes beside an export, in pipeline.json."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from samesight.base.errors import explained
from samesight.base.files import MEGABYTE, parse_json, read_bytes

_MAX_BYTES = 4 * MEGABYTE
# RandomFlip is switched off at test time.
_LEAVING_THE_PIXELS = re.compile(r"Load\w+|Pack\w+|Collect|DefaultFormatBundle|ImageToTensor|RandomFlip")


def pipeline_beside(model: Path) -> dict[str, Any]:
    """A detector's, as settings."""
    file = model.with_name("pipeline.json")
    if not file.is_file():
        return {}
    document = parse_json(read_bytes(file, _MAX_BYTES), file)
    with explained(
        f"cannot read {file}", "Export the model again with --dump-info, or delete it and give settings."
    ):
        steps = [step for task in document["pipeline"]["tasks"] for step in task.get("transforms", ())]
        return _settings(steps)


def _settings(steps: list[dict[str, Any]]) -> dict[str, Any]:
    settings: dict[str, Any] = {"channels": "bgr", "scale": 1, "mean": 0, "std": 1, "filter": "opencv-linear"}
    for step in steps:
        if step["type"] == "Normalize":
            settings |= {
                "mean": step["mean"],
                "std": step["std"],
                "channels": "rgb" if step.get("to_rgb", True) else "bgr",
            }
        elif step["type"] in ("Resize", "LetterResize"):
            settings |= _resizing(step)
        elif step["type"] == "Pad" and (
            "size" in step or step.get("pad_to_square") or step.get("size_divisor", 1) > 1
        ):
            settings |= _padding(step, settings)
        elif step["type"] != "Pad" and not _LEAVING_THE_PIXELS.fullmatch(str(step["type"])):
            raise ValueError(f"its step {step['type']!r:.60} is not known")
    return settings


def _resizing(step: dict[str, Any]) -> dict[str, Any]:
    first, second = np.broadcast_to(step.get("size") or step["scale"], 2).tolist()
    if step["type"] == "LetterResize":
        return {"resize": "letterbox", "size": f"{first}x{second}"}
    if not step.get("keep_ratio"):
        return {"resize": "stretch", "size": f"{second}x{first}"}
    return {
        "resize": "short-side",
        "size": min(first, second),
        "max_size": max(first, second),
        "rounding": "nearest",
    }


def _padding(step: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    value = step.get("pad_val", 0)
    value = value.get("img", 0) if isinstance(value, dict) else value
    # After the normalisation, it stands for another colour than before.
    colour = np.broadcast_to(np.multiply(value, settings["std"]) + settings["mean"], 3).round().clip(0, 255)
    padding = {"pad_value": colour[:: -1 if settings["channels"] == "bgr" else 1].tolist()}
    if step.get("size_divisor", 1) > 1:
        return padding | {"pad_multiple": step["size_divisor"]}
    return padding | (
        {"resize": "letterbox", "pad_position": "top-left"} if settings["resize"] == "short-side" else {}
    )
