"""Building from a torch module and keeping the build: one for all image sizes, where the module allows."""

import hashlib
import json
import logging
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

import torch

from samesight.base import cache
from samesight.base.arrays import Array
from samesight.models.types import TorchGraph
from samesight.runners.exporting import Shape, code_of, conditions_of, hold

_log = logging.getLogger("samesight")
Loaded = TypeVar("Loaded")
_CHUNK_BYTES = 2**20


class Trace(NamedTuple):
    """A module's graph for one input."""

    code: object
    """With the module's weights, it determines the build."""
    conditions: list[str]
    """What an input's shape must meet for the graph to be right."""
    write: Callable[[Path], None]
    """Builds a file from it."""


def trace_of(program: Any, write: Callable[[Any, Path], None]) -> Trace:
    """program: what torch.export made of the module."""
    code = (code_of(program), _digest(program.constants))
    return Trace(code, conditions_of(program), lambda path: write(program, path))


class Builds(Generic[Loaded]):
    """One runner's builds of one module. Beside each is a record of its conditions and its files' checksums."""

    def __init__(
        self,
        graph: TorchGraph,
        facts: tuple[object, ...],
        suffix: str,
        trace: Callable[[Array], Trace],
        read: Callable[[Path], Loaded],
    ) -> None:
        """facts: all else that determines a build. read: loads a file that a trace wrote."""
        self._graph, self._suffix = graph, suffix
        self._facts = (torch.__version__, _digest(graph.module.state_dict()), *facts)
        self._trace, self._read = trace, read
        self._loaded: list[tuple[list[str], Loaded]] = []
        self._by_shape: dict[Shape, Loaded] = {}
        self.built = False
        self.path: Path | None = None

    def get(self, image: Array) -> Loaded:
        if image.shape not in self._by_shape:
            fitting = [loaded for conditions, loaded in self._loaded if hold(conditions, image.shape)]
            self._by_shape[image.shape] = fitting[0] if fitting else self._load(image)
        return self._by_shape[image.shape]

    def _load(self, image: Array) -> Loaded:
        trace = None if self._graph.identity else self._trace(image)
        folder = cache.folder_for(trace.code if trace else self._graph.identity, self._facts)
        with cache.locked(folder):
            conditions, self.path = self._find(folder, image.shape) or self._build(
                folder, trace or self._trace(image)
            )
        loaded = self._read(self.path)
        self._loaded.append((conditions, loaded))
        return loaded

    def _find(self, folder: Path, shape: Shape) -> tuple[list[str], Path] | None:
        for path in sorted(folder.glob("*.json")):
            try:
                record = json.loads(path.read_bytes())
                conditions, checksums = record["conditions"], record["checksums"]
                named_rightly = path.stem == _name(conditions)
                if named_rightly and not hold(conditions, shape):
                    continue
                # A runtime would load damaged weights without a word, and damaged code would crash it.
                if named_rightly and all(_checksum(folder / name) == checksums[name] for name in checksums):
                    return conditions, path.with_suffix(self._suffix)
            except (FileNotFoundError, KeyError, TypeError, ValueError):
                pass
            _log.info("%s is damaged, and is built again", path.with_suffix(self._suffix))
            path.unlink()
        return None

    def _build(self, folder: Path, trace: Trace) -> tuple[list[str], Path]:
        _log.info("Building for this machine. It can take minutes, and is kept in %s", folder.parent)
        record = folder / f"{_name(trace.conditions)}.json"
        with cache.drafted(record) as draft:
            trace.write(draft.with_suffix(self._suffix))
            checksums = {path.name: _checksum(path) for path in draft.parent.iterdir()}
            draft.write_text(json.dumps({"conditions": trace.conditions, "checksums": checksums}))
        self.built = True
        return trace.conditions, record.with_suffix(self._suffix)


def _name(conditions: list[str]) -> str:
    return hashlib.sha256(repr(conditions).encode()).hexdigest()[:16]


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            checksum = zlib.crc32(chunk, checksum)
    return checksum


def _digest(tensors: Mapping[str, Any]) -> str:
    digest = hashlib.sha256()
    for name, tensor in tensors.items():
        if isinstance(tensor, torch.Tensor):
            digest.update(f"{name} {tensor.dtype} {tensor.shape}".encode())
            digest.update(tensor.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()
