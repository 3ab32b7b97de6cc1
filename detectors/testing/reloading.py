"""Saving a thing and loading it again, to show that it survives."""

import io
import tempfile
from pathlib import Path
from typing import Any

import torch

from detectors.config.files import save_config
from detectors.loading import load_config
from samesight.plugin import explained


def reload_script_model(module: Any) -> Any:
    """For a scripted or traced module."""
    saved = io.BytesIO()
    torch.jit.save(module, saved)
    return torch.jit.load(io.BytesIO(saved.getvalue()))


def reload_exported_model(program: torch.export.ExportedProgram) -> torch.export.ExportedProgram:
    """For the result of `torch.export.export`."""
    saved = io.BytesIO()
    torch.export.save(program, saved)
    return torch.export.load(io.BytesIO(saved.getvalue()))


def reload_lazy_config(cfg: Any) -> Any:
    """A LazyConfig comes back as one, through Detectron2. Whatever `load_config` takes comes back as a `Config`."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "config.yaml")
        if not type(cfg).__module__.startswith("omegaconf"):
            save_config(load_config(cfg), path)
            return load_config(path)
        with explained("cannot import detectron2", "Only it can save a LazyConfig: install it."):
            from detectron2.config import LazyConfig
        LazyConfig.save(cfg, str(path))
        return LazyConfig.load(str(path))
