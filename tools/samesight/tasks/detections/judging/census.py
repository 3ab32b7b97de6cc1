"""The little that is kept of every image and of every detection that counts, once its block is judged."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from samesight.base.arrays import Array, Floats, Indices
from samesight.core.findings import NO_ERROR
from samesight.core.tolerances import CONFIDENT_SCORE
from samesight.tasks.detections.boxes import centres, sizes
from samesight.tasks.detections.judging.outcomes import HARMLESS, Outcomes, among
from samesight.tasks.detections.judging.pairing import NONE, Pairs, Rules
from samesight.tasks.detections.judging.survey import SAME_PLACE, Survey

SIZE_GROUPS = ("small objects", "medium objects", "large objects")


class Census(NamedTuple):
    """Images and detections run along the last axis, in the narrowest types. A first axis of 2 is the sides'."""

    places: Indices
    """Of the images, in the whole set."""
    tallies: Indices
    """(3, images): the detections that agree, are borderline, and differ."""
    largest_error: Floats
    has_pairs: Array
    weak_pairs: Indices
    """(2, images): the pairs under the minimum score, and those of them that have two classes."""
    clipped_pairs: Indices
    has_unpaired: Array
    """(2, images): whether that side has an unpaired detection above the other's lowest score."""

    difference: Array
    """From here on there is a row for each of the outcomes."""
    image: Array
    lacks: Array
    classes: Array
    size: Array
    is_confident: Array
    is_at_min_score: Array
    has_one_score: Array

    objects: Array
    """For the rows in images that have near-copies: a number that the same object has in each of them."""
    low_rows: Array
    """Whether a row is alone, and under the other side's lowest score."""
    low_scores: Floats
    """Of those rows."""

    def among(self, *differences: str) -> Array:
        return among(self.difference, differences)


def census_of(pairs: Pairs, outcomes: Outcomes, survey: Survey, rules: Rules, clipped: Array) -> Census:
    def by_image(images: Indices) -> Indices:
        return np.bincount(images, minlength=len(pairs.places))

    (reference, candidate), count = pairs.sides, len(pairs.image)
    agrees, borderline = (among(outcomes.difference, kinds) for kinds in ([""], HARMLESS))
    largest = np.full(len(pairs.places), NO_ERROR)
    np.maximum.at(largest, pairs.image, np.fmax.reduce(np.abs(pairs.errors(slice(None)))))
    first, second = pairs.paired[:, ~pairs.counted]
    changed = first[reference.classes[first] != candidate.classes[second]]
    image, lacks = pairs.places[outcomes.image], outcomes.rows == NONE
    classes = np.hstack([pairs.classes, np.tile(outcomes.label[count:], (2, 1))])
    copied = survey.is_copied[image]
    cells = np.nan_to_num(centres(outcomes.boxes[copied])) // (2 * SAME_PLACE * rules.pixel)
    low = (lacks & (outcomes.score < survey.lowest[:, None])).any(axis=0)
    low &= ~among(outcomes.difference, ["not_finite"])
    return Census(
        places=pairs.places,
        tallies=np.array(
            [by_image(outcomes.image[own]) for own in (agrees, borderline, ~(agrees | borderline))]
        ),
        largest_error=largest,
        has_pairs=by_image(reference.image[pairs.paired[0]]) > 0,
        weak_pairs=np.array([by_image(reference.image[rows]) for rows in (first, changed)]),
        clipped_pairs=by_image(pairs.image[clipped]),
        has_unpaired=np.array(
            [by_image(pairs.sides[own].image[pairs.unpaired(own, survey.lowest)]) > 0 for own in (0, 1)]
        ),
        difference=outcomes.difference,
        image=narrowed(image),
        lacks=lacks,
        classes=narrowed(classes),
        size=size_groups(outcomes.boxes, rules.pixel).astype(np.int8),
        is_confident=outcomes.score >= CONFIDENT_SCORE,
        is_at_min_score=np.abs(outcomes.score - rules.min_score) <= rules.tolerances.bias_score,
        has_one_score=np.pad(np.equal(*pairs.scores), (0, len(image) - count)),
        objects=_hashed([survey.scenes[image[copied]], classes.min(axis=0)[copied], *cells.T]),
        low_rows=low,
        low_scores=outcomes.score[low],
    )


def joined(parts: Sequence[Census]) -> Census:
    return Census._make(np.concatenate(column, axis=-1) for column in zip(*parts, strict=True))


def narrowed(numbers: Array) -> Array:
    return numbers.astype(np.min_scalar_type(-1 - int(np.abs(numbers).max(initial=0))))


def size_groups(boxes: Floats, pixel: float) -> Indices:
    """COCO's."""
    with np.errstate(invalid="ignore", over="ignore"):
        return np.asarray(np.digitize(np.sqrt(np.abs(sizes(boxes).prod(axis=1))) / pixel, (32, 96)))


def _hashed(columns: Sequence[Array]) -> Array:
    hashes = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        # Adding zero turns -0.0 into 0.0.
        hashes ^= (column + 0.0).view(np.uint64)
        for _ in range(2):
            hashes = (hashes ^ (hashes >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return hashes
