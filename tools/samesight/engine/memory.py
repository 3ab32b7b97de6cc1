"""Plans the arena: buffers that are never alive together share their memory."""

from bisect import insort
from collections.abc import Sequence

from samesight.engine.operations import Operation
from samesight.engine.packing import LINE_FLOATS, rounded_up
from samesight.engine.views import Buffer


def plan_arena(operations: Sequence[Operation]) -> tuple[dict[Buffer, int], int]:
    """Each buffer's offset, and the arena's size. The lowest gap that fits is taken, as the likeliest to be cached."""
    used = [
        [
            view.buffer
            for view in each.views
            if view and view.buffer.name is None and view.buffer.array is None
        ]
        for each in operations
    ]
    # A chain's links run together, and the maps between them lie in its scratch memory.
    passed = {each.output.buffer for each in operations if each.feeds_next}
    for step in reversed(range(len(operations) - 1)):
        if operations[step].feeds_next:
            used[step], used[step + 1] = (
                [each for each in used[step] + used[step + 1] if each not in passed],
                [],
            )
    last_use = {buffer: step for step, buffers in enumerate(used) for buffer in buffers}
    offsets: dict[Buffer, int] = {}
    alive: list[Buffer] = []
    for step, buffers in enumerate(used):
        alive = [buffer for buffer in alive if last_use[buffer] >= step]
        for buffer in (buffer for buffer in buffers if buffer not in offsets):
            start = 0
            for other in alive:
                if offsets[other] - start >= buffer.size:
                    break
                start = rounded_up(offsets[other] + other.size, LINE_FLOATS)
            offsets[buffer] = start
            insort(alive, buffer, key=offsets.__getitem__)
    return offsets, max((offset + buffer.size for buffer, offset in offsets.items()), default=0)
