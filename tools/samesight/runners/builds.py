"""Exporting a torch module and building from it: once for all image sizes where the module allows."""

import hashlib
import logging
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, TypeVar

import torch

from samesight.models.types import TorchGraph
from samesight.results.types import Array
from samesight.runners import cache
from samesight.runners.rewrites import drop_open_attention_masks

_log = logging.getLogger("samesight")
Loaded = TypeVar("Loaded")
Ranges = tuple[tuple[int, int], ...]


def export(module: Any, image: torch.Tensor, any_size: bool) -> torch.export.ExportedProgram:
    free = {
        axis: torch.export.Dim.AUTO for axis in range(1, image.dim()) if any_size and image.shape[axis] > 3
    }
    with torch.no_grad():
        # As assertions, a size that breaks an assumption of the trace is an error. As guards, it would be ignored.
        program = torch.export.export(
            module,
            (image,),
            dynamic_shapes=(free,),
            strict=False,
            prefer_deferred_runtime_asserts_over_guards=True,
        )
    drop_open_attention_masks(program.graph)
    program.graph_module.recompile()
    return program


class Builds(Generic[Loaded]):
    """One runner's builds of one module. A build's file name says which input shapes it takes."""

    def __init__(
        self,
        graph: TorchGraph,
        facts: tuple[object, ...],
        suffix: str,
        trace: Callable[[Array], Any],
        write: Callable[[Any, Array, Path], None],
        read: Callable[[Path], Loaded],
    ) -> None:
        """`trace` gives an exported program, `write` builds a file from it, and `read` loads that file."""
        self._graph, self._suffix = graph, suffix
        self._facts = (torch.__version__, _digest(graph.module.state_dict()), *facts)
        self._trace, self._write, self._read = trace, write, read
        self._loaded: dict[Ranges, Loaded] = {}
        self.built = False
        self.path: Path | None = None

    def get(self, image: Array) -> Loaded:
        for ranges, loaded in list(self._loaded.items()):
            if _holds(ranges, image.shape):
                return loaded
        program = None if self._graph.identity else self._trace(image)
        code = (
            self._graph.identity
            if program is None
            else (program.graph_module.code, _digest(program.constants))
        )
        folder = cache.folder_for(code, self._facts)
        with cache.locked(folder):
            ranges, loaded = self._cached(folder, image) or self._build(
                folder, image, program or self._trace(image)
            )
        self._loaded[ranges] = loaded
        return loaded

    def _cached(self, folder: Path, image: Array) -> tuple[Ranges, Loaded] | None:
        for path in sorted(folder.glob("*" + self._suffix)):
            try:
                ranges = tuple(
                    (int(low), int(high)) for low, high in (axis.split("-") for axis in path.stem.split("_"))
                )
                if _holds(ranges, image.shape):
                    self.path = path
                    return ranges, self._read(path)
            except Exception:  # Each library has its own error for a damaged file.
                _log.info("%s is damaged, and is built again", path)
                path.unlink()
        return None

    def _build(self, folder: Path, image: Array, program: Any) -> tuple[Ranges, Loaded]:
        _log.info("Building for this machine. It can take minutes, and is kept in %s", folder.parent)
        ranges = _ranges(program, image)
        path = folder / ("_".join(f"{low}-{high}" for low, high in ranges) + self._suffix)
        with cache.drafted(path) as draft:
            self._write(program, image, draft)
        self.built, self.path = True, path
        return ranges, self._read(path)


def _holds(ranges: Ranges, shape: tuple[int, ...]) -> bool:
    return len(ranges) == len(shape) and all(
        low <= size <= high for (low, high), size in zip(ranges, shape, strict=True)
    )


def _ranges(program: Any, image: Array) -> Ranges:
    """The least and greatest length of each axis. An axis that the module fixed, or tied to another, has one."""
    [name] = program.graph_signature.user_inputs
    [node] = [node for node in program.graph.nodes if node.name == name]
    symbols = [getattr(getattr(size, "node", None), "expr", None) for size in node.meta["val"].shape]
    bounds = [
        program.range_constraints.get(symbol) if symbols.count(symbol) == 1 else None for symbol in symbols
    ]
    return tuple(
        (int(bound.lower), int(min(bound.upper, sys.maxsize))) if bound else (size, size)
        for bound, size in zip(bounds, image.shape, strict=True)
    )


def _digest(tensors: dict[str, Any]) -> str:
    digest = hashlib.sha256()
    for name, tensor in tensors.items():
        if isinstance(tensor, torch.Tensor):
            digest.update(f"{name} {tensor.dtype} {tensor.shape}".encode())
            digest.update(tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()
