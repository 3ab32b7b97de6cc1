"""Running any .tflite model."""

import os
import threading
import time
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from typing_extensions import Self

from edgetpu.basic.inputs import as_inputs
from edgetpu.errors import ArgumentError, EngineError
from edgetpu.runtimes.legacy import LegacySession
from edgetpu.runtimes.litert import LiteRtSession
from edgetpu.runtimes.session import Session, chosen_runtime
from samesight.plugin import Array, StrPath
from samesight.plugin.system import hardware

# As in C++. Models of this size gain nothing from more.
_MOST_DEFAULT_THREADS = 4
_MOST_THREADS = 1024
_SESSIONS: dict[str, type[Session]] = {"litert": LiteRtSession, "tflite-runtime": LegacySession}


class BasicEngine:
    """Runs a model on an Edge TPU if it was compiled for one, and else on the CPU.

    device_path: "usb:0", "pci:1", "usb", "pci" or a device's path. By default the least used Edge TPU.
    num_threads: for the CPU's part. By default one for each core, up to four.
    runtime: "litert" or "tflite-runtime". By default EDGETPU_RUNTIME, or else the one that is installed.

    Threads may share an engine, and then take turns. A run releases the GIL.
    """

    def __init__(
        self,
        model_path: StrPath,
        device_path: str | None = None,
        *,
        num_threads: int | None = None,
        runtime: str | None = None,
    ) -> None:
        self._path, self.runtime = os.fspath(model_path), chosen_runtime(runtime)
        self.num_threads = (
            min(hardware.default_threads(), _MOST_DEFAULT_THREADS) if num_threads is None else num_threads
        )
        if not 1 <= self.num_threads <= _MOST_THREADS:
            raise ArgumentError(f"num_threads is {num_threads}. Give 1 to {_MOST_THREADS}.")
        session = _SESSIONS[self.runtime](self._path, device_path or "", self.num_threads)
        self.inputs, self.outputs, self._device = session.inputs, session.outputs, session.device
        self._spans = list(pairwise(accumulate((tensor.size for tensor in self.outputs), initial=0)))
        self._session: Session | None = session
        self._lock = threading.Lock()
        self._last: tuple[float, Array] = (0.0, np.empty(0, np.float32))

    def run_inference(self, input: Any, size: int | None = None) -> tuple[float, Array]:
        """The milliseconds that it took, and all outputs, dequantised and joined in one new float32 array.

        input: an array, flat or in the input's shape, or its bytes. For several inputs, a list or a dict of them.
        Floats are quantised for a quantised input. For an int8 one, uint8 values are pixels, and lose 128.
        size: if it is given, the input's size is checked against it.
        """
        try:
            if size not in (None, self.inputs[0].size):
                raise ArgumentError(
                    f"size is {size}, and the input takes {self.inputs[0].size}. Leave it out."
                )
            inputs = as_inputs(input, self.inputs)
        except ArgumentError as error:
            raise ArgumentError(f"{self._path}: {error}") from None
        with self._lock:
            started = time.perf_counter()
            joined = self._open().run(inputs)
            self._last = ((time.perf_counter() - started) * 1000, joined)
            return self._last

    def run(self, input: Any) -> list[Array]:
        """The same outputs, each in its own shape."""
        joined = self.run_inference(input)[1]
        parts = zip(self._spans, self.outputs, strict=True)
        return [joined[start:end].reshape(tensor.shape) for (start, end), tensor in parts]

    def reset_state(self) -> None:
        """Makes a model with state, such as an LSTM, forget its earlier runs."""
        with self._lock:
            self._open().reset()

    def close(self) -> None:
        """Gives the device back now, as dropping the engine does."""
        with self._lock:
            self._session = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def model_path(self) -> str:
        return self._path

    def device_path(self) -> str:
        """The Edge TPU's name, or "cpu". Another engine that is given it shares the device."""
        return self._device

    def get_input_tensor_shape(self) -> Array:
        return np.array(self.inputs[0].shape)

    def required_input_array_size(self) -> int:
        return self.inputs[0].size

    def get_all_output_tensors_sizes(self) -> Array:
        return np.array([tensor.size for tensor in self.outputs])

    def get_num_of_output_tensors(self) -> int:
        return len(self.outputs)

    def get_output_tensor_size(self, index: int) -> int:
        if not 0 <= index < len(self.outputs):
            raise ArgumentError(f"{self._path} has no output {index}. Give 0 to {len(self.outputs) - 1}.")
        return self.outputs[index].size

    def total_output_array_size(self) -> int:
        return self._spans[-1][1]

    def get_inference_time(self) -> float:
        """Of the last run, in milliseconds."""
        return self._last[0]

    def get_raw_output(self) -> Array:
        """Of the last run."""
        return self._last[1]

    def _open(self) -> Session:
        if self._session is None:
            raise EngineError(f"the engine of {self._path} is closed. Make a new one.")
        return self._session
