"""Exports on ONNX Runtime, against the kernels."""

import io
import math
import subprocess
import sys
from functools import cache

import onnx
import onnxruntime
import pytest
import torch
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import npu_ops
from npu_ops.arguments import BadArgument
from npu_ops.fixtures import samples

pytestmark = pytest.mark.filterwarnings("ignore")
OLD_TORCH = torch.__version__ < "2.9"
NAMES = ["torchscript"] if OLD_TORCH else ["torchscript", "dynamo"]
# Both write the same graphs, and the newer takes seconds for each. In CI it writes the detector.
EXPORTERS = [NAMES[0], *(pytest.param(name, marks=pytest.mark.manual) for name in NAMES[1:])]
# Shrinking would repeat an export that failed, for minutes.
quick = settings(max_examples=40, phases=[Phase.generate])


class Overlaps(torch.nn.Module):
    axes = ("a", "b")
    example = (samples.boxes(7), samples.boxes(4, 1))

    def forward(self, a, b):
        return (
            npu_ops.box_iou_rotated(a, b),
            npu_ops.box_iou_rotated(a, a.flip(0), "iof", aligned=True, clockwise=False),
        )


class Suppression(torch.nn.Module):
    axes = ("n", "n", "n")
    example = (samples.boxes(7), samples.noise(7), torch.arange(7) % 2)

    def forward(self, boxes, scores, labels):
        dets, kept = npu_ops.nms_rotated(boxes, scores, 0.5, labels)
        # What follows must not take the number that the example kept for a constant.
        return dets, kept, torch.arange(kept.shape[0]), npu_ops.mmcv.nms_rotated(boxes, scores, 0, labels)[1]


class Pooling(torch.nn.Module):
    axes = ({0: "batch", 2: "height", 3: "width"}, "n")
    example = (samples.noise(2, 5, 12, 14), samples.rois(7, 2, spread=28, sides=(1, 20)))

    def forward(self, features, rois):
        return (
            npu_ops.roi_align_rotated(features, rois, 0.5, 0, 2, 3, clockwise=True),
            npu_ops.mmcv.roi_align_rotated(features, rois, 3, 0.3, 2, aligned=False),
        )


def export(module, example, axes, exporter, opset=None):
    names = [f"input{number}" for number in range(len(example))]
    axes = [each if isinstance(each, dict) else {0: each} for each in axes]
    if exporter == "torchscript":
        file, options = io.BytesIO(), {} if OLD_TORCH else {"dynamo": False}
        options |= {"dynamic_axes": dict(zip(names, axes, strict=True)), "opset_version": opset or 16}
        torch.onnx.export(module, example, file, input_names=names, **options)
        model = onnx.load_from_string(file.getvalue())
    else:
        shapes = [dict.fromkeys(each, torch.export.Dim.DYNAMIC) for each in axes]
        if exporter == "program":
            module = torch.export.export(module, example, dynamic_shapes=shapes)
        options = {"dynamic_shapes": shapes, "opset_version": opset, "verbose": False}
        model = torch.onnx.export(module, example, input_names=names, **options).model_proto
    onnx.checker.check_model(model, full_check=True)
    assert [each.domain for each in model.opset_import] == [""]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    return lambda *inputs: tuple(
        map(torch.from_numpy, session.run(None, dict(zip(names, (x.numpy() for x in inputs), strict=True))))
    )


@cache
def exported(kind, exporter):
    return export(kind().eval(), kind.example, kind.axes, exporter)


def assert_same(kind, exporter, *inputs, atol=1e-6):
    found = exported(kind, exporter)(*inputs)
    torch.testing.assert_close(found, kind()(*inputs), atol=atol, rtol=0, equal_nan=True)


def mostly(usual, *odd):
    return st.one_of(usual, usual, usual, st.sampled_from(odd))


# On a grid and at right angles, boxes touch, repeat, and lie at the threshold.
PLACES = mostly(st.integers(0, 6) | st.floats(-5, 30, width=32), 3, 4, 5, 1e6, math.nan, math.inf)
SIDES = mostly(st.integers(1, 6) | st.floats(0.5, 40, width=32), 0, -2, 1e-3, 1e4, math.nan, math.inf)
ANGLES = mostly(st.just(0) | st.floats(-7, 7, width=32), math.pi / 2, math.pi / 4, math.pi, 1e-7, math.nan)
BOX = (PLACES, PLACES, SIDES, SIDES, ANGLES)


def tables(*fields):
    rows = st.lists(st.tuples(*fields), max_size=25)
    return rows.map(lambda each: torch.tensor(each, dtype=torch.float32).reshape(-1, len(fields)))


@pytest.mark.parametrize("exporter", EXPORTERS)
@quick
@given(tables(*BOX), tables(*BOX))
def test_iou_is_the_kernels(exporter, a, b):
    assert_same(Overlaps, exporter, a, torch.cat([b, a[:3]]))


