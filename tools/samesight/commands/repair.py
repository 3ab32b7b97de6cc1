"""`samesight repair`: find the fastest mix of precisions that sees the same as fp32."""

import math
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from samesight.base import registry
from samesight.base.errors import SamesightError, require
from samesight.base.files import StrPath, check_writable, write_files
from samesight.base.reading import planning
from samesight.core.plan import LOW_PRECISIONS
from samesight.core.tolerances import DEFAULT_MIN_SCORE
from samesight.diagnosis.repair.outcome import Repair
from samesight.diagnosis.repair.repairing import Repairing
from samesight.diagnosis.repair.trials import Trials, now
from samesight.inputs.config import read_config
from samesight.inputs.images import Images, find_images
from samesight.judge import check_limits
from samesight.models.loading import load_converted, load_model
from samesight.models.openvino_ir import IrGraph
from samesight.models.types import Model
from samesight.runners.choice import (
    check_choice,
    check_in_fp32,
    check_mixes,
    known_precision,
    named_target,
    runner_class,
)
from samesight.runners.onnx_based import OnnxBased
from samesight.sides.conversion import Conversion, Writer, write_onnx

DEFAULT_BUDGET = 1200.0
_DEFAULT_MAX_LOSS = 2.0
_IR = ".xml"


def repair(
    model: Any,
    images: Images,
    *,
    on: str,
    out: StrPath | None = None,
    points: StrPath | None = None,
    against: StrPath | None = None,
    integers_only: bool = False,
    budget: float = DEFAULT_BUDGET,
    min_score: float = DEFAULT_MIN_SCORE,
    max_loss: float = _DEFAULT_MAX_LOSS,
    boxes_only: bool = False,
    device: str | None = None,
    threads: int | None = None,
    weights: StrPath | None = None,
    config: StrPath | None = None,
    **settings: Any,
) -> Repair:
    """Make an int8, fp16 or bf16 model that keeps its accuracy.

    It finds the layers to keep in fp32 on half of the images, and gives the verdict on the other half.

    on: "RUNNER:fp16", "RUNNER:bf16" or "RUNNER:int8".
    out: for int8, X.onnx, X.xml or X.tflite is a file that stands alone. The best one is written, whatever its verdict.
    Any other name gets a plan, which `run`, `check`, `bench` and `convert` take as `plan`, if the verdict is "same".
    For half precision, X.onnx then gets the strongly typed graph, and X.plan.json the plan.
    points: a folder for an int8 file of each mix, from the quickest to the most exact.
    against: another tool's int8 .onnx of this model. It is fixed, if that is enough.
    integers_only: for X.tflite, leave no operator in float. Activations get 8 bits, or else 16.
    budget: seconds. A plan's search that it stops, or that is interrupted, goes on when the call is repeated.
    The other arguments are those of `check`.
    """
    started = now()
    check_limits(min_score, max_loss)
    if not 0 < budget <= math.inf:
        raise SamesightError(f"--budget is {budget}. Give a number of seconds above 0.")
    name, precision = _runner_and_precision(on)
    graph_path, plan_path = _outputs(out, model, precision)
    int8_file = graph_path if precision == "int8" else None
    writer = _writer_for(int8_file, name)
    if integers_only and not writer:
        raise SamesightError(
            "--integers-only is for a .tflite file. Give --on litert:int8 and --out FILE.tflite."
        )
    if points:
        _check_points(Path(points), int8_file)
    if against and not (int8_file and Path(against).suffix.lower() == ".onnx"):
        raise SamesightError(
            "--against fixes an int8 .onnx file. Give one, with --on RUNNER:int8 and --out FILE.onnx."
        )
    weights_path = int8_file.with_suffix(".bin") if int8_file and int8_file.suffix.lower() == _IR else None
    paths = find_images(images)
    check_choice(name, device, threads)
    # Its file is likely the one to be written, so it is not read.
    if settings.get("plan") or (config and read_config(config).get("plan")):
        raise SamesightError(
            "repair makes a plan, and follows none. Leave out --plan, and name the file with --out."
        )
    with planning({"--out": out, "--out's plan": plan_path, "--out's weights": weights_path}):
        loaded = load_model(model, weights, config, settings)
        if against and load_converted(against, loaded, {}).graph.precision != "int8":
            raise SamesightError(f"--against is {against}, which is not in int8. Leave it out.")
    if writer:
        check_in_fp32(loaded)
    else:
        _check_mixes(loaded, name, precision, graph_path)
    # A backend's runner gets only the files that its writer makes.
    target = named_target(on, device, threads, None if writer else loaded.graph)
    trials = Trials(loaded, target, paths, min_score, max_loss, boxes_only)
    if int8_file:
        folder, broken = (Path(path) if path else None for path in (points, against))
        return _write_int8(trials, started + budget, int8_file, folder, broken, integers_only)
    outcome = Repairing(trials, started + budget).run()
    if outcome.plan is None or plan_path is None:
        return outcome
    contents: dict[Path, str | bytes] = {plan_path: outcome.plan.text()}
    if graph_path:
        job = Conversion(loaded, precision, list(trials.searched.values()), device, 1, outcome.plan)
        contents[graph_path] = write_onnx(job).content
    write_files(contents)
    return replace(outcome, written=list(contents))


