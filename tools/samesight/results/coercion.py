"""Results from the forms in which people's own tests hold them."""

import os
from collections.abc import Mapping
from typing import Any

from samesight.errors import SamesightError
from samesight.results.coco import from_coco
from samesight.results.ids import image_id
from samesight.results.store import load_results
from samesight.results.types import Detections, Result, Results, Tensors


def as_results(value: Any, name: str) -> Results:
    if isinstance(value, Results):
        return value
    if isinstance(value, str | os.PathLike):
        return load_results(value)
    if isinstance(value, list | tuple):
        if all(isinstance(row, Mapping) and ("bbox" in row or "image_id" in row) for row in value):
            return from_coco(list(value), name)
        return Results(
            by_image={index: _as_result(item, name) for index, item in enumerate(value)}, name=name
        )
    if isinstance(value, Mapping) and "annotations" in value:
        return from_coco(value, name)
    if isinstance(value, Mapping) and all(isinstance(item, Result | Mapping) for item in value.values()):
        return Results(
            by_image={image_id(str(key)): _as_result(item, name) for key, item in value.items()}, name=name
        )
    return Results(by_image={0: _as_result(value, name)}, name=name)


def _as_result(value: Any, name: str) -> Result:
    if isinstance(value, Result):
        return value
    if isinstance(value, Mapping) and {"boxes", "scores", "labels"} <= value.keys():
        return Detections(value["boxes"], value["scores"], value["labels"], value.get("masks"))
    if isinstance(value, Mapping) and all(hasattr(item, "shape") for item in value.values()):
        return Tensors(value)
    if hasattr(value, "shape"):
        return Tensors({"output": value})
    raise SamesightError(
        f"{name} holds a {type(value).__name__}, which is no result. Give a file, COCO rows, arrays or Detections."
    )
