"""A set in blocks of images, of which one at a time is in memory beside the first.

The first is the sample, which shows the noise and the loss. Unless the set is large, it is all of it.
"""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import partial
from typing import TypeVar

import numpy as np

from samesight.base.arrays import Indices
from samesight.core.ids import ImageId
from samesight.core.spreading import in_parts
from samesight.core.tolerances import Tolerances
from samesight.tasks.detections.judging.keypoint_changes import KeypointChanges
from samesight.tasks.detections.judging.letterbox_gain import gain_difference, with_one_convention
from samesight.tasks.detections.judging.overlaps import runs
from samesight.tasks.detections.judging.pairing import NONE, Pairs, Side, matched
from samesight.tasks.detections.judging.survey import BLOCK, Images, Survey
from samesight.tasks.detections.result import Detections

T = TypeVar("T")
# Detections of both sides, and images with one that counts.
_SAMPLE, _FEWEST_IMAGES = 200_000, 100


class Blocks:
    def __init__(self, images: Images, survey: Survey, min_score: float) -> None:
        self._images, self._survey, self._min_score = images, survey, min_score
        self._starts = survey.counts[0].cumsum() - survey.counts[0]
        self._partners = np.full(
            survey.counts[0].sum(), NONE, np.min_scalar_type(-1 - survey.counts[1].max())
        )
        """For each of the reference's detections, the row in the candidate's result."""
        self._is_matched = np.zeros(len(survey.keys), bool)
        sizes = survey.counts.sum(axis=0)
        chosen = _sample(survey, sizes)
        rest = np.setdiff1d(np.arange(len(sizes)), chosen)
        self.others = _in_blocks(rest, sizes) if len(rest) else []
        sides = self._matched_in_parts(_in_blocks(chosen, sizes)) if self.others else self._sides(chosen)
        self.sample = self._paired(sides, chosen)
        self._gain = gain_difference(self.sample, survey.shapes[chosen])
        self.sample.boxes = with_one_convention(self.sample, survey.shapes[chosen], self._gain)

    def pairs(self, places: Indices) -> Pairs:
        """Those of these images. They are read again at each call, and matched only at the first."""
        pairs = self._paired(self._sides(places), places)
        pairs.boxes = with_one_convention(pairs, self._survey.shapes[places], self._gain)
        return pairs

    def of_others(self, work: Callable[["Blocks", Pairs], T]) -> Iterator[T]:
        """What it makes of each block after the sample. It may be pickled, and reads only what it is given."""
        keys, bare = self._survey.keys, copy(self)
        bare._images = {}
        by_first = {keys[places[0]]: places for places in self.others}

        def on(part: Sequence[ImageId], images: Images) -> T:
            blocks = copy(bare)
            blocks._images = images
            return work(blocks, blocks.pairs(by_first[part[0]]))

        return in_parts(on, list(map(self._keys, self.others)), self._images)

    def measured(self, pairs: Pairs, tolerances: Tolerances, keypoints: KeypointChanges) -> Pairs:
        """With the changes of their masks and keypoints."""
        if all(self._survey.has_masks):
            pairs.measure_masks(self._read(pairs.places), tolerances)
        keypoints.measure(pairs, self._read(pairs.places))
        return pairs

    def _keys(self, places: Indices) -> list[ImageId]:
        return [self._survey.keys[place] for place in places.tolist()]

    def _read(self, places: Indices) -> Iterator[tuple[Detections, Detections]]:
        return (self._images[key] for key in self._keys(places))

    def _sides(self, places: Indices) -> tuple[Side, Side]:
        return self._survey.sides(self._read(places))

    def _matched_in_parts(self, blocks: Sequence[Indices]) -> tuple[Side, Side]:
        """The sides of all these images, which a cluster's workers can read and match."""
        work = partial(_read_and_matched, self._survey)
        found = list(in_parts(work, list(map(self._keys, blocks)), self._images))
        for places, (sides, paired) in zip(blocks, found, strict=True):
            self._remember(sides, places, paired)
        first, second = (Side.joined([sides[own] for sides, _ in found]) for own in (0, 1))
        return first, second

    def _paired(self, sides: tuple[Side, Side], places: Indices) -> Pairs:
        pairs = Pairs(sides, self._matched(sides, places), places, self._min_score)
        if self._survey.boxless:
            pairs.ignore_boxes()
        return pairs

    def _matched(self, sides: tuple[Side, Side], places: Indices) -> Indices:
        reference, candidate = sides
        if not self._is_matched[places].all():
            self._remember(sides, places, matched(sides, self._survey.pixel))
        partners = self._partners[self._rows(reference, places)]
        first = np.flatnonzero(partners != NONE)
        return np.stack([first, partners[first] + candidate.starts[reference.image[first]]])

    def _remember(self, sides: tuple[Side, Side], places: Indices, paired: Indices) -> None:
        (reference, candidate), (first, second) = sides, paired
        partners = second - candidate.starts[candidate.image[second]]
        self._partners[self._rows(reference, places)[first]] = partners
        self._is_matched[places] = True

    def _rows(self, reference: Side, places: Indices) -> Indices:
        """Of its detections, in the whole set."""
        offsets = self._starts[places] - reference.starts
        return np.asarray(np.arange(len(reference.image)) + offsets[reference.image])


def _read_and_matched(
    survey: Survey, keys: Sequence[ImageId], images: Images
) -> tuple[tuple[Side, Side], Indices]:
    sides = survey.sides(images[key] for key in keys)
    return sides, matched(sides, survey.pixel)


def _in_blocks(places: Indices, sizes: Indices) -> list[Indices]:
    return [places[run] for run in runs((sizes[places] + 1).cumsum() // BLOCK)]


def _sample(survey: Survey, sizes: Indices) -> Indices:
    """Images at random, near-copies last. Some with detections that count come first, however rare those are."""
    order = np.random.default_rng(0).permutation(len(sizes))
    order = order[np.argsort(survey.scenes[order] != order, kind="stable")]
    needed = np.flatnonzero(survey.has_counted[order])[:_FEWEST_IMAGES]
    order = np.append(order[needed], np.delete(order, needed))
    return np.sort(order[: max(np.count_nonzero(sizes[order].cumsum() <= _SAMPLE), _FEWEST_IMAGES)])
