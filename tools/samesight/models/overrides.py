"""A Detectron2 config's `KEY VALUE` overrides. They travel as the end of the model's name, quoted as in a shell."""

import os
import re
import shlex
from collections.abc import Sequence

from samesight.base.errors import SamesightError, explained

_KEY = re.compile(
    r"(?:MODEL|INPUT|TEST|DATASETS|DATALOADER|SOLVER)(?:\.[A-Z_0-9]+)+|CLASS_NAMES|OUTPUT_DIR|SEED|VIS_PERIOD"
)
_FIRST_KEY = re.compile(rf" (?:{_KEY.pattern}) ")


def taken_from_images(model: str, words: Sequence[str]) -> tuple[str, list[str]]:
    """The model's name with the overrides that are among the command's words, and the other words."""
    images: list[str] = []
    overrides: list[str] = []
    remaining = iter(words)
    for word in remaining:
        if not _KEY.fullmatch(word) or os.path.exists(word):  # noqa: PTH110
            images.append(word)
        elif (value := next(remaining, None)) is None or _KEY.fullmatch(value):
            raise SamesightError(f"{word} has no value. Write it like MODEL.ROI_HEADS.NUM_CLASSES 3.")
        else:
            overrides += [word, value]
    return f"{model} {shlex.join(overrides)}" if overrides else model, images


def without_overrides(name: str) -> tuple[str, list[str]]:
    """The model's own name, and KEY, VALUE, KEY, VALUE."""
    found = _FIRST_KEY.search(name)
    if not found or os.path.exists(name):  # noqa: PTH110
        return name, []
    with explained(f"cannot read the overrides in {name}", "Close each quote."):
        return name[: found.start()], shlex.split(name[found.start() :])
