"""Reading and writing Detectron2's config files."""

import logging
import os
from pathlib import Path, PurePosixPath
from typing import Any

import yaml

from detectors.config import documents, zoo
from detectors.config.limits import shown
from detectors.config.schema import Config
from detectors.config.translation import OTHER_MODELS, Settings, to_settings
from samesight import SamesightError
from samesight.plugin import StrPath, explained, located
from samesight.plugin.system import MEGABYTE, read_text, write_files

MOST_FILES = 32
"""That one config may be made of, through `_BASE_`."""

_log = logging.getLogger("samesight")


def read_settings(path: Path) -> Settings:
    """A file's settings over those of its bases."""
    return _read(path, (), [])


def _read(path: Path, extenders: tuple[Path, ...], seen: list[Path]) -> Settings:
    text = read_text(path, MEGABYTE)
    seen.append(path)
    with located(str(path)):
        if path.resolve() in extenders:
            raise SamesightError("it is its own base. Remove one `_BASE_` of the cycle.")
        if len(seen) > MOST_FILES:
            raise SamesightError(f"`_BASE_` leads to over the limit of {MOST_FILES} files. Merge some.")
        own = documents.parse(text)
        inherited: Settings = {}
        for name in _base_names(own.pop("_BASE_", None)):
            base = path.parent / os.path.expanduser(name)  # noqa: PTH111 (Path's raises for an unknown user)
            with explained(f"cannot read its `_BASE_`, {shown(name)}", "Check the path."):
                is_there = base.exists()
            inherited |= (
                _read(base, (*extenders, path.resolve()), seen) if is_there else _built_in(base, name)
            )
    return inherited | own


def _base_names(value: Any) -> list[str]:
    names = [] if value is None else value if isinstance(value, list) else [value]
    if len(names) > MOST_FILES or not all(isinstance(name, str) and name for name in names):
        raise SamesightError(
            f"`_BASE_` is {shown(value)}, and must be a file's name or a list of up to {MOST_FILES}."
        )
    return names


def _built_in(missing: Path, name: str) -> Settings:
    config = zoo.as_base(PurePosixPath(missing.absolute()))
    if config is None:
        raise SamesightError(
            f"its `_BASE_`, {name}, is neither at {missing} nor a supported config of the model zoo. Copy it there. "
            + OTHER_MODELS
        )
    _log.info("%s is not there, so the model zoo's config of that name takes its place.", missing)
    return to_settings(config)


def as_detectron2(config: Config) -> dict[str, Any]:
    """Nested sections of plain values, which `load_config` and Detectron2's `CfgNode` both take."""
    if not isinstance(config, Config):
        raise SamesightError(f"config is {shown(config)}, and must be a Config. `load_config` makes one.")
    return documents.nested(to_settings(config))


def save_config(config: Config, path: StrPath) -> None:
    """One YAML file that needs no base."""
    text = yaml.safe_dump(as_detectron2(config), default_flow_style=None)
    write_files({Path(path): text})
