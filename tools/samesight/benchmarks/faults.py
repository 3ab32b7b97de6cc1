"""Changes to recorded results: the faults that ports have, and the harmless ways in which tools store them."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from samesight.base.arrays import Array
from samesight.core.results import Results
from samesight.core.tolerances import CONFIDENT_SCORE
from samesight.tasks.classes.result import Classes
from samesight.tasks.detections import masks
from samesight.tasks.detections.boxes import centres, sizes
from samesight.tasks.detections.result import Detections
from samesight.tasks.segmentation.result import SegmentationMap
from samesight.tasks.tensors.result import Tensors

Change = Callable[[Results], Results]


def each_image(change: Callable[[Any], Any]) -> Change:
    return lambda results: replace(
        results, by_image={key: change(result) for key, result in results.by_image.items()}
    )


def edited(found: Detections, **fields: Any) -> Detections:
    return Detections(**{name: getattr(found, name) for name in Detections.__slots__} | fields)


def taken(found: Detections, rows: Array) -> Detections:
    rows = np.arange(len(found))[rows]
    kept_masks = found.masks and [found.masks[row] for row in rows]
    return Detections(found.boxes[rows], found.scores[rows], found.classes[rows], kept_masks)


def boxes(change: Callable[[Array], Array]) -> Change:
    return each_image(lambda found: edited(found, boxes=change(found.boxes)))


def scores(change: Callable[[Array], Array]) -> Change:
    return each_image(lambda found: edited(found, scores=change(found.scores)))


def in_portraits(change: Change) -> Change:
    def apply(results: Results) -> Results:
        portraits = {
            key: results.by_image[key]
            for key, image in results.images.items()
            if image.height > image.width and key in results.by_image
        }
        changed = change(replace(results, by_image=portraits)).by_image
        return replace(results, by_image={**results.by_image, **changed})

    return apply


def _flip_masks(found: Detections) -> Detections:
    """Left to right, each within its own box."""
    flipped = []
    for mask, box in zip(found.masks or [], found.boxes, strict=True):
        assert isinstance(mask, dict)
        pixels = masks.decode(mask).copy()
        columns = slice(max(int(box[0]), 0), int(np.ceil(box[2])))
        pixels[:, columns] = pixels[:, columns][:, ::-1]
        flipped.append(pixels)
    return edited(found, masks=flipped)


def _lose_a_class(results: Results) -> Results:
    """The second commonest, which is a small part of the whole."""
    counts: Counter[int] = Counter()
    for found in results.by_image.values():
        assert isinstance(found, Detections)
        counts.update(set(found.classes[found.scores >= CONFIDENT_SCORE].tolist()))
    label = counts.most_common(2)[-1][0]
    return each_image(lambda found: taken(found, found.classes != label))(results)


def _one_nan(found: Detections) -> Detections:
    return edited(found, scores=np.where(np.arange(len(found)) == 0, np.nan, found.scores))


def to_bf16(values: Array) -> Array:
    bits = values.astype(np.float32).view(np.uint32)
    return np.asarray((bits + 0x8000) & 0xFFFF0000, np.uint32).view(np.float32)


HARMLESS: dict[str, Change] = {
    "rows in another order": each_image(
        lambda found: taken(found, np.random.default_rng(0).permutation(len(found)))
    ),
    "stored with two decimals": lambda results: boxes(lambda x: x.round(2))(
        scores(lambda x: x.round(2))(results)
    ),
    "boxes and scores rounded to bf16": lambda results: boxes(to_bf16)(scores(to_bf16)(results)),
}

IN_DETECTIONS: dict[str, Change] = {
    "class ids off by one": each_image(lambda found: edited(found, classes=found.classes + 1)),
    "another box format": boxes(lambda x: np.hstack([centres(x), centres(x) + sizes(x)])),
    "boxes scaled by 1.01": boxes(lambda x: x * 1.01),
    "a one-pixel shift": boxes(lambda x: x + np.array([0, 1, 0, 1])),
    "a half-pixel shift": boxes(lambda x: x + 0.5),
    "a lost class": _lose_a_class,
    "scores squashed twice": scores(lambda x: 1 / (1 + np.exp(-x))),
    "a 3 px shift in portrait images": in_portraits(boxes(lambda x: x + np.array([3, 0, 3, 0]))),
    "a NaN in each image": each_image(_one_nan),
    "an empty output": each_image(lambda found: taken(found, np.zeros(len(found), bool))),
}
IN_MASKS: dict[str, Change] = {"flipped masks": each_image(_flip_masks)}


def _probabilities(change: Callable[[Array], Array]) -> Change:
    def apply(result: Classes) -> Classes:
        weights = change(result.probabilities)
        return Classes(weights / weights.sum())

    return each_image(apply)


IN_CLASSES: dict[str, Change] = {
    "class ids off by one": _probabilities(lambda x: np.roll(x, 1)),
    "softmax twice": _probabilities(np.exp),
    "logits scaled by 0.9": _probabilities(lambda x: x**0.9),
    "class ids off by one in portrait images": in_portraits(_probabilities(lambda x: np.roll(x, 1))),
    "NaN": _probabilities(lambda x: x * np.nan),
}


def _maps(change: Callable[[Array], Array]) -> Change:
    return each_image(lambda result: SegmentationMap(change(result.classes.astype(np.int32))))


def _lose_a_region_class(results: Results) -> Results:
    counts: Counter[int] = Counter()
    for result in results.by_image.values():
        assert isinstance(result, SegmentationMap)
        counts.update(dict(enumerate(np.bincount(result.classes.ravel()).tolist())))
    ranked = [label for label, count in counts.most_common() if count]
    return _maps(lambda x: np.where(x == ranked[len(ranked) // 2], ranked[0], x))(results)


IN_MAPS: dict[str, Change] = {
    "class ids off by one": _maps(lambda x: x + 1),
    "a 2 px shift": _maps(lambda x: np.pad(x, ((0, 0), (2, 0)), "edge")[:, :-2]),
    "a lost class": _lose_a_region_class,
    "flipped in portrait images": in_portraits(_maps(np.fliplr)),
}


def _tensors(change: Callable[[Array], Array]) -> Change:
    return each_image(lambda result: Tensors({name: change(x) for name, x in result.arrays.items()}))


IN_TENSORS: dict[str, Change] = {
    "scaled by 1.05": _tensors(lambda x: x * 1.05),
    "an offset of 5%": _tensors(lambda x: x + 0.05 * x.std()),
    "channels in reverse": _tensors(lambda x: np.flip(x, 1)),
    "halved in portrait images": in_portraits(_tensors(lambda x: x / 2)),
    "the largest value is NaN": _tensors(lambda x: np.where(x == x.max(), np.nan, x)),
}
