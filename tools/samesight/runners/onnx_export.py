"""From a torch module to an ONNX file."""

import hashlib
import io
from pathlib import Path
from typing import Any

import torch

from samesight.models.types import TorchGraph
from samesight.results.types import Array
from samesight.runners.builds import Trace, trace_of
from samesight.runners.exporting import export, free_axes, shape_conditions
from samesight.runners.quiet import quiet

# An output's name starts with a letter, so none can be this.
INPUT = "_image"
_TORCHSCRIPT_OPSET = 17
_TRACED_SIDE = 256


def trace(graph: TorchGraph, image: Array, any_size: bool) -> Trace:
    with quiet():
        if graph.needs_torchscript:
            return _by_torchscript(graph.module, image, any_size)
        return trace_of(export(graph.module, torch.tensor(image), any_size), image, _write)


def _write(program: Any, path: Path) -> None:
    names = list(program.call_spec.out_spec.context)
    with quiet():
        converted = torch.onnx.export(
            program, input_names=[INPUT], output_names=names, dynamo=True, verbose=False
        )
    assert converted is not None
    converted.save(path)


def _by_torchscript(module: Any, image: Array, any_size: bool) -> Trace:
    free = free_axes(image.shape, any_size)
    # The file is its own key in the cache, so it must not depend on which image came first.
    blank = torch.zeros([_TRACED_SIDE if axis in free else length for axis, length in enumerate(image.shape)])
    file: Any = io.BytesIO()
    with torch.no_grad():
        torch.onnx.export(
            module,
            (blank,),
            file,
            input_names=[INPUT],
            output_names=list(module(blank)),
            dynamic_axes={INPUT: free},
            opset_version=_TORCHSCRIPT_OPSET,
            dynamo=False,
        )

    def write(path: Path) -> None:
        path.write_bytes(file.getbuffer())

    return Trace(hashlib.sha256(file.getbuffer()).hexdigest(), shape_conditions(image.shape, free), write)
