"""Adding both sides' COCO AP to a verdict."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import islice

import numpy as np

from samesight.base.arrays import Array, Floats
from samesight.base.errors import SamesightError
from samesight.core.accuracy import Accuracy, SideAccuracy
from samesight.core.ids import ImageId
from samesight.core.results import ImageInfo, Results
from samesight.core.verdict import Verdict
from samesight.core.words import count_of
from samesight.tasks.detections.accuracy.annotations import Annotated, Annotations
from samesight.tasks.detections.accuracy.categories import ClassMatch, match_classes
from samesight.tasks.detections.accuracy.evaluation import Table, evaluate
from samesight.tasks.detections.accuracy.images import ImageMatch, match_images
from samesight.tasks.detections.boxes import are_rotated, as_bboxes, sizes
from samesight.tasks.detections.judging.ranking import common_cut
from samesight.tasks.detections.masks import extent
from samesight.tasks.detections.pose.changes import KEYPOINT_AP
from samesight.tasks.detections.result import Detections

_log = logging.getLogger("samesight")
_IMAGES_THAT_SHOW_THE_NUMBERING = 500
_IMAGES_WORTH_A_WORD = 500
# This many scores of one side, this far under all of the other's, show another threshold.
_WITNESSES, _WELL_UNDER = 10, 0.02
_MOST_NAMED = 4


def with_accuracy(verdict: Verdict, annotations: Annotations | None, boxes_only: bool = False) -> Verdict:
    """Annotations that do not fit the results give a note, since the verdict stands without them."""
    if annotations is None:
        return verdict
    try:
        accuracy, lost = _measure(verdict, annotations, boxes_only)
    except SamesightError as error:
        return replace(verdict, notes=[*verdict.notes, f"No COCO AP: {error}"])
    if verdict.loss and verdict.loss.metric == KEYPOINT_AP:
        note = "The labelled AP is that of boxes, so the loss of keypoint AP remains an estimate."
        return replace(verdict, accuracy=replace(accuracy, notes=[*accuracy.notes, note]))
    return verdict.decided(accuracy=accuracy, loss=verdict.loss and replace(verdict.loss, measured=lost))


def _measure(verdict: Verdict, annotations: Annotations, boxes_only: bool) -> tuple[Accuracy, float | None]:
    """The figures, and the percentage of AP that is lost.

    Both sides get the reference's images and numbering, so a port that has another one loses its AP.
    """
    sides = verdict.reference, verdict.candidate
    if verdict.reference.kind != Detections.kind:
        raise SamesightError(f"it is for detections, and these results are {verdict.reference.kind}.")
    infos = {**verdict.candidate.images, **verdict.reference.images}
    match = match_images(
        {key: infos[key].path if key in infos else None for key in verdict.findings}, annotations
    )
    # The order of the images breaks ties between scores, and pycocotools takes them by id.
    order = sorted(match.ids, key=lambda key: (isinstance(match.ids[key], str), match.ids[key]))
    images = {key: annotations.images[match.ids[key]] for key in order}
    _check_overlap(verdict, annotations, images)
    if len(images) >= _IMAGES_WORTH_A_WORD:
        _log.info("Computing COCO AP")
    annotated = [image.objects for image in images.values()]
    classes = match_classes(
        verdict.reference.labels or verdict.candidate.labels,
        annotations.categories,
        islice(zip(_detections(sides[0], images), annotated, strict=True), _IMAGES_THAT_SHOW_THE_NUMBERING),
    )
    truth = _table((image.objects, image.areas, image.crowds) for image in images.values())
    tables = [_found(side, images, classes) for side in sides]
    masked = [any(mask is not None for mask in table.masks) for table in (truth, *tables)]
    shapes = _shapes(images, infos, [truth, *tables]) if all(masked) and not boxes_only else None
    reference, candidate = (
        SideAccuracy(
            evaluate(truth, table, None),
            evaluate(truth, table, shapes) if shapes else None,
            float(table.scores.min()) if len(table.scores) else None,
        )
        for table in tables
    )
    notes = [
        *_on_images(verdict, annotations, match, infos),
        *_on_categories(annotations, classes, truth),
        *_on_thresholds(*(table.scores for table in tables)),
    ]
    if masked == [False, True, True] and not boxes_only:
        notes.append("The annotations have no masks, so there is no mask AP.")
    figures = [side.masks or side.boxes for side in (reference, candidate)]
    cut = common_cut([table.scores for table in tables], verdict.min_score)
    if any((table.scores < cut).any() for table in tables):
        # Or a port that records less would seem to lose what it only left out.
        figures = [
            evaluate(truth, Table._make(x[table.scores >= cut] for x in table), shapes) for table in tables
        ]
    before, after = (own["ap"] or 0 for own in figures)
    accuracy = Accuracy(annotations.name, len(images), match.by, classes.by, reference, candidate, notes)
    return accuracy, round(100 * (1 - after / before), 2) if before else None


def _check_overlap(verdict: Verdict, annotations: Annotations, images: Mapping[ImageId, Annotated]) -> None:
    if not verdict.findings:
        raise SamesightError("no image was compared.")
    if not images:
        key, image = next(iter(annotations.images.items()))
        raise SamesightError(
            f"no compared image, such as {next(iter(verdict.findings))!r}, is in {annotations.name}, whose first "
            f"has the id {key!r} and the file name {image.file_name!r}. Name these images' annotations."
        )
    if all(image.crowds.all() for image in images.values()):
        raise SamesightError(f"{annotations.name} has no object in the compared images. Use others.")


def _detections(results: Results, keys: Iterable[ImageId]) -> Iterator[Detections]:
    """Without those that are not finite, which can match nothing and have no rank."""
    for key in keys:
        found = results.by_image.get(key) or Detections([], [], [])
        assert isinstance(found, Detections)
        if are_rotated(found.boxes):
            raise SamesightError("it is for upright boxes, and these are rotated.")
        if found.boxless:
            raise SamesightError("it is for boxes, and these results have only keypoints.")
        rows = np.flatnonzero(np.isfinite(found.boxes).all(axis=1) & np.isfinite(found.scores))
        if len(rows) < len(found):
            masks = found.masks and [found.masks[row] for row in rows]
            found = Detections(found.boxes[rows], found.scores[rows], found.classes[rows], masks)
        yield found


def _table(images: Iterable[tuple[Detections, Floats, Array]]) -> Table:
    parts = [
        (
            np.full(len(found), image),
            found.classes,
            as_bboxes(found.boxes),
            found.scores,
            areas,
            crowds,
            np.fromiter(found.masks or [None] * len(found), object),
        )
        for image, (found, areas, crowds) in enumerate(images)
    ]
    return Table(*(np.concatenate(column) for column in zip(*parts, strict=True)))


def _found(results: Results, keys: Iterable[ImageId], classes: ClassMatch) -> Table:
    table = _table(
        (found, sizes(found.boxes).prod(axis=1), np.zeros(len(found), bool))
        for found in _detections(results, keys)
    )
    known, places = np.unique(table.category, return_inverse=True)
    no_category = np.iinfo(np.int64).min
    categories = np.array([classes.ids.get(label, no_category) for label in known.tolist()], np.int64)
    return table._replace(category=categories[places])


def _shapes(
    images: Mapping[ImageId, Annotated], infos: Mapping[ImageId, ImageInfo], tables: Iterable[Table]
) -> list[tuple[int, int]]:
    """Each image's height and width: as annotated, or as run, or else as its masks show."""
    known = [image.info or infos.get(key) for key, image in images.items()]
    encoded, reach = {}, np.ones((len(known), 2), np.int64)
    for table in tables:
        for image, mask in zip(table.image.tolist(), table.masks, strict=True):
            if isinstance(mask, dict):
                encoded[image] = (mask["size"][0], mask["size"][1])
            elif mask and not known[image]:
                reach[image] = np.maximum(reach[image], extent(mask))
    return [
        (info.height, info.width) if info else encoded.get(image, (height, width))
        for image, (info, (height, width)) in enumerate(zip(known, reach.tolist(), strict=True))
    ]


