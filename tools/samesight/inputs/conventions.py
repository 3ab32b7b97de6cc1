"""How the makers of published models feed them, as settings. Each is from its makers' own code."""

from collections.abc import Mapping
from typing import Any

Convention = Mapping[str, Any]
SCALING = frozenset({"scale", "mean", "std", "mean_file"})

_MEAN, _STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
_OPENCV = {"filter": "opencv-linear"}
_PLAIN_BGR = {"channels": "bgr", "scale": 1}
_IN_THE_CORNER = {"resize": "letterbox", "pad_position": "top-left"}
_SHORT_SIDE = {"resize": "short-side", "size": 800, "max_size": 1333, "rounding": "nearest"}
_CENTRED = {"scale": 1, "mean": 127.5, "std": 127.5}

YOLO = {"size": 640, "resize": "letterbox", **_OPENCV}
MAKERS: Mapping[str, Convention] = {
    **dict.fromkeys(("yolov5", "yolov5-cells", "yolov8", "yolo-end2end", "yolo-obb", "yolo-pose"), YOLO),
    "rtdetr": YOLO | {"resize": "stretch"},
    "yolox": YOLO | _PLAIN_BGR | _IN_THE_CORNER | {"rounding": "truncate"},
    "nanodet": _PLAIN_BGR
    | _OPENCV
    | {"mean": _MEAN[::-1], "std": _STD[::-1], "resize": "letterbox", "pad_value": 0},
    "yunet": _PLAIN_BGR | _OPENCV | _IN_THE_CORNER | {"pad_value": 0, "pad_multiple": 32},
    "detectron2": _PLAIN_BGR | _SHORT_SIDE,
    "mmdeploy": _SHORT_SIDE
    | _OPENCV
    | {"scale": 1, "mean": _MEAN, "std": _STD, "pad_multiple": 32, "pad_value": (124, 116, 104)},
    "ctc": _CENTRED | _OPENCV | {"channels": "bgr", "resize": "height", "size": "320x48", "pad_value": 128},
    "ultraface": _OPENCV | {"scale": 1, "mean": 127, "std": 128},
    "retinaface": _PLAIN_BGR | _OPENCV | {"mean": (104, 117, 123)},
    "d-fine": {"size": 640, "resize": "stretch"},
}
"""By decoder, or by family where several share one."""

USUAL: tuple[Convention, ...] = (
    {"channels": "rgb", "scale": 255},
    {"channels": "rgb", "scale": 255, "mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225)},
    {"channels": "rgb", **_CENTRED},
    {"channels": "rgb", "scale": 1},
    _PLAIN_BGR,
    _PLAIN_BGR | {"mean": _MEAN[::-1], "std": _STD[::-1]},
    _PLAIN_BGR | {"mean": _MEAN[::-1]},
)
"""For a model of any family."""
