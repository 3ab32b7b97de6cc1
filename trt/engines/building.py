"""From a prepared ONNX model to a serialised engine."""

import json
import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import onnx

from samesight import SamesightError
from samesight.plugin import cache
from samesight.plugin.system import brief
from trt.engines.blobs import read_blob, write_blob
from trt.engines.library import Library
from trt.engines.progress import monitor
from trt.nodes import Range
from trt.runtime import cuda

_log = logging.getLogger("samesight")
_MOST_NAMED = 12


class Options(NamedTuple):
    ranges: Mapping[str, Range]
    tf32: bool = False
    plugins: tuple[Path, ...] = ()
    name: Mapping[str, Any] | None = None
    """Kept in the engine as JSON, in place of its network's name."""


def build_engine(library: Library, model: onnx.ModelProto, options: Options, gpu: int | None) -> bytes:
    """With no GPU, TensorRT-RTX builds for all that it supports from Ampere on."""
    if gpu is None:
        return _build(library, model, options, gpu)
    library.check_gpu(gpu)
    with cuda.using(gpu):
        return _build(library, model, options, gpu)


def _build(library: Library, model: onnx.ModelProto, options: Options, gpu: int | None) -> bytes:
    trt = library.module
    library.load_plugins(options.plugins)
    builder = trt.Builder(library.logger)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    # It owns the weights until the build is over.
    parser = trt.OnnxParser(network, library.logger)
    parser.set_flag(trt.OnnxParserFlag.NATIVE_INSTANCENORM)
    if not parser.parse(model.SerializeToString()):
        raise _refusal(library, parser, model)
    if options.name:
        network.name = json.dumps(options.name, separators=(",", ":"))
    config = builder.create_builder_config()
    (config.set_flag if options.tf32 else config.clear_flag)(trt.BuilderFlag.TF32)
    _add_profile(builder, network, config, options.ranges)
    if library.is_rtx and gpu is not None:
        config.num_compute_capabilities = 1
        config.set_compute_capability(trt.ComputeCapability.CURRENT, 0)
    # TensorRT-RTX times no kernels. It compiles them as the engine loads.
    timings = (
        None
        if library.is_rtx or gpu is None
        else cache.folder_for("timings", library.name, cuda.describe(gpu)) / "timings"
    )
    measured = timings and _timing_cache(config, timings)
    _log.info("Building an engine with %s. It can take minutes", library.name)
    with monitor(trt) as progress:
        config.progress_monitor = progress
        engine = builder.build_serialized_network(network, config)
    if engine is None:
        raise library.failure(
            "cannot build an engine", "Try a narrower range of shapes, or another precision."
        )
    if timings and measured:
        with cache.locked(timings.parent):
            # Another process may have added its own meanwhile.
            if others := config.create_timing_cache(read_blob(timings)):
                measured.combine(others, False)
            write_blob(timings, bytes(measured.serialize()))
    return bytes(engine)


def _add_profile(builder: Any, network: Any, config: Any, ranges: Mapping[str, Range]) -> None:
    inputs = [network.get_input(index) for index in range(network.num_inputs)]
    if shaping := [tensor.name for tensor in inputs if tensor.is_shape_tensor]:
        raise SamesightError(
            f"the values of its input {shaping[0]} decide shapes. Export it with them as constants."
        )
    if free := [tensor.name for tensor in inputs if -1 in tuple(tensor.shape)]:
        profile = builder.create_optimization_profile()
        for name in free:
            profile.set_shape(name, *ranges[name])
        config.add_optimization_profile(profile)


def _timing_cache(config: Any, path: Path) -> Any:
    for blob in (read_blob(path), b""):
        timings = config.create_timing_cache(blob)
        if timings is not None and config.set_timing_cache(timings, False):
            return timings
    return None


def _refusal(library: Library, parser: Any, model: onnx.ModelProto) -> SamesightError:
    unknown = [node for node in model.graph.node if not parser.supports_operator(node.op_type)]
    layers = [f"{node.name or node.output[0]} ({node.op_type})" for node in unknown]
    errors = [parser.get_error(index) for index in range(parser.num_errors)]
    layers = layers or [
        f"{error.node_name()} ({error.node_operator()}: {brief(RuntimeError(error.desc()))})"
        for error in errors
    ]
    more = f", and {len(layers) - _MOST_NAMED} more" if len(layers) > _MOST_NAMED else ""
    library.forget_errors()
    return SamesightError(
        f"{library.name} cannot take the layers {', '.join(layers[:_MOST_NAMED])}{more}. "
        "Name their plugin libraries, or outputs that come before them."
    )
