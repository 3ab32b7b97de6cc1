"""A COCO list from `run` that is too long to hold. Its boxes are read at once, and its masks image by image."""

import os
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Any

from samesight.base.files import MEGABYTE, is_gzipped, read_at
from samesight.base.limits import MAX_RESULTS_BYTES
from samesight.base.long_json import LongJson, Span
from samesight.core.ids import ImageId, image_ids
from samesight.core.on_demand import OnDemand
from samesight.core.result_file import is_own_document, sidecar_names
from samesight.core.results import Result, Results
from samesight.tasks.detections.coco import from_coco
from samesight.tasks.detections.files import read_list

_LONG = 256 * MEGABYTE
# Gzip's trailer has the unpacked size only modulo 4 GB. A list shrinks by less than this.
_MOST_PACKED = 8


def has_sidecar(path: Path) -> bool:
    return any(map(is_own_document, sidecar_names(path)))


def read_long_list(path: Path) -> Results | None:
    """None for a short file, or one that its sidecar does not describe."""
    if not (os.path.isfile(path) and has_sidecar(path) and _is_long(path)):  # noqa: PTH113
        return None
    file = LongJson(path, MAX_RESULTS_BYTES)
    if file.next_character() != "[":
        return None
    rows: list[dict[str, Any]] = []
    names: list[Any] = []
    runs: list[Span] = []
    for row, span in file.items():
        if not (isinstance(row, dict) and "image_id" in row):
            return None
        if "bbox" in row:
            row.pop("segmentation", None)
        rows.append(row)
        if names and row["image_id"] == names[-1]:
            runs[-1] = Span(runs[-1].start, span.end)
        else:
            names.append(row["image_id"])
            runs.append(span)
    file.finish()
    boxes = read_list(rows, path)
    if not boxes.lists_every_image and not boxes.images:
        return None
    spans: dict[ImageId, list[Span]] = defaultdict(list)
    for key, span in zip(image_ids(names), runs, strict=True):
        spans[key].append(span)

    def with_masks(key: ImageId) -> Result:
        own = [row for span in spans.get(key, ()) for row in file.read_again(span)]
        return next(iter(from_coco(own, str(path)).by_image.values()), boxes.by_image[key])

    return replace(boxes, by_image=OnDemand(boxes.by_image, with_masks))


def _is_long(path: Path) -> bool:
    size = path.stat().st_size
    if is_gzipped(path) and size > 4 and os.access(path, os.R_OK):
        with path.open("rb") as file:
            size = max(size * _MOST_PACKED, int.from_bytes(read_at(file, size - 4, 4), "little"))
    return size > _LONG
