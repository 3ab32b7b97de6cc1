"""The range of image sizes that an engine is built for."""

from collections.abc import Mapping, Sequence

from trt.nodes import Node, Range, Shape

# Multiples of 32, as detectors need. Few steps make few engines, and 1,344 holds the usual longest side of 1,333.
_SIDES = (32, 64, 128, 256, 512, 768, 1344, 2048, 4096, 8192, 16384)
_MULTIPLE = 32


def ranges_for(
    inputs: Sequence[Node], samples: Sequence[Mapping[str, Shape]], batch_size: int = 1
) -> dict[str, Range]:
    """Around the samples' sizes, and alike for width and height, so that one engine serves landscape and portrait."""
    free = [
        (node.name, axis)
        for node in inputs
        for axis, length in enumerate(node.shape or ())
        if axis and not length
    ]
    sides = [sample[name][axis] for sample in samples for name, axis in free] or [_SIDES[0]]
    low = max((side for side in _SIDES if side <= min(sides) / 2), default=min(*sides, _SIDES[0]))
    high = min((side for side in _SIDES if side >= max(sides)), default=max(sides))
    usual = max(high * 3 // 4 // _MULTIPLE * _MULTIPLE, low)

    def shape(node: Node, batch: int, side: int) -> Shape:
        return tuple(length or (side if axis else batch) for axis, length in enumerate(node.shape or ()))

    return {
        node.name: Range(shape(node, 1, low), shape(node, batch_size, usual), shape(node, batch_size, high))
        for node in inputs
    }
