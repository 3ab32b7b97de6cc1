"""The `compiled` runner against OpenVINO, from tensor in to tensor out: in fp32, and in bf16 if the processor has it.

    bazel run //tools/samesight:cpu_speed -- IMAGES MODEL...

Each MODEL is named as on the command line, and any settings are in MODEL.toml. OpenVINO gets the same ONNX at a fixed
size, shares its inputs and outputs, and is timed with its threads pinned and free. The faster counts.
"""

import argparse
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from math import prod
from pathlib import Path
from statistics import geometric_mean, median
from typing import Any, NamedTuple

import numpy as np

import samesight
from samesight.base.arrays import Array
from samesight.base.hardware import cpu_has, cpu_name, default_threads
from samesight.core.words import duration, table
from samesight.engine.executable import Workspace
from samesight.engine.model import CompiledModel
from samesight.engine.operations import Kind, Operation
from samesight.inputs.images import find_images
from samesight.models.loading import load_model
from samesight.runners.onnx_files import OnnxFiles
from testkit.peers import busy_jobs

_AIM = 1.2
_FREE_SIDE = 640
# A runtime's threads spin on after its last run, and would slow the other side's.
_PAUSE_S, _TURN_S = 0.02, 0.1
_PROFILED_RUNS = 15


class Measured(NamedTuple):
    compile_s: float
    seconds: float
    peer_s: float
    ratios: list[float]
    """Of the peer's time to ours, in each turn."""
    verdict: str
    profile: str


def _peers(
    path: Path, inputs: Mapping[str, Array], threads: int, precision: str
) -> Iterator[Callable[[], object]]:
    import openvino

    core = openvino.Core()
    model = core.read_model(path)
    model.reshape({name: list(array.shape) for name, array in inputs.items()})
    for pins in (True, False):
        options = {
            "INFERENCE_NUM_THREADS": threads,
            "INFERENCE_PRECISION_HINT": {"fp32": "f32", "bf16": "bf16"}[precision],
            "ENABLE_CPU_PINNING": pins,
        }
        request = core.compile_model(
            model, "CPU", options | {"PERFORMANCE_HINT": "LATENCY"}
        ).create_infer_request()
        yield lambda request=request: request.infer(dict(inputs), share_inputs=True, share_outputs=True)  # type: ignore[misc]


def _seconds(call: Callable[[], object]) -> float:
    time.sleep(_PAUSE_S)
    times: list[float] = []
    while sum(times) < _TURN_S:
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return median(times)


def _multiplications(operation: Operation) -> int:
    """As a direct convolution would do them."""
    if operation.kind > Kind.DEPTHWISE:
        return 0
    depth = 1 if operation.kind == Kind.DEPTHWISE else operation.input.shape[-1] * (1 + operation.in_pairs)
    return prod(operation.output.shape) * prod(operation.window.size) * depth


def _profile(model: CompiledModel, inputs: Mapping[str, Array], threads: int) -> str:
    executable, workspace = model.prepare(inputs), Workspace(threads)
    runs = []
    for _ in range(_PROFILED_RUNS):
        times = [np.zeros(sum(not each.feeds_next for each in step.operations)) for step in executable.steps]
        executable.run(inputs, workspace, Counter(), times)
        runs.append(np.concatenate(times))
    each_s, is_linked = iter(np.median(runs, axis=0)), False
    seconds, work = Counter[str](), Counter[str]()
    for operation in (each for step in executable.steps for each in step.operations):
        name = operation.kind.name.lower() + " in bf16" * operation.in_pairs
        name = name if _multiplications(operation) else "others"
        name, is_linked = "chains" if is_linked or operation.feeds_next else name, operation.feeds_next
        seconds[name] += 0 if is_linked else next(each_s)
        work[name] += 2 * _multiplications(operation)
    parts = [
        f"{name} {own / seconds.total():.0%}"
        + (f" at {work[name] / own / 1e9:.0f} GFLOP/s" if work[name] else "")
        for name, own in seconds.most_common()
    ]
    lacking = [f"{', '.join(names)} {own / model.seconds:.0%}" for names, own in model.elsewhere.items()]
    return "; ".join(parts + lacking)


