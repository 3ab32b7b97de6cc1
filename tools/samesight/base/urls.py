"""Files on any of fsspec's file systems, such as s3://bucket/photo.jpg."""

import posixpath
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from typing_extensions import Self

from samesight.base.errors import SamesightError, explained
from samesight.base.files import MEGABYTE

_URL = re.compile(r"[A-Za-z][\w+.-]+(://|::\w+://)")
_CREDENTIALS = re.compile(r"(?<=://)[^/@\s:]*:[^/\s]*@")
_QUERY = re.compile(r"(https?://[^\s?]*)\?(?:(?!::)[^\s'\"])*", re.IGNORECASE)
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


def without_secrets(text: str) -> str:
    """Its URLs lose their password, and their query, which is where a signed one has its signature."""
    return _QUERY.sub(r"\1", _CREDENTIALS.sub("", text))


@contextmanager
def explained_safely(what: str, advice: str) -> Iterator[None]:
    """As `explained`, for libraries whose errors quote the whole URL."""
    try:
        with explained(what, advice):
            yield
    except SamesightError as error:
        raise SamesightError(without_secrets(str(error))) from None


@dataclass(frozen=True, slots=True)
class RemoteFile:
    url: str
    """To show and to store, and so without secrets."""
    filesystem: Any = field(compare=False)
    path: str = field(repr=False)
    stamp: str = ""
    """It changes when the file does."""

    @classmethod
    def at(cls, url: str) -> Self:
        import fsspec

        with explained_safely(
            f"cannot open {url}", "Check the URL, and that fsspec's package for it is installed."
        ):
            return cls(without_secrets(url), *fsspec.url_to_fs(url))

    def __str__(self) -> str:
        return self.url

    @property
    def plain_path(self) -> str:
        """A web server's paths are whole URLs, query and all."""
        return without_secrets(self.path)

    def renamed(self, name: str) -> Self:
        """The file of this name in the same folder, asked for with the same query."""
        location = _QUERY.sub(r"\1", self.path)
        return self.sibling(
            location.removesuffix(posixpath.basename(location)) + name + self.path[len(location) :]
        )

    def sibling(self, path: str, details: dict[str, Any] | None = None) -> Self:
        """Another file on the same file system, with what a listing said of it."""
        # A chain is as in zip://photo.jpg::s3://bucket/photos.zip.
        head, joint, tail = self.url.partition("::")
        own = head.replace(self.path, path, 1) if self.path and self.path in head else None
        url = (own or self.filesystem.unstrip_protocol(path)) + joint + tail
        stamp = " ".join(str(details[key]) for key in _VERSION_KEYS if key in details) if details else ""
        return type(self)(without_secrets(url), self.filesystem, path, stamp)

    def chunks(self, limit: int) -> Iterator[bytes]:
        with explained_safely(f"cannot read {self}", "Check the URL and your access to it."):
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
        copy = folder / posixpath.basename(self.plain_path)
        with explained_safely(f"cannot copy {self} to {folder}", "Free some space."), copy.open("wb") as file:
            file.writelines(self.chunks(limit))
        return copy

    def upload(self, source: Path) -> None:
        from fsspec import AbstractFileSystem

        filesystem = self.filesystem
        with explained_safely(f"cannot write {self}", "Check the URL, your access to it and its free space."):
            # An object store shows a file only once it is whole. Asked for a folder it makes a bucket, and its
            # `mv` is a copy that takes the name for a pattern.
            if filesystem.async_impl or type(filesystem).mv is AbstractFileSystem.mv:
                filesystem.put_file(str(source), self.path)
                return
            draft = f"{self.path}.{uuid.uuid4().hex}.tmp"
            try:
                filesystem.makedirs(filesystem._parent(self.path), exist_ok=True)
                filesystem.put_file(str(source), draft)
                filesystem.mv(draft, self.path)
            except BaseException:
                with suppress(Exception):
                    filesystem.rm_file(draft)
                raise


@contextmanager
def standing_for(copy: Path, original: RemoteFile) -> Iterator[None]:
    """Errors about a local copy name the file that the user knows."""
    try:
        yield
    except SamesightError as error:
        raise SamesightError(str(error).replace(str(copy), original.url)) from error
