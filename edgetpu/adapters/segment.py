"""A model whose first output is a map of class ids, or of their scores."""

from typing import Any

import numpy as np

from edgetpu.adapters.common import output_tensor
from samesight.plugin import Array

__all__ = ["get_output"]


def get_output(interpreter: Any) -> Array:
    """(height, width) class ids, or (height, width, classes) scores.

    As uint8, unless that would change which class wins: int8 scores gain 128, and floats and larger ids stay.
    """
    values: Array = output_tensor(interpreter, 0)[0]
    if values.dtype == np.int8 and interpreter.get_output_details()[0]["quantization"][0]:
        return (values.astype(np.int16) + 128).astype(np.uint8)
    fits = np.array_equal(values, np.rint(values).clip(0, 255))
    return values.astype(np.uint8 if fits else values.dtype)
