"""Recorded results under each image's name, in the forms that a program returns for one image."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from samesight.base.errors import SamesightError, located
from samesight.base.files import parse_json, read_bytes
from samesight.core.ids import ImageId, image_ids, is_file_name
from samesight.core.results import Answer, Omissions, Results
from samesight.core.tolerances import NOMINAL_SIDE
from samesight.tasks.answers import as_program_answer, names_its_kind
from samesight.tasks.detections.folders import MAX_FILE_BYTES, files_by_image
from samesight.tasks.detections.objects import Size

_NOMINAL = NOMINAL_SIDE, NOMINAL_SIDE


def in_json(stored: Any, path: Path) -> Results | None:
    """If it is an object with the names of image files for its keys, or a list of such."""
    parts = stored if isinstance(stored, list) else [stored]
    if not (parts and all(isinstance(x, dict) and x and all(map(is_file_name, x)) for x in parts)):
        return None
    with located(str(path)):
        return _results(by_id([each for part in parts for each in part.items()]), path)


def in_folder(folder: Path) -> Results | None:
    """If it has a .json of a classifier, a segmenter or an embedder for each image."""
    values = {}
    for key, path in files_by_image(folder).items():
        if path.suffix.lower() == ".json":
            values[key] = parse_json(read_bytes(path, MAX_FILE_BYTES), path)
        if not names_its_kind(next(iter(values.values()), None)):
            return None
    with located(str(folder)):
        return _results(values, folder) if values else None


def by_id(by_name: Sequence[tuple[str, Any]]) -> dict[ImageId, Any]:
    keys = image_ids(name for name, _ in by_name)
    if len(set(keys)) < len(keys):
        raise SamesightError("two of their names are of one image. Give each image's results once.")
    return {key: value for key, (_, value) in zip(keys, by_name, strict=True)}


def _results(values: Mapping[ImageId, Any], path: Path) -> Results:
    def answer(key: ImageId, size: Size) -> Answer:
        with located(f"image {key}"):
            return as_program_answer(values[key], size)

    def read(key: ImageId, size: Size) -> Any:
        return answer(key, size).result

    answers = {key: answer(key, _NOMINAL) for key in values}
    are_fractions = any(each.needs_size for each in answers.values())
    return Results(
        by_image={key: each.result for key, each in answers.items()},
        name=str(path),
        notes=list(dict.fromkeys(note for each in answers.values() for note in each.notes)),
        omissions=Omissions(read) if are_fractions else None,
    )
