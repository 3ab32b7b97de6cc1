import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from npu_ops import box_iou_rotated, nms_rotated
from npu_ops.devices import suppression
from npu_ops.fixtures import samples
from npu_ops.fixtures.paths import EVERY, FAST, KERNELS, taking
from npu_ops.testing import golden_data_cache, reference_nms

PATHS = EVERY[len(KERNELS) - 1 :]


def kept(path, boxes, scores, threshold, labels=None):
    with taking(path) as device:
        boxes, scores = (torch.as_tensor(values).to(device) for values in (boxes, scores))
        return nms_rotated(boxes, scores, threshold, labels if labels is None else labels.to(device))[
            1
        ].tolist()


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(("threshold", "classes"), [(0.0, 0), (0.3, 0), (0.2, 3), (-1.0, 3), (1.0, 0)])
def test_it_keeps_what_the_reference_keeps(path, threshold, classes, monkeypatch):
    monkeypatch.setattr(suppression, "_BLOCK", 16)
    boxes, tied = samples.boxes(40, spread=60), samples.noise(40).round()
    boxes[7], boxes[8, 2], boxes[9, 0] = boxes[6], 0, math.nan
    labels = torch.arange(40) % classes * 10**12 if classes else None
    assert kept(path, boxes, tied, threshold, labels) == golden_data_cache(reference_nms)(
        boxes, tied, threshold, labels
    )


@pytest.mark.parametrize("path", FAST[len(KERNELS) - 1 :])
@settings(max_examples=25)
@given(
    seed=st.integers(0, 2**31),
    count=st.integers(0, 600),
    threshold=st.floats(0, 1, width=32),
    spread=st.sampled_from([0, 50, 900]),
)
def test_a_box_falls_just_when_a_better_kept_one_overlaps_it(path, seed, count, threshold, spread):
    boxes, scores = samples.boxes(count, seed, spread=spread), samples.noise(count, seed=seed)
    boxes[::50, 2:4] *= 30
    rows = kept(path, boxes, scores, threshold)
    beaten = ((box_iou_rotated(boxes[rows], boxes) > threshold) & (scores[rows, None] > scores)).any(0)
    assert rows == [row for row in scores.argsort(descending=True).tolist() if not beaten[row]]


@pytest.mark.parametrize("path", PATHS[:-1])
def test_ties_chains_and_scores_that_are_nan(path):
    half = [[0.0, 0, 3, 2, 0], [1, 0, 3, 2, 0]]
    assert (kept(path, half, [1.0, 1.0], 0.5), kept(path, half, [1.0, 1.0], 0.4999)) == ([0, 1], [0])
    assert kept(path, half, [math.nan, 0.1], 0.1) == [1]
    chain = [[2.0 * index, 0, 10, 10, 0] for index in range(30)]
    assert kept(path, chain, range(30, 0, -1), 0.5) == list(range(0, 30, 2))


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_dets_are_the_boxes_as_given_with_their_scores_and_gradients(dtype, device):
    boxes = torch.tensor(
        [[0, 0, 30, 4, 0.75], [4, -4, 30, 4, 0.75]], dtype=dtype, device=device, requires_grad=True
    )
    scores = torch.tensor([0.25, 0.5], dtype=dtype, device=device)
    assert nms_rotated(boxes, scores, 0.3)[1].tolist() == [1, 0]
    dets, indices = nms_rotated(boxes, scores, 0.3, clockwise=False)
    assert (dets.tolist(), dets.dtype, indices.dtype) == ([[4, -4, 30, 4, 0.75, 0.5]], dtype, torch.int64)
    assert torch.autograd.grad(dets.sum(), boxes)[0].tolist() == [[0] * 5, [1] * 5]
    assert [each.shape for each in nms_rotated(boxes[:0], scores[:0], 0.3)] == [(0, 6), (0,)]


def test_wrong_arguments_are_named():
    boxes, scores = samples.boxes(3), torch.ones(3)
    for arguments, message in (
        ((boxes[:, :4], scores, 0.5), "boxes is"),
        ((boxes, scores[:2], 0.5), "scores is"),
        ((boxes, scores, 0.5, [1, 2, 3]), "labels is a list"),
        ((boxes, scores, math.nan), "iou_threshold"),
    ):
        with pytest.raises(ValueError, match=message):
            nms_rotated(*arguments)
