import math
import random

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from npu_ops import box_iou_rotated, diff_iou_rotated_2d
from npu_ops.fixtures import samples
from npu_ops.fixtures.paths import EVERY, FAST, KERNELS, taking
from npu_ops.kernels import arrays
from npu_ops.testing import golden_data_cache, reference_iou


def hard_pair(seed, decades, dtype):
    """A box with sides from 10**-decades up, and one made to be nearly it, or to touch it."""
    chance = random.Random(seed)
    width, height = (10 ** chance.uniform(-decades, 3) for _ in range(2))
    angle = chance.choice([0, math.pi / 2, -math.pi, chance.uniform(-4, 4), chance.uniform(-4, 4), 1e-9, 1e7])
    x, y = (chance.choice([0, 0, 1, 30_000]) * chance.uniform(-1, 1) for _ in range(2))
    first = np.array([x, y, width, height, angle], dtype)
    x, y, width, height, angle = first.tolist()
    u, v = (side * chance.choice([0, 0, 0.5, 1, chance.uniform(-1, 1)]) for side in (width, height))
    width, height = (
        side * chance.choice([1, 1, 1, 2, chance.uniform(0.1, 3), 1e-12]) for side in (width, height)
    )
    x, y = x + u * math.cos(angle) - v * math.sin(angle), y + u * math.sin(angle) + v * math.cos(angle)
    angle += chance.choice([0, 0, math.pi, min(width / height, height / width), chance.uniform(-1, 1)])
    second = np.array(
        [x, y, height, width, angle + math.pi / 2] if chance.random() < 0.2 else [x, y, width, height, angle],
        dtype,
    )
    second = np.where([chance.random() < 0.1 for _ in second], np.nextafter(second, dtype(9)), second)
    return (first, second)[:: chance.choice([1, -1])]


@golden_data_cache
def expected(first, second, mode):
    return torch.tensor(
        [reference_iou(*pair, mode) for pair in zip(first.tolist(), second.tolist(), strict=True)]
    )


def assert_exact(path, first, second, mode):
    with taking(path) as device:
        found = box_iou_rotated(first.to(device), second.to(device), mode, aligned=True).cpu()
    errors = (found - expected(first, second, mode)).abs().nan_to_num(9)
    assert errors.max() <= 1e-5, (first[errors.argmax()].tolist(), second[errors.argmax()].tolist())
    assert ((found >= 0) & (found <= 1)).all()


def hard_pairs(count, decades, dtype):
    return torch.from_numpy(np.array([hard_pair(seed, decades, dtype) for seed in range(count)])).unbind(1)


@pytest.mark.parametrize("path", KERNELS)
@pytest.mark.parametrize("mode", ["iou", "iof"])
@pytest.mark.parametrize(
    ("decades", "dtype"), [(3, np.float32), (30, np.float32), (20, np.float64), (280, np.float64)]
)
@pytest.mark.parametrize("count", [200, pytest.param(10_000, marks=pytest.mark.manual)])
def test_the_cpu_is_exact_on_any_sliver(path, mode, decades, dtype, count):
    assert_exact(path, *hard_pairs(count, decades, dtype), mode)


@pytest.mark.parametrize("path", [*FAST[len(KERNELS) :], "triton"])
@pytest.mark.parametrize("mode", ["iou", "iof"])
def test_doubles_are_exact_on_sides_within_a_billion_of_each_other(path, mode):
    first, second = hard_pairs(500, 6, np.float32)
    sides = torch.cat([first[:, 2:4], second[:, 2:4]], 1)
    rows = sides.amax(1) < 1e9 * sides.amin(1)
    assert_exact(path, first[rows], second[rows], mode)


@pytest.mark.parametrize("path", [*FAST, "triton"])
def test_a_needle_of_a_boxs_area_barely_meets_it_in_either_order(path):
    turns = [1e30, -1e30, *range(20)]
    needles = torch.tensor(
        [[0, 0, 10.0**-power, 3 * 10.0**power, turn] for power in (9, 20, 38) for turn in turns]
    )
    units = torch.tensor([[0.0, 0, 1, 1, 0]]).expand_as(needles)
    assert_exact(path, torch.cat([units, needles]), torch.cat([needles, units]), "iou")


@settings(max_examples=150)
@given(
    st.sampled_from([32, 64]).flatmap(lambda bits: st.lists(st.floats(width=bits), min_size=7, max_size=7))
)
def test_any_numbers_at_all(values):
    first = torch.tensor([[*values[:2], *map(abs, values[2:4]), values[4]]], dtype=torch.float64)
    others = first.repeat(4, 1)
    others[1, 0], others[2, 2], others[3, 4] = values[5], abs(values[5]), values[6]
    for mode in ("iou", "iof"):
        wanted = [reference_iou(first[0].tolist(), other, mode) for other in others.tolist()]
        assert box_iou_rotated(first, others, mode)[0].tolist() == pytest.approx(wanted, abs=1e-5)


@pytest.mark.parametrize("scale", [2.0**-990, 2.0**990])
def test_boxes_of_any_one_scale_need_no_fractions(scale, monkeypatch):
    monkeypatch.setattr("npu_ops.kernels.exact.overlap", None)
    boxes = samples.boxes(30, dtype=torch.float64)
    scaled = boxes * torch.tensor([scale] * 4 + [1], dtype=torch.float64)
    torch.testing.assert_close(box_iou_rotated(scaled, scaled), box_iou_rotated(boxes, boxes))


