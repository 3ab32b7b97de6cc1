"""Faults in detections' class ids."""

from collections.abc import Iterator

import numpy as np

from samesight.core.class_ids import fit
from samesight.core.fixes import REFERENCE, Fix
from samesight.tasks.detections.causes.matches import Matches
from samesight.tasks.detections.result import edited


def propose(matches: Matches, min_score: float) -> Iterator[Fix]:
    # Low scores often change class by chance, so they speak only for classes that have no others.
    counted = matches.scores[REFERENCE] >= min_score
    nearly = (matches.scores[REFERENCE] >= min_score / 2) & ~np.isin(
        matches.classes[0], matches.classes[0, counted]
    )
    first, second = matches.classes[:, counted | nearly]
    yield from fit(first, second, lambda found, ids: edited(found, classes=ids(found.classes)))
