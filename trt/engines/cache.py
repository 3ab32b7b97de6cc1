"""Engines on disk, by model, options, TensorRT version and GPU."""

import hashlib
import logging
from pathlib import Path

import onnx

from samesight.plugin import cache, explained
from samesight.plugin.onnx import Recipe
from trt.engines.building import Options, build_engine
from trt.engines.gpu_session import GpuSession, UnloadableEngine
from trt.engines.library import library
from trt.graphs.preparing import for_tensorrt
from trt.runtime import cuda

_log = logging.getLogger("samesight")
# Raise it whenever trt/graphs would rewrite the same model differently.
_REWRITES = 3


def cached_session(
    model: onnx.ModelProto, recipe: Recipe, options: Options, gpu: int, cuda_graphs: bool = True
) -> tuple[GpuSession, bool]:
    """The running engine, and whether it had to be built."""
    machine = cuda.describe(gpu)
    tensorrt = library()
    with explained("cannot read a plugin library", "Check its path."):
        contents = [model.SerializeToString(), *map(Path.read_bytes, options.plugins)]
    digests = [hashlib.sha256(content).hexdigest() for content in contents]
    facts = (_REWRITES, digests, recipe.digest(), dict(options.ranges), options.tf32, tensorrt.name, machine)
    path = cache.folder_for(*facts) / "model.engine"

    def build(draft: Path) -> None:
        draft.write_bytes(
            build_engine(tensorrt, for_tensorrt(model, recipe, not tensorrt.is_rtx), options, gpu)
        )

    def session() -> GpuSession:
        with cache.locked(path.parent):
            engine = path.read_bytes()
        return GpuSession(tensorrt, engine, gpu, options.plugins, cuda_graphs)

    built = cache.ensure(path, build)
    try:
        return session(), built
    except UnloadableEngine:
        if built:
            raise
    _log.info("%s is stale, and is built again", path)
    with cache.locked(path.parent):
        path.with_suffix(".sha256").unlink(missing_ok=True)
    cache.ensure(path, build)
    return session(), True
