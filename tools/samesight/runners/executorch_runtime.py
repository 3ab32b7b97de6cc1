"""ExecuTorch: its .pte files, its runner, and lowering a torch module to XNNPACK."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from samesight.base.arrays import Array
from samesight.base.errors import explained, require, require_installed
from samesight.base.files import StrPath
from samesight.base.quiet import quiet
from samesight.core.noise import coarsest
from samesight.models.graph_inputs import Input
from samesight.models.signature import metadata_beside, model_file, source_of
from samesight.models.types import FileGraph, Graph, Source, TorchGraph
from samesight.runners.base import Target
from samesight.runners.isolated import Isolated, Session

if TYPE_CHECKING:
    from samesight.models.flatbuffer import FlatTable

# Numbers of fields and values are those of program.fbs, and of the XNNPACK backend's schema.fbs.
_TENSOR = 5
_TYPES = {0: "u1", 1: "i1", 3: "i4", 4: "i8", 5: "f2", 6: "f4", 7: "f8"}
_PRECISIONS = {5: "fp16", 15: "bf16"}
_XNNPACK_PRECISIONS = {2: "fp16", 14: "bf16"}
_CHANNELS_LAST = [0, 2, 3, 1]


@dataclass(frozen=True)
class PteGraph(FileGraph):
    method: str = "forward"
    channels_last: bool = False
    """The order of its input in memory."""
    own_runner = "executorch"


def load(name: str, weights: StrPath | None) -> Source:
    path = model_file(name, weights)
    require("flatbuffers", "executorch")
    from samesight.models.flatbuffer import FlatTable

    with explained(f"cannot read {name} as ExecuTorch's", "Export the model again."):
        content = path.read_bytes()
        if content[4:6] != b"ET":
            raise ValueError("it does not start as a program does")
        program = FlatTable(content)
        plans = {plan.text(0): plan for plan in program.tables(1)}
        method = next(iter(plans)) if len(plans) == 1 else "forward"
        plan = plans[method]
        tensors = {
            i: x
            for i, own in enumerate(plan.tables(2))
            if own.number(0, "u1") == _TENSOR and (x := own.table(1))
        }
        ends = [
            [tensors[index] for index in plan.numbers(field, "<i4") if index in tensors] for field in (3, 4)
        ]
        inputs = [
            Input("input", np.dtype(_TYPES[x.number(0, "i1")]), tuple(x.numbers(2, "<i4"))) for x in ends[0]
        ]
        shapes = [tuple(x.numbers(2, "<i4")) for x in ends[1]]
        found = [_PRECISIONS.get(x.number(0, "i1"), "fp32") for x in tensors.values()]
        found += ["int8" for operator in plan.tables(6) if "quantize" in operator.text(0)]
        precision = coarsest("fp32", *{*found, *_delegated_precisions(content, program, plan)})
        order, is_dynamic = ends[0][0].numbers(3, "u1"), ends[0][0].number(8, "i1")
    graph = PteGraph(path, tuple(inputs), precision, method, order == _CHANNELS_LAST)
    source = replace(
        source_of(name, graph, metadata_beside(path), shapes), files=list(filter(None, [_data(path)]))
    )
    if not is_dynamic or not source.fixed_size:
        return source
    # A dynamic input has its largest size in the file.
    return replace(source, fixed_size=None, guesses={**source.guesses, "size": str(source.fixed_size)})


def _data(path: Path) -> Path | None:
    """Weights that were kept apart from the program."""
    return path.with_suffix(".ptd") if path.with_suffix(".ptd").exists() else None


def _delegated_precisions(content: bytes, program: "FlatTable", plan: "FlatTable") -> Iterator[str]:
    from samesight.models.flatbuffer import FlatTable

    segments, inline = list(program.tables(4)), list(program.tables(3))
    for delegate in plan.tables(7):
        if delegate.text(0) != "XnnpackBackend" or not (place := delegate.table(1)):
            continue
        index = place.number(1, "<u4")
        if place.number(0, "i1"):
            start = int.from_bytes(content[24:32], "little") + segments[index].number(0, "<u8")
        else:
            start = inline[index].vector(0)[0]
        if content[start + 4 : start + 8] == b"XH00":
            start += int.from_bytes(content[start + 10 : start + 14], "little")
        for value in FlatTable(content, start).tables(2):
            is_plain, tensor = value.number(0, "u1") == 1, value.table(1)
            yield _XNNPACK_PRECISIONS.get(tensor.number(0, "<i2"), "fp32") if is_plain and tensor else "int8"


class ExecuTorch(Isolated):
    graphs = (PteGraph, TorchGraph)
    limits = "it takes .pte files and modules that torch.export can trace, and has no converter from ONNX"
    has_batches = True

    @classmethod
    def check(cls, device: str, precision: str) -> bool:
        require_installed("executorch", "executorch")
        return True

    @classmethod
    def takes(cls, graph: Graph) -> bool:
        return isinstance(graph, PteGraph) or (isinstance(graph, TorchGraph) and not graph.needs_torchscript)

    @classmethod
    def runs_as_stored(cls, graph: Graph) -> bool:
        return isinstance(graph, PteGraph)

    @staticmethod
    def open(graph: FileGraph, target: Target) -> Session:
        import torch
        from executorch.extension.pybindings import portable_lib
        from executorch.runtime import Runtime

        # Importing it registers the operators that quantised programs keep outside XNNPACK.
        import executorch.kernels.quantized  # noqa: F401  # isort: skip

        assert isinstance(graph, PteGraph)
        if portable_lib._threadpool_get_thread_count() != target.threads:
            portable_lib._unsafe_reset_threadpool(target.threads)
        program = Runtime.get().load_program(graph.path, data_path=_data(graph.path))
        held = program, program.load_method(graph.method)
        order = torch.channels_last if graph.channels_last else torch.contiguous_format

        def run(inputs: Sequence[Array]) -> dict[str, Array]:
            outputs = held[1].execute([torch.from_numpy(inputs[0]).contiguous(memory_format=order)])
            tensors = [
                x.float() if x.dtype == torch.bfloat16 else x for x in outputs if isinstance(x, torch.Tensor)
            ]
            return {f"output{index}": tensor.numpy() for index, tensor in enumerate(tensors)}

        return run

    def converted(self, inputs: Sequence[Array]) -> tuple[FileGraph, Sequence[str]]:
        path: Path = self._builds.get(inputs[0])
        self.built = self._builds.built
        return PteGraph(path, ()), json.loads(path.with_suffix(".names").read_bytes())

    @cached_property
    def _builds(self) -> Any:
        import torch

        from samesight.runners.builds import Builds, Trace, trace_of
        from samesight.runners.exporting import export

        graph = self.graph
        assert isinstance(graph, TorchGraph)

        def trace(image: Array) -> Trace:
            with quiet():
                return trace_of(export(graph.module, torch.tensor(image), ()), _lower)

        return Builds(graph, ("executorch", version("executorch")), ".pte", trace, Path)


def _lower(program: Any, path: Path) -> None:
    with quiet():
        from executorch.backends.xnnpack.partition.xnnpack_partitioner import XnnpackPartitioner
        from executorch.exir import to_edge_transform_and_lower

        path.write_bytes(
            to_edge_transform_and_lower(program, partitioner=[XnnpackPartitioner()]).to_executorch().buffer
        )
    path.with_suffix(".names").write_text(json.dumps(list(program.call_spec.out_spec.context)))
