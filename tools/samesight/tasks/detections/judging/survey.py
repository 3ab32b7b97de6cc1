"""What one reading of all the images shows, before any box is matched."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np

from samesight.base.arrays import Array, Floats, Indices
from samesight.base.errors import SamesightError
from samesight.core.ids import ImageId
from samesight.core.results import ImageInfo
from samesight.core.scenes import scenes_of
from samesight.core.spreading import in_parts, runs_of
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
        read = partial(_Part, self.pixel, comparison.min_score, comparison.boxes_only)
        parts = list(in_parts(read, runs_of(keys), images, comparison.images))
        self.shapes: Floats = np.vstack([part.shapes for part in parts])
        """Width and height, from the image's record or a mask; else NaN."""
        self.has_masks: list[bool] = np.any([part.has_masks for part in parts], axis=0).tolist()
        self.keypoints: list[int] = np.max([part.keypoints for part in parts], axis=0).tolist()
        """How many an object has."""
        self.broken_keypoints: list[int] = np.sum([part.broken_keypoints for part in parts], axis=0).tolist()
        """How many objects have some that are not finite."""
        self.boxless = any(part.boxless for part in parts)
        self.counts: Indices = np.hstack([part.counts for part in parts])
        self.has_counted: Array = np.hstack([part.has_counted for part in parts])
        """Whether a detection reaches the minimum score."""
        self.broken: Indices = np.sum([part.broken for part in parts], axis=0)
        self.lowest: Floats = np.min([part.lowest for part in parts], axis=0)
        """Of the finite scores."""
        self.classes = [np.unique(np.hstack([part.classes[own] for part in parts])) for own in (0, 1)]
        self._widths = {width for part in parts for width in part.widths}
        reach, signatures = np.hstack([x.reach for x in parts]), np.vstack([x.signatures for x in parts])
        self.scenes = scenes_of(keys, comparison.images, signatures.reshape(len(keys), -1), _ALIKE)
        self.is_copied: Array = np.bincount(self.scenes)[self.scenes] > 1
        width, height = self.shapes.T
        shown = [height > width, height < width, height == width, reach[1] > reach[0]]
        self.shape_groups: Array = np.select(shown, [1, 2, 3, 4], 0).astype(np.int8)
        """Indices into `SHAPE_GROUPS`, from the size or else from how far the boxes reach."""

    def sides(self, pairs: Iterable[tuple[Detections, Detections]]) -> tuple[Side, Side]:
        return _sides(pairs, self._widths)


class _Part:
    """The same for some of the images, which another process may read."""

    def __init__(
        self,
        pixel: float,
        min_score: float,
        boxes_only: bool,
        keys: Sequence[ImageId],
        images: Images,
        infos: Mapping[ImageId, ImageInfo],
    ) -> None:
        self.shapes: Floats = np.full((len(keys), 2), np.nan)
        self.has_masks = [False, False]
        self.keypoints, self.broken_keypoints = [0, 0], [0, 0]
        self.boxless = False
        self.counts: Indices = np.zeros((2, len(keys)), np.int64)
        self.has_counted: Array = np.zeros(len(keys), bool)
        self.broken: Indices = np.zeros(2, np.int64)
        self.lowest: Floats = np.full(2, np.inf)
        self.classes = [np.empty(0, np.int64)] * 2
        self.widths: set[int] = set()
        self.reach, self.signatures = (
            np.zeros((2, len(keys))),
            np.zeros((len(keys), 2, _FEATURES), np.float32),
        )
        for block, sides in self._blocks(keys, images, infos, boxes_only):
            for index, side in enumerate(sides):
                self._add(index, block, side, min_score)
                self.signatures[block, index] = _signatures(side, pixel)
                for own, edges in zip(
                    self.reach[:, block], bounds(side.boxes[side.finite]).T[2:], strict=True
                ):
                    np.maximum.at(own, side.image[side.finite], edges)

    def _blocks(
        self, keys: Sequence[ImageId], images: Images, infos: Mapping[ImageId, ImageInfo], boxes_only: bool
    ) -> Iterator[tuple[slice, Sequence[Side]]]:
        pairs, size = [], 0
        for image, key in enumerate(keys):
            pair = images[key]
            for index, found in enumerate(() if boxes_only else pair):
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
            if info := infos.get(key):
                self.shapes[image] = info.width, info.height
            pairs.append(pair)
            size += 1 + len(pair[0]) + len(pair[1])
            if size >= BLOCK or image + 1 == len(keys):
                yield slice(image + 1 - len(pairs), image + 1), _sides(pairs, self.widths)
                pairs, size = [], 0

    def _add(self, index: int, block: slice, side: Side, min_score: float) -> None:
        self.counts[index, block] = side.counts
        self.has_counted[block][side.image[side.scores >= min_score]] = True
        self.broken[index] += np.count_nonzero(~side.finite)
        self.lowest[index] = side.scores[side.finite].min(initial=self.lowest[index])
        self.classes[index] = np.union1d(self.classes[index], side.classes)


def _sides(pairs: Iterable[tuple[Detections, Detections]], widths: set[int]) -> tuple[Side, Side]:
    """widths: those of the boxes so far, to which it adds."""
    bare = [[edited(found, masks=None) if found.masks else found for found in pair] for pair in pairs]
    widths |= {found.boxes.shape[1] for pair in bare for found in pair if len(found)}
    if len(widths) > 1:
        raise SamesightError(
            "some boxes are upright and some are rotated. Give five numbers for all, or four."
        )
    first, second = (Side.of([pair[own] for pair in bare], min(widths, default=4)) for own in (0, 1))
    return first, second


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
