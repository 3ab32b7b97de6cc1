"""Many images' results from the forms in which people's own code holds them."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from samesight.base.collector import collector_paused
from samesight.base.errors import SamesightError, located
from samesight.core.ids import image_ids, spellings
from samesight.core.results import Answer, ImageInfo, Result, Results
from samesight.tasks.answers import LISTS, are_tables, as_answer, is_array
from samesight.tasks.detections.coco import from_coco
from samesight.tasks.detections.libraries import is_library_result
from samesight.tasks.detections.objects import (
    from_tuple,
    has_columns,
    is_object,
)
from samesight.tasks.store import load_results
from samesight.tasks.tensors.result import Tensors


@collector_paused()
def as_results(value: Any, name: str) -> Results:
    if isinstance(value, Results):
        return value
    if isinstance(value, str | os.PathLike):
        return load_results(value)
    if isinstance(value, list | tuple) and all(map(_is_coco_row, value)) and not _lack_ids(value):
        return from_coco(list(value), name)
    if isinstance(value, Mapping) and "annotations" in value:
        return from_coco(value, name)
    with located(name):
        items = _by_image(value)
        keys, has_tables = image_ids(items), are_tables(list(items.values()))
        # Among arrays of other shapes, one that has six columns is no table.
        answers = {
            key: Answer(Tensors({"output": item})) if is_array(item) and not has_tables else as_answer(item)
            for key, item in zip(keys, items.values(), strict=True)
        }
        if len(answers) < len(items):
            raise SamesightError('two keys name one image, as 7 and "007" do. Rename one.')
    return Results(
        by_image={key: answer.result for key, answer in answers.items()},
        name=name,
        images={key: ImageInfo(*answer.size) for key, answer in answers.items() if answer.size},
        labels={label: text for answer in answers.values() for label, text in answer.labels.items()},
        notes=list(dict.fromkeys(note for answer in answers.values() for note in answer.notes)),
        spelled=spellings(items, keys),
    )


def _lack_ids(rows: Sequence[Any]) -> bool:
    return bool(rows) and not any("image_id" in row for row in rows)


def _is_coco_row(row: Any) -> bool:
    return isinstance(row, Mapping) and "boxes" not in row and ("bbox" in row or "image_id" in row)


def _by_image(value: Any) -> Mapping[Any, Any]:
    if isinstance(value, list | tuple):
        is_one = all(map(is_object, value)) or (isinstance(value, tuple) and from_tuple(value))
        return {0: value} if is_one else dict(enumerate(value))
    if len(getattr(value, "shape", ())) == 3 and are_tables(list(value)):
        return dict(enumerate(value))
    if not isinstance(value, Mapping) or is_library_result(value) or has_columns(value):
        return {0: value}
    if len(value) == 1 and next(iter(value)) in LISTS:
        return {0: value}
    items = list(value.values())
    are_answers = all(
        isinstance(item, Result | Mapping | str | list | tuple) or is_library_result(item) for item in items
    )
    return value if (are_answers and "keypoints" not in value) or are_tables(items) else {0: value}
