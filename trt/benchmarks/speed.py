"""ResNet-50 from Caffe's files: on the CPU against OpenCV, and on a GPU against the bare engine and Polygraphy."""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from samesight.plugin import Array
from samesight.plugin.system import hardware
from samesight.plugin.testing import duration, table
from samesight.plugin.vision import photographs
from testkit.inputs import model_folder
from testkit.peers import with_packages
from trt import Predictor, image_to_nchw
from trt.fixtures.resnet50 import write_caffe
from trt.runtime import cuda

_MEAN, _SCALE = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
_CPU_RUNS, _GPU_RUNS = 10, 200
_MOST_DIFFERENCE = {"cpu": 1e-4, "gpu": 1e-2}
Side = Callable[[], tuple[Array, float]]


def _timed(run: Callable[[], Any], runs: int) -> Side:
    def measure() -> tuple[Array, float]:
        seconds = []
        for _ in range(runs):
            started = time.perf_counter()
            output = run()
            seconds.append(time.perf_counter() - started)
        return np.array(output), float(np.median(seconds))

    return measure


def _predicting(predictor: Predictor, batch: Array, runs: int) -> Side:
    def run() -> Any:
        predictor.predict(batch)
        return predictor.read_prediction_outputs()[0]

    return _timed(run, runs)


def _row(title: str, theirs: Side, ours: Side, rounds: int, kind: str) -> list[str]:
    seconds = []
    for _ in range(rounds):
        (expected, their_s), (output, own_s) = theirs(), ours()
        if not np.abs(expected.ravel() - output.ravel()).max() <= _MOST_DIFFERENCE[kind]:
            sys.exit(f"{title}: the two sides' probabilities differ.")
        seconds.append((their_s, own_s))
    ratios = np.divide(*np.transpose(seconds))
    spread = f"{np.median(ratios):.2f} ({ratios.min():.2f} to {ratios.max():.2f})"
    return [title, *map(duration, np.median(seconds, axis=0)), spread]


def _on_cpu(files: tuple[Path, Path], batch: Array, threads: int, rounds: int) -> list[list[str]]:
    tensor, answer = files[0].with_name("input.npy"), files[0].with_name("answer.npz")
    np.save(tensor, batch)
    command = [
        sys.executable,
        Path(__file__).with_name("opencv_child.py"),
        *files,
        tensor,
        threads,
        _CPU_RUNS,
        answer,
    ]
    environment = with_packages("opencv-python-headless>=4.12,<5")

    def opencv() -> tuple[Array, float]:
        subprocess.run(list(map(str, command)), env=environment, check=True)
        with np.load(answer) as found:
            return found["output"], float(found["seconds"])

    with Predictor(*files, device="cpu", batch_size=len(batch), threads=threads) as predictor:
        return [
            _row(
                f"OpenCV DNN, batch {len(batch)}",
                opencv,
                _predicting(predictor, batch, _CPU_RUNS),
                rounds,
                "cpu",
            )
        ]


def _on_gpu(files: tuple[Path, Path], batch: Array, device: str, rounds: int) -> list[list[str]]:
    sys.path.append(with_packages("polygraphy==0.53.6")["PYTHONPATH"].partition(":")[0])
    with Predictor(*files, device=device, batch_size=len(batch), precision="fp16") as predictor:
        ours = _predicting(predictor, batch, _GPU_RUNS)
        expected = ours()[0]
        # The peers get the very engine that the predictor runs.
        session: Any = predictor._session

        def bare() -> Array:
            """On an input that is on the GPU already, and with no copy back."""
            if session._graph is None:
                session._enqueue()
            else:
                cuda.call("cudaGraphLaunch", session._graph, session.stream)
            cuda.call("cudaStreamSynchronize", session.stream)
            return expected

        rows = [_row(f"the bare engine, batch {len(batch)}", _timed(bare, _GPU_RUNS), ours, rounds, "gpu")]
        if not session._library.is_rtx:
            from polygraphy.backend.trt import TrtRunner

            with TrtRunner(session._engine) as runner:
                theirs = _timed(lambda: runner.infer({"data": batch})["prob"], _GPU_RUNS)
                rows.append(_row(f"Polygraphy, batch {len(batch)}", theirs, ours, rounds, "gpu"))
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=hardware.default_threads())
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    images = np.concatenate(
        [image_to_nchw(path, 224, 224, _MEAN, _SCALE) for path in [*photographs(), photographs()[0]]]
    )
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        files = write_caffe(model_folder("resnet"), Path(folder))
        started = time.perf_counter()
        Predictor(*files, device="cpu").close()
        print(f"Importing it and starting ONNX Runtime takes {duration(time.perf_counter() - started)}.")
        for batch in (images[:1], images):
            if options.device == "cpu":
                rows += _on_cpu(files, batch, options.threads, options.rounds)
            else:
                rows += _on_gpu(files, batch, options.device, options.rounds)
    print(f"{hardware.cpu_name()}, {options.threads} threads, {options.device}\n")
    print(table([["against", "peer", "ours", "speed-up (range)"], *rows]))


if __name__ == "__main__":
    main()
