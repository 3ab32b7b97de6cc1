"""Limits on the size of files. A model's are checked before its framework is imported, which takes seconds."""

import os
import re
from pathlib import Path
from typing import Any

from samesight.base.errors import SamesightError
from samesight.base.files import MEGABYTE

# Protocol Buffers and FlatBuffers hold no message of 2 GB.
MAX_MESSAGE_BYTES = 2047 * MEGABYTE
MAX_PROTOTXT_BYTES = 8 * MEGABYTE
MAX_MEAN_BYTES = 256 * MEGABYTE
MAX_ENGINE_BYTES = 8192 * MEGABYTE
MAX_DETECTOR_CHECKPOINT_BYTES = 4096 * MEGABYTE
MAX_WEIGHTS_BYTES = 16_384 * MEGABYTE

_BY_SUFFIX = {
    **dict.fromkeys((".onnx", ".tflite", ".uff", ".caffemodel"), MAX_MESSAGE_BYTES),
    **dict.fromkeys((".engine", ".plan", ".trt"), MAX_ENGINE_BYTES),
    ".prototxt": MAX_PROTOTXT_BYTES,
}
_ADVICE = {".onnx": "Export it with external data."}
_WEIGHTS_IN_A_FOLDER = (".safetensors", ".bin")
_OPENING_BRACKETS = re.compile(r"(?:[\[{]\s*){200}")


def check_size(path: Any, limit: int, advice: str = "Use a smaller file.") -> None:
    """What is no file here is left to its reader, which says why."""
    is_file = isinstance(path, str | os.PathLike) and os.path.isfile(path)  # noqa: PTH113 (takes any text)
    if is_file and Path(path).stat().st_size > limit:
        raise SamesightError(f"{path} is over the limit of {limit // MEGABYTE:,} MB. {advice}")


def check_model_sizes(*names: Any) -> None:
    """names: models and weights in any form. Those that are files or folders are checked."""
    for name in names:
        if not isinstance(name, str | os.PathLike):
            continue
        if os.path.isdir(name):  # noqa: PTH112
            check_model_sizes(
                *(file for suffix in _WEIGHTS_IN_A_FOLDER for file in Path(name).glob(f"*{suffix}"))
            )
        suffix = Path(name).suffix.lower()
        check_size(
            name, _BY_SUFFIX.get(suffix, MAX_WEIGHTS_BYTES), _ADVICE.get(suffix, "Use a smaller model.")
        )


def opens_too_deep(yaml_text: str) -> bool:
    """PyYAML looks ahead through a run of brackets in quadratic time, before it would refuse their depth."""
    return _OPENING_BRACKETS.search(yaml_text) is not None


MAX_PIXELS = 150_000_000
MAX_RESULTS_BYTES = 1024 * MEGABYTE
"""Of a file from another tool, which is read whole; and of one image's entry in our own, which is not."""
