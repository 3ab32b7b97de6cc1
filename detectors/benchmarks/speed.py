"""Mask R-CNN from file to masks on the CPU, against Detectron2's DefaultPredictor and our export in OpenVINO.

bazel run //detectors:benchmark --repo_env=SAMESIGHT_PUBLIC_DATA=FOLDER -- [--images N] [--rounds N]
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import torch

from detectors.benchmarks.contenders import PEER, Contender, our_environment
from detectors.benchmarks.stage_times import stage_table
from detectors.benchmarks.trained import Trained, add_public_data, trained
from detectors.compiler.package import compile_model
from detectors.compiler.target import detect_target
from detectors.harness.exports import cached_export
from detectors.loading import load_model
from samesight import Results
from samesight.plugin.system import hardware
from samesight.plugin.testing import ImageId, duration, judge, table
from testkit.inputs import model_folder
from testkit.peers import busy_jobs

_LOAD = (
    "import sys, time, torch; started = time.perf_counter(); import detectors;"
    "detectors.load_compiled(sys.argv[1], rebuild=False); print(time.perf_counter() - started)"
)


def _arguments(
    model: Trained, precisions: Sequence[str], scratch: Path
) -> Iterator[tuple[str, list[object]]]:
    """Everything is built here first, so that no contender's memory holds a compiler."""
    yield PEER, [model.config, model.weights]
    loaded = load_model(model.config, model.weights)
    calibration = [str(path) for path in model.images.values()][:4]
    for precision in precisions:
        compile_model(loaded, detect_target(precision, "cpu"), scratch, precision, calibration=calibration)
        yield f"compiled:{precision}", [model.config, model.weights, precision, json.dumps(calibration)]
        if precision in ("fp32", "bf16"):
            yield f"openvino:{precision}", [model.config, cached_export(loaded)[0], precision]


def _race(
    contenders: Mapping[str, Contender], images: Mapping[ImageId, Path], rounds: int
) -> tuple[str, bool]:
    """They take turns at each image, so that a busy spell slows all alike. The first round only warms them up."""
    seconds = {name: np.zeros(rounds + 1) for name in contenders}
    for turn in range(rounds + 1):
        print(f"round {turn} of {rounds}", file=sys.stderr)
        for key, path in images.items():
            for name, contender in contenders.items():
                seconds[name][turn] += contender.seconds_for(key, path) / len(images)
    reference = Results(by_image=contenders[PEER].found, precision="fp32")
    rows, same = [["", "file to masks", "speed-up", "peak memory", "verdict"]], True
    for name, contender in contenders.items():
        verdict = judge(reference, Results(by_image=contender.found, precision=contender.precision or "fp32"))
        speedups = (seconds[PEER] / seconds[name])[1:]
        speedup = f"{np.median(speedups):.2f}x ({speedups.min():.2f} to {speedups.max():.2f})"
        median = duration(statistics.median(seconds[name][1:]))
        rows.append([name, median, speedup, f"{contender.peak / 2**20:,.0f} MB", verdict.status])
        same &= bool(verdict) or name.startswith("openvino")
    return table(rows), same


def _load_seconds(package: Path) -> float:
    command = [sys.executable, "-c", _LOAD, str(package)]
    return statistics.median(float(subprocess.check_output(command, env=our_environment())) for _ in range(3))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_public_data(parser)
    parser.add_argument("--images", type=int, default=10, help="how many, spread evenly over the set")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--busy", type=int, default=0, help="how many other jobs use the processor meanwhile")
    parser.add_argument("--precisions", nargs="+", default=list(filter(hardware.cpu_has, ("fp32", "bf16"))))
    options = parser.parse_args()
    torch.set_num_threads(hardware.default_threads())
    print(f"{hardware.cpu_name()}, {torch.get_num_threads()} threads\n", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        model = trained(options.public_data, model_folder("detr"), Path(scratch))
        step = max(len(model.images) // options.images, 1)
        images = dict(list(model.images.items())[::step][: options.images])
        arguments = dict(_arguments(model, options.precisions, Path(scratch)))
        with ExitStack() as stack:
            contenders = {name: Contender(name, given, stack) for name, given in arguments.items()}
            with busy_jobs(options.busy):
                text, same = _race(contenders, images, options.rounds)
        loading = _load_seconds(Path(scratch, f"{options.precisions[0]}.rcnn"))
        print(f"{text}\n\nA new process loads the package in {duration(loading)} beyond importing torch.")
        for precision in options.precisions:
            print(
                f"\n{stage_table(load_model(model.config, model.weights), precision, list(images.values()))}"
            )
    return 0 if same else 1


if __name__ == "__main__":
    sys.exit(main())
