"""TorchScript files and torch.export's archives. They can hold code, so they are named behind a prefix."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np

from samesight.base.arrays import Array, as_array
from samesight.base.errors import explained, require
from samesight.base.files import StrPath
from samesight.base.quiet import quiet
from samesight.core.noise import coarsest
from samesight.models.graph_inputs import Input
from samesight.models.signature import model_file, source_of
from samesight.models.types import FileGraph, Source, TorchGraph

_OF_ULTRALYTICS = "config.txt"
_HALVES = {"torch.float16": "fp16", "torch.bfloat16": "bf16"}


@dataclass(frozen=True)
class SavedModule(TorchGraph):
    precision: str = "fp32"
    like: FileGraph = field(kw_only=True)
    """It has the inputs."""

    @property
    def batch(self) -> int | None:
        return self.like.batch

    def fastest_first(self, device: str) -> Sequence[str]:
        return ()

    def feed(self, images: Array) -> list[Array]:
        return self.like.feed(images)


def load_torchscript(name: str, weights: StrPath | None) -> Source:
    path, torch = model_file(name, weights), require("torch", "torch")
    extra = {_OF_ULTRALYTICS: b""}
    with explained(f"cannot read {name} as TorchScript", "Save it with torch.jit.save."), quiet():
        _import_operators()
        module = torch.jit.load(path, map_location="cpu", _extra_files=extra).eval()
        metadata = json.loads(extra[_OF_ULTRALYTICS]) if extra[_OF_ULTRALYTICS][:1] == b"{" else {}
        code = str(module.inlined_graph)
        # A frozen module has its weights among its constants.
        tensors = [*module.state_dict().values(), *module.code_with_constants[1].const_mapping.values()]
    types = [
        each.dtype
        for each in tensors
        if torch.is_tensor(each) and each.is_floating_point() and each.dim() > 1
    ]
    image = Input("image", np.dtype(np.float32), (None,) * 4)
    return _source(path, module, [image], metadata, code, types, needs_torchscript=True)


def load_exported(name: str, weights: StrPath | None) -> Source:
    path, torch = model_file(name, weights), require("torch", "torch")
    with explained(f"cannot read {name} as an exported program", "Save it with torch.export.save."), quiet():
        _import_operators()
        with path.open("rb") as file:
            program = torch.export.load(file)
        examples = {node.name: node.meta["val"] for node in program.graph.find_nodes(op="placeholder")}
        inputs = [
            Input(
                own,
                as_array(torch.empty(0, dtype=examples[own].dtype)).dtype,
                tuple(length if isinstance(length, int) else None for length in examples[own].shape),
            )
            for own in program.graph_signature.user_inputs
        ]
        types = [examples[inputs[0].name].dtype, *(each.dtype for each in program.state_dict.values())]
        return _source(path, program.module(), inputs, {}, str(program.graph), types, needs_torchscript=False)


def _import_operators() -> None:
    """A file that holds torchvision's operators loads only once they are registered, as does a quantised one."""
    require("torch.ao.quantization.fx._decomposed", "torch")
    if find_spec("torchvision"):
        require("torchvision", "huggingface")


def _source(
    path: Path,
    module: Any,
    inputs: list[Input],
    metadata: Mapping[str, Any],
    code: str,
    types: Sequence[Any],
    needs_torchscript: bool,
) -> Source:
    """types: those of its tensors, starting with the one that its input must have."""
    from samesight.models.flat_outputs import FlatOutputs

    halves = [_HALVES.get(str(each), "fp32") for each in types]
    precision = coarsest("fp32", *halves)
    precision = "int8" if re.search(r"quantized(::|_decomposed)|quantize_per", code) else precision
    like = FileGraph(path, tuple(inputs))
    flat = FlatOutputs(module)
    if halves and halves[0] != "fp32":
        flat.register_forward_pre_hook(lambda _, given: given[0].to(types[0]))
    # An exported program refuses `eval`.
    flat.training = False
    graph = SavedModule(flat, needs_torchscript=needs_torchscript, precision=precision, like=like)
    return replace(source_of(str(path), like, metadata, []), graph=graph)
