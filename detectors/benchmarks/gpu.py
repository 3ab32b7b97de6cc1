"""Seeded Mask R-CNN R50 at 800x1344 and batch 1 on a GPU: compiled in fp16, against the eager model.

bazel run //detectors/benchmarks:gpu
"""

import argparse
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace

import torch

from detectors.compiler.package import compile_model
from detectors.compiler.target import detect_target
from detectors.fixtures.seeded import picture, seeded_model
from detectors.loading import load_config
from detectors.model.outputs import AnyOutputs
from detectors.postprocessing import postprocess
from detectors.preprocessing import preprocess
from samesight import Detections, Results, compare
from samesight.plugin.testing import ImageId, duration, table
from samesight.plugin.torch import without_tf32

_IMAGES = 20
_SIZE = (800, 1344)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds, target = parser.parse_args().rounds, detect_target("fp16", "cuda")
    model = seeded_model(replace(load_config("mask_rcnn_R_50_FPN_3x"), min_size=0))
    with tempfile.TemporaryDirectory() as scratch:
        compiled = compile_model(model, target, scratch, "benchmark")
    model.to(target.device)
    contenders: dict[str, Callable[..., AnyOutputs]] = {
        "torch:fp32": without_tf32()(model),
        "torch:fp16": torch.autocast("cuda", torch.float16)(model.forward),
        "compiled:fp16": compiled,
    }
    batches = [
        [values.to(target.device) for values in preprocess(picture(*_SIZE[::-1], seed), model.config)]
        for seed in range(_IMAGES)
    ]
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    found: dict[str, dict[ImageId, Detections]] = {name: {} for name in contenders}
    for _ in range(rounds + 1):
        for name, run in contenders.items():
            for index, (images, sizes) in enumerate(batches):
                started = time.perf_counter()
                outputs = run(images, sizes)
                torch.cuda.synchronize()
                seconds[name].append(time.perf_counter() - started)
                found[name][index] = postprocess(outputs, sizes, _SIZE, rle=True)[0].detections()
    medians = {name: statistics.median(times[_IMAGES:]) for name, times in seconds.items()}
    reference = Results(by_image=found["torch:fp32"])
    verdicts = {
        name: compare(reference, Results(by_image=found[name]), precision="fp16", causes=False)
        for name in found
    }
    rows = [
        [name, duration(median), f"{medians['torch:fp16'] / median:.2f}x", verdicts[name].status]
        for name, median in medians.items()
    ]
    print(table([[torch.cuda.get_device_name(), "median", "of eager fp16's speed", "verdict"], *rows]))
    return 0 if verdicts["compiled:fp16"] else 1


if __name__ == "__main__":
    sys.exit(main())
