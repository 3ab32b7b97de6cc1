"""A config as the plain data that packages and ONNX exports hold."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from detectors.config.schema import Config, Pooler


def as_stored(config: Config) -> dict[str, Any]:
    """Without the checkpoint's path, which is of this machine."""
    return {key: value for key, value in asdict(config).items() if key != "weights"}


def from_stored(stored: Mapping[str, Any]) -> Config:
    fields: dict[str, Any] = {
        key: Pooler(**value) if isinstance(value, dict) else value for key, value in stored.items()
    }
    return Config(**fields)
