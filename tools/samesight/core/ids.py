"""Image ids, spelled so that two tools' names for one image are equal."""

import posixpath
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import product
from typing import Any

from samesight.base.errors import SamesightError

ImageId = int | str
IMAGE_FORMATS = ("JPEG", "PNG", "BMP", "PPM", "WEBP", "TIFF", "GIF", "AVIF", "JPEG2000")
"""Pillow's names for those that are read."""
IMAGE_SUFFIXES = frozenset(
    {
        *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".pbm", ".pgm", ".pnm", ".ppm", ".webp"),
        *(".tif", ".tiff", ".gif", ".avif", ".jp2"),
        # These cannot be read, and are found so that each is named.
        *(".heic", ".heif", ".jxl"),
    }
)
MAX_ID_LENGTH = 4096
_MOST_DIGITS = 100
# Starts the ids of files that share a stem. No other tool's path starts like this.
_NAMESAKE = "*/"


def image_id(name: ImageId) -> ImageId:
    """123, "123", "000123" and "val/000123.jpg" all give 123."""
    if isinstance(name, int) or name.startswith(_NAMESAKE):
        return name
    # macOS spells an accented file name with combining marks.
    name = unicodedata.normalize("NFC", name).strip()
    while is_file_name(name):
        name = _stem(name).strip()
    return int(name) if name.isascii() and name.isdigit() and len(name) <= _MOST_DIGITS else name


def ids_of_files(paths: Iterable[str]) -> dict[str, ImageId]:
    """Each file's stem or, where several share one, its path from their common folder."""
    namesakes = defaultdict(list)
    for path in dict.fromkeys(paths):
        namesakes[image_id(_stem(path))].append(path)
    ids: dict[str, ImageId] = {}
    for stem, group in namesakes.items():
        parts = [path.replace("\\", "/").split("/") for path in group]
        shared = len(posixpath.commonprefix([each[:-1] for each in parts]))
        for path, each in zip(group, parts, strict=True):
            ids[path] = stem if len(group) == 1 else _NAMESAKE + "/".join(each[shared:])
    return ids


def image_ids(names: Iterable[Any]) -> list[ImageId]:
    """The ids for all of one side's names, which may be text, whole numbers or paths."""
    given = list(names)
    if set(map(type, given)) <= {int}:
        return given
    checked = list(map(_checked, given))
    distinct = dict.fromkeys(checked)
    texts = (name for name in distinct if isinstance(name, str) and not name.startswith(_NAMESAKE))
    files: dict[Any, ImageId] = ids_of_files(filter(is_file_name, texts))
    ids = {name: files[name] if name in files else image_id(name) for name in distinct}
    return [ids[name] for name in checked]


def _checked(name: Any) -> ImageId:
    if type(name) is str and len(name) <= MAX_ID_LENGTH:
        return name
    if hasattr(name, "__fspath__"):
        name = str(name)
    elif getattr(name, "shape", None) == ():
        name = name.item()
    if isinstance(name, str) and len(name) <= MAX_ID_LENGTH:
        return name
    if type(name) is int or (isinstance(name, float) and name.is_integer()):
        return int(name)
    raise SamesightError(
        f"{name!r:.40} is no image id. Use whole numbers, or text of up to {MAX_ID_LENGTH:,} characters."
    )


def is_file_name(name: str) -> bool:
    return posixpath.splitext(name)[1].lower() in IMAGE_SUFFIXES


def _stem(path: str) -> str:
    return posixpath.splitext(path)[0].replace("\\", "/").rpartition("/")[2]


def spellings(names: Iterable[Any], ids: Iterable[ImageId]) -> dict[ImageId, str]:
    """Those of one side's names that are paths with a folder, by their ids."""
    pairs = dict(zip(ids, names, strict=True)).items()
    return {
        key: name for key, name in pairs if isinstance(name, str) and is_file_name(name) and _folder(name)
    }


def ids_by_folder(*sides: Mapping[ImageId, str]) -> list[dict[ImageId, ImageId]]:
    """New ids for two sides' paths, where their own ids pair images of different folders or part those of one.

    A side alone cannot know which of its folders matter, since a list has only the images that have rows.
    """
    folders = [{_folder(path) for path in side.values()} for side in sides]
    roots = [len(posixpath.commonprefix(list(own))) for own in folders]

    def shared(starts: tuple[int, ...]) -> tuple[int, int]:
        first, second = (
            {folder[start:] for folder in own} for own, start in zip(folders, starts, strict=True)
        )
        return len(first & second), sum(starts)

    starts = max(product(*(range(root + 1) for root in roots)), key=shared)
    if max(map(len, folders)) < 2 or not shared(starts)[0]:
        return [{}, {}]
    full = [
        {key: (_folder(path)[start:], image_id(_stem(path))) for key, path in side.items()}
        for side, start in zip(sides, starts, strict=True)
    ]
    links = {link for side in full for link in side.items()}
    keys, places = (Counter(link[index] for link in links) for index in (0, 1))
    return [
        {
            key: _NAMESAKE + "/".join([*place[0], str(place[1])])
            for key, place in side.items()
            if keys[key] > 1 or places[place] > 1
        }
        for side in full
    ]


def _folder(path: str) -> tuple[str, ...]:
    return tuple(part for part in path.replace("\\", "/").split("/")[:-1] if part != ".")
