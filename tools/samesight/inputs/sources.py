"""Finding images on this machine's disks or on any of fsspec's file systems."""

import glob
import os
import posixpath
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from samesight.base.errors import SamesightError
from samesight.base.files import StrPath
from samesight.base.reading import stamp
from samesight.base.urls import RemoteFile, explained_safely, is_url
from samesight.core.ids import IMAGE_SUFFIXES, ImageId, ids_of_files
from samesight.inputs.images import MAX_IMAGE_BYTES, ImageFile, Images, find_images, images_by_name
from samesight.inputs.video import is_video


def sources_of(images: Images) -> list[StrPath]:
    return [images] if isinstance(images, str | os.PathLike) else list(images)


def find_anywhere(images: Images) -> Mapping[ImageId, ImageFile]:
    """As `find_images`, and with the same ids, but a source may be a URL."""
    sources = sources_of(images)
    if not any(map(is_url, sources)):
        return find_images(sources)
    files: dict[str, ImageFile] = {}
    for source in sources:
        if is_url(source):
            files |= {file.plain_path: file for file in _listed(RemoteFile.at(str(source)))}
        else:
            files |= images_by_name(source)
    ids = ids_of_files(files)
    return {ids[name]: file for name, file in files.items()}


def _listed(source: RemoteFile) -> list[RemoteFile]:
    filesystem, root = source.filesystem, source.path
    if is_video(Path(source.plain_path)):
        raise SamesightError(f"{source} is a video, which is read only from a file. Copy it here.")
    with explained_safely(f"cannot look for images in {source}", "Check the URL and your access to it."):
        if filesystem.isdir(root):
            found = filesystem.find(root, detail=True)
        elif filesystem.exists(root):
            return [source.sibling(root, filesystem.info(root))]
        else:
            found = filesystem.glob(root, detail=True) if glob.has_magic(root) else {}
            root = posixpath.dirname(root.split("*")[0])
            for path in [path for path, details in found.items() if details["type"] == "directory"]:
                found |= filesystem.find(path, detail=True)
    images = [
        source.sibling(path, found[path])
        for path in sorted(found, key=lambda path: path.split("/"))
        if posixpath.splitext(path)[1].lower() in IMAGE_SUFFIXES
        and found[path]["type"] != "directory"
        and not any(part.startswith(".") for part in path.removeprefix(root).split("/"))
    ]
    if not images:
        raise SamesightError(f"{source} matches no image. Check the URL.")
    return images


def stamp_of(file: ImageFile) -> str:
    """Text that changes when the file does."""
    return file.stamp if isinstance(file, RemoteFile) else stamp(file)


class LocalCopies(Mapping[ImageId, Path]):
    """The images as files of this machine, each fetched when it is first asked for."""

    def __init__(self, files: Mapping[ImageId, ImageFile], folder: Path) -> None:
        self._files, self._folder = files, folder
        self._copies: dict[ImageId, Path] = {}

    def __getitem__(self, key: ImageId) -> Path:
        file = self._files[key]
        if isinstance(file, Path):
            return file
        if key not in self._copies:
            self._copies[key] = file.download(Path(tempfile.mkdtemp(dir=self._folder)), MAX_IMAGE_BYTES)
        return self._copies[key]

    def __iter__(self) -> Iterator[ImageId]:
        return iter(self._files)

    def __len__(self) -> int:
        return len(self._files)
