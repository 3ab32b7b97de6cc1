"""The document that holds a run's results. docs/formats.md describes it."""

import base64
import gzip
import json
import math
import os
import re
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import IO, Any

from samesight.base.errors import SamesightError, explained
from samesight.base.files import (
    MEGABYTE,
    is_gzipped,
    json_in_pieces,
    parse_json,
    read_bytes,
)
from samesight.base.limits import MAX_RESULTS_BYTES
from samesight.base.long_json import LongJson, Span
from samesight.core import raw_outputs
from samesight.core.documents import check_version
from samesight.core.ids import ImageId, image_ids
from samesight.core.on_demand import OnDemand
from samesight.core.results import ImageInfo, Omissions, Result, Results, Timing
from samesight.core.spreading import for_each

FORMAT = "samesight-results"
_VERSION = 1
_OMITTED = Omissions._fields[1:]
_ORIGIN = ("model", "runner", "device", "precision")
_MARK = re.compile(rb'"format"\s*:\s*"%s"' % FORMAT.encode())
_OPENS_AN_OBJECT = re.compile(rb"(\xef\xbb\xbf)?\s*\{")


def sidecar_path(path: Path) -> Path:
    """The file beside a COCO list that holds what a list cannot.

    m.json.gz has m.json.meta, which so outlives `gunzip`, unless there is an m.json too.
    """
    own, other = sidecar_names(path)
    taken = os.path.exists(packed_or_unpacked(path)) or os.path.exists(own)  # noqa: PTH110 (takes any name)
    return other if is_gzipped(path) and not taken else own


def sidecar_names(path: Path) -> list[Path]:
    return [each.with_name(each.name + ".meta") for each in (path, packed_or_unpacked(path))]


def packed_or_unpacked(path: Path) -> Path:
    return path.with_suffix("") if is_gzipped(path) else path.with_name(path.name + ".gz")


def check_no_sidecar(output: Path) -> None:
    if output.suffix == ".meta" and output.exists():
        for listed in filter(
            Path.exists, (output.with_suffix(""), packed_or_unpacked(output.with_suffix("")))
        ):
            raise SamesightError(f"{output} is part of the results in {listed}. Choose another name.")


def _describe(results: Results) -> dict[str, Any]:
    omitted = [name for name in _OMITTED if getattr(results.omissions, name, False)]
    return {
        "format": FORMAT,
        "version": _VERSION,
        "kind": results.kind,
        **{key: getattr(results, key) for key in _ORIGIN},
        "lists_every_image": results.lists_every_image,
        "timing": asdict(results.timing) if results.timing else None,
        "labels": dict(results.labels),
        "failures": [{"id": key, "message": message} for key, message in results.failures.items()],
        **({"omitted": omitted} if omitted else {}),
    }


def check_format(document: Any, path: Path) -> None:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise SamesightError(
            f"{path} does not hold results. Name a file from `samesight run`, or COCO results."
        )
    check_version(document, path)


def _by_id(entries: list[dict[str, Any]]) -> dict[ImageId, dict[str, Any]]:
    by_id = dict(zip(image_ids(entry["id"] for entry in entries), entries, strict=True))
    if len(by_id) < len(entries):
        raise ValueError("two images have one id")
    return by_id


def _text(value: Any) -> Any:
    return str(value) if value else None


def _image_info(image: dict[str, Any]) -> ImageInfo:
    slot = int(image["slot"]) if "slot" in image else None
    thumbnail, outputs = image.get("thumbnail"), image.get("outputs")
    if thumbnail and len(base64.b64decode(thumbnail)) != ImageInfo.THUMBNAIL_SIDE**2:
        raise ValueError("a thumbnail has the wrong size")
    return ImageInfo(
        int(image["width"]),
        int(image["height"]),
        _text(image["path"]),
        slot,
        None if thumbnail is None else thumbnail or "",
        None if outputs is None else raw_outputs.checked(outputs),
    )


def _timing(stored: dict[str, Any]) -> Timing:
    image_s = [float(seconds) for seconds in stored["image_s"]]
    total_s = float(stored["total_s"])
    if not image_s or not all(0 < seconds < math.inf for seconds in (*image_s, total_s)):
        raise ValueError("times must be positive")
    return Timing(float(stored["compile_s"]), float(stored["warmup_s"]), image_s, total_s)


