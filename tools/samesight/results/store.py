"""Result files. docs/formats.md describes them."""

import base64
import hashlib
import json
import math
import os
import tempfile
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from samesight.errors import SamesightError, explained
from samesight.files import (
    MEGABYTE,
    Content,
    StrPath,
    check_writable,
    is_gzipped,
    is_stream,
    json_in_pieces,
    parse_json,
    read_bytes,
    write_files,
)
from samesight.inputs.images import MAX_PIXELS
from samesight.results.coco import from_coco, to_coco
from samesight.results.ids import ImageId, image_ids
from samesight.results.types import (
    Classes,
    Detections,
    ImageInfo,
    Result,
    Results,
    SegmentationMap,
    Tensors,
    Timing,
)
from samesight.urls import RemoteFile, explained_safely, is_url, standing_for, without_secrets

MAX_RESULTS_BYTES = 1024 * MEGABYTE
_FORMAT = "samesight-results"
_VERSION = 1
_ORIGIN = ("model", "runner", "device", "precision")


def sidecar_path(path: Path) -> Path:
    """The file beside a COCO list that holds what a list cannot."""
    return path.with_name((path.stem if is_gzipped(path) else path.name) + ".meta")


def check_saveable(path: StrPath) -> None:
    if is_url(path):
        RemoteFile.at(str(path))
    else:
        check_writable(Path(path))


def save_results(results: Results, path: StrPath) -> None:
    """Write detections as a COCO list with its sidecar, and any other kind as one file. The path may be a URL."""
    if not is_url(path):
        write_files(_contents(results, Path(path)))
        return
    remote = RemoteFile.at(str(path))
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, Path(remote.plain_path).name)
        write_files(_contents(results, copy))
        if sidecar_path(copy).exists():
            _remote_sidecar(remote).upload(sidecar_path(copy))
        remote.upload(copy)


def _contents(results: Results, path: Path) -> dict[Path, Content]:
    """One image's result at a time is in memory."""
    check_writable(path)
    if results.kind != Detections.kind:
        return {path: _document(results)}
    digest = hashlib.sha256()
    listed: dict[Path, Content] = {path: _listing(results, digest)}
    return listed if is_stream(path) else listed | {sidecar_path(path): _document(results, digest)}


def _listing(results: Results, digest: Any) -> Iterator[str]:
    yield "["
    separator = ""
    for key, (own_key, found) in zip(image_ids(results.by_image), results.by_image.items(), strict=True):
        if rows := to_coco({own_key: found}):
            yield separator + ",\n".join(map(json.dumps, rows))
            separator = ",\n"
            [as_read] = from_coco(
                [row | {"segmentation": None} for row in rows], results.name
            ).by_image.values()
            _digest_image(digest, key, as_read)
    yield "]\n"


def _document(results: Results, digest: Any = None) -> Iterator[str]:
    """With a digest, the sidecar of a list, which must be written first."""

    def entry(key: ImageId) -> str:
        image = {"id": key, **(asdict(results.images[key]) if key in results.images else {})}
        return json.dumps(image if digest else image | {"result": _pack(results.by_image[key])})

    head = _describe(results) | ({"digest": digest.hexdigest()} if digest else {})
    yield from json_in_pieces(head, "images", map(entry, results.by_image))


def _remote_sidecar(remote: RemoteFile) -> RemoteFile:
    return remote.renamed(sidecar_path(Path(remote.plain_path)).name)


def names_results(value: Any) -> bool:
    """Whether this is the name of a result file, where a model's could stand as well."""
    if not isinstance(value, str | os.PathLike):
        return False
    return without_secrets(os.fspath(value)).lower().endswith((".json", ".gz")) and not os.path.isdir(value)  # noqa: PTH112


def load_results(path: StrPath) -> Results:
    """Read what `run` wrote, or COCO results or annotations from any tool. It may be gzipped, or a URL."""
    if not is_url(path):
        return _load(Path(path))
    remote = RemoteFile.at(str(path))
    with tempfile.TemporaryDirectory() as folder:
        copy, sidecar = remote.download(Path(folder), MAX_RESULTS_BYTES), _remote_sidecar(remote)
        with explained_safely(f"cannot read {sidecar}", "Check your access to it."):
            if sidecar.filesystem.exists(sidecar.path):
                sidecar.download(Path(folder), MAX_RESULTS_BYTES)
        with standing_for(copy, remote):
            return replace(_load(copy), name=remote.url)


def _load(path: Path) -> Results:
    document = _read(path)
    if isinstance(document, dict) and "format" in document and "annotations" not in document:
        if document.get("kind") == Detections.kind and document["format"] == _FORMAT:
            raise SamesightError(f"{path} only describes a list of results. Name the list beside it.")
        return _restore(document, path, None)
    listed = from_coco(document, str(path))
    sidecar = sidecar_path(path)
    if not os.path.isfile(sidecar):  # noqa: PTH113 (pathlib raises for a name that is too long)
        return listed
    description = _read(sidecar)
    _check_format(description, sidecar)
    if description.get("digest") != _digest(listed):
        return replace(
            listed, notes=[f"{sidecar} describes other results than {path.name}, and was ignored."]
        )
    return replace(_restore(description, sidecar, listed), name=str(path))


def _read(path: Path) -> Any:
    return parse_json(read_bytes(path, MAX_RESULTS_BYTES), path)


