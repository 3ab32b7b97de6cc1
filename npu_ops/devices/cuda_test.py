"""Triton needs no GPU to compile for one. The operators' own tests run the kernels."""

import pytest

from npu_ops.devices.triton_overlaps import overlap_pairs
from npu_ops.devices.triton_roi_align import sample_bins
from testkit.gpu_code import compiled


@pytest.mark.parametrize(
    ("floats", "ratio", "backward"),
    [("fp32", 2, False), ("fp32", 0, True), ("fp64", 0, False), ("fp64", 1, True)],
)
def test_roi_align_compiles_for_an_h100(floats, ratio, backward):
    assert compiled(sample_bins, [f"*{floats}"] * 3 + ["i32"] * 4, [7, 7, ratio, backward, 64, 32])


@pytest.mark.parametrize("aligned", [True, False])
def test_iou_compiles_for_an_h100(aligned):
    assert compiled(overlap_pairs, ["*fp64", "*fp64", *["*fp32"] * 3, "i32", "i32"], [aligned, aligned, 32])
