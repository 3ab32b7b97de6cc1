"""One of contenders.py's. For each line that names an image, it prints its time, memory and detections.

It runs in Detectron2's environment too, so each contender imports its own libraries.
"""

import json
import re
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from pycocotools import mask as coco_mask

Detect = Callable[[str], Any]
"""From a file to boxes, scores, classes and run-length masks, or to a `DefaultPredictor`'s result."""


def _their_predictor(config: str, *overrides: str) -> Any:
    from detectron2.config import get_cfg
    from detectron2.engine import DefaultPredictor
    from detectron2.utils.file_io import PathManager

    PathManager.set_logging(False)
    cfg = get_cfg()
    cfg.merge_from_file(config)
    cfg.merge_from_list(["MODEL.DEVICE", "cpu", *overrides])
    return DefaultPredictor(cfg)


def _our_predictor(config: str) -> Any:
    from detectors import DefaultPredictor

    return DefaultPredictor(config, device="cpu")


def _on_files(predictor: Any) -> Detect:
    return lambda path: predictor(np.asarray(Image.open(path).convert("RGB"))[..., ::-1])


def _unpacked(instances: Any) -> tuple[Any, ...]:
    fields, masks = instances.get_fields(), None
    if "pred_masks" in fields:
        encoded = coco_mask.encode(np.asfortranarray(fields["pred_masks"].permute(1, 2, 0).byte().numpy()))
        masks = [mask | {"counts": mask["counts"].decode()} for mask in encoded]
    return (
        instances.pred_boxes.tensor,
        instances.scores,
        instances.pred_classes,
        masks,
        fields.get("pred_keypoints"),
    )


def _detectron2(config: str, weights: str) -> Detect:
    from detectron2.data.detection_utils import read_image
    from detectron2.evaluation.coco_evaluation import instances_to_coco_json

    predictor = _their_predictor(config, "MODEL.WEIGHTS", weights)

    def detect(path: str) -> tuple[Any, Any, Any, Any]:
        found = predictor(read_image(path, "BGR"))["instances"]
        masks = [row["segmentation"] for row in instances_to_coco_json(found, 0)]
        return found.pred_boxes.tensor, found.scores, found.pred_classes, masks

    return detect


def _fields(found: Any) -> tuple[Any, Any, Any, Any]:
    return found.pred_boxes, found.scores, found.pred_classes, found.pred_masks_rle


def _compiled(config: str, weights: str, precision: str, calibration: str) -> Detect:
    from detectors import Predictor

    images = json.loads(calibration)
    predictor = Predictor(config, weights, precision=precision, device="cpu", calibration=images, rle=True)
    return lambda path: _fields(predictor(path))


def _openvino(config: str, export: str, precision: str) -> Detect:
    from detectors import load_config, postprocess, preprocess
    from detectors.preprocessing import as_picture
    from samesight.plugin import require

    options = {
        "INFERENCE_PRECISION_HINT": {"fp32": "f32", "bf16": "bf16"}[precision],
        "INFERENCE_NUM_THREADS": torch.get_num_threads(),
    }
    openvino = require("openvino", "openvino")
    compiled, settings = openvino.compile_model(export, "CPU", options), load_config(config)

    def detect(path: str) -> tuple[Any, Any, Any, Any]:
        picture = as_picture(path)
        inputs = preprocess(picture, settings)
        outputs = compiled([values.numpy() for values in inputs]).to_tuple()
        return _fields(postprocess(outputs, inputs.sizes, picture, rle=True)[0])

    return detect


def _peak_bytes() -> int:
    """`ru_maxrss` would start from the parent's."""
    [kilobytes] = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())
    return 1024 * int(kilobytes)


def main() -> None:
    kind, threads, *arguments = sys.argv[1:]
    torch.set_num_threads(int(threads))
    makers: dict[str, Callable[..., Detect]] = {
        "detectron2": _detectron2,
        "compiled": _compiled,
        "openvino": _openvino,
        "detectron2-default": lambda config: _on_files(_their_predictor(config)),
        "default": lambda config: _on_files(_our_predictor(config)),
    }
    detect = makers[kind](*arguments)
    for line in sys.stdin:
        started = time.perf_counter()
        result = detect(json.loads(line))
        seconds = time.perf_counter() - started
        fields = _unpacked(result["instances"]) if isinstance(result, dict) else result
        found = [values.tolist() if torch.is_tensor(values) else values for values in fields]
        print(json.dumps({"seconds": seconds, "peak": _peak_bytes(), "found": found}), flush=True)


if __name__ == "__main__":
    main()
