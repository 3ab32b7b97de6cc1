"""What one reading of all the images shows, before any box is matched."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from samesight.base.arrays import Array, Floats, Indices
from samesight.base.errors import SamesightError
from samesight.core.ids import ImageId
from samesight.core.scenes import scenes_of
from samesight.core.task import Comparison
from samesight.core.tolerances import NOMINAL_SIDE
from samesight.tasks.detections.boxes import bounds
from samesight.tasks.detections.judging.pairing import Side, are_finite
from samesight.tasks.detections.pose import points
from samesight.tasks.detections.result import Detections, edited

Images = Mapping[ImageId, tuple[Detections, Detections]]
SHAPE_GROUPS = (
    "images of unknown shape",
    "portrait images",
    "landscape images",
    "square images",
    "images that their boxes show to be portraits",
)
BLOCK = 40_000
"""Detections of both sides that are worked on at once: enough to hide NumPy's cost for a call."""
# Boxes that lie within about this many pixels, in images that have the same ones, are of one scene.
SAME_PLACE, _ALIKE = 25, 0.3
_FEATURES, _LEAST_SCORE = 24, 0.2


class Survey:
    """Its arrays have a place for each image, or for each side, or are (2, images)."""

    def __init__(self, images: Images, comparison: Comparison) -> None:
        self.keys = keys = list(images)
        self.pixel = _pixel(images.values())
        self.shapes: Floats = np.full((len(keys), 2), np.nan)
        """Width and height, from the image's record or a mask; else NaN."""
        self.has_masks = [False, False]
        self.keypoints, self.broken_keypoints = [0, 0], [0, 0]
        """How many an object has; and how many objects have some that are not finite."""
        self.boxless = False
        self.counts: Indices = np.zeros((2, len(keys)), np.int64)
        self.has_counted: Array = np.zeros(len(keys), bool)
        """Whether a detection reaches the minimum score."""
        self.broken: Indices = np.zeros(2, np.int64)
        self.lowest: Floats = np.full(2, np.inf)
        """Of the finite scores."""
        self.classes = [np.empty(0, np.int64)] * 2
        self._widths: set[int] = set()
        reach, signatures = np.zeros((2, len(keys))), np.zeros((len(keys), 2, _FEATURES), np.float32)
        for block, sides in self._blocks(images, comparison):
            for index, side in enumerate(sides):
                self._add(index, block, side, comparison.min_score)
                signatures[block, index] = _signatures(side, self.pixel)
                for own, edges in zip(reach[:, block], bounds(side.boxes[side.finite]).T[2:], strict=True):
                    np.maximum.at(own, side.image[side.finite], edges)
        self.scenes = scenes_of(keys, comparison.images, signatures.reshape(len(keys), -1), _ALIKE)
        self.is_copied: Array = np.bincount(self.scenes)[self.scenes] > 1
        width, height = self.shapes.T
        shown = [height > width, height < width, height == width, reach[1] > reach[0]]
        self.shape_groups: Array = np.select(shown, [1, 2, 3, 4], 0).astype(np.int8)
        """Indices into `SHAPE_GROUPS`, from the size or else from how far the boxes reach."""

    def sides(self, pairs: Iterable[tuple[Detections, Detections]]) -> tuple[Side, Side]:
        bare = [[edited(found, masks=None) if found.masks else found for found in pair] for pair in pairs]
        self._widths |= {found.boxes.shape[1] for pair in bare for found in pair if len(found)}
        if len(self._widths) > 1:
            raise SamesightError(
                "some boxes are upright and some are rotated. Give five numbers for all, or four."
            )
        width = min(self._widths, default=4)
        first, second = (Side([pair[own] for pair in bare], width) for own in (0, 1))
        return first, second

    def _blocks(self, images: Images, comparison: Comparison) -> Iterator[tuple[slice, Sequence[Side]]]:
        pairs, size = [], 0
        for image, (key, pair) in enumerate(images.items()):
            for index, found in enumerate(() if comparison.boxes_only else pair):
                mask = next((mask for mask in found.masks or () if mask is not None), None)
                self.has_masks[index] |= mask is not None
                if isinstance(mask, dict):
                    self.shapes[image] = mask["size"][::-1]
                if found.keypoints is not None and len(found):
                    self.keypoints[index] = max(self.keypoints[index], found.keypoints.shape[1])
                    self.broken_keypoints[index] += int(
                        np.sum(~points.are_finite(found.keypoints).all(axis=1))
                    )
                    self.boxless |= found.boxless
            if info := comparison.images.get(key):
                self.shapes[image] = info.width, info.height
            pairs.append(pair)
            size += 1 + len(pair[0]) + len(pair[1])
            if size >= BLOCK or image + 1 == len(images):
                yield slice(image + 1 - len(pairs), image + 1), self.sides(pairs)
                pairs, size = [], 0

    def _add(self, index: int, block: slice, side: Side, min_score: float) -> None:
        self.counts[index, block] = side.counts
        self.has_counted[block][side.image[side.scores >= min_score]] = True
        self.broken[index] += np.count_nonzero(~side.finite)
        self.lowest[index] = side.scores[side.finite].min(initial=self.lowest[index])
        self.classes[index] = np.union1d(self.classes[index], side.classes)


def _pixel(pairs: Iterable[tuple[Detections, Detections]]) -> float:
    """Boxes given as fractions of the image are judged as if it had the nominal size."""
    largest = 0.0
    for found in (found for pair in pairs for found in pair):
        largest = np.abs(found.boxes[are_finite(found.boxes, found.scores), :4]).max(initial=largest)
        if largest > 1.5:
            return 1.0
    return 1 / NOMINAL_SIDE if largest else 1.0


def _signatures(side: Side, pixel: float) -> Array:
    """For each image, a sum of random Fourier features of its boxes, which no order or flicker changes much."""
    waves = np.random.default_rng(0).normal(size=(5, _FEATURES)).astype(np.float32)
    rows = np.flatnonzero(side.finite & (side.scores > _LEAST_SCORE))
    places = np.column_stack([bounds(side.boxes[rows]) / pixel / SAME_PLACE, side.classes[rows] + 1])
    features = np.cos(places.clip(-1e6, 1e6).astype(np.float32) @ waves)
    features *= side.scores[rows, None].clip(0, 1).astype(np.float32) ** 2
    images, starts = np.unique(side.image[rows], return_index=True)
    signatures = np.zeros((len(side.counts), _FEATURES), np.float32)
    signatures[images] = np.add.reduceat(features, starts)
    return signatures
