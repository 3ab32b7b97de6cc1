"""Reading users' files within limits, and writing outputs whole or not at all."""

import gzip
import hashlib
import json
import os
import shutil
import threading
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import IO, Any

from samesight.base.errors import SamesightError, brief, explained

StrPath = str | os.PathLike[str]
Content = str | bytes | Iterable[str] | Iterable[bytes]
"""A file's content: whole, or in pieces that are made as they are written."""
MEGABYTE = 2**20
_UNPACKED_TO_FORESEE = 64 * MEGABYTE
_DEVICE_FOLDERS = (Path("/dev"), Path("/dev/fd"))
_seeking = threading.Lock()


def read_bytes(path: Path, limit: int) -> bytes:
    """The file's content, unpacked if its name ends in .gz."""
    too_large = SamesightError(f"{path} is over the limit of {limit // MEGABYTE:,} MB. Use a smaller file.")
    content = bytearray()
    with explained(f"cannot read {path}", "Check the path and the file."):
        if path.stat().st_size > limit:
            raise too_large
        with path.open("rb") as raw, gzip.open(raw) if is_gzipped(path) else nullcontext(raw) as file:
            while chunk := file.read(MEGABYTE):
                content += chunk
                long_gzip = file is not raw and len(content) == _UNPACKED_TO_FORESEE and raw.seekable()
                if len(content) > limit or (long_gzip and _will_overrun(raw, limit)):
                    raise too_large
    return bytes(content)


def _will_overrun(packed: IO[bytes], limit: int) -> bool:
    """Unpacking up to the limit takes seconds, so the size is foreseen from the ratio so far and gzip's trailer.

    Neither is enough alone: the ratio varies, and the trailer is of the last member only, or of a cut-off file.
    """
    size = os.fstat(packed.fileno()).st_size
    foreseen = _UNPACKED_TO_FORESEE * size / packed.tell()
    stated = int.from_bytes(read_at(packed, size - 4, 4), "little")
    return foreseen > 1.5 * limit or (foreseen > 0.8 * limit and stated > limit)


def read_at(file: IO[bytes], start: int, size: int) -> bytes:
    """It leaves the file's position as it was. Windows has no `os.pread`."""
    with _seeking:
        position = file.tell()
        file.seek(start)
        content = file.read(size)
        file.seek(position)
    return content


def pieces_of(path: Path) -> Iterator[bytes]:
    """Its bytes as they are, for a copy."""
    with path.open("rb") as file:
        yield from iter(lambda: file.read(MEGABYTE), b"")


def read_text(path: Path, limit: int) -> str:
    try:
        return read_bytes(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise SamesightError(f"{path} is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from error


def parse_json(content: bytes | str, path: Path, **options: Any) -> Any:
    if not content or content.isspace():
        raise SamesightError(f"{path} is empty. Write it again.")
    try:
        return json.loads(content, **options)
    except RecursionError as error:
        raise SamesightError(f"{path} is nested too deeply. Check that it is the right file.") from error
    except json.JSONDecodeError as error:
        found = error.doc[error.pos : error.pos + 20]
        raise SamesightError(
            f"{path} is not valid JSON: {brief(error)}, at {repr(found) if found else 'its end'}. "
            "Check that it is whole, with no comments or trailing commas."
        ) from error
    except UnicodeDecodeError as error:
        raise SamesightError(
            f"{path} is not JSON text: {brief(error)}. Save it as UTF-8, or end its name in .gz if it is gzipped."
        ) from error
    except ValueError as error:
        raise SamesightError(f"cannot read {path}: {brief(error)}. Correct the file.") from error


def json_in_pieces(head: Mapping[str, Any], key: str, entries: Iterable[str]) -> Iterator[str]:
    """An object whose last member is a long list, of entries that are JSON already."""
    yield json.dumps({**head, key: []}, indent=1).removesuffix("]\n}")
    for index, entry in enumerate(entries):
        yield f"{',' if index else ''}\n  {entry}"
    yield "\n ]\n}\n"


def check_writable(path: Path) -> None:
    """Refuse an output before the long work that would fill it."""
    with explained(f"cannot write {path}", "Choose another name."):
        # From Python 3.14 on, `is_dir` keeps quiet about a name that is too long.
        with suppress(FileNotFoundError, NotADirectoryError):
            path.lstat()
        if path.is_dir():
            raise SamesightError(f"cannot write {path}: it is a folder. Name a file.")
        if is_stream(path):
            return
        folder = next(parent for parent in path.resolve().parents if parent.exists())
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise SamesightError(f"cannot write {path}: {folder} is not a writable folder. Choose another.")


def write_files(contents: Mapping[Path, Content]) -> None:
    """Write every file, or leave all as they were: none is replaced until all are on the disk."""
    drafts: dict[Path, Path] = {}
    try:
        for path, content in contents.items():
            check_writable(path)
            if is_stream(path):
                with path.open("ab") as stream:
                    _pour(content, stream, path)
            else:
                path.resolve().parent.mkdir(parents=True, exist_ok=True)
                drafts[path] = path.resolve().with_name(f".samesight-{uuid.uuid4().hex}.tmp")
                _write_draft(drafts[path], content, path)
        for path, draft in drafts.items():
            draft.replace(path.resolve())
    except OSError as error:
        raise SamesightError(
            f"cannot write {path}: {brief(error)}. Free some space, or choose another place."
        ) from error
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)


def is_stream(path: Path) -> bool:
    """A pipe or device is written in place: renaming would replace it, or the log that /dev/stdout leads to."""
    return path.is_char_device() or path.is_fifo() or (path.parent in _DEVICE_FOLDERS and path.exists())


def _write_draft(draft: Path, content: Content, original: Path) -> None:
    with draft.open("xb") as file:
        if original.exists():
            shutil.copymode(original, draft)
        _pour(content, file, original)
        file.flush()
        os.fsync(file.fileno())


def _pour(content: Content, file: IO[bytes], path: Path) -> None:
    pieces = [content] if isinstance(content, str | bytes) else content
    # A file name that is not valid Unicode reaches the text as lone surrogates.
    data = (x.encode("utf-8", "backslashreplace") if isinstance(x, str) else x for x in pieces)
    with gzip.GzipFile("", "wb", 6, file, mtime=0) if is_gzipped(path) else nullcontext(file) as sink:
        sink.writelines(data)


def is_gzipped(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def digest(path: Path) -> str:
    hashed = hashlib.sha256()
    with explained(f"cannot read {path}", "Check the path."):
        for piece in pieces_of(path):
            hashed.update(piece)
    return hashed.hexdigest()
