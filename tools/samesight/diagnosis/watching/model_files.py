"""The models' files that a program names, run with our code around them."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from samesight.base.errors import explained
from samesight.base.files import digest
from samesight.models.types import Model
from samesight.runners.choice import named_target
from samesight.sides.pipeline import Pipeline
from samesight.sides.programs.base import Program

# These hold no code, and run on any CPU.
_RUNNABLE = (".onnx", ".tflite", ".xml", ".param", ".mnn")
_OTHER = (".engine", ".plan", ".trt", ".pte", ".uff", ".prototxt", ".rcnn", ".pt", ".pth", ".safetensors")


def model_files(program: Program) -> dict[str, Path]:
    """By their digests."""
    return {
        digest(path): path for path in sorted(program.files()) if path.suffix.lower() in _RUNNABLE + _OTHER
    }


def is_runnable(path: Path) -> bool:
    return path.suffix.lower() in _RUNNABLE


@contextmanager
def running(model: Model, threads: int | None) -> Iterator[Pipeline]:
    """On its own runtime, as it is stored."""
    with (
        explained(f"cannot run {model.name}"),
        Pipeline(model, named_target(model.graph.own_runner, "cpu", threads, model.graph)) as pipeline,
    ):
        yield pipeline