@pytest.mark.parametrize("path", EVERY)
@pytest.mark.parametrize("mode", ["iou", "iof"])
def test_every_pair_of_two_lists(path, mode):
    first, second = samples.boxes(5, 1), samples.boxes(70, 2)
    first[0, 2], second[3, 1], second[4, 2:4], second[5, 3] = 0, math.nan, -second[4, 2:4], math.inf
    wanted = expected(first.repeat_interleave(70, 0), second.repeat(5, 1), mode).view(5, 70)
    flip = torch.tensor([1, 1, 1, 1, -1])
    with taking(path) as device:
        found = box_iou_rotated(
            (first * flip).to(device), (second * flip).to(device), mode, clockwise=False
        ).cpu()
    torch.testing.assert_close(found, wanted, atol=1e-4, rtol=0)
    assert torch.equal(found > 0, wanted > 0)


@pytest.mark.parametrize("path", FAST)
def test_long_lists_are_their_pairs(path):
    first, second = samples.boxes(70, 1, spread=300), samples.boxes(4200, 2, spread=300)
    pairs = box_iou_rotated(first.repeat_interleave(4200, 0), second.repeat(70, 1), aligned=True)
    with taking(path) as device:
        found = box_iou_rotated(first.to(device), second.T.contiguous().T.to(device))
    torch.testing.assert_close(found.cpu().flatten(), pairs)


def test_without_a_compiler_the_harness_gets_the_same_overlaps(monkeypatch):
    boxes = samples.boxes(12, dtype=torch.float64).numpy()
    boxes[0, 2], boxes[1, 4] = 0, math.nan
    pairs = [(boxes[:, None], boxes[None]), (boxes, boxes[::-1])]
    expected = [arrays.iou(*pair) for pair in pairs]
    monkeypatch.setattr(arrays, "_has_kernels", lambda: False)
    monkeypatch.setattr(arrays.binding, "library", None)
    for pair, wanted in zip(pairs, expected, strict=True):
        np.testing.assert_allclose(arrays.iou(*pair), wanted, atol=1e-9)


def test_a_clockwise_angle_turns_the_width_towards_y():
    diagonal, spot = torch.tensor([[0, 0, 30, 2, math.pi / 4]]), torch.tensor([[7.0, 7, 1, 1, 0]])
    assert [float(box_iou_rotated(spot, diagonal, "iof", clockwise=way)) for way in (True, False)] == [1, 0]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float64, torch.int64])
def test_each_type_and_empty_lists(dtype, device):
    boxes = torch.tensor([[500, 500, 400, 400, 0], [700, 500, 400, 400, 0]], dtype=dtype, device=device)
    found = box_iou_rotated(boxes, boxes)
    assert found.dtype == (dtype if dtype.is_floating_point else torch.float32)
    assert found.flatten().tolist() == pytest.approx([1, 1 / 3, 1 / 3, 1], abs=2e-3)
    assert (box_iou_rotated(boxes[:0], boxes).shape, box_iou_rotated(boxes, boxes[:0]).shape) == (
        (0, 2),
        (2, 0),
    )


@pytest.mark.parametrize(
    ("mode", "aligned", "clockwise"),
    [("iou", True, True), ("iof", True, False), ("iou", False, False), ("iof", False, True)],
)
def test_gradcheck(mode, aligned, clockwise, device):
    first, second = (samples.boxes(6, seed, spread=40, dtype=torch.float64).to(device) for seed in (1, 2))
    second[0, 4], second[1, 4] = first[0, 4], first[1, 4] + math.pi / 2
    inputs = (first.requires_grad_(), second.requires_grad_())
    assert torch.autograd.gradcheck(
        lambda a, b: box_iou_rotated(a, b, mode, aligned, clockwise), inputs, nondet_tol=1e-12
    )


def test_equal_apart_and_flat_boxes_have_no_gradient():
    first = samples.boxes(8).view(2, 4, 5)
    second = first.clone()
    second[1, 0, 0], second[1, 1, 2], second[1, 2, 3] = 900, 0, math.nan
    overlaps = diff_iou_rotated_2d(first.requires_grad_(), second.requires_grad_())
    overlaps.sum().backward()
    assert overlaps.flatten().tolist() == [1, 1, 1, 1, 0, 0, 0, 1]
    assert max(first.grad.abs().max(), second.grad.abs().max()) < 1e-7


def test_its_loss_fits_boxes_to_their_targets():
    targets = samples.boxes(20, sides=(20, 60))[None]
    boxes = (targets + samples.noise(1, 20, 5) * torch.tensor([3, 3, 3, 3, 0.2])).requires_grad_()
    for step in range(200):
        [grad] = torch.autograd.grad(diff_iou_rotated_2d(boxes, targets).sum(), boxes)
        boxes.data += 0.98**step * grad * torch.tensor([30, 30, 60, 60, 0.1])
    assert diff_iou_rotated_2d(boxes, targets).min() > 0.98


def test_wrong_arguments_are_named():
    boxes = samples.boxes(3)
    for call, message in (
        (lambda: box_iou_rotated(boxes[:, :4], boxes), r"a is .*\[n, 5\]"),
        (lambda: box_iou_rotated(boxes, boxes.tolist()), "b is a list"),
        (lambda: box_iou_rotated(boxes, boxes, "giou"), "mode"),
        (lambda: box_iou_rotated(boxes, boxes[:2], aligned=True), "3 and 2"),
        (lambda: diff_iou_rotated_2d(boxes[None], boxes[:, None]), "one shape"),
    ):
        with pytest.raises(ValueError, match=message):
            call()
