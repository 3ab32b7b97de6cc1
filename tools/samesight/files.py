"""Reading users' files within limits, and writing outputs whole or not at all."""

import gzip
import json
import os
import uuid
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from samesight.errors import SamesightError, brief

StrPath = str | os.PathLike[str]
MEGABYTE = 2**20


def read_bytes(path: Path, limit: int) -> bytes:
    """The file's content, unpacked if its name ends in .gz."""
    too_large = SamesightError(f"{path} is over the limit of {limit // MEGABYTE:,} MB. Use a smaller file.")
    content = bytearray()
    try:
        if path.stat().st_size > limit:
            raise too_large
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            while chunk := file.read(16 * MEGABYTE):
                content += chunk
                if len(content) > limit:
                    raise too_large
    except (OSError, EOFError, zlib.error) as error:
        raise SamesightError(f"cannot read {path}: {brief(error)}. Check the path and the file.") from error
    return bytes(content)


def read_text(path: Path, limit: int) -> str:
    try:
        return read_bytes(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise SamesightError(f"{path} is not UTF-8 text (byte {error.start}). Save it as UTF-8.") from error


def parse_json(content: bytes | str, path: Path) -> Any:
    try:
        return json.loads(content)
    except RecursionError as error:
        raise SamesightError(f"{path} is nested too deeply. Check that it is the right file.") from error
    except ValueError as error:
        raise SamesightError(
            f"{path} is not valid JSON: {brief(error)}. Check that it is the right file, and whole."
        ) from error


def check_writable(path: Path) -> None:
    """Refuse an output before the long work that would fill it."""
    if path.is_dir():
        raise SamesightError(f"cannot write {path}: it is a folder. Name a file.")
    folder = next(parent for parent in path.absolute().parents if parent.exists())
    if not _is_stream(path) and not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise SamesightError(f"cannot write {path}: {folder} is not a writable folder. Choose another.")


def write_files(contents: Mapping[Path, str]) -> None:
    """Write every file, or leave all as they were: none is replaced until all are on the disk."""
    drafts: dict[Path, Path] = {}
    try:
        for path, text in contents.items():
            # A file name that is not valid Unicode reaches the text as lone surrogates.
            data = text.encode("utf-8", "backslashreplace")
            if _is_stream(path):
                path.write_bytes(data)
                continue
            target = path.resolve()
            target.parent.mkdir(parents=True, exist_ok=True)
            drafts[target] = target.with_name(f".samesight-{uuid.uuid4().hex}.tmp")
            with drafts[target].open("xb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
        for path, draft in drafts.items():
            draft.replace(path)
    except OSError as error:
        raise SamesightError(
            f"cannot write {path}: {brief(error)}. Free some space, or choose another place."
        ) from error
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)


def _is_stream(path: Path) -> bool:
    """A pipe or device such as /dev/stdout is written in place: renaming would replace it."""
    return path.is_char_device() or path.is_fifo()
