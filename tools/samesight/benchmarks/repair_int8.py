"""`repair`'s int8 files beside those of other quantisers, with the truth from labels on other photographs.

What it makes stays in --keep, so a second run only times the files and prints the table.
"""

import argparse
import json
import logging
import math
import os
import pickle
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace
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
from samesight.models.types import Model
from samesight.runners.choice import named_target
from samesight.sides.conversion import Conversion
from samesight.sides.pipeline import Pipeline
from samesight.tasks.store import load_results, save_results
from testkit.inputs import declared_folder
from testkit.peers import LITERT_TORCH, with_packages

_MODELS = (
    "YOLOv8n",
    "YOLOX-nano",
    "MobileNetV3",
    "DeepLabv3",
    "NanoDet-m",
    "EfficientNet-B0",
    "Yolo-FastestV2",
    "YOLOv5-Lite-e",
    "MobileNetV4",
)
# Each tool's runner and file.
_TOOLS = {
    "repair for OpenVINO": ("openvino", "repair-openvino.xml"),
    "NNCF": ("openvino", "nncf.xml"),
    "NNCF with labels": ("openvino", "nncf-with-labels.xml"),
    "repair for ONNX Runtime": ("onnxruntime", "repair-onnxruntime.onnx"),
    "quantize_static": ("onnxruntime", "quantize_static.onnx"),
    "MCT": ("onnxruntime", "mct.onnx"),
    "repair for LiteRT": ("litert", "repair.tflite"),
    "integers only": ("litert", "repair-integers.tflite"),
    "ai-edge-quantizer": ("litert", "ai-edge-quantizer.tflite"),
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
_OF_MCT = (
    *(
        "model-compression-toolkit==2.6.1",
        "mct-quantizers==1.7.0",
        "edge-mdt-cl==1.1.1",
    ),
    *("networkx==3.5", "tensorboard==2.22.0", "pulp==3.3.2", "matplotlib==3.9.4", "contourpy==1.3.3"),
    *(
        "cycler==0.12.1",
        "fonttools==4.69.1",
        "kiwisolver==1.5.1",
        "pyparsing==3.3.4",
        "python-dateutil==4.0.0",
    ),
    *("six==1.17.0", "pydantic==2.11.10", "pydantic-core==2.33.2", "annotated-types==0.9.0"),
    *("typing-inspection==0.4.5", "scikit-learn==1.9.1", "joblib==1.6.0", "threadpoolctl==3.8.0"),
    *("cloudpickle==3.1.3", "narwhals==2.31.0"),
)
_OF_DEEPLAB = {"scale": 1, "mean": 127.5, "std": 127.5, "resize": "stretch"}
_PHOTOGRAPHS, _RESAMPLINGS, _TIMED_ROUNDS = 100, 200, 30
_HEAD = ["model", "tool", "metric kept", "less repair's", "size", "time, of fp32's", "CPU to make", "verdict"]


def _child(peer: str, *arguments: object) -> None:
    child = Path(__file__).with_name("repair_int8_child.py")
    command = [sys.executable, "-Wignore", str(child), peer, *map(str, arguments)]
    needs_litert_torch = peer in ("litert-torch", "ai-edge-quantizer", "integers only")
    packages = LITERT_TORCH if needs_litert_torch else _OF_MCT if peer == "MCT" else _PACKAGES
    subprocess.run(command, env=with_packages(*packages), check=True, stdout=sys.stderr)


class Contest:
    """Every tool gets the same photographs. The peers calibrate on all, and `repair` on half."""

    def __init__(self, name: str, options: argparse.Namespace) -> None:
        [published] = [model for model in MODELS if model.name == name]
        self.name, self._folder, self._threads = name, Path(options.keep, name), options.threads
        self._folder.mkdir(parents=True, exist_ok=True)
        self._truth = labelled(published.labels, True, options.public_data, options.more)
        # Few of these have masks, and the tools need none.
        self._labelled = labelled(
            published.labels.replace("voc", "coco"), False, options.public_data, options.more
        )
        paths = list(self._labelled.paths.items())
        self._given = dict(paths[index] for index in np.linspace(0, len(paths) - 1, _PHOTOGRAPHS).astype(int))
        places = (options.public_data / published.source, options.more / published.source)
        self._source = next(filter(Path.exists, places), None) or published.source
        self._settings = _OF_DEEPLAB if name == "DeepLabv3" else dict(published.settings)

    def _can_enter(self, tool: str) -> bool:
        if tool == "MCT":
            return str(self._source).startswith("timm/")
        if _TOOLS[tool][0] == "litert":
            return not str(self._source).endswith(".onnx")
        return tool != "NNCF with labels" or self.name != "DeepLabv3"

    def _float(self, runner: str) -> Path:
        source, suffix = self._source, ".tflite" if runner == "litert" else ".onnx"
        path = self._folder / f"float{suffix}"
        if isinstance(source, Path) and source.suffix == suffix:
            return source
        if not path.exists() and (isinstance(source, Path) or runner == "litert"):
            _child("litert-torch" if runner == "litert" else "tflite2onnx", source, path)
        elif not path.exists():
            convert(source, out=path)
        return path

    def _model(self, runner: str) -> Model:
        return load_model(self._float(runner), None, None, self._settings)

    def rows(self, tools: list[str]) -> Iterator[list[str]]:
        tools = list(filter(self._can_enter, tools))
        made = {tool: self._made(tool) for tool in tools}
        kept, seconds = self._kept(tools), self._seconds(tools)
        for tool in tools:
            runner, name = _TOOLS[tool]
            ours = next((other for other in tools if _TOOLS[other][0] == runner), tool)
            files = (self._folder / name, (self._folder / name).with_suffix(".bin"))
            size = (
                sum(file.stat().st_size for file in files if file.exists())
                / self._float(runner).stat().st_size
            )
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
            self._float(runner)
            started, verdict = sum(os.times()[:4]), ""
            if tool.startswith("repair"):
                found = repair(
                    self._float(runner),
                    list(self._given.values()),
                    on=f"{runner}:int8",
                    out=out,
                    threads=self._threads,
                    **self._settings,
                )
                print(found, file=sys.stderr)
                assert found.verdict is not None
                assert found.verdict.loss
                verdict = f"{found.verdict.status}, {found.verdict.loss.estimate:.1f}%; {found.fp32_share:.0%} in float"
            else:
                job, stored = (
                    Conversion(self._model(runner), "fp32", (), None, 1),
                    self._folder / "given.pickle",
                )
                inputs = [job.inputs_for(path)[0] for path in self._given.values()]
                given = SimpleNamespace(
                    inputs=inputs,
                    paths=self._given,
                    labelled=self._labelled,
                    settings=self._settings,
                    source=self._source,
                )
                stored.write_bytes(pickle.dumps(given))
                _child(tool, self._float(runner), out, stored)
                stored.unlink()
            record.write_text(json.dumps({"cpu_s": sum(os.times()[:4]) - started, "verdict": verdict}))
        return dict(json.loads(record.read_text()))

    def _pipeline(self, tool: str) -> Pipeline:
        """A runner's name stands for the float model on it."""
        runner, name = _TOOLS.get(tool, (tool, None))
        model = self._model(runner)
        model = load_converted(self._folder / name, model, {}) if name else model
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

        # The float model of TFLite is another file, and may resize its images otherwise.
        exact = {tool: figures("litert" if _TOOLS[tool][0] == "litert" else "onnxruntime") for tool in tools}
        print(f"{self.name} scores {exact[tools[0]][0]:.1%} in fp32, on {count} photographs", file=sys.stderr)
        return {tool: 100 * figures(tool) / exact[tool] for tool in tools}

    def _seconds(self, tools: list[str]) -> dict[str, float]:
        """Of the network alone. They take turns, and each one's quickest run counts."""
        quickest = dict.fromkeys([*tools, *(_TOOLS[tool][0] for tool in tools)], math.inf)
        with ExitStack() as stack:
            pipelines = {tool: stack.enter_context(self._pipeline(tool)) for tool in quickest}
            image = next(iter(self._given.values()))
            turns = [
                (tool, each.runner, Conversion(each.model, "fp32", (), None, 1).inputs_for(image))
                for tool, each in pipelines.items()
            ]
            for tool, runner, inputs in turns * _TIMED_ROUNDS:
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
    parser.add_argument("--models", nargs="+", choices=[x.name for x in MODELS], default=_MODELS)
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
