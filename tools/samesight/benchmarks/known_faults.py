"""Faults with known causes, to put into recorded results. They share no code with what looks for them."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from PIL import Image
from scipy.special import logit

from samesight.base.arrays import Array
from samesight.benchmarks import faults
from samesight.benchmarks.faults import Change, boxes, each_image, edited, in_portraits, scores, taken
from samesight.core.results import Results
from samesight.tasks.classes.result import Classes
from samesight.tasks.detections import masks
from samesight.tasks.detections.boxes import as_bboxes, centres, iou, sizes
from samesight.tasks.detections.result import Detections

_GAPS = (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)
_COCO_IDS = np.array([n for n in range(1, 200) if n not in _GAPS])


class Fault(NamedTuple):
    causes: tuple[str, ...]
    """The ids that are right. None is, for a fault that results cannot show."""
    change: Change
    also: tuple[str, ...] = ()
    """Ids that are true of it too, and may follow."""


def _fault(cause: str, change: Change, *also: str) -> Fault:
    return Fault((cause,), change, also)


def _with_size(change: Callable[[Array, Array], Array]) -> Change:
    """change: from boxes, and the image's width and height twice over."""

    def apply(results: Results) -> Results:
        def one(found: Any, width: int, height: int) -> Detections:
            return edited(found, boxes=change(found.boxes, np.array([width, height] * 2, float)))

        sized = ((key, found, results.images[key]) for key, found in results.by_image.items())
        return replace(results, by_image={key: one(x, image.width, image.height) for key, x, image in sized})

    return apply


def _written_as(numbers: Callable[[Array], Array]) -> Change:
    """The four numbers go into `bbox`, from where they are read as x, y, width and height."""
    return boxes(lambda x: np.hstack([numbers(x)[:, :2], numbers(x)[:, :2] + numbers(x)[:, 2:]]))


def _classes(change: Callable[[Array], Array]) -> Change:
    return each_image(lambda found: edited(found, classes=change(found.classes)))


def _keeping(rows: Callable[[Detections], Array]) -> Change:
    return each_image(lambda found: taken(found, rows(found)))


def _nms(threshold: float, across_classes: bool) -> Change:
    def rows(found: Detections) -> Array:
        kept: list[int] = []
        for row in np.argsort(-found.scores).tolist():
            rivals = [k for k in kept if across_classes or found.classes[k] == found.classes[row]]
            if not (iou(found.boxes[rivals], found.boxes[row]) > threshold).any():
                kept.append(row)
        return np.array(kept, int)

    return _keeping(rows)


def _in_images(chosen: Callable[[int, Any], bool], change: Change) -> Change:
    def apply(results: Results) -> Results:
        places = enumerate(results.by_image.items())
        part = {key: result for place, (key, result) in places if chosen(place, results.images[key])}
        return replace(
            results, by_image={**results.by_image, **change(replace(results, by_image=part)).by_image}
        )

    return apply


def _swap_commonest(results: Results) -> Results:
    every: list[Any] = list(results.by_image.values())
    counts = Counter(label for found in every for label in found.classes[found.scores > 0.5].tolist())
    (one, _), (other, _) = counts.most_common(2)
    return _classes(lambda x: np.select([x == one, x == other], [other, one], x))(results)


def _letterboxed(x: Array, size: Array) -> Array:
    return np.asarray((x + (size.max() - size) / 2) * 416 / size.max())


def _logit(x: Array) -> Array:
    return np.asarray(logit(x.clip(1e-7, 1 - 1e-7)))


def _is_small(x: Array) -> Array:
    return np.asarray(sizes(x).prod(axis=1) < 48**2)


def _noisy(change: Callable[[Any, np.random.Generator], Any]) -> Change:
    def apply(results: Results) -> Results:
        random = np.random.default_rng(0)
        return each_image(lambda result: change(result, random))(results)

    return apply


_EMPTY = _keeping(lambda found: np.zeros(len(found), bool))
_SHIFT = boxes(lambda x: x + np.array([6, -4, 6, -4]))

