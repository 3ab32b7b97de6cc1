"""A folder with a file for each image: YOLO's text, or JSON with a dict for each object."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from samesight.base.errors import SamesightError, explained, located
from samesight.base.files import MEGABYTE, parse_json, read_bytes, read_text
from samesight.core.ids import IMAGE_FORMATS, IMAGE_SUFFIXES, ImageId, image_id
from samesight.core.results import ImageInfo, Omissions, Results
from samesight.core.tolerances import NOMINAL_SIDE
from samesight.tasks.detections import yolo_text
from samesight.tasks.detections.boxes import bounds
from samesight.tasks.detections.objects import Size, from_objects, is_object
from samesight.tasks.detections.result import Detections

MAX_FILE_BYTES = 16 * MEGABYTE
MAX_FOLDER_BYTES = 256 * MEGABYTE
MAX_FILES = 200_000
# What labelling tools and models keep in such folders.
_NO_RESULTS = ("classes.txt", "config.json")
_LARGEST_FRACTION = 1.5
_Reader = Callable[[ImageId, Size], Detections]


def is_result_folder(folder: Path) -> bool:
    """Whether it holds nothing else, as no folder of a model or of images does."""
    with suppress(OSError), os.scandir(folder) as entries:
        names = [entry.name for entry in entries if not entry.name.startswith(".")]
        suffixes = {Path(name).suffix.lower() for name in names if name not in _NO_RESULTS}
        return suffixes in ({".txt"}, {".json"})
    return False


def read_folder(folder: Path, images: Mapping[ImageId, ImageInfo] | None) -> Results:
    """images: those that were run, if that is known. The folder may then be empty."""
    files = files_by_image(folder) or files_by_image(folder / "labels")
    if not files and images is None:
        raise SamesightError(f"{folder} holds no .txt or .json file of results. Check the path.")
    is_text = all(path.suffix.lower() == ".txt" for path in files.values())
    read, omissions, notes = (_text if is_text else _json)(files, folder)
    known = {key: images[key] for key in files if images and key in images}
    if omissions.sizes and len(known) < len(files):
        known = _beside(next(iter(files.values())).parent, files.keys() - known.keys()) | known
    sizes = {key: (info.width, info.height) for key, info in known.items()}
    is_sized = not omissions.sizes or len(known) == len(files)
    return Results(
        by_image={key: read(key, sizes.get(key, (NOMINAL_SIDE, NOMINAL_SIDE))) for key in files},
        name=str(folder),
        lists_every_image=False,
        images=known,
        notes=notes,
        omissions=omissions._replace(sizes=None if is_sized else read),
    )


def is_one_image(stored: Any) -> bool:
    """Whether it is a list of objects that name no image, as Ultralytics' `Results.to_json()` writes."""
    return (
        isinstance(stored, list)
        and bool(stored)
        and all(isinstance(row, dict) and "image_id" not in row and "box" in row for row in stored)
    )


def read_one_image(rows: list[Any], path: Path) -> Results:
    key = image_id(path.stem)
    read, omissions, notes = _objects({key: (path, rows)}, path)
    return Results(
        by_image={key: read(key, (NOMINAL_SIDE, NOMINAL_SIDE))},
        name=str(path),
        notes=notes,
        omissions=omissions,
    )


def files_by_image(folder: Path) -> dict[ImageId, Path]:
    if not folder.is_dir():
        return {}
    with explained(f"cannot read {folder}", "Check your access to it."):
        paths = [x for x in folder.iterdir() if not x.name.startswith(".") and x.name not in _NO_RESULTS]
        texts, documents = ([x for x in paths if x.suffix.lower() == end] for end in (".txt", ".json"))
        paths = texts or documents
        if len(paths) > MAX_FILES or sum(path.stat().st_size for path in paths) > MAX_FOLDER_BYTES:
            raise SamesightError(
                f"{folder} is over the limit of {MAX_FILES:,} files or {MAX_FOLDER_BYTES // MEGABYTE} MB. "
                "Compare a part of it."
            )
    files: dict[ImageId, Path] = {}
    for path in sorted(paths):
        if not path.is_file():
            raise SamesightError(f"{path} is not a file. Move it out of the folder.")
        if (other := files.setdefault(image_id(path.stem), path)) != path:
            raise SamesightError(f"{other} and {path} name one image. Rename one.")
    return files


