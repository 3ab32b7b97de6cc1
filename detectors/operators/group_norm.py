"""The CPU's group norm, with a residual and ReLU fused, as a torch operator on NHWC tensors."""

import torch
from torch import Tensor

from detectors.kernels import binding
from detectors.operators import memory
from detectors.operators.convolution import checked_residual
from detectors.operators.cpu import LIBRARY, require

LIBRARY.define(
    "group_norm(Tensor x, Tensor weight, Tensor bias, int groups, float epsilon, Tensor? residual, "
    "int residual_shift, bool relu, int output_type) -> Tensor"
)
_LANES = 16


def _group_norm(
    x: Tensor,
    weight: Tensor,
    bias: Tensor,
    groups: int,
    epsilon: float,
    residual: Tensor | None,
    residual_shift: int,
    relu: bool,
    output_type: int,
) -> Tensor:
    x, weight, bias = (values.float().contiguous() for values in (x, weight, bias))
    require(x.ndim == 4 and weight.shape == bias.shape == x.shape[3:], f"the weights do not fit {x.shape}")
    channels, dtype = len(weight), binding.DTYPES[output_type]
    require(
        0 < groups <= channels and not channels % groups + channels % _LANES,
        f"{groups} groups do not fit {x.shape}",
    )
    residual, output = (
        checked_residual(residual, residual_shift, x.shape, dtype),
        memory.empty(x.shape, dtype),
    )
    job = binding.Normalisation(
        *(*x.shape, groups, epsilon, output_type, x.data_ptr(), weight.data_ptr(), bias.data_ptr()),
        *(None if residual is None else residual.data_ptr(), residual_shift, relu, output.data_ptr()),
    )
    binding.check(
        binding.library().detectors_group_norm(job, binding.instructions(), torch.get_num_threads())
    )
    return output


LIBRARY.impl("group_norm", _group_norm, "CPU")
LIBRARY.impl("group_norm", lambda x, *others: x.new_empty(x.shape, dtype=binding.DTYPES[others[-1]]), "Meta")
group_norm = torch.ops.detectors.group_norm
