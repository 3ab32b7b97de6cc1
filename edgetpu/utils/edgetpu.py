"""pycoral's way to open and run a model."""

import logging
import os
import weakref
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from edgetpu.basic.basic_engine import BasicEngine
from edgetpu.basic.inputs import as_inputs
from edgetpu.basic.interpreter import Interpreter
from edgetpu.errors import ArgumentError, EngineError
from edgetpu.runtimes import devices
from edgetpu.runtimes.binding import checked_file
from samesight.plugin import StrPath

__all__ = ["list_edge_tpus", "load_edgetpu_delegate", "make_interpreter", "run_inference"]

_log = logging.getLogger("samesight")


def list_edge_tpus() -> list[dict[str, str]]:
    """Each one's "type", which is "usb" or "pci", and its "path"."""
    return [
        {"type": device.name.partition(":")[0], "path": device.path} for device in devices.list_edge_tpus()
    ]


def load_edgetpu_delegate(options: Mapping[str, str] | None = None) -> devices.Claim:
    """A device for `make_interpreter`, which the interpreters that are given it share.

    options: {"device": NAME}. Without the device it raises a ValueError, as pycoral does.
    """
    if unknown := sorted(set(options or ()) - {"device"}):
        raise ArgumentError(f"options has {unknown[0]!r}. Give only 'device'.")
    try:
        return devices.Claim((options or {}).get("device") or "")
    except EngineError as error:
        raise ArgumentError(f"cannot load the Edge TPU's delegate: {error}") from error


def make_interpreter(
    model_path_or_content: StrPath | bytes, device: str | None = None, delegate: devices.Claim | None = None
) -> Interpreter:
    """A model that is not compiled for the Edge TPU runs on the CPU, and needs no device.

    device: ":N", "usb", "usb:N", "pci" or "pci:N". By default the least used. A delegate takes its place.
    """
    if isinstance(model_path_or_content, bytes):
        folder = TemporaryDirectory()
        copy = Path(folder.name, "model.tflite")
        copy.write_bytes(model_path_or_content)
        interpreter = make_interpreter(copy, device, delegate)
        # An engine may open its file again, to reset its state.
        weakref.finalize(interpreter.engine, folder.cleanup)
        return interpreter
    path = os.fspath(model_path_or_content)
    if checked_file(path).for_edgetpu:
        delegate = delegate or load_edgetpu_delegate({"device": device or ""})
        return Interpreter(BasicEngine(path, delegate.name))
    if device or delegate:
        _log.warning("%s is not compiled for the Edge TPU, so it runs on the CPU", path)
    return Interpreter(BasicEngine(path))


def run_inference(interpreter: Interpreter, input_data: Any) -> None:
    """input_data: a camera's bytes, or a flat array. What follows the input's last value is ignored."""
    first = interpreter.engine.inputs[0]
    if isinstance(input_data, bytes | bytearray | memoryview):
        input_data = np.frombuffer(input_data, np.uint8 if first.dtype == np.int8 else first.dtype)
    [values] = as_inputs(input_data[: first.size] if np.ndim(input_data) == 1 else input_data, [first])
    interpreter.set_tensor(0, values.reshape(first.shape))
    interpreter.invoke()
