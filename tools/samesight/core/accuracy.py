"""Both sides' COCO AP, and what it was computed from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

Figures = Mapping[str, float | None]
"""From 0 to 1, by name: ap, ap50, ap75, small, medium and large. None where no object of that size is annotated."""


@dataclass(frozen=True)
class SideAccuracy:
    boxes: Figures
    masks: Figures | None
    """None unless both sides and the annotations have masks."""
    lowest_score: float | None
    """All of a side's detections are used, so this shows the threshold at which they were recorded."""


@dataclass(frozen=True)
class Accuracy:
    annotations: str
    images: int
    images_by: str
    """How images were found in the annotations: "file name" or "id"."""
    classes_by: str
    """How classes became categories: "name", or the rule for their ids."""
    reference: SideAccuracy
    candidate: SideAccuracy
    notes: Sequence[str]
