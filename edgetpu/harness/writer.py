"""`samesight convert` to .tflite."""

import io
import logging
import zipfile
from dataclasses import replace
from pathlib import Path

from edgetpu.harness.formats import TfliteGraph
from edgetpu.models.metadata import OWN_MEMBER
from samesight import SamesightError
from samesight.plugin import Conversion, TorchGraph, Writer, Written, require
from samesight.plugin.vision import embedded, input_range

_log = logging.getLogger("samesight")


def write(job: Conversion) -> Written:
    model = job.model
    if job.precision not in ("fp32", "int8"):
        raise SamesightError(f"--precision is {job.precision}. A .tflite model is written in fp32 or int8.")
    if model.settings.mean_file:
        raise SamesightError("a .tflite model takes no --mean-file. Give --mean in its place.")
    require("ai_edge_litert.schema_py_generated", "litert-torch")
    from edgetpu.conversion.obstacles import obstacles
    from edgetpu.conversion.quantising import quantised

    if isinstance(model.graph, TorchGraph):
        from edgetpu.conversion.exporting import FromPixels, exported

        module = FromPixels(model.graph.module, model.settings)
        _log.info("Converting %s with litert-torch", model.name)
        content, model = exported(module, model.name), replace(model, settings=module.settings)
    elif isinstance(model.graph, TfliteGraph) and model.graph.precision != job.precision == "int8":
        content = Path(model.graph.path).read_bytes()
    else:
        raise SamesightError(
            f"{model.name} cannot become a .tflite model. Name a PyTorch model, "
            "or a float .tflite file with --precision int8."
        )
    notes = []
    if job.precision == "int8":
        samples = (inputs[0] for inputs in replace(job, model=model).calibration_inputs())
        content = quantised(content, samples, input_range(model.settings), model.name)
        notes = obstacles(content)
    file = io.BytesIO(content)
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr(zipfile.ZipInfo(OWN_MEMBER), embedded.own_text(model.settings))
    return Written(file.getvalue(), notes)


WRITER = Writer(write)
