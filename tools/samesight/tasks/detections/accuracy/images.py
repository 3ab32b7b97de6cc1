"""Finding the compared images among the annotated ones."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from samesight.core.ids import ImageId, image_id
from samesight.tasks.detections.accuracy.annotations import Annotations


class ImageMatch(NamedTuple):
    by: str
    ids: Mapping[ImageId, ImageId]
    """From the results' ids to the annotations'."""
    ambiguous: bool = False
    """Whether the other way finds as many images, but other ones."""


def match_images(paths: Mapping[ImageId, str | None], annotations: Annotations) -> ImageMatch:
    """paths: each compared image's file, where a run recorded it.

    `run` names an image by its file, and other tools by the annotations' id. 7.jpg need not have the id 7.
    """
    named = _by_file_name(paths, annotations)
    numbered = {key: key for key in paths if key in annotations.images}
    if len(named) > len(numbered) or (named and any(paths.values())):
        return ImageMatch("file name", named)
    return ImageMatch("id", numbered, len(named) == len(numbered) and named != numbered)


def _by_file_name(paths: Mapping[ImageId, str | None], annotations: Annotations) -> dict[ImageId, ImageId]:
    namesakes = defaultdict(list)
    for key, image in annotations.images.items():
        if image.file_name:
            *folders, stem = _parts(image.file_name)
            namesakes[stem].append((key, folders))
    found = {}
    for key, path in paths.items():
        *folders, stem = _parts(path or str(key))
        depths = {other: _shared_depth(folders, own) for other, own in namesakes.get(stem, ())}
        deepest = max(depths.values(), default=0)
        nearest = [other for other, depth in depths.items() if depth == deepest]
        if len(nearest) == 1:
            found[key] = (nearest[0], deepest)
    # Of left/1.png and right/1.png, only one can be the annotated left/1.png.
    best: dict[ImageId, int] = {}
    for other, depth in found.values():
        best[other] = max(depth, best.get(other, 0))
    claims = Counter(found.values())
    return {
        key: other
        for key, (other, depth) in found.items()
        if depth == best[other] and claims[other, depth] == 1
    }


def _parts(path: str) -> list[ImageId]:
    *folders, name = path.replace("\\", "/").split("/")
    return [*folders, image_id(name)]


def _shared_depth(first: Sequence[ImageId], second: Sequence[ImageId]) -> int:
    """How many folders two paths share, counted from their files upwards."""
    alike = [one == other for one, other in zip(reversed(first), reversed(second), strict=False)]
    return [*alike, False].index(False)
