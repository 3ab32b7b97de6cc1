"""`samesight convert` and `samesight repair` to .tflite."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from edgetpu.conversion.members import with_members_of
from edgetpu.harness.formats import TfliteGraph
from edgetpu.models.metadata import OWN_MEMBER
from edgetpu.models.structure import counted
from samesight import SamesightError
from samesight.plugin import Conversion, TorchGraph, Writer, Written, explained, require
from samesight.plugin.vision import embedded, input_range

if TYPE_CHECKING:
    from samesight.plugin.onnx import Outline

_log = logging.getLogger("samesight")


def write(job: Conversion) -> Written:
    content, job = _in_float(job)
    if job.precision == "fp32":
        return Written(_with_settings(content, content, job))
    from edgetpu.conversion.obstacles import obstacles
    from edgetpu.conversion.quantising import float_islands, quantised

    samples, model = (inputs[0] for inputs in job.calibration_inputs()), job.model
    in_int8 = quantised(content, samples, input_range(model.settings), model.name, job.activation_bits)
    return Written(_with_settings(content, in_int8, job), obstacles(in_int8), counted(float_islands(in_int8)))


def outline(job: Conversion) -> "Outline":
    content, job = _in_float(job)
    from edgetpu.conversion.coral import packed, unpacked
    from edgetpu.harness.outline import TfliteOutline

    return TfliteOutline(_with_settings(content, packed(unpacked(content)), job))


def _in_float(job: Conversion) -> tuple[bytes, Conversion]:
    """The float file, and the job with that file's settings."""
    model = job.model
    if job.precision not in ("fp32", "int8"):
        raise SamesightError(f"--precision is {job.precision}. A .tflite model is written in fp32 or int8.")
    if model.settings.mean_file:
        raise SamesightError("a .tflite model takes no --mean-file. Give --mean in its place.")
    require("ai_edge_litert.schema_py_generated", "litert-torch")
    if isinstance(model.graph, TorchGraph):
        from edgetpu.conversion.exporting import FromPixels, exported

        module = FromPixels(model.graph.module, model.settings)
        _log.info("Converting %s with litert-torch", model.name)
        return exported(module, model.name), replace(job, model=replace(model, settings=module.settings))
    if isinstance(model.graph, TfliteGraph) and model.graph.precision != job.precision == "int8":
        return Path(model.graph.path).read_bytes(), job
    raise SamesightError(
        f"{model.name} cannot become a .tflite model. Name a PyTorch model, or for int8 a float .tflite file."
    )


def _with_settings(source: bytes, content: bytes, job: Conversion) -> bytes:
    with explained(f"{job.model.name} has damaged metadata", "Export the model again."):
        return with_members_of(source, content, {OWN_MEMBER: embedded.own_text(job.model.settings)})


WRITER = Writer(write, outline=outline, runner="litert")
