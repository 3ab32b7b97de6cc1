"""The operators against mmcv's on the CPU, NMS of many boxes, and on a GPU RoIAlign's share of memory bandwidth.

bazel run //npu_ops:benchmark -- [--device cuda] [--busy 1]
"""

import argparse
import multiprocessing
import re
import sys
from pathlib import Path
from statistics import median

import torch

from npu_ops import mmcv
from npu_ops.benchmarks.calls import Call, perform
from npu_ops.benchmarks.peers import difference, perform_in
from npu_ops.fixtures import samples
from samesight.plugin.system import hardware
from samesight.plugin.testing import duration, table
from testkit.peers import busy_jobs

_OUR_RUNS, _THEIR_RUNS = 21, 3
# mmcv places its samples in float32, and its IoU is less exact than that.
_TOLERANCE = 1e-3


def _workloads() -> dict[str, Call]:
    large = {"spread": 1024, "sides": (16, 256)}
    pooling = (samples.noise(2, 256, 128, 128), samples.rois(1000, 2, **large), 7, 1 / 8, 2, True, False)
    crowd = (samples.boxes(10_000, spread=1024, sides=(16, 128)), samples.noise(10_000), 0.3)
    return {
        "RoIAlign": ("roi_align_rotated", pooling, None),
        "RoIAlign, backward": ("roi_align_rotated", pooling, samples.noise(1000, 256, 7, 7)),
        "IoU": ("box_iou_rotated", (samples.boxes(2000, 1, **large), samples.boxes(2000, 2, **large)), None),
        "NMS": ("nms_rotated", crowd, None),
    }


def _against_mmcv() -> bool:
    rows, worst = [["", "mmcv", "ours", "speed-up", "largest difference"]], 0.0
    for name, call in _workloads().items():
        [(theirs, their_seconds)] = perform_in("mmcv", [call], _THEIR_RUNS)
        ours, seconds = perform(mmcv, call, _OUR_RUNS)
        slow, fast, error = median(their_seconds), median(seconds), difference(ours, theirs)
        rows.append([name, duration(slow), duration(fast), f"{slow / fast:.0f}x", f"{error:.1e}"])
        worst = max(worst, error)
    print(table(rows), end="\n\n", flush=True)
    return worst <= _TOLERANCE


def _kilobytes(field: str) -> int:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def _spread_out(count: int) -> list[str]:
    """As many boxes to an area as the crowd has. It needs a fresh process, for the peak."""
    boxes, scores = (
        samples.boxes(count, spread=1024 * (count / 10_000) ** 0.5, sides=(16, 128)),
        samples.noise(count),
    )
    mmcv.nms_rotated(boxes[:9], scores[:9], 0.3)
    before = _kilobytes("VmRSS")
    kept, seconds = perform(mmcv, ("nms_rotated", (boxes, scores, 0.3), None), 5)
    grown = (_kilobytes("VmHWM") - before) / 1024
    for rows in torch.arange(count)[:: count // 100].split(10):
        beaten = (mmcv.box_iou_rotated(boxes[rows], boxes[kept]) >= 0.3) & (scores[kept] > scores[rows, None])
        assert torch.equal(beaten.any(1), ~torch.isin(rows, kept))
    return [f"{count:,}", f"{len(kept):,}", duration(median(seconds)), f"{grown:.0f} MB"]


def _on_gpu() -> bool:
    """Bandwidth counts the features and the pooled values once each, against a copy of 1 GB."""
    block = torch.empty(2**28, device="cuda")
    copying = 2 * block.nbytes / min(perform(torch, ("clone", (block,), None), _OUR_RUNS)[1])
    rows, worst = [[torch.cuda.get_device_name(), "median", "of bandwidth", "from the CPU's"]], 0.0
    for name, (function, arguments, grad) in _workloads().items():
        moved = [each.cuda() if isinstance(each, torch.Tensor) else each for each in arguments]
        result, seconds = perform(mmcv, (function, moved, None if grad is None else grad.cuda()), _OUR_RUNS)
        error = difference(result.cpu(), perform(mmcv, (function, arguments, grad))[0])
        share = (result.nbytes + (moved[0] if grad is None else grad).nbytes) / median(seconds) / copying
        rows.append(
            [name, duration(median(seconds)), f"{share:.0%}" if "RoIAlign" in name else "", f"{error:.1e}"]
        )
        worst = max(worst, error)
    print(table(rows))
    return worst <= _TOLERANCE


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--busy", type=int, default=0, help="how many other jobs use the processor meanwhile")
    options = parser.parse_args()
    if options.device == "cuda":
        return int(not _on_gpu())
    torch.set_num_threads(hardware.default_threads())
    print(f"{hardware.cpu_name()}, {torch.get_num_threads()} threads\n", flush=True)
    with busy_jobs(options.busy):
        right = _against_mmcv()
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as fresh:
        print(table([["NMS of", "keeps", "median", "memory"], *fresh.map(_spread_out, (50_000, 200_000), 1)]))
    return int(not right)


if __name__ == "__main__":
    sys.exit(main())
