"""`samesight convert`: write a model in the format that a device wants."""

from pathlib import Path
from typing import Any

from samesight.base import registry
from samesight.base.errors import SamesightError
from samesight.base.files import StrPath, check_writable, write_files
from samesight.base.reading import planning
from samesight.core.plan import Plan, read_plan
from samesight.inputs.images import Images, find_images
from samesight.models.loading import load_model
from samesight.models.types import Model
from samesight.runners.choice import check_in_fp32, known_precision
from samesight.sides.conversion import Conversion, Writer


def convert(
    model: Any,
    images: Images | None = None,
    *,
    out: StrPath,
    precision: str = "fp32",
    device: str | None = None,
    batch_size: int = 1,
    weights: StrPath | None = None,
    config: StrPath | None = None,
    **settings: Any,
) -> list[str]:
    """Write the model to `out`, in the format that its suffix names, and return notes on the result.

    images: what int8 is calibrated on.
    device, batch_size: the GPU that an engine or an int8 ONNX file is for, and an engine's largest batch.
    The other arguments are those of `run`.
    """
    out, writers, precision = (
        Path(out),
        registry.entries("writers"),
        known_precision(precision, "--precision"),
    )
    if out.suffix.lower() not in writers:
        raise SamesightError(f"--out is {out}. End its name in {' or '.join(writers)}.")
    check_writable(out)
    paths = list(find_images(images).values()) if images else []
    with planning({"--out": out}):
        loaded = load_model(model, weights, config, settings)
    writer: Writer = registry.load("writers", out.suffix.lower())
    plan = _plan_for(loaded, writer, out, precision)
    if plan:
        precision = plan.precision
    elif precision == "int8" and not (
        paths or loaded.settings.calibration or loaded.graph.precision == "int8"
    ):
        raise SamesightError("int8 is calibrated on images like those that the model will see. Name some.")
    written = writer.write(Conversion(loaded, precision, paths, device, batch_size, plan))
    write_files({out: written.content})
    kept_apart = (
        ["The mean file is not part of it. Give --mean-file when you run it."]
        if loaded.settings.mean_file
        else []
    )
    return [*loaded.notes, *kept_apart, *written.notes]


def _plan_for(model: Model, writer: Writer, out: Path, precision: str) -> Plan | None:
    if not model.settings.plan:
        return None
    plan = read_plan(model.settings.plan)
    if not writer.follows_plans:
        raise SamesightError(f"--out is {out}, which cannot follow a plan. End its name in .onnx or .engine.")
    if precision not in ("fp32", plan.precision):
        raise SamesightError(f"{plan.name} is a plan for {plan.precision}. Leave out --precision.")
    check_in_fp32(model)
    return plan