@pytest.mark.parametrize("exporter", EXPORTERS)
@quick
@given(tables(*BOX, mostly(st.integers(-2, 2), math.nan, math.inf, -math.inf), st.integers(0, 1)))
def test_nms_keeps_what_the_kernel_keeps(exporter, rows):
    rows = torch.cat([rows, rows[:4]])
    assert_same(Suppression, exporter, rows[:, :5], rows[:, 5], rows[:, 6].long())


@pytest.mark.parametrize("exporter", EXPORTERS)
@quick
@given(tables(st.integers(-1, 3), *BOX), st.integers(1, 3), st.integers(1, 20), st.integers(1, 20))
def test_roi_align_is_the_kernels(exporter, rois, batch, height, width):
    assert_same(Pooling, exporter, samples.noise(batch, 5, height, width), rois, atol=1e-5)


@pytest.mark.parametrize("exporter", EXPORTERS)
@pytest.mark.parametrize("count", [0, 1, 1500])
def test_no_box_and_many_blocks_of_them(exporter, count):
    boxes, few = samples.boxes(count, spread=200, sides=(20, 40)), samples.boxes(300, 1, spread=200)
    for pair in ((boxes, few), (few, boxes), (boxes[:1], boxes[:1])):
        assert_same(Overlaps, exporter, *pair)
    assert_same(Suppression, exporter, boxes, samples.noise(count), torch.arange(count) % 2)
    rois = samples.rois(min(count, 50), 2, spread=40, sides=(0, 70))
    rois[:1, 3:5] = 1e9
    assert_same(Pooling, exporter, samples.noise(2, 5, 31, 20), rois, atol=1e-5)


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_a_chain_in_which_each_box_frees_the_next_but_one(exporter):
    boxes = torch.tensor([[step, 0, 4, 4, 0.0] for step in range(700)])
    kept = exported(Suppression, exporter)(boxes, -boxes[:, 0], torch.zeros(700, dtype=torch.int64))[1]
    assert kept.tolist() == list(range(0, 700, 2))


class Detector(torch.nn.Module):
    """Two stages, in Detectron2's degrees. Each operator gets a number of boxes that the data decides."""

    def forward(self, features, boxes, scores):
        chosen = (scores > 0).nonzero()[:, 0]
        boxes = boxes[chosen]
        boxes = boxes[npu_ops.detectron2.nms_rotated(boxes, scores[chosen], 0.3)][:20]
        rois = torch.cat([torch.zeros_like(boxes[:, :1]), boxes], 1)
        pooled = npu_ops.detectron2.roi_align_rotated(features, rois, 2, 0.25, 0)
        scores, labels = pooled[:, :, 0, 0].max(1)
        kept = npu_ops.detectron2.batched_nms_rotated(boxes, scores, labels, 0.05)
        return pooled[kept], kept, npu_ops.detectron2.pairwise_iou_rotated(boxes[kept], boxes)


@pytest.mark.parametrize(
    ("exporter", "opset", "dtype"),
    [
        ("torchscript", 17, torch.float32),
        *([] if OLD_TORCH else [("program", 18, torch.float32)]),
        *(
            pytest.param(exporter, 17 if OLD_TORCH else 20, dtype, marks=pytest.mark.manual)
            for exporter in NAMES
            for dtype in (torch.float16, torch.float64)
        ),
    ],
)
def test_the_stages_of_a_detector_export_as_one(exporter, opset, dtype):
    def inputs(count, shift=0):
        boxes = samples.boxes(count, count) * torch.tensor([1, 1, 1, 1, 57])
        return tuple(x.to(dtype) for x in (samples.noise(1, 3, 25, 25), boxes, samples.noise(count) + shift))

    run = export(Detector().eval(), inputs(9), ({}, "n", "n"), exporter, opset)
    for each in (inputs(9), inputs(300), inputs(5, -9)):
        torch.testing.assert_close(run(*each), Detector()(*each))


def test_too_old_an_opset_is_named():
    with pytest.raises(BadArgument, match=r"opset_version is 11\. Give 16"):
        export(Overlaps(), Overlaps.example, Overlaps.axes, "torchscript", 11)


@pytest.mark.manual
@pytest.mark.skipif(OLD_TORCH, reason="it has only the older exporter")
@pytest.mark.parametrize("first", ["pass", "torch.onnx.export(torch.nn.ReLU(), (torch.ones(1),))"])
def test_they_export_whether_or_not_the_exporter_was_loaded_first(first):
    program = f"""import torch; {first}; import npu_ops
torch.onnx.export(npu_ops.RoIAlignRotated(1, 2, 2, 2), (torch.ones(1, 1, 4, 4), torch.ones(2, 6)))"""
    subprocess.run([sys.executable, "-c", f"import sys; sys.path = {sys.path}\n{program}"], check=True)
