"""The first input and the outputs of any model."""

from collections.abc import Callable
from typing import Any

import numpy as np

from edgetpu.basic.inputs import signed_pixels
from edgetpu.errors import ArgumentError
from samesight.plugin import Array

__all__ = ["input_details", "input_size", "input_tensor", "output_tensor", "set_input", "set_resized_input"]


def input_details(interpreter: Any, key: str) -> Any:
    """key: such as "shape", "dtype" or "quantization"."""
    return interpreter.get_input_details()[0][key]


def input_size(interpreter: Any) -> tuple[int, int]:
    """Width and height."""
    shape = input_details(interpreter, "shape").tolist()
    if len(shape) != 4:
        raise ArgumentError(f"the model takes {shape}, and not an image. Fill it with `set_tensor`.")
    return shape[2], shape[1]


def input_tensor(interpreter: Any) -> Array:
    """(height, width, channels). What is written to it is the next run's input."""
    image: Array = interpreter.tensor(input_details(interpreter, "index"))()[0]
    return image


def output_tensor(interpreter: Any, i: int) -> Array:
    """In the model's own type, and so not dequantised."""
    values: Array = interpreter.tensor(interpreter.get_output_details()[i]["index"])()
    return values


def real_output(interpreter: Any, i: int) -> Array:
    """A copy, dequantised."""
    values, (scale, zero_point) = (
        output_tensor(interpreter, i),
        interpreter.get_output_details()[i]["quantization"],
    )
    return (values.astype(np.float64) - zero_point) * scale if scale else values.copy()


def set_input(interpreter: Any, data: Any) -> None:
    """data: a Pillow image or an array of the input's size. For an int8 input, uint8 pixels lose 128."""
    _write(input_tensor(interpreter), np.asarray(data))


def set_resized_input(
    interpreter: Any, size: tuple[int, int], resize: Callable[[tuple[int, int]], Any]
) -> tuple[Any, tuple[float, float]]:
    """Fits an image of `size` into the input's top left, and pads it. Gives `resize`'s result, and the scale.

    resize: takes a width and a height, and gives the image at that size.
    """
    scale = min(room / side for room, side in zip(input_size(interpreter), size, strict=True))
    width, height = (max(int(side * scale), 1) for side in size)
    resized, tensor = resize((width, height)), input_tensor(interpreter)
    pixels = np.asarray(resized)
    if pixels.size == height * width * tensor.shape[2]:
        pixels = pixels.reshape(height, width, -1)
    _write(tensor, np.zeros((), pixels.dtype))
    _write(tensor[:height, :width], pixels)
    return resized, (scale, scale)


def _write(tensor: Array, values: Array) -> None:
    if values.dtype == np.uint8 and tensor.dtype == np.int8:
        values = signed_pixels(values)
    try:
        tensor[...] = values[..., None] if (*values.shape, 1) == tensor.shape else values
    except ValueError as error:
        raise ArgumentError(
            f"the input takes {list(tensor.shape)}, and got {list(values.shape)}. "
            "Resize the image to `input_size`, and convert it to the model's channels."
        ) from error
