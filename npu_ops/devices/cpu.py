"""The C++ kernels."""

from collections.abc import Sequence

import torch
from torch import Tensor

from npu_ops.devices import Sampling
from npu_ops.kernels import arrays, binding


def _execution() -> binding.Execution:
    return binding.execution(torch.get_num_threads())


def _pooling(features: Tensor, rois: Tensor, sampling: Sampling) -> binding.Pooling:
    return binding.Pooling(
        features.dtype == torch.float64,
        tuple(features.shape),
        features.stride(),
        rois.data_ptr(),
        len(rois),
        **sampling._asdict(),
    )


def roi_align(features: Tensor, rois: Tensor, sampling: Sampling) -> Tensor:
    rois = rois.contiguous()
    pooled = features.new_empty(len(rois), features.shape[1], sampling.pooled_height, sampling.pooled_width)
    job = _pooling(features, rois, sampling)
    binding.check(
        binding.library().npu_ops_roi_align(job, features.data_ptr(), pooled.data_ptr(), _execution())
    )
    return pooled


def roi_align_backward(grad: Tensor, rois: Tensor, shape: Sequence[int], sampling: Sampling) -> Tensor:
    grad, rois, spread = grad.contiguous(), rois.contiguous(), grad.new_empty(shape)
    job = _pooling(spread, rois, sampling)
    binding.check(
        binding.library().npu_ops_roi_align_backward(job, grad.data_ptr(), spread.data_ptr(), _execution())
    )
    return spread


def overlaps(first: Tensor, second: Tensor, of_first: bool, aligned: bool) -> Tensor:
    found = first.new_empty((len(first),) if aligned else (len(first), len(second)))
    arrays.overlaps(
        first.numpy(force=True), second.numpy(force=True), of_first, found.numpy(), torch.get_num_threads()
    )
    return found


def survivors(boxes: Tensor, groups: Tensor, threshold: float) -> Tensor:
    ends = groups.unique_consecutive(return_counts=True)[1].cumsum(0)
    doubles, kept = boxes.double().contiguous(), boxes.new_empty(len(boxes), dtype=torch.bool)
    job = binding.Suppressing(
        doubles.data_ptr(), ends.data_ptr(), len(ends), threshold, boxes.dtype == torch.float64
    )
    binding.check(binding.library().npu_ops_nms(job, kept.data_ptr(), _execution()))
    return kept