def _digest(listed: Results) -> str:
    """Ties a sidecar to its list. It is of the values, so it survives a tool that spells them another way."""
    digest = hashlib.sha256()
    for key, found in listed.by_image.items():
        _digest_image(digest, key, found)
    return digest.hexdigest()


def _digest_image(digest: Any, key: ImageId, found: Result) -> None:
    assert isinstance(found, Detections)
    values = np.column_stack([found.boxes, found.scores, found.classes])
    # Adding zero turns -0.0 into 0.0.
    plain = np.where(np.isfinite(values), values + 0.0, np.inf).astype("<f8", order="C")
    digest.update(json.dumps(key).encode() + plain.tobytes())


def _describe(results: Results) -> dict[str, Any]:
    return {
        "format": _FORMAT,
        "version": _VERSION,
        "kind": results.kind,
        **{key: getattr(results, key) for key in _ORIGIN},
        "lists_every_image": results.lists_every_image,
        "timing": asdict(results.timing) if results.timing else None,
        "labels": dict(results.labels),
        "failures": [{"id": key, "message": message} for key, message in results.failures.items()],
    }


def _check_format(document: Any, path: Path) -> None:
    if not isinstance(document, dict) or document.get("format") != _FORMAT:
        raise SamesightError(
            f"{path} does not hold results. Name a file from `samesight run`, or COCO results."
        )
    version = document.get("version")
    if not isinstance(version, int | float) or not version >= 1:
        raise SamesightError(f"{path} is damaged: its version is {version!r:.20}. Record the results again.")
    if version > _VERSION:
        raise SamesightError(
            f"{path} has format version {version!r:.20}, and this samesight reads up to "
            f"{_VERSION}. Upgrade samesight."
        )


def _restore(document: dict[str, Any], path: Path, listed: Results | None) -> Results:
    _check_format(document, path)
    try:
        with explained("an entry is missing or wrong"):
            images, failures = _by_id(document["images"]), _by_id(document["failures"])
            by_image = {
                key: _listed(listed, key) if listed else _unpack(document["kind"], image["result"])
                for key, image in images.items()
            }
            return Results(
                by_image=by_image | dict(listed.by_image if listed else {}),
                name=str(path),
                lists_every_image=bool(document["lists_every_image"]),
                images={key: _image_info(image) for key, image in images.items() if "width" in image},
                failures={key: str(failure["message"]) for key, failure in failures.items()},
                labels={int(key): str(label) for key, label in document["labels"].items()},
                timing=_timing(document["timing"]) if document["timing"] else None,
                **{key: _text(document[key]) for key in _ORIGIN},
            )
    except SamesightError as error:
        raise SamesightError(f"{path} is damaged: {error} Record the results again.") from error


def _listed(listed: Results, key: ImageId) -> Result:
    return listed.by_image[key] if key in listed.by_image else Detections([], [], [])


def _by_id(entries: list[dict[str, Any]]) -> dict[ImageId, dict[str, Any]]:
    by_id = dict(zip(image_ids(entry["id"] for entry in entries), entries, strict=True))
    if len(by_id) < len(entries):
        raise ValueError("two images have one id")
    return by_id


def _text(value: Any) -> Any:
    return str(value) if value else None


def _image_info(image: dict[str, Any]) -> ImageInfo:
    return ImageInfo(int(image["width"]), int(image["height"]), _text(image["path"]))


def _timing(stored: dict[str, Any]) -> Timing:
    image_s = [float(seconds) for seconds in stored["image_s"]]
    total_s = float(stored["total_s"])
    if not image_s or not all(0 < seconds < math.inf for seconds in (*image_s, total_s)):
        raise ValueError("times must be positive")
    return Timing(float(stored["compile_s"]), float(stored["warmup_s"]), image_s, total_s)


def _pack(result: Result) -> Any:
    if isinstance(result, Classes):
        return [float(f"{value:.9g}") for value in result.probabilities]
    if isinstance(result, SegmentationMap):
        pixels = result.classes.ravel()
        starts = np.concatenate([[0], np.flatnonzero(pixels[1:] != pixels[:-1]) + 1])
        lengths = np.diff(starts, append=pixels.size)
        return {
            "shape": result.classes.shape,
            "classes": pixels[starts].tolist(),
            "lengths": lengths.tolist(),
            "near_ties": result.near_ties,
        }
    assert isinstance(result, Tensors)
    return [
        {"name": name, "dtype": x.dtype.str, "shape": x.shape, "data": base64.b64encode(x.tobytes()).decode()}
        for name, x in result.arrays.items()
    ]


def _unpack(kind: str, stored: Any) -> Result:
    if kind == Classes.kind:
        return Classes(stored)
    if kind == SegmentationMap.kind:
        if len(stored["lengths"]) != len(stored["classes"]):
            raise ValueError("a map needs a length for each run")
        if sum(stored["lengths"]) > MAX_PIXELS:
            raise ValueError(f"a map is over the limit of {MAX_PIXELS:,} pixels")
        runs = SegmentationMap([stored["classes"]]).classes[0]
        classes = np.repeat(runs, stored["lengths"]).reshape(stored["shape"])
        return SegmentationMap(classes, stored.get("near_ties"))
    if kind == Tensors.kind:
        return Tensors(
            {
                x["name"]: np.frombuffer(base64.b64decode(x["data"]), x["dtype"]).reshape(x["shape"])
                for x in stored
            }
        )
    raise ValueError(f"unknown kind {kind!r:.40}")