def _check_mixes(model: Model, runner: str, precision: str, graph_path: Path | None) -> None:
    check_mixes(model, runner, precision)
    if graph_path and not issubclass(runner_class(runner, model.graph), OnnxBased):
        raise SamesightError(
            f"--out is {graph_path}, but the {runner} runner does not run ONNX. "
            "End the name in .json, or use onnxruntime, openvino or tensorrt."
        )
    if (
        graph_path
        and graph_path.suffix.lower() == _IR
        and IrGraph not in runner_class(runner, model.graph).graphs
    ):
        raise SamesightError(
            f"--out is {graph_path}, which {runner} does not run. Give --on openvino:int8, or end it in .onnx."
        )


def _outlining_writers() -> dict[str, Writer]:
    """By suffix, those of the backends' own formats that `repair` can write."""
    writers = {}
    for suffix in registry.entries("writers"):
        # A Bazel target has only the backends that it depends on.
        with suppress(SamesightError):
            writers[suffix] = registry.load("writers", suffix)
    return {suffix: writer for suffix, writer in writers.items() if writer.outline}


def _writer_for(int8_file: Path | None, runner: str) -> Writer | None:
    """None for ONNX and for plans."""
    for suffix, writer in _outlining_writers().items():
        is_its_file = int8_file is not None and int8_file.suffix.lower() == suffix
        if is_its_file and runner != writer.runner:
            raise SamesightError(
                f"--out is {int8_file}, which {runner} cannot judge. Give --on {writer.runner}:int8."
            )
        if runner == writer.runner and not is_its_file:
            raise SamesightError(f"for {runner}, repair writes a file in int8. Give --out FILE{suffix}.")
        if is_its_file:
            return writer
    return None


def _write_int8(
    trials: Trials, deadline: float, out: Path, folder: Path | None, broken: Path | None, integers_only: bool
) -> Repair:
    require("onnx_ir", "onnxruntime")
    from samesight.diagnosis.repair.int8_search import Int8Search
    from samesight.diagnosis.repair.int8_trials import Int8Trials

    with tempfile.TemporaryDirectory(prefix="samesight-") as scratch:
        files = Int8Trials(trials, out.name, Path(scratch), _writer_for(out, trials.target.runner))
        mends = files.mends(broken) if broken else []
        found = Int8Search(files, deadline, folder is not None, mends, integers_only).run()
        # These are the very bytes that were judged.
        contents = {out.with_name(file.name): file.read_bytes() for file in found.chosen.files}
        written, points = list(contents), []
        for number, point in enumerate(found.points, 1):
            kept = (
                {folder / str(number) / file.name: file.read_bytes() for file in point.files}
                if folder
                else {}
            )
            contents |= kept
            points.append(replace(point, files=list(kept)))
    write_files(contents)
    chosen = points[found.points.index(found.chosen)]
    return replace(found, points=points, chosen=chosen, written=[*written, *([folder] if folder else [])])


def _check_points(folder: Path, int8_file: Path | None) -> None:
    if int8_file is None:
        raise SamesightError(
            "--points keeps int8 files. Give --on RUNNER:int8, and end --out in .onnx, .xml or .tflite."
        )
    check_writable(folder / "1" / int8_file.name)
    if folder.is_dir() and any(folder.iterdir()):
        raise SamesightError(f"--points is {folder}, which holds files already. Name a new or empty folder.")


def _runner_and_precision(on: str) -> tuple[str, str]:
    name, _, text = str(on).strip().lower().partition(":")
    precision = text and known_precision(text, f"--on {on}")
    if precision not in LOW_PRECISIONS:
        choices = " or ".join(f"{name}:{low}" for low in LOW_PRECISIONS)
        raise SamesightError(f"--on {on} names no precision to mix with fp32. Give {choices}.")
    return name, precision


def _outputs(out: StrPath | None, model: Any, precision: str) -> tuple[Path | None, Path | None]:
    """Where the graph goes, and the plan."""
    if not out:
        return None, None
    path = Path(out)
    check_writable(path)
    if isinstance(model, str | Path) and Path(model).resolve() == path.resolve():
        raise SamesightError(f"--out would overwrite the model, {out}. Choose another name.")
    metadata = path.with_name("metadata.yaml")
    if path.suffix.lower() == _IR and metadata.exists() and not path.exists():
        raise SamesightError(
            f"{metadata} is another model's, and would be taken for this one's. Name a new folder."
        )
    if precision == "int8" and path.suffix.lower() in (".onnx", _IR, *_outlining_writers()):
        return path, None
    if path.suffix.lower() == ".onnx":
        check_writable(path.with_suffix(".plan.json"))
        return path, path.with_suffix(".plan.json")
    if path.suffix.lower() in registry.entries("formats"):
        raise SamesightError(
            f"--out is {out}, which would be taken for a model. End its name in .json or .onnx, or for int8 in "
            ".xml or .tflite. `samesight convert --plan` then builds an engine."
        )
    return None, path
