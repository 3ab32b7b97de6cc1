"""`patch` on a stand-in for mmcv. //npu_ops:older_torch runs these on the real one, where REAL_MMCV is set."""

import inspect
import io
import os
import sys
from importlib import import_module
from unittest import mock

import onnx
import onnxruntime
import pytest
import torch

from npu_ops import patching
from npu_ops.devices import cpu
from npu_ops.fixtures import mmcv_stand_in, samples
from npu_ops.fixtures.paths import on_backend
from npu_ops.mmcv import patch
from samesight import SamesightError

BOXES, SCORES, LABELS = samples.boxes(12, spread=40), samples.noise(12), torch.arange(12) % 2
FEATURES, ROIS = samples.noise(2, 3, 9, 11), samples.rois(4, 2, spread=18, sides=(2, 12))


@pytest.fixture
def ops(tmp_path):
    if "REAL_MMCV" in os.environ:
        yield import_module("mmcv.ops")
        return
    mmcv_stand_in.write(tmp_path)
    # Its own, so that a test's changes are undone before the modules go.
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.syspath_prepend(tmp_path)
        yield import_module("mmcv.ops")
    for name in [name for name in sys.modules if name.partition(".")[0] == "mmcv"]:
        del sys.modules[name]


@pytest.fixture
def kernels():
    """Gives the kernels of ours that have run since it was last asked."""
    spy = mock.Mock(wraps=cpu)

    def used():
        names = {call[0] for call in spy.method_calls}
        spy.reset_mock()
        return names

    with on_backend(spy):
        yield used


def with_gradient(pool):
    features = FEATURES.clone().requires_grad_()
    pooled = pool(features, ROIS)
    return pooled, *torch.autograd.grad(pooled, features, samples.noise(*pooled.shape))


def callers(ops):
    """Each takes hold of its function now, as an import or a built model does."""
    nms, iou, pool, batched = ops.nms_rotated, ops.box_iou_rotated, ops.roi_align_rotated, ops.batched_nms
    layer, scored = (
        ops.RoIAlignRotated((2, 3), 0.5, 2, clockwise=True),
        torch.cat([BOXES, SCORES[:, None]], 1),
    )
    config, pooling = {"type": "nms_rotated", "iou_threshold": 0.1}, {"roi_align", "roi_align_backward"}
    return [
        (lambda: nms(dets=BOXES, scores=SCORES, iou_threshold=0.1), {"survivors"}),
        (lambda: nms(scored, SCORES, 0.1), {"survivors"}),
        (lambda: batched(BOXES, SCORES, LABELS, config), {"survivors"}),
        (lambda: iou(scored, BOXES[:3], mode="iof"), {"overlaps"}),
        (lambda: with_gradient(layer), pooling),
        (lambda: with_gradient(lambda *given: pool(*given, 2, 0.5)), pooling),
        (lambda: with_gradient(lambda *given: pool(*given, (3, 2), 0.4, 1, False, True)), pooling),
    ]


def test_callers_from_before_and_after_get_the_same_from_our_kernels_until_it_is_undone(ops, kernels):
    before = callers(ops)
    expected = [call() for call, _ in before]
    assert not kernels()
    with patch():
        after = callers(ops)
        for (call, ours), theirs in zip(before + after, expected * 2, strict=True):
            torch.testing.assert_close(call(), theirs, atol=2e-5, rtol=0)
            assert kernels() == ours
    torch.testing.assert_close([call() for call, _ in before + after], expected * 2, atol=0, rtol=0)
    assert not kernels()


def test_it_says_what_it_replaced_and_keeps_signatures(ops, capsys):
    signature = inspect.signature(ops.nms_rotated)
    with patch() as applied:
        assert inspect.signature(ops.nms_rotated) == signature
    assert inspect.signature(ops.nms_rotated) == signature
    assert {"nms_rotated", "box_iou_rotated", "RoIAlignRotated"} < set(applied.replaced)
    assert (
        f"{', '.join(applied.replaced)} in mmcv {sys.modules['mmcv'].__version__}" in capsys.readouterr().err
    )


def test_patches_are_undone_in_any_order_and_leave_other_devices_alone(ops, kernels):
    first, second = patch(), patch(["cuda:0"])
    for step, ours in ((lambda: None, {"overlaps"}), (first.undo, set()), (first.undo, set())):
        step()
        ops.box_iou_rotated(BOXES[:1], BOXES[:1])
        assert kernels() == ours
    second.undo()
    assert not hasattr(ops.nms_rotated, "__wrapped__")
    assert sys.modules["mmcv.ops.roi_align_rotated"].RoIAlignRotatedFunction.symbolic
    assert getattr(sys.modules["mmcv.ops.nms"].NMSop, "symbolic", None) is not patching.proposals.upright_nms


def test_only_the_loss_has_a_gradient_as_in_mmcv(ops):
    boxes = BOXES.clone().requires_grad_()
    with patch():
        assert not ops.box_iou_rotated(boxes, BOXES).requires_grad
        ops.diff_iou_rotated_2d(boxes[None], BOXES[None] + 0.5).sum().backward()
    assert boxes.grad.any()