def _text(files: Mapping[ImageId, Path], folder: Path) -> tuple[_Reader, Omissions, list[str]]:
    rows = {path: yolo_text.parse(read_text(path, MAX_FILE_BYTES), path) for path in files.values()}
    layout = yolo_text.layout_of(rows)

    def read(key: ImageId, size: Size) -> Detections:
        with located(str(files[key])):
            return yolo_text.detections(rows[files[key]], layout, size)

    points = f", of {layout.point} numbers for a point" if layout.point else ""
    note = f"{folder} was read as YOLO's {layout.shape}{points}, with {'' if layout.scored else 'no '}scores."
    traced = layout.shape == "outlines"
    return read, Omissions(read, scores=not layout.scored, boxes=traced, holes=traced), [note]


def _json(files: Mapping[ImageId, Path], folder: Path) -> tuple[_Reader, Omissions, list[str]]:
    stored = {key: (path, parse_json(read_bytes(path, MAX_FILE_BYTES), path)) for key, path in files.items()}
    return _objects(stored, folder)


def _objects(stored: Mapping[ImageId, tuple[Path, Any]], name: Path) -> tuple[_Reader, Omissions, list[str]]:
    def answer(key: ImageId, size: Size) -> tuple[Detections, list[str]]:
        path, rows = stored[key]
        with explained(f"cannot read {path}", "Check its keys."), located(str(path)):
            if not (isinstance(rows, list) and all(map(is_object, rows))):
                raise SamesightError("it is not a list of objects with boxes. Write one for each image.")
            if len({str(row.get("image_id")) for row in rows}) > 1:
                raise SamesightError("it holds the results of several images. Name it, and not its folder.")
            if not rows:
                return Detections([], [], []), []
            found, notes, *_ = from_objects(
                rows if size == (1, 1) else [_scaled(x, size) for x in rows], None, {}
            )
        assert isinstance(found, Detections)
        return found, list(notes)

    def read(key: ImageId, size: Size) -> Detections:
        return answer(key, size)[0]

    plain = {key: answer(key, (1, 1)) for key in stored}
    notes = list(dict.fromkeys(note for _, own in plain.values() for note in own))
    edges = np.concatenate([bounds(found.boxes).ravel() for found, _ in plain.values()])
    # Only Ultralytics' own form is known to come in fractions too.
    is_theirs = all(
        isinstance(row.get("box"), dict) and "x1" in row["box"] for _, x in stored.values() for row in x
    )
    traced = any("segments" in row for _, rows in stored.values() for row in rows)
    if is_theirs and len(edges) and (np.abs(edges) <= _LARGEST_FRACTION).all():
        return (
            read,
            Omissions(read, holes=traced),
            [*notes, f"The boxes of {name} were read as fractions of the image."],
        )
    return lambda key, _: plain[key][0], Omissions(holes=traced), notes


def _scaled(row: Mapping[str, Any], size: Size) -> dict[str, Any]:
    """All of Ultralytics' coordinates are in dicts, under names that start with their axis."""
    gains = dict(zip("xy", size, strict=True))
    return {
        key: {name: np.multiply(x, gains.get(name[:1], 1)) for name, x in part.items()}
        if key in ("box", "segments", "keypoints") and isinstance(part, dict)
        else part
        for key, part in row.items()
    }


def _beside(folder: Path, keys: set[ImageId]) -> dict[ImageId, ImageInfo]:
    """From images among the files, or where a YOLO data set has them, or those that Ultralytics drew on."""
    parts = folder.absolute().parts
    places = [folder]
    if "labels" in parts[-2:]:
        places += [Path(*parts[:-2], *("images" if part == "labels" else part for part in parts[-2:]))]
        places += [folder.absolute().parent] if parts[-1] == "labels" else []
    found: dict[ImageId, ImageInfo] = {}
    for path in (path for place in places for path in sorted(place.glob("*"))):
        key = image_id(path.name)
        if path.suffix.lower() in IMAGE_SUFFIXES and key in keys and key not in found and path.is_file():
            # Pillow raises many types of error for a damaged file, whose size then stays unknown.
            with (
                suppress(Exception),
                Image.open(path, formats=IMAGE_FORMATS) as image,
            ):
                is_turned = image.getexif().get(ExifTags.Base.Orientation, 1) in (5, 6, 7, 8)
                width, height = image.size[::-1] if is_turned else image.size
                found[key] = ImageInfo(width, height)
    return found