def document(results: Results, to_json: Callable[[Any], Any] | None, **more: Any) -> Iterator[str]:
    """Its text, with one image's result at a time in memory. Without `to_json` it only describes them."""
    stored = (results.images, results.by_image if to_json else {})
    entries = for_each(partial(_entry, to_json), list(results.by_image), *stored)
    return json_in_pieces(_describe(results) | more, "images", entries)


def _entry(
    to_json: Callable[[Any], Any] | None,
    key: ImageId,
    images: Mapping[ImageId, ImageInfo],
    by_image: Mapping[ImageId, Result],
) -> str:
    known = vars(images[key]) if key in images else {}
    image = {"id": key} | {
        name: value for name, value in known.items() if value is not None or name == "path"
    }
    text = json.dumps(image | {"result": to_json(by_image[key])} if to_json else image)
    if len(text) > MAX_RESULTS_BYTES:
        raise SamesightError(
            f"the result of image {key} is over the limit of {MAX_RESULTS_BYTES // MEGABYTE:,} MB, "
            "and could not be read again. Use a smaller --size, or another --decoder."
        )
    return text


def starts_as_own(head: IO[bytes], path: Path) -> bool:
    """Whether a file of this name, which starts so, is our document. A tool may have sorted its keys."""
    with suppress(OSError, EOFError, zlib.error):
        text = (gzip.GzipFile(fileobj=head) if is_gzipped(path) else head).read(MEGABYTE)
        return bool(_OPENS_AN_OBJECT.match(text) and _MARK.search(text))
    return False


def is_own_document(path: Path) -> bool:
    """False for a pipe, which can be read only once."""
    if os.path.isfile(path):  # noqa: PTH113
        with suppress(OSError), path.open("rb") as file:
            return starts_as_own(file, path)
    return False


class _Entry(dict[str, Any]):
    """An image's, whose result stays in the file."""

    def __init__(self, entry: dict[str, Any], file: LongJson, span: Span) -> None:
        super().__init__({key: value for key, value in entry.items() if key != "result"})
        self._file, self._span = file, span

    def __missing__(self, key: str) -> Any:
        return self._file.read_again(self._span)[0][key]


def read_document(path: Path) -> Any:
    """Any JSON. Our own document may be of any length, since its results are read only when they are asked for."""
    if not is_own_document(path):
        return parse_json(read_bytes(path, MAX_RESULTS_BYTES), path)
    file, members = LongJson(path, MAX_RESULTS_BYTES), {}
    for key in file.keys():  # noqa: SIM118
        if key == "images" and file.next_character() == "[":
            members[key] = [
                _Entry(entry, file, span) if isinstance(entry, dict) and "result" in entry else entry
                for entry, span in file.items()
            ]
        else:
            members[key] = file.value()[0]
    file.finish()
    return members


@contextmanager
def _unless_damaged(path: Path) -> Iterator[None]:
    try:
        with explained("an entry is missing or wrong"):
            yield
    except SamesightError as error:
        raise SamesightError(f"{path} is damaged: {error} Record the results again.") from error


def restore(
    stored: dict[str, Any], path: Path, result_of: Callable[[ImageId, Mapping[str, Any]], Result]
) -> Results:
    """result_of: from an image's id and its entry. It is called whenever that result is asked for."""

    def result(key: ImageId) -> Result:
        with _unless_damaged(path):
            return result_of(key, images[key])

    with _unless_damaged(path):
        images, failures = _by_id(stored["images"]), _by_id(stored["failures"])
        return Results(
            by_image=OnDemand(images, result),
            name=str(path),
            lists_every_image=bool(stored["lists_every_image"]),
            images={key: _image_info(image) for key, image in images.items() if "width" in image},
            failures={key: str(failure["message"]) for key, failure in failures.items()},
            labels={int(key): str(label) for key, label in stored["labels"].items()},
            timing=_timing(stored["timing"]) if stored["timing"] else None,
            omissions=Omissions(None, *(name in stored["omitted"] for name in _OMITTED))
            if "omitted" in stored
            else None,
            **{key: _text(stored[key]) for key in _ORIGIN},
        )