def _on_images(
    verdict: Verdict, annotations: Annotations, match: ImageMatch, infos: Mapping[ImageId, ImageInfo]
) -> Iterator[str]:
    if lacking := [key for key in verdict.findings if key not in match.ids]:
        yield f"AP leaves out {count_of(len(lacking), 'compared image')} with no annotations, such as {lacking[0]!r}."
    unlisted = len(annotations.images) - len(match.ids)
    if unlisted and not (verdict.reference.lists_every_image or verdict.candidate.lists_every_image):
        yield f"AP leaves out {count_of(unlisted, 'annotated image')} that neither side lists, and may not have seen."
    if match.ambiguous:
        yield "The results' image ids were taken for the annotations' ids, though they fit other images' file names."
    pairs = ((key, infos.get(key), annotations.images[other].info) for key, other in match.ids.items())
    if resized := [key for key, a, b in pairs if a and b and (a.width, a.height) != (b.width, b.height)]:
        yield (
            f"The annotations give another size for {count_of(len(resized), 'image')}, such as {resized[0]!r}, "
            "which lowers AP. Look for a resize or an EXIF rotation."
        )


def _on_categories(annotations: Annotations, classes: ClassMatch, truth: Table) -> Iterator[str]:
    if lacking := sorted(set(truth.category.tolist()) - set(classes.ids.values())):
        names = ", ".join(annotations.categories[label] or str(label) for label in lacking[:_MOST_NAMED])
        more = f" and {len(lacking) - _MOST_NAMED} more" if len(lacking) > _MOST_NAMED else ""
        yield f"The model has no class for {names}{more}, whose AP of 0 is in the mean. --labels gives other names."


def _on_thresholds(reference: Floats, candidate: Floats) -> Iterator[str]:
    for name, own, other in (("reference", reference, candidate), ("candidate", candidate, reference)):
        if len(own) and np.sum(other < own.min() - _WELL_UNDER) >= _WITNESSES:
            yield f"The {name} stops at a higher score, which can cost AP. Record both from the same threshold."
