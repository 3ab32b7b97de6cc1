"""`samesight convert` to an engine."""

import json
from typing import TYPE_CHECKING, Any

from samesight import SamesightError
from samesight.plugin import Conversion, Writer, Written, explained
from samesight.plugin.onnx import DETECTOR_CONFIG, OWN_SETTINGS
from samesight.plugin.system import hardware
from trt.harness.formats import PRECISION_KEY
from trt.harness.ranges import ranges_for

if TYPE_CHECKING:
    import onnx

# TensorRT's limit on a network's name.
_LONGEST_NAME = 4095


def write_engine(job: Conversion) -> Written:
    from trt.engines.library import library
    from trt.harness.formats import plugins
    from trt.predictor import gpu_index

    gpu = gpu_index(job.device or ("cuda:0" if hardware.gpu_names() else "cpu"))
    tensorrt, (graph, recipe) = library(needs_no_gpu=gpu is None), job.as_onnx()
    from trt.engines.building import Options, build_engine
    from trt.graphs.preparing import for_tensorrt
    from trt.graphs.reading import nodes_of

    with explained(f"cannot convert {job.model.name}"):
        model = for_tensorrt(graph, recipe, not tensorrt.is_rtx)
    inputs = nodes_of(model)[0]
    fixed = inputs[0].shape and inputs[0].shape[0]
    if job.batch_size < 1 or (fixed and job.batch_size > fixed):
        raise SamesightError(
            f"--batch-size is {job.batch_size}. Give 1 or more, for a model whose batch is free."
        )
    shapes = [
        {node.name: values.shape for node, values in zip(inputs, sample, strict=True)}
        for sample in job.samples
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
    for notes, keys in (
        ([], stored or {OWN_SETTINGS: job.settings_text()}),
        (
            ["An engine has no room for these labels. Give --labels when you run it."],
            stored or {OWN_SETTINGS: job.settings_text(with_labels=False)},
        ),
    ):
        if len(json.dumps(name | keys)) <= _LONGEST_NAME:
            return name | keys, notes
    return name, ["An engine has no room for this model's settings, so only trt.Predictor can run it."]


ENGINE_WRITER = Writer(write_engine, follows_plans=True)
