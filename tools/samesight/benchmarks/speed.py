"""The speed targets: DETR against transformers and against each bare library, and the command's start-up.

bazel run //tools/samesight:benchmark -- [--rounds N] [--on RUNNER:PRECISION ...] [--device cuda]
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np

from samesight.base import hardware
from samesight.base.arrays import Array
from samesight.benchmarks.peers import Bare, bare_library, through_transformers
from samesight.core.ids import ImageId
from samesight.core.noise import Noise
from samesight.core.results import Results
from samesight.core.words import duration, table
from samesight.decoders.choice import decode
from samesight.inputs.geometry import Placement
from samesight.inputs.images import find_images, open_image
from samesight.inputs.photographs import photographs
from samesight.inputs.preprocess import preprocess
from samesight.judge import judge
from samesight.models.loading import load_model
from samesight.models.types import Model, TorchGraph
from samesight.runners.choice import named_target
from samesight.sides.pipeline import Pipeline
from samesight.tasks.detections.result import Detections
from samesight.tasks.store import save_results
from testkit.inputs import model_folder

_PEER = "transformers"
_START_UP_RUNS = 9


def _default_runners(device: str) -> list[str]:
    if device != "cpu":
        return ["torch:fp32", "compiled:fp32", "compiled:fp16"]
    half = ["compiled:bf16", "openvino:bf16"] if hardware.cpu_has("bf16") else []
    return ["torch:fp32", "compiled:fp32", "onnxruntime:fp32", "openvino:fp32", *half]


def _on_tensors(bare: Bare, model: Model, inputs: Mapping[ImageId, tuple[Array, Placement]]) -> Results:
    found = {
        key: decode("detr", bare(batch), place, model.settings) for key, (batch, place) in inputs.items()
    }
    return Results(by_image=found)


def _take_turns(
    contenders: Mapping[str, Callable[[], Results]], rounds: int
) -> tuple[dict[str, list[float]], dict[str, Results]]:
    """Seconds for each pass, and the last results. In turns, so that a busy spell slows all alike."""
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    results = {name: contender() for name, contender in contenders.items()}
    for turn in range(rounds):
        print(f"round {turn + 1} of {rounds}", file=sys.stderr)
        for name in list(contenders)[:: -1 if turn % 2 else 1]:
            started = time.perf_counter()
            results[name] = contenders[name]()
            seconds[name].append(time.perf_counter() - started)
    return seconds, results


def detr_table(
    folder: Path, paths: Mapping[ImageId, Path], runners: Sequence[str], device: str, rounds: int
) -> tuple[str, bool]:
    """The table, and whether every timed result was the same as eager PyTorch's."""
    model = load_model(folder, None, None, {})
    assert isinstance(model.graph, TorchGraph)
    inputs = {key: preprocess(open_image(path), model.settings) for key, path in paths.items()}
    eager = named_target("torch", device, None)
    contenders = {_PEER: through_transformers(folder, paths, eager)}
    for target in (named_target(on, device, None) for on in runners):
        print(f"preparing {target}", file=sys.stderr)
        pipeline = Pipeline(model, target)
        pipeline.build(paths.values())
        contenders[str(target)] = partial(pipeline.record, paths)
        bare = bare_library(target, model.graph.module, pipeline.runner.build_path)
        contenders[f"bare {target}"] = partial(_on_tensors, bare, model, inputs)
    seconds, results = _take_turns(contenders, rounds)
    reference = Pipeline(model, eager).record(paths)
    # Its resize rounds differently from Pillow's, by one gray level here and there.
    verdicts = {_PEER: judge(reference, results[_PEER], noise=Noise.stated("bf16"))}
    rows = [
        [_PEER, duration(statistics.median(seconds[_PEER]) / len(paths)), "", "", "", verdicts[_PEER].status]
    ]
    for name in (name for name in contenders if f"bare {name}" in contenders):
        verdicts[name] = judge(reference, results[name])
        verdicts[f"bare {name}"] = judge(
            reference, results[f"bare {name}"], noise=Noise.stated(results[name].precision)
        )
        speedups = np.divide(seconds[_PEER], seconds[name])
        rows.append(
            [
                name,
                duration(statistics.median(seconds[name]) / len(paths)),
                f"{np.median(speedups):.2f}x ({speedups.min():.2f} to {speedups.max():.2f})",
                duration(statistics.median(seconds[f"bare {name}"]) / len(paths)),
                f"{np.median(np.divide(seconds[name], seconds[f'bare {name}'])) - 1:+.1%}",
                f"{verdicts[name].status} (bare: {verdicts[f'bare {name}'].status})",
            ]
        )
    head = ["runner", "file to boxes", "speed-up", "bare library", "over bare", "verdict"]
    return table([head, *rows]), all(verdicts.values())


def _crowded_results(noise: float) -> Results:
    """20 images of 640x480 with 30 detections each, all with masks."""
    scene, jitter = np.random.default_rng(0), np.random.default_rng(1)
    ys, xs = np.ogrid[:480, :640]
    by_image: dict[ImageId, Detections] = {}
    for image in range(20):
        centres = scene.uniform(80, 400, (30, 2)) + jitter.normal(0, noise, (30, 2))
        radii = scene.uniform(10, 80, (30, 1))
        masks = [np.hypot(xs - x, ys - y) < radius for (x, y), (radius,) in zip(centres, radii, strict=True)]
        boxes = np.hstack([centres - radii, centres + radii])
        by_image[image] = Detections(boxes, scene.uniform(0.3, 1, 30), scene.integers(0, 10, 30), masks)
    return Results(by_image=by_image)


def start_up_table() -> str:
    with tempfile.TemporaryDirectory() as folder:
        files = [str(Path(folder, name)) for name in ("reference.json", "candidate.json")]
        for file, noise in zip(files, (0, 0.05), strict=True):
            save_results(_crowded_results(noise), file)
        # With byte code kept, as pip leaves an installed package.
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": folder}
        rows = []
        for name, arguments in (
            ("--help", ["--help"]),
            ("compare, 20 images, 600 masks", ["compare", *files]),
        ):
            seconds = []
            for _ in range(_START_UP_RUNS):
                started = time.perf_counter()
                command = [sys.executable, "-m", "samesight", *arguments]
                subprocess.run(command, env=environment, check=True, stdout=subprocess.DEVNULL)
                seconds.append(time.perf_counter() - started)
            rows.append([name, duration(statistics.median(seconds))])
    return table([["command", "median"], *rows])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--on", nargs="+")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--images", nargs="+", default=photographs())
    options = parser.parse_args()
    print(f"{hardware.cpu_name()}, {hardware.default_threads()} threads\n\n{start_up_table()}\n", flush=True)
    runners = options.on or _default_runners(options.device)
    text, same = detr_table(
        model_folder("detr"), find_images(options.images), runners, options.device, options.rounds
    )
    print(text)
    return 0 if same else 1


if __name__ == "__main__":
    sys.exit(main())
