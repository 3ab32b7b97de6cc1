"""Saving and loading results of any kind, here or at a URL."""

import codecs
import io
import os
import re
import sys
import tempfile
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from samesight.base.errors import SamesightError, located
from samesight.base.files import (
    MEGABYTE,
    Content,
    StrPath,
    check_writable,
    parse_json,
    read_bytes,
    write_files,
)
from samesight.base.limits import MAX_RESULTS_BYTES, check_size
from samesight.base.reading import files_opened, protect
from samesight.base.urls import RemoteFile, explained_safely, is_url, standing_for, without_secrets
from samesight.core.ids import ImageId
from samesight.core.on_demand import OnDemand
from samesight.core.result_file import (
    check_format,
    check_no_sidecar,
    is_own_document,
    packed_or_unpacked,
    read_document,
    restore,
    sidecar_names,
    starts_as_own,
)
from samesight.core.results import ImageInfo, Result, Results
from samesight.core.task import task_of
from samesight.tasks import by_name
from samesight.tasks.detections.files import read_list
from samesight.tasks.detections.folders import is_one_image, is_result_folder, read_folder, read_one_image
from samesight.tasks.long_lists import has_sidecar, read_long_list

_MOST_HELD = 32 * MEGABYTE
_OBJECT_LINES = re.compile(rb"\s*\{[^\r\n]*\}[ \t]*[\r\n]\s*\{")


def check_saveable(path: StrPath) -> None:
    if is_url(path):
        RemoteFile.at(str(path))
    else:
        check_writable(Path(path))
        check_no_sidecar(Path(path))


def save_results(results: Results, path: StrPath) -> None:
    """Write detections as a COCO list with its sidecar, and any other kind as one file. The path may be a URL."""
    if not is_url(path):
        write_files(_contents(results, Path(path)))
        return
    remote = RemoteFile.at(str(path))
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, Path(remote.plain_path).name)
        # Some places may be written to and not read.
        with suppress(SamesightError):
            if _exists(remote.renamed(packed_or_unpacked(copy).name)):
                packed_or_unpacked(copy).touch()
                _fetch_sidecars(remote, copy)
        contents = _contents(results, copy)
        write_files(contents)
        # The list comes last, so that it is never there without its sidecar.
        for written in sorted(contents, key=lambda each: each == copy):
            remote.renamed(written.name).upload(written)


def _exists(remote: RemoteFile) -> bool:
    with explained_safely(f"cannot read {remote}", "Check your access to it."):
        return bool(remote.filesystem.exists(remote.path))


def _fetch_sidecars(remote: RemoteFile, copy: Path) -> None:
    for sidecar in filter(_exists, (remote.renamed(each.name) for each in sidecar_names(copy))):
        _download(sidecar, copy.parent)


def _download(remote: RemoteFile, folder: Path) -> Path:
    """What `run` wrote has no limit."""
    try:
        return remote.download(folder, MAX_RESULTS_BYTES)
    except SamesightError:
        copy = folder / Path(remote.plain_path).name
        with closing(remote.chunks(sys.maxsize)) as chunks:  # type: ignore[type-var]
            if not (has_sidecar(copy) or starts_as_own(io.BytesIO(next(chunks, b"")), copy)):
                raise
    return remote.download(folder, sys.maxsize)


def check_loadable(value: Any) -> None:
    """Refuses a file from another tool that is too large, without reading it. value: a side, in any form."""
    if isinstance(value, str | os.PathLike) and os.path.isfile(value):  # noqa: PTH113, SIM102
        if not (is_own_document(Path(value)) or has_sidecar(Path(value))):
            check_size(value, MAX_RESULTS_BYTES)


def names_results(value: Any) -> bool:
    """Whether this is the name of a file or a folder of results, where a model's could stand as well."""
    if not isinstance(value, str | os.PathLike):
        return False
    if os.path.isdir(value):  # noqa: PTH112
        return is_result_folder(Path(value))
    return without_secrets(os.fspath(value)).lower().endswith((".json", ".jsonl", ".gz"))


def load_results(path: StrPath, images: Mapping[ImageId, ImageInfo] | None = None) -> Results:
    """Read what `run` wrote, or any tool's results in COCO's forms or by name. It may be gzipped, or a URL.

    Or it is a folder here with a file for each image, of YOLO's text or of JSON.
    images: by id, the sizes for a folder that is in fractions of them.

    The results of a long file from `run` stay on the disk, and each is read when it is asked for.
    """
    if not is_url(path):
        with files_opened() as opened:
            results = _load_folder(Path(path), images) if os.path.isdir(path) else _load(Path(path))  # noqa: PTH112
        protect(opened, results.name)
        return replace(results, files=frozenset(opened))
    remote = RemoteFile.at(str(path))
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, Path(remote.plain_path).name)
        _fetch_sidecars(remote, copy)
        _download(remote, copy.parent)
        with standing_for(copy, remote):
            results = _load(copy)

    def result(key: ImageId) -> Result:
        with standing_for(copy, remote):
            return results.by_image[key]

    held = isinstance(results.by_image, dict)
    return replace(
        results, name=remote.url, by_image=results.by_image if held else OnDemand(results.by_image, result)
    )


def _contents(results: Results, path: Path) -> dict[Path, Content]:
    check_writable(path)
    return task_of(results.kind).files(results, path)


def _load_folder(folder: Path, images: Mapping[ImageId, ImageInfo] | None) -> Results:
    named = by_name.in_folder(folder)
    return read_folder(folder, images) if named is None else named


def _load(path: Path) -> Results:
    if (listed := read_long_list(path)) is not None:
        return listed
    stored = read_document(path) if is_own_document(path) else _value_or_lines(path)
    if (named := by_name.in_json(stored, path)) is not None:
        return named
    if isinstance(stored, dict) and {"image_id", "category_id"} <= stored.keys():
        stored = [stored]
    if is_one_image(stored):
        return read_one_image(stored, path)
    if not isinstance(stored, dict) or "format" not in stored or "annotations" in stored:
        return read_list(stored, path)
    check_format(stored, path)
    if "digest" in stored:
        raise SamesightError(f"{path} only describes a list of results. Name the list beside it.")
    with located(str(path)):
        task = task_of(str(stored.get("kind")))
    results = restore(stored, path, lambda _, image: task.from_json(image["result"]))
    held, size = {}, 0
    for key, result in results.by_image.items():
        held[key] = result
        size += sum(values.nbytes for values in task.to_arrays(result)[0].values())
        if size > _MOST_HELD:
            return results
    return replace(results, by_image=held)


def _value_or_lines(path: Path) -> Any:
    """A file with an object on each line, as a loop writes them, stands for the list of those."""
    content = read_bytes(path, MAX_RESULTS_BYTES).removeprefix(codecs.BOM_UTF8)
    if not _OBJECT_LINES.match(content):
        return parse_json(content, path)
    lines = enumerate(content.splitlines(), 1)
    return [parse_json(line, Path(f"{path}, line {number}")) for number, line in lines if line.strip()]
