"""Detections as a COCO list, with a sidecar that holds what a list cannot."""

import hashlib
import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from samesight.base.files import (
    Content,
    is_gzipped,
    is_stream,
    read_bytes,
)
from samesight.base.limits import MAX_RESULTS_BYTES
from samesight.core.ids import ImageId, image_ids
from samesight.core.result_file import (
    check_format,
    document,
    packed_or_unpacked,
    read_document,
    restore,
    sidecar_names,
    sidecar_path,
)
from samesight.core.results import Omissions, Result, Results
from samesight.core.spreading import for_each
from samesight.tasks.detections.coco import from_coco, to_coco
from samesight.tasks.detections.result import Detections

_ULTRALYTICS_KEYS = [("image_id", "file_name", "category_id", last) for last in ("bbox", "score")]


def list_files(results: Results, path: Path) -> dict[Path, Content]:
    digest = hashlib.sha256()

    def sidecar() -> Iterator[str]:
        # By now the list has been written.
        yield from document(results, None, digest=digest.hexdigest())

    listed: dict[Path, Content] = {path: _listing(results, digest)}
    if is_stream(path):
        return listed
    own, others = sidecar_names(path)
    is_file = os.path.isfile
    if not is_gzipped(path) and is_file(packed_or_unpacked(path)) and is_file(own) and not is_file(others):
        # The packed list has had this sidecar, and keeps it under its own name.
        listed[others] = read_bytes(own, MAX_RESULTS_BYTES)
    return listed | {sidecar_path(path): sidecar()}


def read_list(stored: Any, path: Path) -> Results:
    """COCO results or annotations from any tool, with our sidecar if it is theirs."""
    if _is_from_ultralytics(stored):
        rows = [row | {"bbox": row["rbox"]} if "rbox" in row else row for row in stored]
        return replace(from_coco(rows, str(path)), omissions=Omissions(class_base=True))
    listed = from_coco(stored, str(path))
    sidecar = next(filter(os.path.isfile, sidecar_names(path)), None)
    if sidecar is None:
        return listed
    description = read_document(sidecar)
    check_format(description, sidecar)
    if description.get("digest") != _digest(listed):
        return replace(
            listed, notes=[f"{sidecar} describes other results than {path.name}, and was ignored."]
        )
    nothing = Detections([], [], [])
    described = restore(description, sidecar, lambda *_: nothing)
    return replace(described, by_image={**described.by_image, **listed.by_image}, name=str(path))


def _is_from_ultralytics(stored: Any) -> bool:
    """Whether it is the predictions.json of `val`, which has these keys in this order and no class 0."""
    return (
        isinstance(stored, list)
        and bool(stored)
        and all(
            isinstance(row, dict) and tuple(islice(row, 4)) in _ULTRALYTICS_KEYS and row["category_id"] != 0
            for row in stored
        )
    )


def _listing(results: Results, digest: Any) -> Iterator[str]:
    yield "["
    separator = ""
    listed = for_each(partial(_rows, results.name), list(results.by_image), results.by_image)
    for key, (text, values) in zip(image_ids(results.by_image), listed, strict=True):
        if text:
            yield separator + text
            separator = ",\n"
            digest.update(json.dumps(key).encode() + values)
    yield "]\n"


def _rows(name: str, key: ImageId, by_image: Mapping[ImageId, Result]) -> tuple[str, bytes]:
    """One image's text, and the values that it will be read as."""
    if not (rows := to_coco({key: by_image[key]})):
        return "", b""
    [as_read] = from_coco([row | {"segmentation": None} for row in rows], name).by_image.values()
    return ",\n".join(map(json.dumps, rows)), _values(as_read)


def _digest(listed: Results) -> str:
    """Ties a sidecar to its list. It is of the values, so it survives a tool that spells them another way."""
    digest = hashlib.sha256()
    for key, found in listed.by_image.items():
        digest.update(json.dumps(key).encode() + _values(found))
    return digest.hexdigest()


def _values(found: Result) -> bytes:
    assert isinstance(found, Detections)
    values = np.column_stack([found.boxes, found.scores, found.classes])
    # Adding zero turns -0.0 into 0.0.
    return np.where(np.isfinite(values), values + 0.0, np.inf).astype("<f8", order="C").tobytes()
