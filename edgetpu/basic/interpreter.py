"""An engine with the methods of TFLite's interpreter that pycoral's programs call."""

from collections.abc import Callable
from typing import Any

import numpy as np

from edgetpu.basic.basic_engine import BasicEngine
from edgetpu.errors import ArgumentError, EngineError
from edgetpu.runtimes.session import TensorInfo
from samesight.plugin import Array

# An engine gives float32, which holds every whole number up to this.
_LARGEST_EXACT = 2**24


class Interpreter:
    """Its tensors are the inputs and then the outputs, numbered from 0. One thread at a time may use it."""

    def __init__(self, engine: BasicEngine) -> None:
        self.engine, self._tensors = engine, [*engine.inputs, *engine.outputs]
        self._inputs = [np.zeros(tensor.shape, tensor.dtype) for tensor in engine.inputs]
        self._real_outputs: list[Array] = []

    def allocate_tensors(self) -> None:
        """The engine did so as it opened."""

    def get_input_details(self) -> list[dict[str, Any]]:
        return [_details(index, tensor) for index, tensor in enumerate(self.engine.inputs)]

    def get_output_details(self) -> list[dict[str, Any]]:
        return [
            _details(index, tensor) for index, tensor in enumerate(self.engine.outputs, len(self._inputs))
        ]

    def tensor(self, tensor_index: int) -> Callable[[], Array]:
        """A function that gives an input's own memory, or the last run's output."""
        return lambda: self._values(tensor_index)

    def get_tensor(self, tensor_index: int) -> Array:
        return self._values(tensor_index).copy()

    def set_tensor(self, tensor_index: int, value: Any) -> None:
        if not 0 <= tensor_index < len(self._inputs):
            raise self._no_such("input", tensor_index)
        tensor, values = self._tensors[tensor_index], np.asarray(value)
        if (values.dtype, values.shape) != (tensor.dtype, tensor.shape):
            raise ArgumentError(
                f"the input {tensor.name!r} takes {tensor.dtype} {list(tensor.shape)}, "
                f"and got {values.dtype} {list(values.shape)}. Convert it."
            )
        self._inputs[tensor_index][...] = values

    def invoke(self) -> None:
        self._real_outputs = self.engine.run(self._inputs if len(self._inputs) > 1 else self._inputs[0])

    def reset_all_variables(self) -> None:
        self.engine.reset_state()

    def _values(self, index: int) -> Array:
        if not 0 <= index < len(self._tensors):
            raise self._no_such("tensor", index)
        if index < len(self._inputs):
            return self._inputs[index]
        if not self._real_outputs:
            raise EngineError(f"{self.engine.model_path()} has no outputs yet. Call `invoke` first.")
        tensor, values = self._tensors[index], self._real_outputs[index - len(self._inputs)]
        if tensor.dtype.kind == "f":
            return values
        codes = np.rint(values / np.float32(tensor.scale)) + tensor.zero_point if tensor.scale else values
        if tensor.dtype.itemsize > 2 and np.abs(codes).max(initial=0) >= _LARGEST_EXACT:
            raise EngineError(
                f"the output {tensor.name!r} has integers too large for an engine. Use LiteRT itself."
            )
        return np.asarray(codes, tensor.dtype)

    def _no_such(self, kind: str, index: int) -> ArgumentError:
        return ArgumentError(
            f"{self.engine.model_path()} has no {kind} {index}. "
            "Take the index from `get_input_details` or `get_output_details`."
        )


def _details(index: int, tensor: TensorInfo) -> dict[str, Any]:
    is_quantised = int(tensor.scale != 0)
    return {
        "name": tensor.name,
        "index": index,
        "shape": np.array(tensor.shape, np.int32),
        "shape_signature": np.array(tensor.shape, np.int32),
        "dtype": tensor.dtype.type,
        "quantization": (tensor.scale, tensor.zero_point),
        "quantization_parameters": {
            "scales": np.full(is_quantised, tensor.scale, np.float32),
            "zero_points": np.full(is_quantised, tensor.zero_point, np.int32),
            "quantized_dimension": 0,
        },
    }
