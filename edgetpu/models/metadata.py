"""Labels and preprocessing, from a model's metadata and from the zip archive at its end."""

import ast
import json
import mmap
import zipfile
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from samesight import SamesightError
from samesight.plugin import Size, explained
from samesight.plugin.system import MEGABYTE
from samesight.plugin.vision import embedded, parse_labels

OWN_MEMBER = "samesight.json"
MAX_MEMBER_BYTES = 16 * MEGABYTE
# The fields of metadata_schema.fbs that lead from its root to the first input's process units.
_TO_PROCESS_UNITS = (3, 2, 4)
_NORMALISATION = 1


def image_layout(shape: Sequence[int]) -> tuple[str, Size, int] | None:
    """The layout, size and channels of a batch of images, or None for another shape."""
    if len(shape) == 3:
        return "nhwc", Size(shape[2], shape[1]), 1
    if len(shape) == 4 and shape[3] in (1, 3):
        return "nhwc", Size(shape[2], shape[1]), shape[3]
    if len(shape) == 4 and shape[1] in (1, 3):
        return "nchw", Size(shape[3], shape[2]), shape[1]
    return None


def stated_settings(path: str, output_shapes: Sequence[tuple[int, ...]]) -> tuple[dict[str, Any], list[str]]:
    """By the keys of samesight's settings, and notes on what could not be used."""
    with explained(f"{path} has damaged metadata", "Export the model again."):
        members = _members(path)
        if OWN_MEMBER in members:
            return embedded.from_own(members[OWN_MEMBER]), []
        for name, parse in (
            ("metadata.json", json.loads),
            ("temp_meta.txt", ast.literal_eval),
            ("meta.txt", ast.literal_eval),
        ):
            if name in members and (
                settings := embedded.from_ultralytics(parse(members[name]), output_shapes)
            ):
                return settings, []
        settings = _normalisation(path)
    lists = [name for name in members if name.endswith(".txt")]
    # The first is in the default language.
    for name in ([name for name in lists if "label" in name.lower()] or lists)[:1]:
        try:
            settings["labels"] = parse_labels(members[name], Path(path, name))
        except SamesightError as error:
            return settings, [f"The model's own labels are not used: {error}"]
    return settings, []


def _members(path: str) -> dict[str, str]:
    if not zipfile.is_zipfile(path):
        return {}
    with zipfile.ZipFile(path) as archive:
        texts = [entry for entry in archive.infolist() if entry.filename.endswith((".txt", ".json"))]
        if sum(entry.file_size for entry in texts) > MAX_MEMBER_BYTES:
            raise ValueError(f"its text files are over the limit of {MAX_MEMBER_BYTES // MEGABYTE} MB")
        return {entry.filename: archive.read(entry).decode("utf-8-sig", "replace") for entry in texts}


def read_flatbuffer(path: str) -> Any:
    """The model, read as it is asked for. `checked_file` has checked the file."""
    from ai_edge_litert.schema_py_generated import Model

    with Path(path).open("rb") as file:
        return Model.GetRootAs(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def _normalisation(path: str) -> dict[str, Any]:
    # tflite-runtime comes without the schema.
    if not find_spec("ai_edge_litert"):
        return {}
    from flatbuffers import number_types
    from flatbuffers.table import Table

    def slot(table: Any, field: int) -> int:
        return int(table.Offset(4 + 2 * field))

    def children(table: Any, field: int) -> list[Any]:
        at = slot(table, field)
        starts = (table.Vector(at) + 4 * index for index in range(table.VectorLen(at) if at else 0))
        return [Table(table.Bytes, table.Indirect(start)) for start in starts]

    model = read_flatbuffer(path)
    entries = map(model.Metadata, range(model.MetadataLength()))
    buffers = [model.Buffers(entry.Buffer()) for entry in entries if entry.Name() == b"TFLITE_METADATA"]
    contents = [buffer.DataAsNumpy().tobytes() for buffer in buffers if buffer.DataLength()]
    tables = [Table(content, int.from_bytes(content[:4], "little")) for content in contents]
    for field in _TO_PROCESS_UNITS:
        tables = children(tables[0], field) if tables else []
    for unit in tables:
        if unit.GetSlot(4, 0, number_types.Uint8Flags) == _NORMALISATION:
            options = Table(unit.Bytes, unit.Indirect(unit.Pos + slot(unit, 1)))
            mean, std = (
                options.GetVectorAsNumpy(number_types.Float32Flags, slot(options, field)) for field in (0, 1)
            )
            return {"scale": 1, "mean": mean.tolist(), "std": std.tolist()}
    return {}
