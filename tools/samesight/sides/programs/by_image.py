"""A command's results for many images, where each image's are what a function would return."""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from samesight.base.errors import SamesightError, explained
from samesight.core.ids import ImageId, image_id
from samesight.sides.programs.outputs import json_among, text_of
from samesight.tasks.by_name import by_id

_FIRST_KEY = re.compile(r'(?m)(?:^|\r)[ \t]*\{\s*("(?:[^"\\]|\\.)*")\s*:')
_MOST_LOGGED = 2**20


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
            return by_id([each for part in parts for each in part.items()])
    return None


def in_folder(folder: Path) -> dict[ImageId, Any] | None:
    """If it has a class map in a .png for each image, and no other results."""
    files = sorted(folder.iterdir())
    maps = [path for path in files if path.suffix.lower() == ".png"]
    if not maps or any(path.suffix.lower() in (".json", ".txt") for path in files):
        return None
    return by_id([(path.stem, {"class_map": _class_map(path)}) for path in maps])


def _class_map(path: Path) -> Any:
    with explained(f"cannot read {path.name} as a class map"), Image.open(path) as image:
        if len(image.getbands()) > 1:
            raise SamesightError(
                f"{path.name} has colours. Write each pixel's class id, in gray or with a palette."
            )
        return np.asarray(image)