IN_BOXES = {
    "a half-pixel shift": _fault("box_shift", boxes(lambda x: x + 0.5)),
    "a shift of 6, -4": _fault("box_shift", _SHIFT),
    "a shift of 80": _fault("box_shift", boxes(lambda x: x + np.array([0, 80, 0, 80]))),
    "scaled by 1.02": _fault("box_scale", boxes(lambda x: x * 1.02)),
    "halved in x": _fault("box_scale", boxes(lambda x: x * [0.5, 1, 0.5, 1])),
    "normalised": _fault("box_scale", _with_size(lambda x, size: x / size)),
    "left at 300x300": _fault("box_scale", _with_size(lambda x, size: x / size * 300)),
    "left at a short side of 800": _fault("box_scale", _with_size(lambda x, size: x * 800 / size.min())),
    "left in a letterbox": _fault("box_scale", _with_size(_letterboxed)),
    "grown about their centres": _fault(
        "box_scale", boxes(lambda x: np.hstack([centres(x) - 0.55 * sizes(x), centres(x) + 0.55 * sizes(x)]))
    ),
    "two corners": _fault("box_format", _written_as(lambda x: x)),
    "centre and size": _fault("box_format", _written_as(lambda x: np.hstack([centres(x), sizes(x)]))),
    "converted to COCO twice": _fault("box_format", boxes(as_bboxes)),
    "x and y swapped": _fault("box_axes", boxes(lambda x: x[:, [1, 0, 3, 2]])),
    "an inclusive far corner": _fault("box_size", boxes(lambda x: x + np.array([0, 0, 1, 1]))),
    "cut to whole pixels": _fault("box_rounding", boxes(np.floor)),
}
IN_IDS = {
    "class ids one higher": _fault("class_offset", _classes(lambda x: x + 1)),
    "80 classes as 91": _fault("class_remap", _classes(lambda x: _COCO_IDS[x]), "class_offset"),
    "two classes swapped": _fault("class_remap", _swap_commonest),
    "classes in another order": _fault("class_remap", _classes(lambda x: (x * 37 + 5) % 91)),
}
IN_SCORES = {
    "a second sigmoid": _fault("score_transform", scores(lambda x: 1 / (1 + np.exp(-x)))),
    "no sigmoid": _fault("score_transform", scores(_logit)),
    "scores in per cent": _fault("score_transform", scores(lambda x: 100 * x)),
    "scores squared": _fault("score_transform", scores(np.square)),
    "logits halved": _fault("score_transform", scores(lambda x: 1 / (1 + np.exp(-_logit(x) / 2)))),
}
IN_CUTS = {
    "a lost class": _fault("class_missing", faults.IN_DETECTIONS["a lost class"]),
    "a threshold of 0.7": _fault("score_threshold", _keeping(lambda found: found.scores >= 0.7)),
    "the top 3": _fault("top_k", _keeping(lambda found: np.argsort(-found.scores, kind="stable")[:3])),
    "NMS at 0.2": _fault("nms_threshold", _nms(0.2, False)),
    "NMS across classes": _fault("nms_across_classes", _nms(0.3, True), "nms_threshold"),
    "every row twice": _fault("duplicates", _keeping(lambda found: np.tile(np.arange(len(found)), 2))),
}
IN_PARTS = {
    "a shift in portraits": _fault("image_subset", in_portraits(_SHIFT), "box_shift"),
    "a scale in large images": _fault(
        "image_subset",
        _in_images(lambda _, image: image.width * image.height > 300_000, boxes(lambda x: x * 0.8)),
        "box_scale",
    ),
    "nothing after a batch's first": _fault("image_subset", _in_images(lambda n, _: n % 4 > 0, _EMPTY)),
    "wrong ids in a batch's last": _fault(
        "image_subset", _in_images(lambda n, _: n % 4 == 3, _classes(lambda x: x + 1)), "class_offset"
    ),
    "small objects lost": _fault("object_size", _keeping(lambda found: ~_is_small(found.boxes))),
    "small objects moved": _fault("object_size", boxes(lambda x: x + 8 * _is_small(x)[:, None]), "box_shift"),
}
UNKNOWN = {
    "boxes jittered": Fault(
        (), _noisy(lambda x, r: edited(x, boxes=x.boxes + np.tile(r.normal(0, 8, (len(x), 2)), 2)))
    ),
    "scores at random": Fault((), _noisy(lambda x, r: edited(x, scores=r.uniform(0.3, 1, len(x))))),
    "classes at random": Fault((), _noisy(lambda x, r: edited(x, classes=r.integers(0, 80, len(x))))),
    "a fifth lost at random": Fault((), _noisy(lambda x, r: taken(x, r.random(len(x)) > 0.2))),
    "a NaN in each image": Fault((), faults.IN_DETECTIONS["a NaN in each image"]),
    "an empty output": Fault((), _EMPTY),
    # Both are what fp16 did to a TensorRT engine: to FCOS in mmdetection#6564, and in rf-detr#176.
    "zeros after an overflow": Fault(
        (), each_image(lambda x: edited(x, boxes=0 * x.boxes, scores=0.01 * (np.arange(len(x)) < 1)))
    ),
    "low scores and unsteady boxes": Fault(
        (),
        _noisy(
            lambda x, r: edited(
                x,
                scores=x.scores * r.uniform(0.1, 0.7, len(x)),
                boxes=x.boxes + r.normal(0, 0.08, x.boxes.shape) * np.tile(sizes(x.boxes), 2),
            )
        ),
    ),
}
IN_DETECTIONS = IN_BOXES | IN_IDS | IN_SCORES | IN_CUTS | IN_PARTS | UNKNOWN