def measure(
    name: str,
    images: Sequence[Path],
    threads: int,
    turns: int,
    precision: str = "fp32",
    side: int = _FREE_SIDE,
) -> Measured:
    """side: for a model that states no size."""
    config = Path(f"{name}.toml") if Path(f"{name}.toml").exists() else None
    loaded = load_model(name, None, config, {})
    size = loaded.settings.size
    settings: dict[str, Any] = {} if size else {"size": side}
    verdict = samesight.check(
        name, images, on=f"compiled:{precision}", device="cpu", threads=threads, config=config, **settings
    )
    height, width = (size.height, size.width) if size else (side, side)
    fed = loaded.graph.feed(np.random.default_rng(0).random((1, 3, height, width), np.float32))
    files = OnnxFiles(loaded.graph, loaded.settings.free_axes)
    path = files.path_for(fed)
    inputs, started = files.named(fed), time.perf_counter()
    model = CompiledModel(path, threads, in_bf16=precision == "bf16")
    model(inputs)
    compile_s = time.perf_counter() - started
    calls = [lambda: model(inputs), *_peers(path, inputs, threads, precision)]
    ours, *peers = np.transpose([list(map(_seconds, calls)) for _ in range(1 + turns)][1:])
    peer = min(peers, key=np.median)
    profile = _profile(model, inputs, threads)
    return Measured(compile_s, median(ours), median(peer), list(peer / ours), verdict.status, profile)


def _limits() -> str:
    """NumPy's BLAS comes within a few percent of the processor's peak."""
    square, block = np.ones((2048, 2048), np.float32), np.ones(2**26, np.float32)
    product_s, reading_s = (
        min(_seconds(call) for _ in range(5)) for call in (lambda: square @ square, block.max)
    )
    peak, bandwidth = 2 * len(square) ** 3 / product_s / 1e9, block.nbytes / reading_s / 1e9
    return f"{peak:.0f} GFLOP/s, and {bandwidth:.0f} GB/s to a core"


def _report(rows: Mapping[str, Measured], precision: str) -> bool:
    """Prints them, and says whether they meet the aims."""
    cells = [
        [
            name,
            *map(duration, (row.compile_s, row.seconds, row.peer_s)),
            "{1:.2f} ({0:.2f} to {2:.2f})".format(*np.quantile(row.ratios, [0.25, 0.5, 0.75])),
            row.verdict,
        ]
        for name, row in rows.items()
    ]
    print(
        table([[precision, "compiles in", "compiled", "OpenVINO", "speed-up (quartiles)", "verdict"], *cells])
    )
    ratios = [median(row.ratios) for row in rows.values()]
    print(
        f"Geometric mean: {geometric_mean(ratios):.2f}",
        *(f"{name}: {row.profile}" for name, row in rows.items()),
        sep="\n",
    )
    are_same = all(row.verdict == "same" for row in rows.values())
    return geometric_mean(ratios) >= _AIM and min(ratios) >= 1 and are_same


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("images", metavar="IMAGES")
    parser.add_argument("models", metavar="MODEL", nargs="+")
    parser.add_argument("--threads", type=int, default=default_threads())
    parser.add_argument("--turns", type=int, default=21)
    parser.add_argument("--busy", type=int, default=0, help="how many other jobs use the processor meanwhile")
    options = parser.parse_args()
    print(f"{cpu_name()}, {options.threads} threads: {_limits()}")
    images = list(find_images(options.images).values())
    met = []
    for precision in filter(cpu_has, ("fp32", "bf16")):
        with busy_jobs(options.busy):
            rows = {
                Path(name).name: measure(name, images, options.threads, options.turns, precision)
                for name in options.models
            }
        met.append(_report(rows, precision))
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
