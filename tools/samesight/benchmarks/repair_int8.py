"""`repair`'s int8 files beside NNCF's and ONNX Runtime's, with the truth from labels on other photographs.

What it makes stays in --keep, so a second run only times the files and prints the table.
"""

import argparse
import json
import logging
import math
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from samesight.base import hardware
from samesight.base.arrays import Array
from samesight.benchmarks.published.catalogue import MODELS
from samesight.benchmarks.published.labelled import labelled
from samesight.commands.convert import convert
from samesight.commands.repair import repair
from samesight.core.results import Results
from samesight.core.words import table
from samesight.models.loading import load_converted, load_model
from samesight.runners.choice import named_target
from samesight.sides.conversion import Conversion
from samesight.sides.pipeline import Pipeline
from samesight.tasks.store import load_results, save_results
from testkit.inputs import declared_folder
from testkit.peers import with_packages

TUNED, HELD_OUT = ("YOLOv8n", "YOLOX-nano", "MobileNetV3", "DeepLabv3"), ("NanoDet-m", "EfficientNet-B0")
# Each tool's runner and file.
_TOOLS = {
    "repair for OpenVINO": ("openvino", "repair-openvino.onnx"),
    "NNCF": ("openvino", "nncf.xml"),
    "repair for ONNX Runtime": ("onnxruntime", "repair-onnxruntime.onnx"),
    "quantize_static": ("onnxruntime", "quantize_static.onnx"),
}
_PACKAGES = (
    "nncf==3.4.0",
    "joblib==1.6.0",
    "pydot==4.0.1",
    "pyparsing==3.3.4",
    "scikit-learn==1.9.1",
    "threadpoolctl==3.8.0",
    "tflite==2.18.0",
    "tflite2onnx==0.4.1",
)
_OF_DEEPLAB = {"scale": 1, "mean": 127.5, "std": 127.5, "resize": "stretch"}
_PHOTOGRAPHS, _RESAMPLINGS, _TIMED_ROUNDS = 100, 200, 30
_HEAD = ["model", "tool", "metric kept", "less repair's", "size", "time, of fp32's", "CPU to make", "verdict"]


def _child(*arguments: object) -> None:
    child = Path(__file__).with_name("repair_int8_child.py")
    command = [sys.executable, "-Wignore", str(child), *map(str, arguments)]
    subprocess.run(command, env=with_packages(*_PACKAGES), check=True, stdout=subprocess.DEVNULL)


