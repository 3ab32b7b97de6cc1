"""What is handed to mx_driving, with a stand-in that insists on the limits in its source."""

import importlib
import math
import sys
from types import SimpleNamespace

import pytest
import torch

import npu_ops
from npu_ops.devices import Sampling, backend, cpu, plain
from npu_ops.fixtures import samples
from npu_ops.fixtures.paths import on_backend

ROIS_THAT_FIT = 40_000
# For its 900 million.
MOST_PAIRS = 20


@pytest.fixture
def ascend(monkeypatch):
    calls = []

    def checked(name, features, rois):
        assert (features.dtype, rois.dtype) == (torch.float32, torch.float32)
        assert set(rois[:, 0].tolist()) <= set(range(len(features)))
        assert rois.abs().max() < 1e5
        calls.append(name)

    def forward(features, rois, *arguments):
        checked("forward", features, rois)
        pooled = cpu.roi_align(features, rois, Sampling(*arguments))
        pooled[ROIS_THAT_FIT:] = 0
        return pooled

    def backward(ctx, grad):
        features, rois = ctx.saved_tensors
        checked("backward", features, rois)
        sampling = Sampling(*(getattr(ctx, name) for name in Sampling._fields))
        return cpu.roi_align_backward(grad, rois, features.shape, sampling), *[None] * 7

    def iou(first, second, mode, aligned, clockwise):
        assert (first.dtype, clockwise, bool(first.isfinite().all())) == (torch.float32, True, True)
        assert aligned or len(first) * len(second) <= MOST_PAIRS
        calls.append("iou")
        return cpu.overlaps(first, second, mode == "iof", aligned)

    library = SimpleNamespace(roi_align_rotated=forward, box_iou_rotated=iou)
    function = SimpleNamespace(RoIAlignRotatedFunction=SimpleNamespace(backward=backward))
    monkeypatch.setitem(sys.modules, "mx_driving", library)
    monkeypatch.setitem(sys.modules, "mx_driving.ops.roi_align_rotated", function)
    module = importlib.import_module("npu_ops.devices.ascend")
    monkeypatch.setattr(module, "_MOST_PAIRS", MOST_PAIRS)
    yield module, calls
    del sys.modules["npu_ops.devices.ascend"]


@pytest.mark.parametrize(
    ("dtype", "side", "used"),
    [
        (torch.float16, 9, {"forward", "backward", "iou"}),
        (torch.float32, 1e9, {"iou"}),
        (torch.float64, 9, set()),
    ],
)
def test_its_kernels_get_what_they_can_take(ascend, dtype, side, used):
    rois = samples.rois(9, 2, spread=20, sides=(2, 12), dtype=torch.promote_types(dtype, torch.float32))
    rois[0, 0], rois[1, 0], rois[2, 2], rois[3, 3] = 7, 1.6, math.nan, side

    def everything():
        features = samples.noise(2, 3, 9, 9).to(dtype).requires_grad_()
        pooled, boxes = npu_ops.roi_align_rotated(features, rois, 0.5, 0, 2, 3, False, True), rois[:, 1:]
        overlaps = npu_ops.box_iou_rotated(boxes, boxes[:4], "iof", clockwise=False)
        kept = npu_ops.nms_rotated(boxes, samples.noise(9), 0.1)[1]
        return pooled, torch.autograd.grad(pooled.sum(), features), overlaps, kept

    module, calls = ascend
    with on_backend(module):
        found = everything()
    torch.testing.assert_close(found, everything())
    assert set(calls) == used


def test_no_roi_is_dropped(ascend):
    arguments = torch.ones(1, 1, 4, 4), torch.tensor([[0.0, 2, 2, 1, 1, 0]]).repeat(ROIS_THAT_FIT + 1, 1)
    assert ascend[0].roi_align(*arguments, Sampling(1, 1, 1, 1, True, True)).min() == 1


def test_a_library_that_does_not_import_leaves_the_plain_path(monkeypatch, tmp_path, caplog):
    (tmp_path / "mx_driving.py").write_text("raise OSError('libascendcl.so is missing')")
    monkeypatch.syspath_prepend(tmp_path)
    assert backend.__wrapped__("npu") is plain
    assert "libascendcl.so is missing" in caplog.text
