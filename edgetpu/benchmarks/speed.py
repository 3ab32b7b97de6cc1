"""The engines against LiteRT's own Python interpreter, and against tflite-runtime, on the same threads."""

import argparse
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from edgetpu import ClassificationEngine, DetectionEngine
from edgetpu.benchmarks.interpreter import dequantised, opened
from edgetpu.benchmarks.peers import in_tflite_runtime, public_data
from samesight import load_labels
from samesight.plugin.system import hardware
from samesight.plugin.testing import duration, table

_MODELS = {
    "MobileNet v2": ("mobilenet_v2_1.0_224_quant", "imagenet_labels.txt"),
    "SSD": ("coco_ssd_mobilenet_v1_1.0_quant_2018_06_29", "coco_labels.txt"),
}
_TENSOR_RUNS = 20
# The two sides resize by other filters, which reorders the best classes of a crowded photograph.
_LEAST_AGREEMENT = 0.8


class Contest:
    def __init__(self, model: Path, labels: Path, threads: int) -> None:
        self.bare, self.labels = opened("ai_edge_litert", str(model), threads), load_labels(labels)
        self.input, self.outputs = self.bare.get_input_details()[0], self.bare.get_output_details()
        self.detects = len(self.outputs) == 4
        self.engine: Any = (DetectionEngine if self.detects else ClassificationEngine)(
            model, num_threads=threads
        )

    def tensor_of(self, path: Path) -> Any:
        size = tuple(self.input["shape"][2:0:-1])
        return np.asarray(Image.open(path).convert("RGB").resize(size, Image.Resampling.BILINEAR))[None]

    def theirs(self, path: Path) -> list[str]:
        self.bare.set_tensor(self.input["index"], self.tensor_of(path))
        self.bare.invoke()
        if self.detects:
            return [
                self.labels[int(label)] for label in self.bare.get_tensor(self.outputs[1]["index"])[0, :5]
            ]
        return [self.labels[label] for label in np.argsort(-dequantised(self.bare, self.outputs[0]))[:5]]

    def ours(self, paths: Sequence[Path], together: bool) -> list[list[str]]:
        name = "detect_with_image" if self.detects else "classify_with_image"
        if together:
            answers = getattr(self.engine, f"{name}s")(paths, 0, 5)
        else:
            answers = (getattr(self.engine, name)(path, 0, 5) for path in paths)
        return [
            [self.labels[each.label_id if self.detects else each[0]] for each in found] for found in answers
        ]


def _row(
    title: str, count: int, rounds: int, theirs: Callable[[], object], ours: Callable[[], object]
) -> list[str]:
    seconds = np.zeros((rounds + 1, 2))
    for turn in range(rounds + 1):
        for side in (turn % 2, 1 - turn % 2):
            # The other side's threads spin for a while after their work.
            time.sleep(0.05)
            started = time.perf_counter()
            (theirs, ours)[side]()
            seconds[turn, side] = (time.perf_counter() - started) / count
    low, middle, high = np.quantile(seconds[1:, 0] / seconds[1:, 1], [0.25, 0.5, 0.75])
    return [title, *map(duration, np.median(seconds[1:], axis=0)), f"{middle:.2f} ({low:.2f} to {high:.2f})"]


def _rows(name: str, data: Path, threads: int, rounds: int) -> list[list[str]]:
    model = data / f"coral/{_MODELS[name][0]}.tflite"
    contest = Contest(model, data / "coral" / _MODELS[name][1], threads)
    tensor = contest.tensor_of(data / "coral/cat.bmp")

    def bare() -> None:
        for _ in range(_TENSOR_RUNS):
            contest.bare.set_tensor(contest.input["index"], tensor)
            contest.bare.invoke()

    def engine() -> None:
        for _ in range(_TENSOR_RUNS):
            contest.engine.run_inference(tensor)

    rows = [_row(f"{name}: a tensor", _TENSOR_RUNS, 3 * rounds, bare, engine)]
    expected = np.concatenate([dequantised(contest.bare, details) for details in contest.outputs])
    if not np.array_equal(contest.engine.get_raw_output(), expected):
        sys.exit(f"{name}: the engine's outputs are not LiteRT's.")

    def from_files(title: str, paths: Sequence[Path], together: bool) -> list[str]:
        pairs = zip(contest.ours(paths, together), map(contest.theirs, paths), strict=True)
        if np.mean([ours[0] in theirs for ours, theirs in pairs]) < _LEAST_AGREEMENT:
            sys.exit(f"{name}, {title}: the labels are not the interpreter's.")
        sides = (lambda: list(map(contest.theirs, paths))), (lambda: contest.ours(paths, together))
        return _row(f"{name}: {title}", len(paths), rounds, *sides)

    small = sorted((data / "coco").rglob("*.jpg"))
    rows.append(from_files("30 JPEGs of 0.3 MP, in one call", small, together=True))
    rows.append(from_files("the same, a call for each", small, together=False))
    rows.append(from_files("a JPEG of 3.2 MP", [data / "images/platypus.jpg"] * 5, together=False))
    old_s = in_tflite_runtime(model, tensor, threads)[1]
    own_s = np.median([contest.engine.run_inference(tensor)[0] for _ in range(_TENSOR_RUNS)]) / 1000
    return [
        *rows,
        [
            f"{name}: a tensor, against tflite-runtime",
            duration(old_s),
            duration(own_s),
            f"{old_s / own_s:.2f}",
        ],
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=hardware.default_threads())
    parser.add_argument("--rounds", type=int, default=11)
    options = parser.parse_args()
    rows = [row for name in _MODELS for row in _rows(name, public_data(), options.threads, options.rounds)]
    print(f"{hardware.cpu_name()}, {options.threads} threads\n")
    print(table([["", "peer", "ours", "speed-up (quartiles)"], *rows]))


if __name__ == "__main__":
    main()
