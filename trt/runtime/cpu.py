"""The same graph on ONNX Runtime."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np
import onnx

from samesight.plugin import Array
from samesight.plugin.onnx import cpu_session


class CpuSession:
    stream = None

    def __init__(self, model: onnx.ModelProto, threads: int) -> None:
        self._session = cpu_session(model, threads)
        self._names = [output.name for output in self._session.get_outputs()]
        self._outputs: dict[str, Array] = {}

    def current(self) -> AbstractContextManager[None]:
        return nullcontext()

    def run(self, inputs: Mapping[str, Any]) -> None:
        self._outputs = dict(zip(self._names, self._session.run(None, inputs), strict=True))

    def read(self, names: Sequence[str], on_device: bool) -> list[Any]:
        return [np.array(self._outputs[name]) for name in names]

    def close(self) -> None:
        self._session, self._outputs = None, {}