class Contest:
    """Every tool gets the same photographs. The peers calibrate on all, and `repair` on half."""

    def __init__(self, name: str, options: argparse.Namespace) -> None:
        [published] = [model for model in MODELS if model.name == name]
        self.name, self._folder, self._threads = name, Path(options.keep, name), options.threads
        self._folder.mkdir(parents=True, exist_ok=True)
        self._truth = labelled(published.labels, True, options.public_data, options.more)
        # Few of these have masks, and the tools need none.
        given = labelled(published.labels.replace("voc", "coco"), False, options.public_data, options.more)
        paths = list(given.paths.values())
        self._given = [paths[index] for index in np.linspace(0, len(paths) - 1, _PHOTOGRAPHS).astype(int)]
        places = (options.public_data / published.source, options.more / published.source)
        self._source = next(filter(Path.exists, places), None) or published.source
        self._settings = _OF_DEEPLAB if name == "DeepLabv3" else dict(published.settings)
        self._model = load_model(self._float, None, None, self._settings)

    @cached_property
    def _float(self) -> Path:
        source, path = self._source, self._folder / "float.onnx"
        if isinstance(source, Path) and source.suffix == ".onnx":
            return source
        if not path.exists() and isinstance(source, Path):
            _child("tflite2onnx", source, path)
        elif not path.exists():
            convert(source, out=path)
        return path

    def rows(self, tools: list[str]) -> Iterator[list[str]]:
        made = {tool: self._made(tool) for tool in tools}
        kept, seconds = self._kept(tools), self._seconds(tools)
        for tool in tools:
            runner, name = _TOOLS[tool]
            ours = next((other for other in tools if _TOOLS[other][0] == runner), tool)
            files = (self._folder / name, (self._folder / name).with_suffix(".bin"))
            size = sum(file.stat().st_size for file in files if file.exists()) / self._float.stat().st_size
            yield [
                self.name,
                tool,
                _with_interval(kept[tool]),
                "" if tool == ours else _with_interval(kept[tool] - kept[ours]),
                f"{size:.0%}",
                f"{seconds[tool] / seconds[runner]:.2f}",
                f"{made[tool]['cpu_s']:.0f} s",
                made[tool]["verdict"],
            ]

    def _made(self, tool: str) -> Mapping[str, Any]:
        runner, name = _TOOLS[tool]
        out, record = self._folder / name, self._folder / f"{tool}.made.json"
        if not record.exists():
            started, verdict = sum(os.times()[:4]), ""
            if tool.startswith("repair"):
                found = repair(
                    self._float,
                    self._given,
                    on=f"{runner}:int8",
                    out=out,
                    threads=self._threads,
                    **self._settings,
                )
                print(found, file=sys.stderr)
                assert found.verdict
                assert found.verdict.loss
                verdict = f"{found.verdict.status}, {found.verdict.loss.estimate:.1f}%; {found.fp32_share:.0%} in float"
            else:
                job, stored = (
                    Conversion(self._model, "fp32", self._given, None, 1),
                    self._folder / "inputs.npy",
                )
                np.save(stored, [job.inputs_for(path)[0] for path in self._given])
                _child(tool, self._float, out, stored)
                stored.unlink()
            record.write_text(json.dumps({"cpu_s": sum(os.times()[:4]) - started, "verdict": verdict}))
        return dict(json.loads(record.read_text()))

    def _pipeline(self, tool: str) -> Pipeline:
        """A runner's name stands for the float model on it."""
        runner, name = _TOOLS.get(tool, (tool, None))
        model = load_converted(self._folder / name, self._model, {}) if name else self._model
        return Pipeline(
            model, named_target(f"{runner}:{model.graph.precision}", "cpu", self._threads, model.graph)
        )

    def _results(self, tool: str) -> Results:
        path = self._folder / f"{tool}.json"
        if not path.exists():
            with self._pipeline(tool) as pipeline:
                save_results(pipeline.record(self._truth.paths), path)
        return load_results(path)

    def _kept(self, tools: list[str]) -> dict[str, Array]:
        """In percent: on all the photographs, and then on each resampling of them."""
        count = len(self._truth.paths)
        draws = [
            np.ones(count),
            *np.random.default_rng(0).multinomial(count, [1 / count] * count, _RESAMPLINGS),
        ]

        def figures(tool: str) -> Array:
            path = self._folder / f"{tool}.metric.npy"
            if not path.exists():
                np.save(path, list(map(self._truth.metric(self._results(tool)), draws)))
            return np.asarray(np.load(path))

        exact = figures("onnxruntime")
        print(f"{self.name} scores {exact[0]:.1%} in fp32, on {count} photographs", file=sys.stderr)
        return {tool: 100 * figures(tool) / exact for tool in tools}

    def _seconds(self, tools: list[str]) -> dict[str, float]:
        """Of the network alone. They take turns, and each one's quickest run counts."""
        inputs = Conversion(self._model, "fp32", (), None, 1).inputs_for(self._given[0])
        quickest = dict.fromkeys([*tools, *(_TOOLS[tool][0] for tool in tools)], math.inf)
        with ExitStack() as stack:
            runners = {tool: stack.enter_context(self._pipeline(tool)).runner for tool in quickest}
            for tool, runner in list(runners.items()) * _TIMED_ROUNDS:
                runner.prepare(inputs)
                started = time.perf_counter()
                runner.run(inputs)
                quickest[tool] = min(quickest[tool], time.perf_counter() - started)
        return quickest


def _with_interval(figures: Array) -> str:
    low, high = np.quantile(figures[1:], (0.05, 0.95))
    return f"{figures[0]:.1f} ({low:.1f} to {high:.1f})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    folder = declared_folder("public_data")
    parser.add_argument("--public-data", type=Path, default=folder, required=not folder)
    parser.add_argument("--more", type=Path, required=True, help="as for verdict_rates")
    parser.add_argument("--keep", type=Path, required=True, help="a folder for the files and their results")
    parser.add_argument("--models", nargs="+", choices=[x.name for x in MODELS], default=[*TUNED, *HELD_OUT])
    parser.add_argument("--tools", nargs="+", choices=_TOOLS, default=list(_TOOLS))
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("samesight").setLevel(logging.INFO)
    tools = [tool for tool in _TOOLS if tool in options.tools]
    rows = [row for name in options.models for row in Contest(name, options).rows(tools)]
    print(hardware.cpu_name(), table([_HEAD, *rows]), sep="\n")


if __name__ == "__main__":
    main()