def test_a_backward_pass_may_come_after_the_patch_is_undone(ops):
    def pool(*given):
        with patch():
            return ops.roi_align_rotated(*given, (2, 3), 0.5, 2)

    expected = with_gradient(lambda *given: ops.roi_align_rotated(*given, (2, 3), 0.5, 2))
    torch.testing.assert_close(with_gradient(pool), expected, atol=2e-5, rtol=0)


def exported(function, *examples):
    """The function on plain ONNX Runtime, for any length of each input."""

    class Model(torch.nn.Module):
        def forward(self, *inputs):
            return function(*inputs)

    file, names = io.BytesIO(), [f"input{number}" for number in range(len(examples))]
    options = {"dynamo": False} if torch.__version__ >= "2.9" else {}
    options |= {"input_names": names, "dynamic_axes": {name: [0] for name in names}, "opset_version": 16}
    with patch():
        torch.onnx.export(Model(), examples, file, **options)
    assert {node.domain for node in onnx.load_from_string(file.getvalue()).graph.node} == {""}
    session = onnxruntime.InferenceSession(file.getvalue(), providers=["CPUExecutionProvider"])
    return lambda *inputs: torch.from_numpy(
        session.run(None, {name: x.numpy() for name, x in zip(names, inputs, strict=True)})[0]
    )


@pytest.mark.filterwarnings("ignore")
def test_a_model_that_calls_mmcv_exports_to_standard_onnx(ops):
    def pooled(features, boxes, scores):
        boxes = boxes[ops.nms_rotated(boxes, scores, 0.1)[1]]
        rois = torch.cat([torch.zeros_like(boxes[:, :1]), boxes], 1)
        return ops.roi_align_rotated(features, rois, (2, 3), 0.25, 2)

    found = exported(pooled, FEATURES, BOXES[:3], SCORES[:3])(FEATURES, BOXES, SCORES)
    torch.testing.assert_close(found, pooled(FEATURES, BOXES, SCORES), atol=2e-5, rtol=0)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("options", [{}, {"offset": 1}, {"score_threshold": 0.2}, {"max_num": 3}])
def test_upright_nms_exports_too(ops, options):
    def kept(boxes, scores):
        return ops.nms(boxes, scores, 0.2, **options)[1]

    corners, sides = samples.boxes(40, spread=8, sides=(1, 5))[:, :4].split(2, 1)
    boxes, scores = torch.cat([corners, corners + sides], 1), torch.linspace(-1, 1, 40)
    run = exported(kept, boxes[-3:], scores[-3:])
    for count in (40, 0):
        assert run(boxes[:count], scores[:count]).tolist() == kept(boxes[:count], scores[:count]).tolist()


@pytest.mark.filterwarnings("ignore")
def test_atan2_exports_on_a_torch_that_lacks_it(ops, monkeypatch):
    monkeypatch.setattr(patching, "_TORCH_EXPORTS_ATAN2", False)
    y, x = torch.cartesian_prod(*[torch.tensor([-3, -1e-3, -0.0, 0.0, 0.5, 7])] * 2).T.contiguous()
    torch.testing.assert_close(exported(torch.atan2, x, y)(y, x), torch.atan2(y, x))


@pytest.mark.filterwarnings("ignore")
def test_repeating_along_the_last_axis_leaves_other_last_axes_alone(ops):
    def repeated(features):
        return features[:, 0].repeat_interleave(2, dim=-1)[:, 0].softmax(-1)

    torch.testing.assert_close(exported(repeated, FEATURES)(FEATURES), repeated(FEATURES))


def test_what_cannot_be_patched_is_named_and_nothing_is_replaced(ops, kernels, monkeypatch):
    for devices in ("gpu", []):
        with pytest.raises(SamesightError, match=r"devices .* Give"):
            patch(devices)
    monkeypatch.setattr(sys.modules["mmcv.ops.box_iou_rotated"], "box_iou_rotated", mock.Mock())
    with pytest.raises(SamesightError, match=r"box_iou_rotated in .* is not mmcv's own"):
        patch()
    ops.nms_rotated(BOXES[:2], SCORES[:2], 0.1)
    assert not kernels()
    monkeypatch.setattr(sys.modules["mmcv"], "version_info", (1, 4, 0))
    with pytest.raises(SamesightError, match=r"Install 1\.5\.3 or later"):
        patch()
    monkeypatch.setitem(sys.modules, "mmcv.ops", None)
    with pytest.raises(SamesightError, match=r"cannot import mmcv\.ops.*mmcv-full"):
        patch()


def test_ties_fall_as_in_mmcvs_own_sort(ops, monkeypatch):
    if "REAL_MMCV" not in os.environ:
        # Whether torch's sort keeps the order of ties depends on its version, so this one never does.
        backwards = mock.Mock(indices=torch.arange(60).flip(0))
        monkeypatch.setattr(torch.Tensor, "sort", lambda *_, **__: backwards)
    boxes, scores = samples.boxes(60, spread=40), torch.ones(60)
    expected = ops.nms_rotated(boxes, scores, 0.1)[1]
    with patch():
        assert ops.nms_rotated(boxes, scores, 0.1)[1].tolist() == expected.tolist()
