"""Saving and loading results of any kind, here or at a URL."""

import os
import tempfile
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from samesight.base.errors import SamesightError, located
from samesight.base.files import (
    Content,
    StrPath,
    check_writable,
    write_files,
)
from samesight.base.limits import MAX_RESULTS_BYTES
from samesight.base.reading import files_opened, protect
from samesight.base.urls import RemoteFile, explained_safely, is_url, standing_for, without_secrets
from samesight.core.result_file import (
    check_format,
    check_no_sidecar,
    packed_or_unpacked,
    read_document,
    restore,
    sidecar_names,
)
from samesight.core.results import Results
from samesight.core.task import task_of
from samesight.tasks.detections.files import read_list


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
        sidecar.download(copy.parent, MAX_RESULTS_BYTES)


def names_results(value: Any) -> bool:
    """Whether this is the name of a result file, where a model's could stand as well."""
    if not isinstance(value, str | os.PathLike):
        return False
    return without_secrets(os.fspath(value)).lower().endswith((".json", ".gz")) and not os.path.isdir(value)  # noqa: PTH112


def load_results(path: StrPath) -> Results:
    """Read what `run` wrote, or COCO results or annotations from any tool. It may be gzipped, or a URL."""
    if not is_url(path):
        with files_opened() as opened:
            results = _load(Path(path))
        protect(opened, results.name)
        return replace(results, files=frozenset(opened))
    remote = RemoteFile.at(str(path))
    with tempfile.TemporaryDirectory() as folder:
        copy = remote.download(Path(folder), MAX_RESULTS_BYTES)
        _fetch_sidecars(remote, copy)
        with standing_for(copy, remote):
            return replace(_load(copy), name=remote.url)


def _contents(results: Results, path: Path) -> dict[Path, Content]:
    check_writable(path)
    return task_of(results.kind).files(results, path)


def _load(path: Path) -> Results:
    stored = read_document(path)
    if not isinstance(stored, dict) or "format" not in stored or "annotations" in stored:
        return read_list(stored, path)
    check_format(stored, path)
    if "digest" in stored:
        raise SamesightError(f"{path} only describes a list of results. Name the list beside it.")
    with located(str(path)):
        task = task_of(str(stored.get("kind")))
    return restore(stored, path, lambda _, image: task.from_json(image["result"]))
