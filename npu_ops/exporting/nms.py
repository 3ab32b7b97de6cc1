"""Greedy rotated NMS in ONNX. Each step settles the best few undecided boxes, and drops what those kept suppress."""

import math

import torch

from npu_ops.arguments import check_threshold, working_type
from npu_ops.exporting.overlaps import BLOCK_PAIRS, Boxes, bounds_meet, overlaps_where
from npu_ops.exporting.values import Value, repeated

# A box that was dropped is 0.
_KEPT, _UNDECIDED = 1, 2
_FEWEST_IN_A_STEP = 8


def nms_rotated(boxes: Value, scores: Value, iou_threshold: float, labels: Value | None) -> Value:
    check_threshold(iou_threshold)
    dtype, scores = working_type(boxes.dtype), scores.to(torch.float64)
    order = scores.where(scores > -math.inf, -math.inf).ranking()
    ranked = Boxes.of(boxes.take(order))
    if labels is not None:
        labels = labels.to(torch.float64 if labels.dtype.is_floating_point else torch.int64).take(order)

    def step(states: Value) -> tuple[Value, Value]:
        undecided = states.equals(_UNDECIDED).places()
        count = (undecided.like([BLOCK_PAIRS]) / undecided.size()).maximum(_FEWEST_IN_A_STEP)
        best = undecided.head(count)
        rivals = best.unsqueeze(1) < undecided
        if labels is not None:
            rivals &= labels.take(best).unsqueeze(1).equals(labels.take(undecided))
        # Below zero, a box suppresses even those that it does not touch.
        if torch.tensor(iou_threshold, dtype=dtype, device="cpu") >= 0:
            first, second = ranked.take(best), ranked.take(undecided)
            rivals = (
                overlaps_where(rivals & bounds_meet(first, second), first, second, False, dtype)
                > iou_threshold
            )
        alive = _survivors(rivals.to(torch.float32)).to(torch.int64)
        states = states.put(undecided, alive * _UNDECIDED).put(best, alive.head(count))
        return states.equals(_UNDECIDED).any(), states

    states = repeated(order.like([_UNDECIDED]).expand(order.size()), order.size().scalar() > 0, step)
    return order.take(states.equals(_KEPT).places())


def _survivors(beats: Value) -> Value:
    """1 or 0 for each column, where the rows are the first columns. After k rounds the first k are settled."""

    def again(alive: Value) -> tuple[Value, Value]:
        hits = alive.head(beats.size()).unsqueeze(0) @ beats
        now = (hits.take(0) < 0.5).to(alive.dtype)
        return (~now.equals(alive)).head(beats.size()).any(), now

    return repeated(beats.like([1]).expand(beats.size(1)), beats.like(True, torch.bool), again)
