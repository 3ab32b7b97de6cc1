"""People's own engine files."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from samesight import SamesightError
from samesight.plugin import located
from samesight.plugin.system import limits, read_bytes
from trt.engines.gpu_session import GpuSession
from trt.engines.library import library
from trt.runtime import cuda

_LENGTH_BYTES = 4


def split_header(content: bytes) -> tuple[dict[str, Any], bytes]:
    """Ultralytics writes the length of some JSON, and that JSON, before the engine."""
    end = _LENGTH_BYTES + int.from_bytes(content[:_LENGTH_BYTES], "little")
    if content[_LENGTH_BYTES : _LENGTH_BYTES + 1] == b"{" and end <= len(content):
        with suppress(ValueError, RecursionError):
            return json.loads(content[_LENGTH_BYTES:end]), content[end:]
    return {}, content


def open_engine(
    path: Path, gpu: int, plugins: Sequence[Path], cuda_graphs: bool = True
) -> tuple[GpuSession, dict[str, Any]]:
    """The running engine, and what Ultralytics or `samesight convert` stored with it."""
    header, engine = split_header(read_bytes(path, limits.MAX_ENGINE_BYTES))
    if not engine:
        raise SamesightError(f"{path} holds no engine. Build it again.")
    with located(str(path)), cuda.using(gpu):
        session = GpuSession(library(), engine, gpu, plugins, cuda_graphs)
    if not header and session.name.startswith("{"):
        with suppress(ValueError):
            header = json.loads(session.name)
    return session, header