def _masks(change: Callable[[Array, Array], Array]) -> Change:
    def one(found: Any) -> Detections:
        each = zip(found.masks or [], found.boxes, strict=True)
        return edited(found, masks=[change(masks.decode(mask).copy(), box) for mask, box in each])

    return each_image(one)


def _transposed_in_box(pixels: Array, box: Array) -> Array:
    left, top, right, bottom = np.rint(box).astype(int).clip(0)
    part = pixels[top:bottom, left:right]
    if part.size:
        part[:] = Image.fromarray(part.T).resize(part.shape[::-1], Image.Resampling.NEAREST)
    return pixels


IN_MASKS = {
    "masks flipped in their boxes": _fault("mask_flip", faults.IN_MASKS["flipped masks"]),
    "masks flipped in the image": _fault("mask_flip", _masks(lambda pixels, _: pixels[::-1])),
    "masks transposed in their boxes": _fault("mask_flip", _masks(_transposed_in_box)),
    "masks transposed in the image": _fault("mask_flip", _masks(lambda pixels, _: pixels.T)),
    "masks shifted": _fault("mask_shift", _masks(lambda pixels, _: np.roll(pixels, 3, axis=1))),
}


def _probabilities(change: Callable[[Array], Array]) -> Change:
    return each_image(lambda result: Classes(change(result.probabilities)))


_ROLLED = faults.IN_CLASSES["class ids off by one"]
IN_CLASSES = {
    "class ids one higher": _fault("class_offset", _ROLLED),
    "a background class": _fault("class_offset", _probabilities(lambda x: np.append(0, x))),
    "classes in another order": _fault("class_remap", _probabilities(lambda x: x[::-1])),
    "softmax twice": _fault("score_transform", faults.IN_CLASSES["softmax twice"]),
    "logits scaled by 0.9": _fault("score_transform", faults.IN_CLASSES["logits scaled by 0.9"]),
    "sigmoid for softmax": _fault("score_transform", _probabilities(lambda x: 500 * x / (1 + 500 * x))),
    "wrong ids in portraits": _fault("image_subset", in_portraits(_ROLLED), "class_offset"),
    "wrong ids after a batch's first": _fault(
        "image_subset", _in_images(lambda n, _: n % 2 > 0, _ROLLED), "class_offset"
    ),
    "probabilities at random": Fault((), _noisy(lambda x, r: Classes(r.permutation(x.probabilities)))),
    "NaN": Fault((), faults.IN_CLASSES["NaN"]),
}


def two_at_once(count: int, seed: int, with_masks: bool) -> dict[str, Fault]:
    """Pairs of faults from different stages, in the order in which a port would make them."""
    stages = [*([IN_MASKS] if with_masks else []), IN_CUTS, IN_SCORES, IN_IDS, IN_BOXES]
    random, pairs = np.random.default_rng(seed), {}
    for _ in range(count):
        (one, first), (other, second) = (
            list(stages[stage].items())[random.integers(len(stages[stage]))]
            for stage in sorted(random.choice(len(stages), 2, replace=False))
        )
        pairs[f"{one}, and {other}"] = both(first, second)
    return pairs


def both(first: Fault, second: Fault) -> Fault:
    return Fault(
        first.causes + second.causes,
        lambda results: second.change(first.change(results)),
        first.also + second.also,
    )
