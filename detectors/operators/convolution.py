"""The CPU's fused convolution, as a torch operator on NHWC tensors."""

from collections.abc import Sequence

import torch
from torch import Tensor

from detectors.kernels import binding
from detectors.kernels.binding import Filter, Instructions, Method
from detectors.operators import memory
from detectors.operators.cpu import LIBRARY, require

LIBRARY.define(
    "convolve(Tensor x, Tensor weights, Tensor bias, Tensor? quantisation, Tensor? residual, int[] filter, "
    "int residual_shift, bool relu, int output_type) -> Tensor"
)
NEEDS = {Method.BFLOAT16: Instructions.AVX512_BF16, Method.BYTES: Instructions.AVX512_VNNI}
GROUP_WIDTHS = (16, 32, 64)
"""Those that `Method.GROUPED` takes."""


def suits_groups(outputs: int, width: int, size: int, stride: int, padding: int) -> bool:
    return width in GROUP_WIDTHS and stride <= 2 and (size, padding, outputs % GROUP_WIDTHS[-1]) == (3, 1, 0)


def suits_winograd(channels: int, size: int, stride: int, padding: int) -> bool:
    return (size, stride, padding, channels % 16) == (3, 1, 1, 0)


def _checked(values: list[int]) -> Filter:
    method, outputs, channels, size, stride, padding = values
    require(min(outputs, channels, size, stride) > 0 and 0 <= padding < size, f"{values} is no filter")
    require(
        Method(method) != Method.WINOGRAD or suits_winograd(*values[2:]), f"{values} does not suit Winograd"
    )
    require(method != Method.GROUPED or suits_groups(*values[1:]), f"{values} does not suit groups")
    return Filter(*values)


def checked_residual(
    residual: Tensor | None, shift: int, shape: Sequence[int], dtype: torch.dtype
) -> Tensor | None:
    """As the kernels read it, for an output of this shape and type."""
    if residual is None:
        return None
    batch, height, width, planes = residual.shape
    require(
        (batch, height << shift, width << shift, planes) == tuple(shape), f"a residual does not fit {shape}"
    )
    return residual.to(dtype).contiguous()


def packed_bytes(filter: list[int]) -> int:
    """filter: method, outputs, channels, size, stride and padding."""
    return int(binding.library().detectors_packed_bytes(_checked(filter)))


def pack(filter: list[int], weight: Tensor) -> Tensor:
    """weight: (outputs, channels, size, size)."""
    require(weight.shape == (*filter[1:4], filter[3]), f"a weight of {weight.shape} does not fit {filter}")
    weight = weight.float().permute(0, 2, 3, 1).contiguous()
    packed = memory.lasting(packed_bytes(filter))
    binding.library().detectors_pack(
        Filter(*filter), weight.data_ptr(), packed.data_ptr(), torch.get_num_threads()
    )
    return packed


def _output_shape(x: Tensor, filter: list[int]) -> tuple[int, ...]:
    _, outputs, _, size, stride, padding = filter
    return (x.shape[0], *((side + 2 * padding - size) // stride + 1 for side in x.shape[1:3]), outputs)


def _convolve(
    x: Tensor,
    weights: Tensor,
    bias: Tensor,
    quantisation: Tensor | None,
    residual: Tensor | None,
    filter: list[int],
    residual_shift: int,
    relu: bool,
    output_type: int,
) -> Tensor:
    """quantisation: kernels.h's gain, scale and totals, end to end."""
    method, outputs, channels, size = filter[:4]
    shape, dtype, depth = _output_shape(x, filter), binding.DTYPES[output_type], size * size * channels
    planes = outputs if method == Method.GROUPED else channels
    require(x.shape[3:] == (planes,) and min(shape[1:]) > 0, f"an input of {x.shape} does not fit {filter}")
    require(binding.instructions() >= NEEDS.get(Method(method), 0), f"this processor cannot run {filter}")
    require(method != Method.BYTES or quantisation is not None, "bytes need a quantisation")
    require(method in (Method.FLOAT, Method.BYTES) or quantisation is None, f"{filter} takes no quantisation")
    for tensor, count in (
        (weights, packed_bytes(filter)),
        (bias, 4 * outputs),
        (quantisation, 4 * (depth + 2 * outputs)),
    ):
        require(
            tensor is None or (tensor.nbytes == count and tensor.is_contiguous()),
            f"a constant does not fit {filter}",
        )
    residual = checked_residual(residual, residual_shift, shape, dtype)
    x, output = x.contiguous(), memory.empty(shape, dtype)
    tables = [
        None if quantisation is None else quantisation.data_ptr() + 4 * start
        for start in (0, depth, depth + outputs)
    ]
    convolution = binding.Convolution(
        Filter(*filter),
        *(*x.shape[:3], binding.TYPES[x.dtype], output_type),
        *(x.data_ptr(), weights.data_ptr(), bias.data_ptr(), *tables),
        *(None if residual is None else residual.data_ptr(), residual_shift, relu, output.data_ptr()),
    )
    binding.check(
        binding.library().detectors_convolve(convolution, binding.instructions(), torch.get_num_threads())
    )
    return output


def _convolve_shape(
    x: Tensor,
    weights: Tensor,
    bias: Tensor,
    quantisation: object,
    residual: object,
    filter: list[int],
    residual_shift: int,
    relu: bool,
    output_type: int,
) -> Tensor:
    return x.new_empty(_output_shape(x, filter), dtype=binding.DTYPES[output_type])


LIBRARY.impl("convolve", _convolve, "CPU")
LIBRARY.impl("convolve", _convolve_shape, "Meta")
convolve = torch.ops.detectors.convolve
