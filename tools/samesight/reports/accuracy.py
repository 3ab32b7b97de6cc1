"""Both sides' COCO AP, as every report gives it."""

from collections.abc import Iterator

from samesight.accuracy.types import Accuracy, Figures
from samesight.verdict.words import count_of

_COLUMNS = {
    "ap": "AP",
    "ap50": "AP50",
    "ap75": "AP75",
    "small": "small",
    "medium": "medium",
    "large": "large",
}


def title(accuracy: Accuracy) -> str:
    return (
        f"COCO AP on {count_of(accuracy.images, 'image')} of {accuracy.annotations} "
        f"(images by {accuracy.images_by}; classes by {accuracy.classes_by})"
    )


def rows(accuracy: Accuracy) -> list[list[str]]:
    """The heading, and then the figures in percent, as papers give them."""
    return [["", *_COLUMNS.values(), "scores from"], *_rows(accuracy)]


def _rows(accuracy: Accuracy) -> Iterator[list[str]]:
    for kind in ("boxes", "masks"):
        for name, side in (("reference", accuracy.reference), ("candidate", accuracy.candidate)):
            figures: Figures | None = getattr(side, kind)
            if figures:
                cells = ["-" if (value := figures[key]) is None else f"{100 * value:.1f}" for key in _COLUMNS]
                yield [
                    f"{name} {kind}",
                    *cells,
                    "-" if side.lowest_score is None else f"{side.lowest_score:.3g}",
                ]
