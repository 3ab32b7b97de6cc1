"""What a writer of `samesight convert` is asked for, and the writer of ONNX."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Protocol

from PIL import Image

from samesight.base import hardware
from samesight.base.arrays import Array
from samesight.base.errors import SamesightError, explained, require
from samesight.core.plan import Int8Kernels, Plan
from samesight.inputs.images import open_image
from samesight.inputs.preprocess import preprocess
from samesight.models import embedded
from samesight.models.signature import OWN_SETTINGS
from samesight.models.types import Model
from samesight.runners.onnx_files import AS_ONNX, OnnxFiles
from samesight.sides.pipeline import for_calibration

if TYPE_CHECKING:
    import onnx

    from samesight.onnx_tools.precision import Recipe

_log = logging.getLogger("samesight")
# With no images to go by, those of a usual camera and of its widest crop, both ways up.
_USUAL_SIZES = ((640, 480), (480, 640), (1280, 512), (512, 1280))
_ON_WEIGHTS = {
    7: "Its weights have 7 bits, since this processor has no VNNI and 8 would saturate. For a GPU, give --device cuda.",
    8: "Its 8-bit weights saturate on an x86 processor without VNNI. Convert on the oldest one that you ship to.",
}


@dataclass(frozen=True)
class Conversion:
    """What a writer is asked for."""

    model: Model
    precision: str
    images: Sequence[Path]
    device: str | None
    batch_size: int
    plan: Plan | None = None
    activation_bits: int = 8
    """Of int8. Only a writer that has an outline is asked for 16."""

    def inputs_for(self, path: Path) -> list[Array]:
        image, _ = preprocess(
            open_image(path, self.model.settings.bit_depth), self.model.settings, self.model.integer_pixels
        )
        return self.model.graph.feed(image)

    def calibration_inputs(self) -> Iterator[list[Array]]:
        paths = for_calibration(self.model, self.images)
        _log.info("Calibrating int8 on %d images", len(paths))
        return map(self.inputs_for, paths)

    @cached_property
    def samples(self) -> list[list[Array]]:
        """Inputs of the sizes that the model will get. For one fixed size, any image does."""
        model = self.model
        if self.images and model.settings.free_axes:
            return list({inputs[0].shape: inputs for inputs in map(self.inputs_for, self.images)}.values())
        blanks = (Image.new("RGB", size) for size in _USUAL_SIZES)
        return [
            model.graph.feed(preprocess(blank, model.settings, model.integer_pixels)[0]) for blank in blanks
        ]

    def as_onnx(self) -> tuple["onnx.ModelProto", "Recipe"]:
        """The graph that the `onnxruntime` runner would open, and what gives it the wanted precision."""
        model = self.model
        if not isinstance(model.graph, AS_ONNX):
            raise SamesightError(
                f"{model.name} cannot become ONNX or an engine. Name the model that it was made from."
            )
        require("onnx_ir", "onnxruntime")
        from samesight.onnx_tools.files import read_onnx
        from samesight.onnx_tools.precision import Recipe

        files = OnnxFiles(model.graph, model.settings.free_axes)
        graph = read_onnx(files.one_path(model.name, self.samples))
        calibrates = self.precision == "int8" != model.graph.precision and not self.plan
        batches = list(map(files.named, self.calibration_inputs())) if calibrates else []
        return graph, Recipe(self.precision, batches, self.plan)

    def settings_text(self, with_labels: bool = True) -> str:
        """To be stored in the file under `OWN_SETTINGS`."""
        settings = self.model.settings if with_labels else replace(self.model.settings, labels={})
        return embedded.own_text(settings, self.model.scaling_known)


class Written(NamedTuple):
    content: bytes
    notes: Sequence[str] = ()
    left_in_float: str = ""
    """Of int8, the operators between integer ones that the quantiser could not lower."""


class Outline(Protocol):
    """A float model in a backend's format, as an ONNX graph that `repair` can quantise and need not run."""

    content: bytes
    """The float file."""
    graph: "onnx.ModelProto"
    """Operators that are no layers, rectifiers or moves of whole channels have a domain of their own."""
    kernels: Int8Kernels

    def tensors(
        self, names: Sequence[str], batches: Iterable[Mapping[str, Array]], threads: int
    ) -> Iterator[dict[str, Array]]:
        """For each batch, the values of these tensors of the graph."""

    def written(self, graph: "onnx.ModelProto") -> bytes:
        """The file of a copy of the graph that has Q/DQ nodes."""


class Writer(NamedTuple):
    write: Callable[[Conversion], Written]
    follows_plans: bool = False
    outline: Callable[[Conversion], Outline] | None = None
    """With it, `repair` writes this format too."""
    runner: str = ""
    """The one on which `repair` then judges its files."""


def write_onnx(job: Conversion) -> Written:
    graph, recipe = job.as_onnx()
    from samesight.onnx_tools.precision import in_precision

    for_gpu = (job.device or "").startswith("cuda")
    bits = 8 if for_gpu else hardware.int8_weight_bits()
    with explained(f"cannot convert {job.model.name}"):
        graph = in_precision(graph, recipe._replace(weight_bits=bits))
    stamp(graph, job)
    notes = [_ON_WEIGHTS[bits]] if recipe.calibration and not for_gpu else []
    return Written(graph.SerializeToString(), notes)


def stamp(graph: "onnx.ModelProto", job: Conversion) -> None:
    """Makes it fit to ship: with the model's settings, and with no trace of its source code."""
    from samesight.onnx_tools.files import strip_traces

    strip_traces(graph)
    kept = [entry for entry in graph.metadata_props if entry.key != OWN_SETTINGS]
    del graph.metadata_props[:]
    graph.metadata_props.extend(kept)
    graph.metadata_props.add(key=OWN_SETTINGS, value=job.settings_text())


ONNX_WRITER = Writer(write_onnx, follows_plans=True)
