"""`samesight convert`: write a model in the format that a device wants."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from samesight.base import registry
from samesight.base.errors import SamesightError
from samesight.base.files import StrPath, check_writable, write_files
from samesight.core.arrays import Array
from samesight.core.plan import Plan, read_plan
from samesight.inputs.images import Images, find_images, open_image
from samesight.inputs.preprocess import preprocess
from samesight.models.loading import load_model
from samesight.models.types import Model
from samesight.runners.choice import check_in_fp32, known_precision
from samesight.sides.pipeline import for_calibration

_log = logging.getLogger("samesight")


@dataclass(frozen=True)
class Conversion:
    """What a writer is asked for."""

    model: Model
    precision: str
    images: Sequence[Path]
    device: str | None
    batch_size: int
    plan: Plan | None = None

    def inputs_for(self, path: Path) -> list[Array]:
        image, _ = preprocess(open_image(path), self.model.settings, self.model.integer_pixels)
        return self.model.graph.feed(image)

    def calibration_inputs(self) -> Iterator[list[Array]]:
        paths = for_calibration(self.model, self.images)
        _log.info("Calibrating int8 on %d images", len(paths))
        return map(self.inputs_for, paths)


class Written(NamedTuple):
    content: bytes
    notes: Sequence[str] = ()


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
    device, batch_size: the GPU that an engine is for, and the largest batch that it takes.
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
    loaded = load_model(model, weights, config, settings)
    plan = _plan_for(loaded, out, precision)
    if plan:
        precision = plan.precision
    elif precision == "int8" and not (
        paths or loaded.settings.calibration or loaded.graph.precision == "int8"
    ):
        raise SamesightError("int8 is calibrated on images like those that the model will see. Name some.")
    written: Written = registry.load("writers", out.suffix.lower())(
        Conversion(loaded, precision, paths, device, batch_size, plan)
    )
    write_files({out: written.content})
    kept_apart = (
        ["The mean file is not part of it. Give --mean-file when you run it."]
        if loaded.settings.mean_file
        else []
    )
    return [*loaded.notes, *kept_apart, *written.notes]


def _plan_for(model: Model, out: Path, precision: str) -> Plan | None:
    if not model.settings.plan:
        return None
    plan = read_plan(model.settings.plan)
    if out.suffix.lower() not in (".onnx", ".engine", ".plan"):
        raise SamesightError(f"--out is {out}, which cannot follow a plan. End its name in .onnx or .engine.")
    if precision not in ("fp32", plan.precision):
        raise SamesightError(f"{plan.name} is a plan for {plan.precision}. Leave out --precision.")
    check_in_fp32(model)
    return plan
