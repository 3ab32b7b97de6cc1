"""A detector's ONNX export, kept in the cache by content."""

import hashlib
import logging
from pathlib import Path

import torch

from detectors import onnx_export
from detectors.compiler.program import code_version
from detectors.config.stored import as_stored
from detectors.model.base import DetectionModel
from samesight.plugin import cache, require

_log = logging.getLogger("samesight")


def cached_export(model: DetectionModel) -> tuple[Path, bool]:
    """The export, and whether it had to be made."""
    contents = hashlib.sha256(Path(onnx_export.__file__).read_bytes())
    for tensor in model.state_dict().values():
        contents.update(tensor.contiguous().numpy().data)
    versions = (code_version(), torch.__version__, require("onnxscript", "onnxruntime").__version__)
    path = cache.folder_for(as_stored(model.config), contents.hexdigest(), versions) / "detector.onnx"

    def export(draft: Path) -> None:
        _log.info("Exporting the detector to ONNX, to be kept in %s", path.parent)
        onnx_export.export_onnx(model, draft)

    return path, cache.ensure(path, export)
