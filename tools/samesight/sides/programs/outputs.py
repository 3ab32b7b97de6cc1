"""Finding and reading the results that one call of a command wrote or printed."""

import json
import re
from collections.abc import Collection
from itertools import chain
from pathlib import Path
from typing import Any

from samesight.base.errors import SamesightError
from samesight.base.files import read_bytes
from samesight.base.limits import MAX_RESULTS_BYTES
from samesight.core.ids import ImageId, image_id
from samesight.tasks.detections.objects import is_object

# A log's line may start with a bracket too, as "[INFO]" and "[12:00:01]" do.
_OPENING = re.compile(r"(?m)^[ \t]*([\[{])")
_SURELY_JSON = re.compile(r"\[\s*([\[{\"]|\Z|-?[\d.]+\s*,)|\{\s*(\"|\Z)")
_END_OF_LINE = re.compile(r"[ \t]*(\n|\Z)")
_NUMBERS = re.compile(r"\s*\d+(\.0*)?([ \t]+[-+]?([\d.]+(e[-+]?\d+)?|nan|inf)){4,}\s*", re.IGNORECASE)


def written(folder: Path, given: Collection[ImageId], made: Path | None) -> Path | None:
    """The one file or folder of results that lies in this folder, at any depth. made: a folder that we made in it."""
    paths = sorted(folder.rglob("*"))
    files = [path for path in paths if path.is_file()]
    documents = [path for path in files if path.name.lower().endswith((".json", ".jsonl", ".json.gz"))]
    if documents and not all(path.parent != folder and image_id(path.stem) in given for path in documents):
        found = documents
    else:
        texts = [path for path in files if path.suffix.lower() == ".txt"]
        found = sorted({path.parent for path in documents or texts})
    if len(found) > 1:
        names = ", ".join(str(path.relative_to(folder)) for path in found[:3])
        raise SamesightError(
            f"it wrote {names}. Write one JSON file, or one folder with a file for each image."
        )
    # That of a program which found nothing.
    empty = (x for x in paths if x.is_dir() and x != made and not any(x.iterdir()))
    # Beside other results, pictures are what the program drew.
    maps = (x.parent for x in files if x.suffix.lower() == ".png" and x.parent != folder)
    return next(chain(found, (x for x in empty if x.name == "labels" or not files), maps), None)


def text_of(file: Path) -> str:
    """A progress bar ends its lines with a carriage return alone."""
    return re.sub("\r\n?", "\n", read_bytes(file, MAX_RESULTS_BYTES).decode("utf-8-sig", "replace"))


def is_yolo(text: str) -> bool:
    """Whether it is all lines of a class and its numbers."""
    lines = [line for line in text.splitlines() if line.strip()]
    return bool(lines) and all(map(_NUMBERS.fullmatch, lines))


def json_among(text: str) -> Any:
    """The one value, or the list of objects that have a line each, among lines of a log. None if there is none."""
    values = _json_in(text)
    if len(values) > 1 and not all(isinstance(value, dict) for value in values):
        raise SamesightError(f"it printed {len(values)} JSON values. Print all but the results to stderr.")
    return values if len(values) > 1 else next(iter(values), None)


def has_object_lines(text: str) -> bool:
    """Whether each detection is a JSON value of its own, so that an image with none has no line."""
    return any(map(is_object, _json_in(text)))


def is_document(value: Any) -> bool:
    """Whether it is ours or COCO's, which list their images."""
    return isinstance(value, dict) and bool({"format", "annotations"} & value.keys())


def _json_in(text: str) -> list[Any]:
    """The values that stand on lines of their own."""
    values, decoder, end = [], json.JSONDecoder(), 0
    while opening := _OPENING.search(text, end):
        start = opening.start(1)
        try:
            value, end = decoder.raw_decode(text, start)
            if not _END_OF_LINE.match(text, end):
                raise ValueError(f"more follows it on its line, at {text[end : end + 20]!r}")
            values.append(value)
        except (ValueError, RecursionError) as error:
            # The rows of a list that was cut off must not pass for all of them.
            if _SURELY_JSON.match(text, start):
                raise SamesightError(f"its JSON is not valid: {error}. Check that it is whole.") from error
            end = start + 1
    return values
