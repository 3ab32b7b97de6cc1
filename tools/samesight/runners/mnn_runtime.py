"""MNN: its .mnn files, its runner, and conversion from ONNX."""

import json
import os
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from samesight.base.arrays import Array
from samesight.base.child import Child
from samesight.base.errors import explained, require, require_installed
from samesight.base.files import StrPath
from samesight.base.limits import MAX_MESSAGE_BYTES, check_size
from samesight.models.graph_inputs import Input
from samesight.models.signature import model_file, source_of
from samesight.models.types import FileGraph, OnnxGraph, Source, TorchGraph
from samesight.runners.base import Target
from samesight.runners.isolated import Isolated, Session, computes_in_fp16

# From MNN.fbs and CaffeOp.fbs: the field of quantised weights by type of an operator's parameter, which is
# Convolution2D or InnerProduct, and the operators from ConvInt8 to EltwiseInt8.
_QUANTISED_WEIGHTS = {9: 3, 20: 7}
_WEIGHTS_IN_FP16 = 3
_INT8_OPERATORS = range(513, 519)


class MnnGraph(FileGraph):
    own_runner = "mnn"


def load(name: str, weights: StrPath | None) -> Source:
    path = model_file(name, weights)
    check_size(path, MAX_MESSAGE_BYTES)
    require_installed("MNN", "mnn")
    require("flatbuffers", "mnn")
    with explained(f"cannot read {name} as MNN's", "Convert the model again."), Child("MNN") as child:
        precision = _stored_precision(path)
        inputs, note = child.call(_described, path)
    metadata = {}
    # Ultralytics keeps its metadata in the note, where others have a name.
    with suppress(ValueError, TypeError, RecursionError):
        metadata = dict(json.loads(note))
    source = source_of(name, MnnGraph(path, inputs, precision), metadata, [])
    return replace(source, files=list(filter(Path.exists, [Path(f"{path}.weight")])))


def _stored_precision(path: Path) -> str:
    from samesight.models.flatbuffer import FlatTable

    net, precision = FlatTable(path.read_bytes()), "fp32"
    if any(described.table(4) for described in net.tables(1)):
        return "int8"
    for operator in net.tables(3):
        field, parameter = _QUANTISED_WEIGHTS.get(operator.number(1, "u1")), operator.table(2)
        weights = parameter.table(field) if field and parameter else None
        if operator.number(5, "<i4") in _INT8_OPERATORS or (
            weights and weights.number(2, "<i4") != _WEIGHTS_IN_FP16
        ):
            return "int8"
        precision = "fp16" if weights else precision
    return precision


def _module(path: Path, threads: int, half: bool) -> tuple[Any, Any]:
    """With the manager, which must outlive it."""
    import MNN

    # Its default is fp16 wherever the processor has it.
    config = {"backend": "CPU", "precision": "low" if half else "high", "numThread": threads}
    manager = MNN.nn.create_runtime_manager((config,))
    return MNN.nn.load_module_from_file(str(path), [], [], runtime_manager=manager, rearrange=True), manager


def _numpy_types() -> dict[Any, type]:
    from MNN import expr

    return {expr.float: np.float32, expr.uint8: np.uint8, expr.int: np.int32}


def _described(path: Path) -> tuple[tuple[Input, ...], str]:
    info = _module(path, 1, False)[0].get_info()
    types = _numpy_types()
    inputs = [
        Input(
            name,
            np.dtype(types[own.dtype]),
            tuple(max(length, 0) or None for length in own.shape or [1, 0, 0, 0]),
        )
        for name, own in zip(info["inputNames"], info["inputs"], strict=True)
    ]
    return tuple(inputs), info["bizCode"]


class Mnn(Isolated):
    graphs = (MnnGraph, TorchGraph, OnnxGraph)
    limits = "it takes .mnn files, and what can become ONNX"
    precisions = ("fp32", "fp16")
    has_batches = True

    @classmethod
    def check(cls, device: str, precision: str) -> bool:
        require_installed("MNN", "mnn")
        return precision != "fp16" or computes_in_fp16()

    @staticmethod
    def open(graph: FileGraph, target: Target) -> Session:
        from MNN import expr

        held = module, _ = _module(graph.path, target.threads, target.precision == "fp16")
        info = module.get_info()
        types = _numpy_types()

        # What `read` gives lives as long as its variable.
        owners: list[Any] = []

        def variable(values: Array, own: Any) -> Any:
            order = expr.NHWC if own.data_format == expr.NHWC else expr.NCHW
            values = np.ascontiguousarray(values, types[own.dtype])
            return expr.convert(
                expr.const(values.ctypes.data, list(values.shape), order, own.dtype), own.data_format
            )

        def array(output: Any) -> Array:
            plain = expr.convert(output, expr.NCHW) if output.data_format == expr.NC4HW4 else output
            owners.append(plain)
            return np.asarray(plain.read()) if plain.size else np.zeros(plain.shape, types[plain.dtype])

        def run(inputs: Sequence[Array]) -> dict[str, Array]:
            owners.clear()
            outputs = held[0].onForward(list(map(variable, inputs, info["inputs"])))
            if not outputs:
                raise ValueError("MNN gives no output")
            return dict(zip(info["outputNames"], map(array, outputs), strict=True))

        return run

    def converted(self, inputs: Sequence[Array]) -> tuple[FileGraph, Sequence[str]]:
        def convert(source: Path, draft: Path) -> None:
            with Child("MNN's converter") as child:
                child.call(_convert, source, draft.absolute(), self.target.precision == "fp16")

        return MnnGraph(self.from_onnx(inputs, ".mnn", version("mnn"), convert)[0], ()), ()


def _convert(source: Path, draft: Path, half: bool) -> None:
    # MNN.tools.mnnconvert wraps this call. Importing that runs pip, and its command reports to Alibaba's servers.
    import _tools

    # It leaves a scratch file in the working directory.
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        options = ["-f", "ONNX", "--modelFile", str(source), "--MNNModel", str(draft), "--keepInputFormat=1"]
        _tools.mnnconvert(["", *options, *(["--fp16"] if half else [])])
    if not draft.exists():
        raise ValueError("MNN cannot convert it")
