"""Finds layers that should take turns on a few lines at a time, since the maps between them would not stay cached."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from math import prod

from samesight.engine.operations import Kind, Operation
from samesight.engine.views import View

_LINKS = (Kind.DIRECT, Kind.DEPTHWISE, Kind.MAXIMUM_POOL, Kind.AVERAGE_POOL, Kind.TO_PAIRS)
_GROUP, _Y, _X, _CHANNEL = 0, 2, 3, 4
# In floats, for a second-level cache of 512 KB: a thread's share of a map that stays there, and a chain's weights.
SMALL_MAP = 32 * 1024
_MOST_WEIGHTS = 32 * 1024
_MOST_WINDOWS = 80 * 1024
MOST_REPEATED = 0.08
# As in kernels/chain.cc.
_LEAST_BAND, _MOST_BANDS_PER_THREAD = 20, 4


def _can_link(operation: Operation) -> bool:
    shape = operation.output.shape
    return operation.kind in _LINKS and len(shape) == 5 and shape[_GROUP] == 1


def _work(operation: Operation) -> int:
    depth = operation.input.shape[_CHANNEL] if operation.kind == Kind.DIRECT else 2
    return prod(operation.output.shape) * prod(operation.window.size) * depth


def _pays(chain: Sequence[Operation], threads: int) -> bool:
    """Whether it fits in the cache, and the lines that two bands both need are few."""
    height = chain[-1].output.shape[_Y]
    bands = threads * min(max(height // threads // _LEAST_BAND, 1), _MOST_BANDS_PER_THREAD)
    lines, advance, windows, repeated = 1, 1, 0, 0.0
    for writer, reader in zip(chain[-2::-1], chain[::-1], strict=False):
        size, stride, dilation, _ = (pair[0] for pair in reader.window)
        lines, advance = (lines - 1) * stride + (size - 1) * dilation + 1, advance * stride
        windows += lines * prod(writer.output.shape[_X:])
        repeated += _work(writer) * (bands - 1) * (lines - advance) / writer.output.shape[_Y]
    weights = sum(each.other.buffer.size for each in chain if each.other and each.bias)
    fits = height >= 2 * threads and weights <= _MOST_WEIGHTS and windows <= _MOST_WINDOWS
    return fits and repeated <= MOST_REPEATED * sum(map(_work, chain))


def _is_passed_whole(writer: Operation, reader: Operation) -> bool:
    map_, buffer = writer.output, writer.output.buffer
    is_whole = buffer.name is None and map_.is_same_as(View.dense(map_.shape, buffer=buffer))
    return is_whole and buffer.size == prod(map_.shape) and reader.input.is_same_as(map_)


def link_chains(stages: Sequence[list[Operation]], threads: int) -> None:
    uses = Counter(view.buffer for stage in stages for each in stage for view in each.views if view)
    for operations in stages:
        first = 0
        for at in range(1, len(operations)):
            writer, reader = operations[at - 1 : at + 1]
            buffer = writer.output.buffer
            is_private = uses[buffer] == 2 and _is_passed_whole(writer, reader)
            can_link = _can_link(writer) and _can_link(reader) and buffer.size > SMALL_MAP * threads
            if is_private and can_link and _pays(operations[first : at + 1], threads):
                # The chain reads the strides, which say nothing along an axis of length 1.
                dense = View.dense(writer.output.shape, buffer=buffer)
                operations[at - 1] = replace(writer, output=dense, feeds_next=True)
                operations[at] = replace(reader, input=dense)
            else:
                first = at
