"""`tflite-runtime`'s interpreter, for people whose libedgetpu was built for it."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np

from edgetpu.errors import ArgumentError, EngineError
from edgetpu.runtimes.binding import checked_file
from edgetpu.runtimes.devices import Claim
from edgetpu.runtimes.session import TensorInfo
from edgetpu.runtimes.trial import try_in_child
from samesight.plugin import Array, require
from samesight.plugin.system import brief

_sound_libraries: set[str] = set()


def open_interpreter(path: str, device: str, threads: int) -> Any:
    runtime = require("tflite_runtime.interpreter", "tflite-runtime")
    with _reported(f"{path}: tflite-runtime cannot open it on {device}"):
        delegates = [] if device == "cpu" else [runtime.load_delegate(_library(), {"device": device})]
        mended = checked_file(path).mended
        interpreter = runtime.Interpreter(
            None if mended else path, mended, experimental_delegates=delegates, num_threads=threads
        )
        interpreter.allocate_tensors()
    return interpreter


class LegacySession:
    def __init__(self, path: str, device: str, threads: int) -> None:
        self._path, self._threads, self.device = path, threads, "cpu"
        compiled, may_compute_shapes, _ = checked_file(path)
        if device and compiled == (device == "cpu"):
            state = "compiled" if compiled else "not compiled"
            raise ArgumentError(
                f"{path} cannot run on {device!r}: it is {state} for the Edge TPU. Name no device."
            )
        if compiled:
            self._claim = _tried_device(path, device)
            self.device = self._claim.name
        self._interpreter = open_interpreter(path, self.device, threads)
        self._inputs = self._interpreter.get_input_details()
        if may_compute_shapes:
            with suppress(EngineError):
                self._invoke([np.zeros(details["shape"], details["dtype"]) for details in self._inputs])
        self._outputs = self._interpreter.get_output_details()
        if may_compute_shapes:
            self.reset()
        # As LiteRT does, go by the first signature's names.
        signature: dict[str, Any] = next(iter(self._interpreter._get_full_signature_list().values()), {})
        self.inputs = _described(self._inputs, signature.get("inputs", {}))
        self.outputs = _described(self._outputs, signature.get("outputs", {}))

    def _invoke(self, inputs: Sequence[Array]) -> None:
        with _reported(f"{self._path}: it fails when it is run"):
            for details, values in zip(self._inputs, inputs, strict=True):
                self._interpreter.set_tensor(details["index"], values.reshape(details["shape"]))
            self._interpreter.invoke()

    def run(self, inputs: Sequence[Array]) -> Array:
        self._invoke(inputs)
        parts = []
        for details, tensor in zip(self._outputs, self.outputs, strict=True):
            values = self._interpreter.get_tensor(details["index"])
            if values.shape != tensor.shape:
                raise EngineError(
                    f"{self._path}: the shape of its output '{tensor.name}' changes with its input. "
                    "Convert it again, with outputs that are padded to a fixed size."
                )
            values = values.ravel().astype(np.float32)
            parts.append((values - tensor.zero_point) * np.float32(tensor.scale) if tensor.scale else values)
        return np.concatenate(parts)

    def reset(self) -> None:
        # Its own reset leaves resource variables as they are.
        if any(operator["op_name"] == "VAR_HANDLE" for operator in self._interpreter._get_ops_details()):
            self._interpreter = open_interpreter(self._path, self.device, self._threads)
        self._interpreter.reset_all_variables()


def _library() -> str:
    names = {"darwin": "libedgetpu.1.dylib", "win32": "edgetpu.dll"}
    return os.environ.get("EDGETPU_LIBRARY") or names.get(sys.platform, "libedgetpu.so.1")


def _tried_device(path: str, wanted: str) -> Claim:
    """A pair that does not match crashes as it opens a model, so the first one is opened in a child process."""
    try:
        claim = Claim(wanted)
    except EngineError as error:
        raise EngineError(f"{path} needs an Edge TPU: {error}") from error
    if _library() not in _sound_libraries:
        try_in_child(open_interpreter, path, claim.name, 1)
        _sound_libraries.add(_library())
    return claim


def _described(tensors: Sequence[dict[str, Any]], indices: dict[str, int]) -> list[TensorInfo]:
    names = {index: name for name, index in indices.items()}
    return [
        TensorInfo(
            names.get(details["index"], details["name"]),
            np.dtype(details["dtype"]),
            tuple(details["shape"].tolist()),
            *details["quantization"],
        )
        for details in tensors
    ]


@contextmanager
def _reported(what: str) -> Iterator[None]:
    try:
        yield
    except (RuntimeError, ValueError, OSError) as error:
        raise EngineError(f"{what} ({brief(error)}). Check the model and the device.") from error
