"""Wrong ways to choose each pixel's class from its scores."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import numpy as np

from samesight.base.arrays import Array
from samesight.core.results import Result
from samesight.decoders.base import Outputs
from samesight.diagnosis.causes.trials import Decode, Trial
from samesight.inputs.geometry import Placement
from samesight.inputs.settings import Settings
from samesight.tasks.segmentation.result import SegmentationMap

# Of the pixels. A choice that changes fewer would get the credit for enlarging classes as a sound program does.
_LEAST_CHANGED = 0.05


def argmaxes(axis: int, outputs: Outputs) -> Iterator[Trial]:
    """axis: that of the classes."""
    if len(outputs) > 1 or next(iter(outputs.values())).shape[axis] < 2:
        return

    def best(scores: Array, along: int = axis) -> Array:
        return np.asarray(scores.argmax(along))

    def of_objects(first: int, scores: Array) -> Array:
        return best(np.delete(scores, 0, axis)) + first

    def at_the_other_end(scores: Array) -> Array:
        end = 3 if axis == 1 else 1
        return best(scores.reshape(np.moveaxis(scores, axis, end).shape), end)

    lacking = "leaves the first class, the background, out of its argmax"
    misread = "takes the best class from memory with the channels at the wrong end, as NCHW for NHWC"
    choices: list[tuple[str, str, Callable[[Array], Array]]] = [
        (
            "output_overflow",
            "casts its scores to bytes before the argmax",
            lambda x: best(x.astype(np.int64) % 256),
        ),
        ("class_missing", lacking, partial(of_objects, 0)),
        ("class_missing", lacking, partial(of_objects, 1)),
        ("output_layout", misread, at_the_other_end),
    ]
    # With two classes, this is just another numbering.
    if next(iter(outputs.values())).shape[axis] > 2:
        choices.append(
            ("score_transform", "takes each pixel's lowest score for its best", lambda x: best(-x))
        )
    for other in sorted({1, 2, 3} - {axis}):
        deed = f"takes the argmax along axis {other}; the classes lie along axis {axis}"
        choices.append(("output_layout", deed, partial(best, along=other)))
    for (name, deed, choose), enlarging in product(choices, (None, Placement, _CorneredPlanes)):
        yield Trial(name, deed=deed, reading=partial(_chosen, choose, enlarging))


class _CorneredPlanes(Placement):
    """OpenCV's nearest neighbour goes by a pixel's corner."""

    def pixel_centres(self, plane: Array) -> tuple[Array, Array]:
        xs, ys = (at - np.diff(at[:2]).sum() / 2 + 1e-6 for at in super().pixel_centres(plane))
        return xs, ys


def _chosen(
    choose: Callable[[Array], Array],
    enlarging: type[Placement] | None,
    decode: Decode,
    outputs: Outputs,
    placement: Placement,
    settings: Settings,
) -> Result:
    [(name, scores)] = outputs.items()
    classes, right = choose(scores), scores.argmax(settings.layout.index("c"))
    if classes.shape == right.shape and np.mean(classes != right) < _LEAST_CHANGED:
        return decode(outputs, placement, settings)
    if enlarging is None:
        return SegmentationMap(classes[0])
    return decode({name: classes}, enlarging(**vars(placement)), settings)
