"""What two sides' kept boxes show about their NMS, from how far those boxes overlap one another."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from samesight.results.types import Array, Floats, Indices
from samesight.verdict.matching import overlaps
from samesight.verdict.pairing import Pairs, Rules, Side
from samesight.verdict.tolerances import NMS_THRESHOLDS, NMS_WITNESSES


class _Neighbours(NamedTuple):
    """Each pair of one side's boxes that overlap."""

    weaker: Indices
    """The row that NMS would have dropped."""
    overlap: Floats
    same_class: Array


class Suppression:
    def __init__(self, pairs: Pairs, rules: Rules) -> None:
        self._pairs, self._rules = pairs, rules

    @cached_property
    def threshold(self) -> float:
        """The lowest usual threshold that both sides' kept boxes respect; infinite where there was no NMS."""
        # Clipping to the image after NMS raises a few overlaps past the threshold.
        ceiling = max(
            np.quantile(np.append(own.overlap[own.same_class], 0), 0.98, method="higher")
            for own in self._neighbours
        )
        return next((value for value in NMS_THRESHOLDS if ceiling <= value + 0.01), np.inf)

    def faults(self) -> Iterator[str]:
        """One side keeps neighbours that overlap more than any that the other keeps."""
        for index, names in enumerate((("reference", "candidate"), ("candidate", "reference"))):
            side, other = self._pairs.sides[index], self._pairs.sides[1 - index]
            if not (len(self._pairs.alone[index]) and other.finite.any()):
                continue
            own, theirs = self._neighbours[index], self._neighbours[1 - index]
            for same_class, kind in ((True, "one class"), (False, "different classes")):
                ceiling = theirs.overlap[theirs.same_class == same_class].max(initial=NMS_THRESHOLDS[0])
                beyond = (own.same_class == same_class) & (
                    own.overlap > ceiling + self._rules.tolerances.overlap
                )
                # The other file may simply stop at a higher score.
                rows = own.weaker[beyond & (side.scores[own.weaker] > other.scores[other.finite].min())]
                rows = np.setdiff1d(rows, self._pairs.paired[index])
                images = len(np.unique(side.image[rows]))
                if images >= NMS_WITNESSES and np.isin(rows, self._pairs.alone[index]).any():
                    yield (
                        f"In {images:,} images the {names[0]} keeps boxes of {kind} with an IoU above "
                        f"{ceiling:.2f}, and the {names[1]} never does, as with another NMS."
                    )

    @cached_property
    def _neighbours(self) -> list[_Neighbours]:
        return [_neighbours_of(side) for side in self._pairs.sides]


def _neighbours_of(side: Side) -> _Neighbours:
    parts: list[tuple[Array, ...]] = [(np.empty(0, np.int64), np.empty(0), np.empty(0, bool))]
    for image in np.flatnonzero(side.counts > 1).tolist():
        rows = side.rows(image)
        rows = rows[np.argsort(-side.scores[rows], kind="stable")]
        one, other, overlap = overlaps(side.boxes[rows], side.boxes[rows], NMS_THRESHOLDS[0])
        stronger, weaker = rows[one[one < other]], rows[other[one < other]]
        parts.append((weaker, overlap[one < other], side.classes[stronger] == side.classes[weaker]))
    return _Neighbours(*(np.concatenate(column) for column in zip(*parts, strict=True)))
