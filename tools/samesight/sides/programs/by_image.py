"""A command's results for many images, where each image's are what a function would return."""

import json
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from samesight.base.errors import SamesightError, explained
from samesight.core.ids import ImageId, image_id
from samesight.sides.programs.outputs import json_among, text_of

_FIRST_KEY = re.compile(r'(?m)^[ \t]*\{\s*("(?:[^"\\]|\\.)*")\s*:')
_MOST_LOGGED = 2**20
_OWN_KEYS = ({"probabilities"}, {"class_map"}, {"embedding"})


def in_file(file: Path, given: Collection[ImageId]) -> dict[ImageId, Any] | None:
    """If it holds an object with the images' names for its keys. Its first key shows that."""
    with file.open("rb") as stream:
        opening = _FIRST_KEY.search(stream.read(_MOST_LOGGED).decode("utf-8-sig", "replace"))
    if not opening:
        return None
    with suppress(ValueError):
        name = json.loads(opening[1])
        if Path(name).suffix and image_id(name) in given:
            value = json_among(text_of(file))
            # An object on each line, as a loop prints them.
            parts = value if isinstance(value, list) else [value]
            return _by_id([each for part in parts for each in part.items()])
    return None


def in_folder(folder: Path) -> dict[ImageId, Any] | None:
    """If it has a class map in a .png for each image, or a .json of a classifier, a segmenter or an embedder."""
    files = {
        suffix: [x for x in sorted(folder.iterdir()) if x.suffix.lower() == suffix]
        for suffix in (".json", ".txt", ".png")
    }
    if documents := files[".json"]:
        first = json_among(text_of(documents[0]))
        if not (isinstance(first, dict) and first.keys() in _OWN_KEYS):
            return None
        return _by_id([(path.stem, json_among(text_of(path))) for path in documents])
    if files[".txt"] or not files[".png"]:
        return None
    return _by_id([(path.stem, {"class_map": _class_map(path)}) for path in files[".png"]])


def _by_id(by_name: Sequence[tuple[str, Any]]) -> dict[ImageId, Any]:
    found = {image_id(name): value for name, value in by_name}
    if len(found) < len(by_name):
        raise SamesightError("two of their names are of one image. Give each image's results once.")
    return found


def _class_map(path: Path) -> Any:
    with explained(f"cannot read {path.name} as a class map"), Image.open(path) as image:
        if len(image.getbands()) > 1:
            raise SamesightError(
                f"{path.name} has colours. Write each pixel's class id, in gray or with a palette."
            )
        return np.asarray(image)
