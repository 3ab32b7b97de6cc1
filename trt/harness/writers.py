"""`samesight convert` to ONNX and to an engine."""

import json
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from PIL import Image

from samesight.base import hardware
from samesight.base.errors import SamesightError, explained, require
from samesight.commands.convert import Conversion, Written
from samesight.core.arrays import Array
from samesight.inputs.preprocess import preprocess
from samesight.models import embedded
from samesight.models.onnx_file import DETECTOR_CONFIG, OWN_SETTINGS
from samesight.runners.base import Target
from samesight.runners.choice import runner_class
from samesight.runners.onnx_based import OnnxBased
from trt.harness.formats import PRECISION_KEY
from trt.harness.ranges import ranges_for

if TYPE_CHECKING:
    import onnx

# With no images to go by, those of a usual camera and of its widest crop, both ways up.
_USUAL_SIZES = ((640, 480), (480, 640), (1280, 512), (512, 1280))
# TensorRT's limit on a network's name.
_LONGEST_NAME = 4095


def write_onnx(job: Conversion) -> Written:
    model = _prepared(job, _samples(job), for_tensorrt=False)
    kept = [entry for entry in model.metadata_props if entry.key != OWN_SETTINGS]
    del model.metadata_props[:]
    model.metadata_props.extend(kept)
    model.metadata_props.add(
        key=OWN_SETTINGS, value=embedded.own_text(job.model.settings, job.model.scaling_known)
    )
    return Written(model.SerializeToString())


def write_engine(job: Conversion) -> Written:
    from trt.engines.library import library
    from trt.harness.runners import plugins
    from trt.predictor import gpu_index

    gpu = gpu_index(job.device or ("cuda:0" if hardware.gpu_names() else "cpu"))
    tensorrt, samples = library(needs_no_gpu=gpu is None), _samples(job)
    model = _prepared(job, samples, for_tensorrt=True)
    from trt.engines.building import Options, build_engine
    from trt.graphs.preparing import nodes_of

    inputs = nodes_of(model)[0]
    fixed = inputs[0].shape and inputs[0].shape[0]
    if job.batch_size < 1 or (fixed and job.batch_size > fixed):
        raise SamesightError(
            f"--batch-size is {job.batch_size}. Give 1 or more, for a model whose batch is free."
        )
    shapes = [
        {node.name: values.shape for node, values in zip(inputs, sample, strict=True)} for sample in samples
    ]
    ranges = ranges_for(inputs, shapes, job.batch_size)
    name, notes = _name(job, model)
    engine = build_engine(tensorrt, model, Options(ranges, plugins=plugins(), name=name), gpu)
    notes += [
        f"{key} takes {list(own.least)} to {list(own.most)}."
        for key, own in ranges.items()
        if own.least != own.most
    ]
    where = "RTX GPUs from Ampere on" if gpu is None else "this kind of GPU"
    return Written(engine, [*notes, f"The engine runs with {tensorrt.name}, on {where}."])


def _name(job: Conversion, model: "onnx.ModelProto") -> tuple[dict[str, Any], list[str]]:
    """The file stays a plain engine, for other tools. What samesight needs goes in its name."""
    name = {PRECISION_KEY: job.model.graph.precision if job.precision == "fp32" else job.precision}
    stored = {entry.key: entry.value for entry in model.metadata_props if entry.key == DETECTOR_CONFIG}
    settings, known = job.model.settings, job.model.scaling_known
    for notes, keys in (
        ([], stored or {OWN_SETTINGS: embedded.own_text(settings, known)}),
        (
            ["An engine has no room for these labels. Give --labels when you run it."],
            stored or {OWN_SETTINGS: embedded.own_text(replace(settings, labels={}), known)},
        ),
    ):
        if len(json.dumps(name | keys)) <= _LONGEST_NAME:
            return name | keys, notes
    return name, ["An engine has no room for this model's settings, so only trt.Predictor can run it."]


def _samples(job: Conversion) -> list[list[Array]]:
    """Inputs of the sizes that the model will get. For one fixed size, any image does."""
    model = job.model
    if job.images and model.settings.resize in ("none", "short-side"):
        return list({inputs[0].shape: inputs for inputs in map(job.inputs_for, job.images)}.values())
    blanks = (Image.new("RGB", size) for size in _USUAL_SIZES)
    return [model.graph.feed(preprocess(blank, model.settings, model.integer_pixels)[0]) for blank in blanks]


def _prepared(job: Conversion, samples: list[list[Array]], for_tensorrt: bool) -> "onnx.ModelProto":
    require("onnx_ir", "trt")
    from trt.graphs.preparing import Recipe, nodes_of, prepared
    from trt.graphs.reading import read_onnx

    model = read_onnx(_as_onnx_file(job, samples))
    names = [node.name for node in nodes_of(model)[0]]
    calibrates = job.precision == "int8" != job.model.graph.precision and not job.plan
    batches = [
        dict(zip(names, inputs, strict=True)) for inputs in (job.calibration_inputs() if calibrates else ())
    ]
    with explained(f"cannot convert {job.model.name}"):
        return prepared(model, Recipe(job.precision, batches, job.plan), for_tensorrt)


def _as_onnx_file(job: Conversion, samples: list[list[Array]]) -> Path:
    """The one that the `onnxruntime` runner would run."""
    model, kind = job.model, runner_class("onnxruntime", job.model.graph)
    if not kind.takes(model.graph):
        raise SamesightError(
            f"{model.name} cannot become ONNX or an engine. Name the model that it was made from."
        )
    with kind(model.graph, Target("onnxruntime", "fp32", "cpu", 1), model.settings.free_axes) as runner:
        assert isinstance(runner, OnnxBased)
        with explained(f"cannot export {model.name} to ONNX", "Check --size."):
            paths = {runner.file_for(inputs) for inputs in samples}
    if len(paths) > 1:
        raise SamesightError(
            f"{model.name} computes differently for some image sizes. Add --size and --resize stretch."
        )
    return paths.pop()
