"""A mask's or a map's pixels: samples of them, and the moves that may undo a fault."""

from collections.abc import Callable, Sequence

import numpy as np

from samesight.base.arrays import Array, Floats

_WAYS = (("to the right", "to the left"), ("lower", "higher"))
TURNS: dict[str, Callable[[Array], Array]] = {
    "flipped left to right": lambda x: x[:, ::-1],
    "flipped top to bottom": lambda x: x[::-1],
    "flipped both ways": lambda x: x[::-1, ::-1],
    "transposed": lambda x: x.swapaxes(0, 1),
}
EXCHANGED = "were resized with the width and height exchanged"
PADDINGS = [
    (f"still hold a letterbox's padding, {place}", square, centred)
    for square in (False, True)
    for centred, place in ((True, "on both sides"), (False, "to the right and below"))
]
"""Words that follow "The maps", and the arguments with which `unpadded` undoes that."""


def unpadded(pixels: Array, shape: Sequence[int], square: bool, centred: bool) -> Array:
    """The part that shows an image of this shape. square: whether the input was, if the map was stretched since."""
    own = np.array(pixels.shape[:2])
    shrink = np.divide(shape[:2], 1 if square else own)
    height, width = kept = np.rint(shrink / shrink.max() * own).clip(1).astype(int)
    top, left = (own - kept) // 2 * centred
    return pixels[top : top + height, left : left + width]


def size_words(shapes: Sequence[tuple[Sequence[int], Sequence[int]]]) -> str:
    """Words that follow "The maps". shapes: each one's height and width, in the reference and in the candidate."""
    if all(tuple(own[:2]) == tuple(other[1::-1]) for own, other in shapes):
        return EXCHANGED
    (height, width), *others = {tuple(other[:2]) for _, other in shapes}
    return "are not at the reference's size" if others else f"are left at {width}x{height}"


def resized(pixels: Array, shape: Sequence[int]) -> Array:
    """To this height and width, by the nearest pixel."""
    for axis, (old, new) in enumerate(zip(pixels.shape[:2], shape, strict=True)):
        if old != new:
            pixels = pixels.take(((np.arange(new) + 0.5) * old / new).astype(np.intp), axis)
    return pixels


def grid_points(pixels: Array, most: int) -> Array:
    """Evenly spread, with no more than so many along a side."""
    return resized(pixels, [min(length, most) for length in pixels.shape[:2]])


def roughness(pixels: Array) -> float:
    """How much neighbours differ: near 0 for a picture of anything, and about 1 where they are unrelated."""
    pixels = pixels.astype(np.float64)
    steps = max(float(np.abs(np.diff(pixels, axis=axis)).sum()) for axis in (0, 1))
    return steps / (float(np.abs(pixels - pixels.mean(axis=(0, 1))).sum()) * 2**0.5 or 1)


def shifted(pixels: Array, shift: Sequence[int]) -> Array:
    """By whole pixels in x and y. The edge repeats."""
    for axis, step in zip((1, 0), shift, strict=True):
        if step:
            pixels = pixels.take(np.arange(pixels.shape[axis]) - step, axis, mode="clip")
    return pixels


def shift_words(shift: Floats) -> str:
    large = np.abs(shift) >= np.abs(shift).max() / 8
    return " and ".join(
        f"{abs(shift[axis]):.3g} px {_WAYS[axis][int(shift[axis] < 0)]}" for axis in np.flatnonzero(large)
    )


def densest(weights: Array, part: float) -> list[float]:
    """The window with this part of each side that holds most weight: left, top, right and bottom, as fractions."""
    height, width = weights.shape
    tall, wide = (max(round(part * side), 1) for side in weights.shape)
    sums = np.pad(weights.cumsum(0, np.float64).cumsum(1), ((1, 0), (1, 0)))
    held = sums[tall:, wide:] - sums[:-tall, wide:] - sums[tall:, :-wide] + sums[:-tall, :-wide]
    # Of the many windows that hold all of a small spot, the middle one has it in its centre.
    best = np.argwhere(held == held.max())
    top, left = best[np.square(best - best.mean(axis=0)).sum(axis=1).argmin()].tolist()
    return [left / width, top / height, (left + wide) / width, (top + tall) / height]
