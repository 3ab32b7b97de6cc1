"""What TensorRT has learnt about a GPU, kept between processes: kernel timings, or kernels that it compiled."""

import hashlib
from pathlib import Path

from samesight.plugin import cache

_DIGEST_BYTES = 32


def read_blob(path: Path) -> bytes:
    """Empty if it is missing or damaged, as TensorRT would take damaged timings on trust."""
    stored = path.read_bytes() if path.exists() else b""
    blob = stored[_DIGEST_BYTES:]
    return blob if hashlib.sha256(blob).digest() == stored[:_DIGEST_BYTES] else b""


def write_blob(path: Path, blob: bytes) -> None:
    """The caller holds the folder's lock."""
    with cache.drafted(path) as draft:
        draft.write_bytes(hashlib.sha256(blob).digest() + blob)
