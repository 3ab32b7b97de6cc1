"""The work of patched.py, in an environment with MMRotate."""

import io
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr
from functools import partial
from statistics import median
from typing import Any
from unittest import mock

import mmcv.ops
import mmrotate
import onnx
import onnxruntime
import torch
from torch import Tensor

from npu_ops.benchmarks.mmrotate_models import CONFIGS, EXPORTABLE, Detector
from npu_ops.fixtures import samples
from npu_ops.mmcv import patch

# mmcv places its samples in float32. A box is in pixels.
_TOLERANCE, _BOX_TOLERANCE = 1e-3, 1e-2
_TIMED_SIDE, _EXPORTED_SIDE = 256, 256
_CALLED_NMS = "mmrotate.core.post_processing.bbox_nms_rotated.nms_rotated"
Row = tuple[str, bool]


def _timed(call: Callable[[], Any], runs: int) -> tuple[Any, float]:
    seconds = []
    for _ in range(runs):
        started = time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - started)
    return result, median(seconds)


def _both_ways(call: Callable[[], Any], our_runs: int) -> tuple[Any, Any, str]:
    theirs, slow = _timed(call, 1)
    with patch():
        ours, fast = _timed(call, our_runs)
    return ours, theirs, f"{slow * 1e3:.0f} ms, patched {fast * 1e3:.1f} ms, {slow / fast:.1f}x"


def _same_detections(ours: tuple[Tensor, Tensor], theirs: tuple[Tensor, Tensor]) -> Row:
    """In any order, since rounding can swap two scores."""
    distances = torch.cdist(ours[0], theirs[0], torch.inf) + (ours[1][:, None] != theirs[1])
    worst = float(torch.cat([distances.amin(0), distances.amin(1)]).max())
    told = f"{len(ours[0])} and {len(theirs[0])} detections, at most {worst:.1e} apart"
    return told, len(ours[0]) == len(theirs[0]) and worst <= _BOX_TOLERANCE


def operators() -> Iterator[Row]:
    crowd = (
        samples.boxes(10_000, spread=1024, sides=(16, 128)),
        samples.noise(10_000),
        torch.arange(10_000) % 15,
    )
    config = {"type": "nms_rotated", "iou_threshold": 0.1}
    features = samples.noise(2, 256, 128, 128).requires_grad_()
    rois, grad = samples.rois(1000, 2, spread=1024, sides=(16, 256)), samples.noise(1000, 256, 7, 7)
    layer = mmcv.ops.RoIAlignRotated(out_size=7, spatial_scale=1 / 8, sample_num=2, clockwise=True)
    calls: dict[str, Callable[[], Tensor]] = {
        "batched_nms": lambda: mmcv.ops.batched_nms(*crowd, config)[1],
        "RoIAlignRotated": lambda: layer(features, rois).detach(),
        "RoIAlignRotated and backward": lambda: torch.autograd.grad(layer(features, rois), features, grad)[0],
    }
    for name, call in calls.items():
        ours, theirs, times = _both_ways(call, 5)
        worst = float((ours - theirs).abs().max()) if ours.shape == theirs.shape else torch.inf
        yield f"{name}: {times}; at most {worst:.1e} apart", worst <= _TOLERANCE


def models() -> Iterator[Row]:
    first, second = (samples.noise(1, 3, _TIMED_SIDE, _TIMED_SIDE, seed=seed) for seed in (0, 1))
    for name in CONFIGS:
        with patch():
            model = Detector(name, first)
        ours, theirs, times = _both_ways(partial(model, second), 1)
        told, same = _same_detections(ours, theirs)
        yield f"{name}: {times}; {told}", same


def _nms_with_earlier_ties_first(boxes: Tensor, scores: Tensor, threshold: float) -> tuple[Tensor, Tensor]:
    """mmcv's kernel, with ONNX's rule for ties. Its own sort has none, and all proposals outside the image tie."""
    places = scores.sort(descending=True, stable=True, dim=0).indices.argsort()
    kept = mmcv.ops.nms_rotated(boxes, -places.float(), threshold)[1]
    return torch.cat([boxes, scores[:, None]], 1)[kept], kept


def as_onnx() -> Iterator[Row]:
    """Run on another image than was traced, against mmcv's own kernels."""
    first, second = (samples.noise(1, 3, _EXPORTED_SIDE, _EXPORTED_SIDE, seed=seed) for seed in (0, 1))
    for name in EXPORTABLE:
        file: Any = io.BytesIO()
        with patch():
            model = Detector(name, first)
            torch.onnx.export(model, (first,), file, input_names=["image"], opset_version=16)
        domains = {each.domain for each in onnx.load_from_string(file.getvalue()).opset_import}
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        session = onnxruntime.InferenceSession(file.getvalue(), options, ["CPUExecutionProvider"])
        boxes, labels = map(torch.from_numpy, session.run(None, {"image": second.numpy()}))
        with mock.patch(_CALLED_NMS, _nms_with_earlier_ties_first):
            told, same = _same_detections((boxes, labels), model(second))
        yield f"{name} on ONNX Runtime: {told}", same and domains == {""}


def main() -> int:
    torch.set_num_threads(1)
    print(f"MMRotate {mmrotate.__version__}, mmcv {mmcv.__version__}, torch {torch.__version__}, 1 thread")
    parts, failed = {"operators": operators, "models": models, "onnx": as_onnx}, False
    with redirect_stderr(io.StringIO()):
        for part in sys.argv[1:]:
            for told, right in parts[part]():
                print(f"  {told}{'' if right else '  FAILED'}", flush=True)
                failed |= not right
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
