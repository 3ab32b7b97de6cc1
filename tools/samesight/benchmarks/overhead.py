"""What the harness adds to each runtime's own time, from tensor in to tensor out.

    bazel run //tools/samesight:overhead -- FILE...

Each FILE is an export of one YOLO at 640, named as MODEL is. The peer is the runtime called as its makers' samples do.
"""

import argparse
import sys
import time
from collections.abc import Callable, Sequence
from statistics import median
from typing import Any

import numpy as np

from samesight.base.arrays import Array
from samesight.base.hardware import cpu_name, default_threads
from samesight.core.words import duration, table
from samesight.models.loading import load_model
from samesight.runners.choice import named_target, runner_class

Call = Callable[[Array], Sequence[Array]]
_MOST_ADDED = 0.05
# A runtime's threads spin on after its last run, and would slow the other side's.
_PAUSE_S = 0.3
_RUNS_IN_TURN = 4
_TURNS = 5


def _onnxruntime(graph: Any, threads: int) -> Call:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(graph.path, options, ["CPUExecutionProvider"])
    return lambda image: session.run(None, {graph.inputs[0].name: image})


def _openvino(graph: Any, threads: int) -> Call:
    import openvino

    options = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    compiled = openvino.Core().compile_model(graph.path, "CPU", options)
    return lambda image: compiled(image).to_tuple()


def _ncnn(graph: Any, threads: int) -> Call:
    import ncnn

    net = ncnn.Net()
    net.opt.num_threads = threads
    net.load_param(str(graph.path))
    net.load_model(str(graph.weights))

    def call(image: Array) -> list[Array]:
        with net.create_extractor() as extractor:
            extractor.input(net.input_names()[0], ncnn.Mat(image[0]).clone())
            return [np.array(extractor.extract(name)[1])[None] for name in sorted(net.output_names())]

    return call


def _mnn(graph: Any, threads: int) -> Call:
    import MNN

    manager = MNN.nn.create_runtime_manager(({"backend": "CPU", "precision": "high", "numThread": threads},))
    module = MNN.nn.load_module_from_file(str(graph.path), [], [], runtime_manager=manager, rearrange=True)
    return lambda image: [
        x.read().copy() for x in module.onForward([MNN.expr.const(image.ctypes.data, image.shape)])
    ]


def _executorch(graph: Any, threads: int) -> Call:
    import torch
    from executorch.extension.pybindings import portable_lib

    portable_lib._unsafe_reset_threadpool(threads)
    module = portable_lib._load_for_executorch(str(graph.path))
    return lambda image: [x.numpy() for x in module.forward([torch.from_numpy(image)])]


def _torch(graph: Any, threads: int) -> Call:
    import torch

    torch.set_num_threads(threads)

    def call(image: Array) -> list[Array]:
        with torch.inference_mode():
            return [
                x.numpy()
                for x in torch.utils._pytree.tree_leaves(graph.module.module(torch.from_numpy(image)))
            ]

    return call


_PEERS = {
    "onnxruntime": _onnxruntime,
    "openvino": _openvino,
    "ncnn": _ncnn,
    "mnn": _mnn,
    "executorch": _executorch,
    "torch": _torch,
}


def measure(name: str, side: int, threads: int, turns: int) -> tuple[str, float, float]:
    """The runner, the runtime's own seconds, and the median over the turns of ours over those."""
    graph = load_model(name, None, None, {"size": side}).graph
    target = named_target(graph.own_runner, "cpu", threads, graph)
    image = np.random.default_rng(0).random((1, 3, side, side), np.float32)
    peer = _PEERS[target.runner](graph, threads)
    with runner_class(target.runner)(graph, target, ()) as runner:

        def ours(image: Array) -> list[Array]:
            inputs = graph.feed(image)
            runner.prepare(inputs)
            return list(runner.run(inputs).values())

        for own, theirs in zip(*(sorted(call(image), key=np.size) for call in (ours, peer)), strict=True):
            np.testing.assert_allclose(own, theirs, rtol=1e-4, atol=1e-4)
        times = [[_seconds(call, image) for call in (peer, ours)] for _ in range(turns)]
    return str(target), median(own for own, _ in times), median(with_us / own for own, with_us in times)


def _seconds(call: Call, image: Array) -> float:
    time.sleep(_PAUSE_S)
    call(image)
    started = time.perf_counter()
    for _ in range(_RUNS_IN_TURN):
        call(image)
    return (time.perf_counter() - started) / _RUNS_IN_TURN


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("files", metavar="FILE", nargs="+")
    parser.add_argument("--threads", type=int, default=default_threads())
    parser.add_argument("--loads", type=int, default=9)
    options = parser.parse_args()
    rows = []
    for name in options.files:
        # Two loads of one file differ by some percent, with where their memory lies.
        targets, seconds, ratios = zip(
            *(measure(name, 640, options.threads, _TURNS) for _ in range(options.loads)), strict=True
        )
        rows.append((targets[0], median(seconds), median(ratios)))
    print(f"{cpu_name()}, {options.threads} threads")
    print(
        table(
            [
                ["runner", "its own", "added"],
                *([on, duration(own), f"{ratio - 1:+.1%}"] for on, own, ratio in rows),
            ]
        )
    )
    return int(any(ratio > 1 + _MOST_ADDED for *_, ratio in rows))


if __name__ == "__main__":
    sys.exit(main())
