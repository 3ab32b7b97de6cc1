"""What decoding and NMS cost beside a YOLO's own run.

    bazel run //tools/samesight:decoding_share -- MODEL.onnx IMAGES

MODEL is a detector with Ultralytics' raw head. torchvision's NMS checks each result, and is the peer.
"""

import argparse
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torchvision.ops import batched_nms, box_convert

from samesight.base.arrays import Array
from samesight.inputs.images import find_images, open_image
from samesight.inputs.preprocess import preprocess
from samesight.models.loading import load_model
from samesight.runners.choice import target_for
from samesight.sides.decoding import Decoding
from samesight.sides.pipeline import Pipeline
from samesight.tasks.detections.result import RECORDED_FROM


class Seconds(NamedTuple):
    """Over all the images."""

    model: float
    decoding: float
    peer: float


def _with_torchvision(table: Array) -> Array:
    rows = torch.from_numpy(table[0]).T
    scores, classes = rows[:, 4:].max(1)
    rows, classes, scores = (each[scores >= RECORDED_FROM] for each in (rows, classes, scores))
    kept = batched_nms(box_convert(rows[:, :4], "cxcywh", "xyxy").double(), scores.double(), classes, 0.7)
    return np.asarray(scores[kept[:300]])


def _timed(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    started = time.perf_counter()
    return function(*arguments), time.perf_counter() - started


def measure(path: Path, images: Path, on: str, threads: int) -> Seconds:
    model, files = load_model(path, None, None, {"decoder": "yolov8"}), find_images(images).values()
    decoding, times = Decoding(model), []
    torch.set_num_threads(threads)
    with Pipeline(model, target_for(model, on, "cpu", threads)) as pipeline:
        pipeline.warm_up(files)
        for file in files:
            image, placement = preprocess(open_image(file), model.settings)
            outputs, running = _timed(pipeline.runner.run, model.graph.feed(image))
            (found, _), ours = _timed(decoding.decoded, outputs, placement, model.settings)
            expected, theirs = _timed(_with_torchvision, *outputs.values())
            np.testing.assert_array_equal(found.scores, expected)
            times.append((running, ours, theirs))
    return Seconds(*np.sum(times, axis=0).tolist())


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path)
    parser.add_argument("images", type=Path)
    parser.add_argument("--on", nargs="+", default=["onnxruntime:fp32", "openvino:fp32"])
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    for on in options.on:
        model, ours, peer = measure(options.model, options.images, on, options.threads)
        print(
            f"{on}: decoding takes {ours / model:.1%} of the model's {model:.1f} s; torchvision's {peer / model:.1%}"
        )
    return 0


if __name__ == "__main__":
    sys.exit(main())
