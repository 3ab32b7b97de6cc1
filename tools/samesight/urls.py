"""Files on any of fsspec's file systems, such as s3://bucket/photo.jpg."""

import os
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from samesight.errors import SamesightError, explained
from samesight.files import MEGABYTE

_URL = re.compile(r"[A-Za-z][\w+.-]+(://|::\w+://)")
# Each file system has its own word for when, or to what, a file was last changed.
_VERSION_KEYS = (
    "size",
    "mtime",
    "ETag",
    "etag",
    "LastModified",
    "last_modified",
    "updated",
    "created",
    "CRC",
)


def is_url(value: object) -> bool:
    return isinstance(value, str) and _URL.match(value) is not None


@dataclass(frozen=True, slots=True)
class RemoteFile:
    url: str
    filesystem: Any = field(compare=False)
    path: str
    stamp: str = ""
    """It changes when the file does."""

    @classmethod
    def at(cls, url: str) -> Self:
        import fsspec

        with explained(f"cannot open {url}", "Check the URL, and that fsspec's package for it is installed."):
            return cls(url, *fsspec.url_to_fs(url))

    def __str__(self) -> str:
        return self.url

    def sibling(self, path: str, details: dict[str, Any] | None = None) -> Self:
        """Another file on the same file system, with what a listing said of it."""
        # A chain is as in zip://photo.jpg::s3://bucket/photos.zip.
        head, joint, tail = self.url.partition("::")
        own = head.replace(self.path, path, 1) if self.path and self.path in head else None
        url = (own or self.filesystem.unstrip_protocol(path)) + joint + tail
        stamp = " ".join(str(details[key]) for key in _VERSION_KEYS if key in details) if details else ""
        return type(self)(url, self.filesystem, path, stamp)

    def chunks(self, limit: int) -> Iterator[bytes]:
        with explained(f"cannot read {self}", "Check the URL and your access to it."):
            too_large = SamesightError(
                f"{self} is over the limit of {limit // MEGABYTE:,} MB. Use a smaller file."
            )
            with self.filesystem.open(self.path, "rb") as file:
                left = limit
                if (getattr(file, "size", None) or 0) > limit:
                    raise too_large
                while chunk := file.read(16 * MEGABYTE):
                    left -= len(chunk)
                    if left < 0:
                        raise too_large
                    yield chunk

    def download(self, folder: Path, limit: int) -> Path:
        copy = folder / os.path.basename(self.path)  # noqa: PTH119 (a name of its own, whatever the path ends in)
        with explained(f"cannot copy {self} to {folder}", "Free some space."), copy.open("wb") as file:
            file.writelines(self.chunks(limit))
        return copy

    def upload(self, source: Path) -> None:
        """Under another name at first, since not every file system hides a file until it is whole."""
        draft = f"{self.path}.{uuid.uuid4().hex}.tmp"
        with explained(f"cannot write {self}", "Check the URL, your access to it and its free space."):
            try:
                self.filesystem.makedirs(self.filesystem._parent(self.path), exist_ok=True)
                self.filesystem.put_file(str(source), draft)
                self.filesystem.mv(draft, self.path)
            except BaseException:
                with suppress(Exception):
                    self.filesystem.rm_file(draft)
                raise


@contextmanager
def standing_for(copy: Path, original: RemoteFile) -> Iterator[None]:
    """Errors about a local copy name the file that the user knows."""
    try:
        yield
    except SamesightError as error:
        raise SamesightError(str(error).replace(str(copy), original.url)) from error
