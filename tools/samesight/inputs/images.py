"""Finding image files, naming them, and decoding them to upright RGB."""

import base64
import glob
import io
import os
import struct
import warnings
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from samesight.base.errors import SamesightError, explained
from samesight.base.files import MEGABYTE, StrPath
from samesight.base.limits import MAX_PIXELS, check_size
from samesight.base.urls import RemoteFile, is_url, without_secrets
from samesight.core.ids import IMAGE_FORMATS, IMAGE_SUFFIXES, ImageId, ids_of_files
from samesight.core.results import ImageInfo
from samesight.inputs.bit_depth import at_depth, check_samples
from samesight.inputs.settings import Size
from samesight.inputs.video import frames_of, is_video
from samesight.inputs.walking import files_under

MAX_IMAGE_BYTES = 1024 * MEGABYTE
_FORMAT_NAMES = "JPEG, PNG, BMP, PGM, WebP, TIFF, GIF, AVIF or JPEG 2000"
# An image whose values differ by no more than a codec's error is blank.
_BLANK = 2

Images = StrPath | Iterable[StrPath]
ImageFile = Path | RemoteFile


def find_images(sources: Images) -> dict[ImageId, Path]:
    """Expand files, folders (with their subfolders), globs and videos, and give each image an id."""
    paths = images_by_name(sources)
    ids = ids_of_files(paths)
    return {ids[name]: path for name, path in paths.items()}


def images_by_name(sources: Images) -> dict[str, Path]:
    """By absolute path. A video counts as the folder of its frames, so that no id depends on the cache."""
    listed = [sources] if isinstance(sources, str | os.PathLike) else sources
    paths: dict[str, Path] = {}
    for source in listed:
        if source == "":
            raise SamesightError("an image's path is empty. Write . for this folder.")
        if is_url(source):
            raise SamesightError(
                f"{without_secrets(str(source))} is a URL, which only run and check take. Copy the images here."
            )
        with explained(f"cannot look for images in {source!s:.300}", "Name files, folders or globs."):
            found = _expand(Path(source))
        for path in found:
            # A file reached twice counts once. Links are kept apart: data sets name their images by them.
            name = os.path.abspath(path)  # noqa: PTH100
            paths |= {f"{name}/{x.name}": x for x in frames_of(path)} if is_video(path) else {name: path}
    if not paths:
        raise SamesightError("no images were given. Name files, folders or globs.")
    return paths


def _expand(source: Path) -> list[Path]:
    source = Path(os.path.expanduser(source))  # noqa: PTH111 (pathlib raises for an unknown user)
    if source.is_dir():
        matches = [source]
    elif source.exists():
        return [source]
    else:
        matches = [Path(match) for match in sorted(glob.glob(str(source), recursive=True))]  # noqa: PTH207
        if not matches:
            raise SamesightError(f"{source} matches no file or folder. Check the path.")
    files = [path for match in matches for path in _files_under(match)]
    # A clip that lies among photographs is seldom meant.
    found = [path for path in files if not is_video(path)] or files
    if not found:
        raise SamesightError(f"{source} holds no {_FORMAT_NAMES} image, and no video. Check the path.")
    return found


def _files_under(root: Path) -> list[Path]:
    paths = files_under(root) if root.is_dir() else [root]
    return [path for path in paths if path.suffix.lower() in IMAGE_SUFFIXES or is_video(path)]


def open_image(path: StrPath | RemoteFile, bit_depth: int | None = 16) -> Image.Image:
    """An RGB Pillow image with its EXIF rotation applied. Alpha is dropped, as in training pipelines.

    bit_depth: how many bits of a 16-bit sample are used. With None, an image that may use fewer is refused.
    """
    return open_reduced(path, None, bit_depth)[0]


def open_reduced(
    path: StrPath | RemoteFile, side: int | None, bit_depth: int | None = 16
) -> tuple[Image.Image, Size]:
    """The image, and its full size. A JPEG is decoded at a half, quarter or eighth where that leaves `side` pixels."""
    too_large = SamesightError(f"{path} is over the limit of {MAX_PIXELS:,} pixels. Cut it into tiles.")
    with explained(f"cannot read the image {path}", "Replace it or leave it out."), warnings.catch_warnings():
        warnings.simplefilter("ignore", Image.DecompressionBombWarning)
        warnings.filterwarnings("ignore", module="PIL.TiffImagePlugin")
        check_size(path, MAX_IMAGE_BYTES)
        source = io.BytesIO(b"".join(path.chunks(MAX_IMAGE_BYTES))) if isinstance(path, RemoteFile) else path
        try:
            opened = Image.open(source, formats=IMAGE_FORMATS)
        except Image.DecompressionBombError as error:
            raise too_large from error
        except UnidentifiedImageError as error:
            raise SamesightError(
                f"{path} is not a {_FORMAT_NAMES} image. Convert it or leave it out."
            ) from error
        with opened:
            if opened.width * opened.height > MAX_PIXELS:
                raise too_large
            full = Size(*opened.size)
            if side:
                opened.draft(None, (side, side))
            raw_mode = opened.tile[0].args if opened.format == "PNG" and opened.tile else None
            opened.load()
            check_samples(opened, bit_depth, path)
            stored = opened.size
            upright = upright_rgb(
                opened if bit_depth == 16 else at_depth(opened, raw_mode, source, bit_depth, path)
            )
            return upright, full if upright.size == stored else Size(*full[::-1])


def load_image(path: StrPath) -> NDArray[np.uint8]:
    """The image as (height, width, 3) RGB, with its EXIF rotation applied."""
    return np.array(open_image(path))


def upright_rgb(image: Image.Image) -> Image.Image:
    """It may change the image that it is given."""
    # Pillow raises many types of error for damaged EXIF, which viewers ignore.
    with suppress(SyntaxError, TypeError, ValueError, struct.error):
        ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I"):
        # Pillow would clip 16-bit gray at 255. It takes the high byte of 16-bit colour, so do likewise.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    image.info.pop("transparency", None)
    return image.convert("RGB")


def thumbnail(image: Image.Image) -> str:
    """As `ImageInfo` holds it."""
    side = ImageInfo.THUMBNAIL_SIDE
    sample = image.resize((side * side, side * side), Image.Resampling.NEAREST)
    if all(np.ptp(np.array(each.getextrema()), axis=1).max() <= _BLANK for each in (sample, image)):
        return ""
    return base64.b64encode(sample.convert("L").reduce(side).tobytes()).decode()
