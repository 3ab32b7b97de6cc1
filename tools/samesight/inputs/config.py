"""Putting settings together from the model, a TOML file and flags, each overriding the one before."""

import re
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from samesight.base.errors import SamesightError, brief
from samesight.base.files import MEGABYTE, StrPath, read_text
from samesight.inputs.settings import Settings, parse_settings

if sys.version_info >= (3, 11):
    import tomllib  # noqa: TID251
else:
    import tomli as tomllib

MAX_CONFIG_BYTES = MEGABYTE
# tomllib takes quadratic time and memory over the parts of a dotted key.
_KEY_PART = r"""(?:[\w-]+|"[^"\\\n]*(?:\\.[^"\\\n]*)*"|'[^'\n]*')"""
_LONG_KEY = re.compile(rf"(?m)(?:^|[\[{{,])(?:[ \t]*{_KEY_PART}[ \t]*\.){{100}}")


def read_config(path: StrPath) -> dict[str, Any]:
    path = Path(path)
    text = read_text(path, MAX_CONFIG_BYTES)
    too_deep = SamesightError(f"{path} is nested too deeply. Check that it is the right file.")
    if _LONG_KEY.search(text):
        raise too_deep
    try:
        document = tomllib.loads(text)
    except RecursionError as error:
        raise too_deep from error
    except ValueError as error:
        raise SamesightError(
            f'{path} is not valid TOML: {brief(error)}. Write lines like resize = "crop".'
        ) from error
    if not document:
        raise SamesightError(f'{path} holds no settings. Write lines like resize = "crop".')
    return parse_settings(
        {key: _beside(path, key.lower().replace("-", "_"), value) for key, value in document.items()},
        str(path),
    )


def _beside(config: Path, key: str, value: Any) -> Any:
    """A path is found from the file that names it, wherever the command is run."""
    if key == "calibration" and isinstance(value, list):
        return [config.parent / item if isinstance(item, str) else item for item in value]
    if key in ("decoder", "preprocess") and isinstance(value, str) and ".py:" in value:
        return str(config.parent / value)
    return (
        config.parent / value
        if key in ("labels", "dictionary", "priors", "calibration", "mean_file", "plan")
        and isinstance(value, str)
        else value
    )


def overridden(settings: Settings, changes: Mapping[str, Any]) -> Settings:
    """The settings with these keys changed, and with what follows from them where they leave it open."""
    if "mean_file" in changes:
        settings = replace(settings, scale=1.0)
    if settings.resize == "crop" and changes.get("resize") == "stretch":
        settings = replace(settings, crop_fraction=1.0)
    if "size" in changes and "resize" not in changes:
        square = changes["size"].width == changes["size"].height
        if settings.resize == "none" or (settings.resize == "short-side" and not square):
            settings = replace(settings, resize="stretch")
    return replace(settings, **changes)


def check_settings(settings: Settings) -> None:
    if settings.size is None and settings.resize != "none":
        raise SamesightError(f"--resize {settings.resize} needs a size. Add --size.")
    if 0 in settings.std:
        raise SamesightError("--std must not be 0, since pixels are divided by it.")
    if settings.channels == "gray" and len(settings.mean) + len(settings.std) > 2:
        raise SamesightError("a gray input takes one mean and one std. Give --mean X --std X.")
    if settings.scale == 255 and min(settings.mean) > 10:
        raise SamesightError(
            "--mean looks like pixel values, but pixels are divided by 255 first. Add --scale 1."
        )
    if settings.scale < 1:
        raise SamesightError(
            f"pixels are divided by --scale, and {settings.scale:g} looks like a factor. "
            f"Give --scale {1 / settings.scale:.4g}."
        )


def input_range(settings: Settings) -> tuple[float, float]:
    """The lowest and the highest value that a pixel can become."""
    ends = (np.array([[0], [255]]) / settings.scale - settings.mean) / settings.std
    return float(ends.min()), float(ends.max())


def spanning(settings: Settings, low: float, high: float) -> Settings:
    """The settings with which black becomes `low`, and white `high`."""
    return replace(settings, scale=255.0, mean=(-low / (high - low),), std=(1 / (high - low),))
