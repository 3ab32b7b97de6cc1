"""The same graph on ONNX Runtime."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx

from samesight.base.errors import explained, require
from samesight.core.arrays import Array

_FATAL_ONLY = 4


def cpu_session(model: onnx.ModelProto, threads: int = 0) -> Any:
    onnxruntime = require("onnxruntime", "trt")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # Errors come as exceptions too, and would be printed twice.
    options.log_severity_level = _FATAL_ONLY
    # Without VNNI its quick int8 products saturate.
    options.add_session_config_entry("session.x64quantprecision", "1")
    with explained("ONNX Runtime cannot load it", "Check it with onnx.checker."):
        return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


class CpuSession:
    stream = None

    def __init__(self, model: onnx.ModelProto, threads: int) -> None:
        self._session = cpu_session(model, threads)
        self._names = [output.name for output in self._session.get_outputs()]
        self._outputs: dict[str, Array] = {}

    def run(self, inputs: Mapping[str, Any]) -> None:
        self._outputs = dict(zip(self._names, self._session.run(None, inputs), strict=True))

    def read(self, names: Sequence[str], on_device: bool) -> list[Any]:
        return [np.array(self._outputs[name]) for name in names]

    def close(self) -> None:
        self._session, self._outputs = None, {}
