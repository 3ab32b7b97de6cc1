"""Settles the inputs' shapes, and leaves the batch size free where the graph allows it."""

import operator
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress

import onnx

from samesight import SamesightError
from samesight.plugin import explained, located
from trt.importing.export import to_onnx
from trt.importing.names import unknown_name
from trt.importing.values import BATCH, Shape, Value, checked_shape, is_free

Converter = Callable[[Mapping[str, Value]], dict[str, Value]]


def settle_shapes(
    declared: Mapping[str, Sequence[int] | None], given: Mapping[str, Sequence[int]], needed: Collection[str]
) -> dict[str, Shape]:
    """The shapes of the needed inputs. A batch size below 1 stands for any."""
    for name in given:
        if name not in declared:
            raise unknown_name("input", name, declared)
    shapes = {}
    for name in (name for name in declared if name in needed):
        sizes = given.get(name, declared[name])
        with located(f"input {name!r}"), explained(f"{sizes} is not a shape", "Give whole numbers."):
            shape = () if sizes is None else tuple(map(operator.index, sizes))
            if not shape or min(shape[1:], default=1) < 1:
                found = f"the shape {shape} has unknown sizes" if shape else "no shape is declared"
                raise SamesightError(f"{found}. Give its whole shape, with the batch axis first.")
            shapes[name] = checked_shape((max(shape[0], 1), *shape[1:]))
    return shapes


def build_model(title: str, shapes: Mapping[str, Shape], convert: Converter) -> onnx.ModelProto:
    """`convert` gives the outputs for these inputs. Its errors come from the fixed batch, with real sizes."""
    if len({shape[0] for shape in shapes.values()}) == 1:
        inputs = {name: Value((BATCH, *shape[1:])) for name, shape in shapes.items()}
        with suppress(SamesightError):
            outputs = convert(inputs)
            if all(map(_has_a_row_per_image, outputs.values())):
                return to_onnx(title, inputs, outputs)
    inputs = {name: Value(shape) for name, shape in shapes.items()}
    return to_onnx(title, inputs, convert(inputs))


def _has_a_row_per_image(output: Value) -> bool:
    if output.array is not None:
        return True
    return output.shape[:1] == (BATCH,) and not any(map(is_free, output.shape[1:]))
