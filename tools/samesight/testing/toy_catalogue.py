"""The toy models as a user would name them, each with its settings and the decoder that it needs."""

from typing import Any, NamedTuple

_LETTERBOX = {"size": 64, "resize": "letterbox"}


class Toy(NamedTuple):
    model: str
    decoder: str
    settings: dict[str, Any]


def _plain(name: str, decoder: str) -> Toy:
    return Toy(f"samesight.testing.toy_models:{name}", decoder, {})


def _yolo(name: str, decoder: str) -> Toy:
    return Toy(f"samesight.testing.toy_yolo:{name}", decoder, _LETTERBOX)


TOYS = {
    "classes": _plain("Classifier", "classes"),
    "detr": _plain("Queries", "detr"),
    "detr-sigmoid": _plain("sigmoid_queries", "detr-sigmoid"),
    "torchvision": _plain("Instances", "torchvision"),
    "segmentation": _plain("Segmenter", "segmentation"),
    "tensors": _plain("Features", "tensors"),
    "yolov5": _yolo("V5", "yolov5"),
    "yolov5-masks": _yolo("v5_with_masks", "yolov5"),
    "yolov8": _yolo("V8", "yolov8"),
    "yolov8-masks": _yolo("v8_with_masks", "yolov8"),
    "yolo-end2end": _yolo("EndToEnd", "yolo-end2end"),
    "yolo-end2end-masks": _yolo("end_to_end_with_masks", "yolo-end2end"),
}
