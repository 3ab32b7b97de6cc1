"""A closer estimate of a detector's loss, from running the reference on other views of the images."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from samesight.base.arrays import Floats
from samesight.core.ids import ImageId
from samesight.core.loss import Loss, estimated
from samesight.core.results import ImageInfo, Results
from samesight.core.scenes import shuffled
from samesight.core.verdict import Verdict
from samesight.datasets.keeping import Kept
from samesight.diagnosis.causes.reruns import Reruns
from samesight.diagnosis.causes.trials import Trial
from samesight.judge import judge
from samesight.tasks.detections.boxes import are_rotated
from samesight.tasks.detections.judging.consensus import credit_by_views, suit_views
from samesight.tasks.detections.result import Detections

_log = logging.getLogger("samesight")
# Outside these, the estimate from the results alone answers the user's question, and is not worth three more runs.
_LEAST_LOSS, _MOST_LOSS = 2.0, 50.0
_FEWEST_SCENES, _MOST_SCENES = 25, 300
_GRAY = 114


class View(NamedTuple):
    """An image as the model would see it from elsewhere, with all of it still in sight."""

    mirrored: bool = False
    margins: tuple[float, float, float, float] = (0, 0, 0, 0)
    """Left, above, right and below, as parts of its width and height."""
    squaring: float = 1
    """Its shorter side is stretched by this, and then padded by it. A letterbox shows the one, a stretch the other."""

    def __call__(self, image: Image.Image) -> Image.Image:
        size, margins = self._frame(image.size)
        image = image.resize(size, Image.Resampling.BILINEAR)
        image = ImageOps.expand(image, margins, (_GRAY,) * len(image.getbands()))
        return ImageOps.mirror(image) if self.mirrored else image

    def restored(self, boxes: Floats, original: tuple[int, int]) -> Floats:
        (width, height), (left, top, right, _) = self._frame(original)
        if self.mirrored:
            boxes = boxes[:, [2, 1, 0, 3]] * [-1, 1, -1, 1] + [left + width + right, 0] * 2
        scaled = (boxes - [left, top] * 2) * np.tile(np.divide(original, (width, height)), 2)
        return np.asarray(scaled.clip(0, original * 2))

    def _frame(self, original: tuple[int, int]) -> tuple[tuple[int, int], tuple[int, int, int, int]]:
        gains = np.where(np.arange(2) == np.argmin(original), self.squaring, 1)
        width, height = np.rint(gains * original).astype(int).tolist()
        parts = np.add(self.margins, [0, 0, *(gains - 1)])
        left, top, right, bottom = (parts * ([width, height] * 2)).astype(int).tolist()
        return (width, height), (left, top, right, bottom)


# Only one is mirrored, so that a class which a mirror changes, such as an arrow, keeps its majority.
VIEWS = (View(mirrored=True), View(margins=(0.07, 0.1, 0.03, 0)), View(squaring=1.18))


def with_loss_by_views(verdict: Verdict, reference: Reruns | None, kept: Kept | None = None) -> Verdict:
    """Unchanged but for the AP of upright boxes, and where the views are of no use."""
    loss = verdict.loss
    if not (reference and loss and loss.metric == "AP" and _LEAST_LOSS < loss.estimate < _MOST_LOSS):
        return verdict
    # Namesakes in a list of another tool are renamed, and their files are then not known.
    if not set(verdict.findings) <= set(reference.paths):
        return verdict
    distinct = verdict.distinct(list(verdict.findings))
    sample = set(shuffled(distinct)[:_MOST_SCENES])
    keys = [key for key in distinct if key in sample]
    sides = [_upright(side, keys) for side in (verdict.reference, verdict.candidate)]
    if min(loss.scenes, len(keys)) < _FEWEST_SCENES or not all(sides) or not suit_views(sides):
        return verdict
    _log.info(
        "Running the reference on %d other views of %d images, to weigh the loss", len(VIEWS), len(keys)
    )
    views = [_seen(verdict.reference, reference, view, keys, kept) for view in VIEWS]
    labels = {**verdict.candidate.labels, **verdict.reference.labels}
    credit = credit_by_views(views, sides, labels) if all(views) else None
    if not (closer := credit and estimated(credit, loss.budget)):
        return verdict
    if len(keys) < len(distinct):
        closer = _for_all(closer, loss, *(Results(by_image=dict(zip(keys, x, strict=True))) for x in sides))
    note = f"The loss was weighed against the reference's finds in other views of {len(keys):,} images."
    return verdict.decided(loss=closer, notes=[*verdict.notes, note])


def _for_all(closer: Loss, whole: Loss, *sample: Results) -> Loss:
    """The first estimate shows how much more all the images lose than the sample, as where a few rare ones fail."""
    own = judge(*sample).loss
    more = whole.estimate - own.estimate if own else 0
    estimate, low, high = (
        round(min(end + more, 100), 2) for end in (closer.estimate, closer.low, closer.high)
    )
    return replace(whole, estimate=estimate, low=low, high=high)


def _upright(results: Results, keys: Sequence[ImageId]) -> list[Detections]:
    """Empty unless each image has such boxes. A list may leave out an image with none."""
    found = [results.by_image.get(key, Detections([], [], [])) for key in keys]
    upright = [x for x in found if isinstance(x, Detections) and not (x.boxless or are_rotated(x.boxes))]
    return upright if len(upright) == len(keys) else []


def _seen(
    recorded: Results, reference: Reruns, view: View, keys: Sequence[ImageId], kept: Kept | None
) -> list[Detections]:
    infos = {key: ImageInfo(own.width, own.height) for key in keys for own in [recorded.images[key]]}

    def run() -> Results | None:
        # These runs must not use up those of the search for a fault.
        results = reference.afresh().results([Trial("view", picture=view.__call__)], keys)
        return None if results is None else replace(results, images=infos)

    if (results := kept.under(repr(view), keys, run) if kept else run()) is None:
        return []
    sizes = ((own.width, own.height) for own in infos.values())
    return [
        Detections(view.restored(found.boxes, size), found.scores, found.classes)
        for found, size in zip(_upright(results, keys), sizes, strict=False)
    ]
