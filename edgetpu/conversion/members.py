"""The zip archive at the end of a .tflite file, which holds its labels and settings."""

import io
import zipfile
from collections.abc import Mapping

from edgetpu.models.metadata import MAX_MEMBER_BYTES


def with_members_of(source: bytes, content: bytes, changed: Mapping[str, str] = {}) -> bytes:
    """A model that has no archive yet, with the source's members and then these."""
    members: dict[str, bytes | str] = {}
    if zipfile.is_zipfile(io.BytesIO(source)):
        with zipfile.ZipFile(io.BytesIO(source)) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > len(source) + MAX_MEMBER_BYTES:
                raise ValueError("the archive at its end is too large")
            members = {name: archive.read(name) for name in archive.namelist()}
    file = io.BytesIO(content)
    with zipfile.ZipFile(file, "a") as archive:
        for name, member in {**members, **changed}.items():
            archive.writestr(zipfile.ZipInfo(name), member)
    return file.getvalue()
