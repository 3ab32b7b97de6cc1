"""Keeps channels first between convolutions.

A convolution on channels-last data is a transpose, the convolution and a transpose back. The operators
between two of them work beneath that last transpose, so that it meets the next one and both vanish.
"""

from collections.abc import Callable, Sequence

from trt.importing.layout import inverse, reshape, transpose
from trt.importing.values import Value


def in_standard_order(x: Value, order: Sequence[int], operate: Callable[[Value], Value]) -> Value:
    return transpose(operate(transpose(x, inverse(order))), order)


def beneath_transposes(operands: Sequence[Value]) -> tuple[list[Value], list[int]]:
    """The operands with equal ranks, in the order of a transposed one's source, and the order that leads back."""
    rank = max(operand.rank for operand in operands)
    transposed = (x for x in operands if x.operator == "Transpose" and x.rank == rank)
    order = next((x.attributes["perm"] for x in transposed), list(range(rank)))
    aligned = [reshape(x, (1,) * (rank - x.rank) + x.shape) for x in operands]
    return [transpose(x, inverse(order)) for x in aligned], order
