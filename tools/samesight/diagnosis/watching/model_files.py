"""The models' files that a program names, run with our code around them."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from samesight.base.errors import SamesightError, explained
from samesight.base.files import digest
from samesight.core.results import Result, Results
from samesight.decoders.choice import TENSORS
from samesight.models.formats import open_source
from samesight.models.types import Model
from samesight.runners.choice import named_target
from samesight.sides.pipeline import Pipeline, Seen
from samesight.sides.programs.base import Program
from samesight.tasks.embeddings.result import Embedding
from samesight.tasks.tensors.result import Tensors

# These hold no code, and run on any CPU.
_RUNNABLE = (".onnx", ".tflite", ".xml", ".param", ".mnn")
_OTHER = (".engine", ".plan", ".trt", ".pte", ".uff", ".prototxt", ".rcnn", ".pt", ".pth", ".safetensors")
_MOST_TRIED = 8


def decoder_for(results: Results) -> str | None:
    """Outputs that were saved as they are must meet a model's as they are, and a vector need not look like one."""
    return {Tensors.kind: TENSORS, Embedding.kind: "embedding"}.get(results.kind)


def model_files(program: Program) -> dict[str, Path]:
    """By their digests: those that it was seen to load, or else those that it names."""
    paths = sorted(filter(Path.is_file, program.loaded or program.files()))
    return {digest(path): path for path in paths if path.suffix.lower() in _RUNNABLE + _OTHER}


def is_in_float(program: Program, by_default: bool = False) -> bool:
    """Whether its models' files say so. by_default: whether it counts as that where none can say."""
    paths = [*filter(is_runnable, model_files(program).values())]
    with suppress(SamesightError):
        precisions = [open_source(path, None)[1].graph.precision for path in paths]
        return "int8" not in precisions if paths else by_default
    return False


def loaded_file(program: Program, image: Path) -> Path | None:
    """The one that it names. Of several, as when an argument overrides a default, the one that it cannot do without."""
    files = list(model_files(program).values())
    if 1 < len(files) <= _MOST_TRIED and not program.loaded:
        files = [file for file in files if needs(program, file, image)]
    return files[0] if len(files) == 1 else None


def needs(program: Program, file: Path, image: Path) -> bool:
    """Whether it fails when that file is empty, which also shows that it can be given another."""
    with suppress(SamesightError), program.substituted(file, b""):
        with suppress(SamesightError):
            answer_of(program, image)
            return False
        return True
    return False


def answer_of(program: Program, image: Path) -> Result:
    [(_, seen)] = program.see([image])
    if not isinstance(seen, Seen):
        raise SamesightError(f"{program.name} failed on {image}.")
    return seen.result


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
