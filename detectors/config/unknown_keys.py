"""Telling a mistyped key from one that a project added for its own code."""

import difflib
import logging
import re
from collections.abc import Mapping
from typing import Any

from detectors.config.keys import IGNORED, KEY_OF_FIELD, READ
from detectors.config.limits import shown
from samesight import SamesightError

_log = logging.getLogger("samesight")
_OF_TRAINING = re.compile(r"(?<![A-Z])(TRAIN(ING)?|LOSS(ES)?|FREEZE|DROPOUT|LR)(?![A-Z])")
_LIKENESS = 0.8
_MOST_LISTED = 8


def _paths(key: str) -> list[str]:
    """A, A.B and A.B.C for A.B.C."""
    parts = key.split(".")
    return [".".join(parts[: end + 1]) for end in range(len(parts))]


_SECTIONS = {path for key in READ for path in _paths(key)[:-1]}
_KNOWN = _SECTIONS | set(READ)


def check_keys(settings: Mapping[str, Any], *, allow_projects: bool) -> None:
    """Detectron2 refuses every key that it lacks, so a file with one was made for a project's code.

    Outside the model's own parts, that code can reach the results only through a NAME key, and those are checked.
    """
    foreign: dict[str, None] = {}
    for key, value in settings.items():
        paths = _paths(key)
        if key in _SECTIONS and value is not None:
            raise SamesightError(f"{key} is {shown(value)}, and must be a section. Indent its keys below it.")
        if key in _KNOWN or IGNORED.intersection(paths):
            continue
        stray = next(path for path in paths if path not in _KNOWN)
        section = stray.rpartition(".")[0]
        if stray in foreign:
            continue
        if section in READ:
            raise SamesightError(f"{section} must be a value, and has {shown(key)} below it. Correct that.")
        meant = _meant(stray)
        is_for_training = meant in IGNORED or _OF_TRAINING.search(stray)
        if meant and not is_for_training:
            raise SamesightError(f"unknown key {shown(stray)}. Did you mean {meant}?")
        if not is_for_training and (section.startswith("MODEL.") or not allow_projects):
            raise SamesightError(
                f"unknown key {shown(key)}. Correct it, or remove it if it has no bearing on inference."
            )
        foreign[stray] = None
    if foreign:
        listed = ", ".join(list(foreign)[:_MOST_LISTED]) + (
            " and more" if len(foreign) > _MOST_LISTED else ""
        )
        _log.warning("Ignoring config keys that are not Detectron2's: %s.", listed)


def _meant(stray: str) -> str | None:
    section, _, name = stray.rpartition(".")
    if stray in KEY_OF_FIELD:
        return KEY_OF_FIELD[stray]
    siblings = {
        path.rpartition(".")[2]: path for path in _KNOWN | IGNORED if path.rpartition(".")[0] == section
    }
    if close := difflib.get_close_matches(name.upper(), siblings, 1, _LIKENESS):
        return siblings[close[0]]
    # Many projects have a NAME of their own, and any other known name elsewhere is a slip of indentation.
    misplaced = sorted(path for path in _KNOWN if path.endswith(f".{name.upper()}") and name != "NAME")
    return " or ".join(misplaced) or None
