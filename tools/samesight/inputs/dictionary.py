"""The characters that a text recogniser can write."""

import re
from pathlib import Path

from samesight.base.errors import SamesightError
from samesight.base.files import MEGABYTE, StrPath, read_text

MAX_DICTIONARY_BYTES = 4 * MEGABYTE
_ADVICE = "Write one character in each line, in the order of the model's classes."
_WORD = re.compile(r"[A-Za-z]{3}|[ \t,;]")
_BLANK = re.compile(r"(?i)blank|[<\[].*[>\]]")


def load_dictionary(path: StrPath) -> tuple[str, ...]:
    """Unlike a label, a line is taken as it stands: a space or a digit is a character too.

    A file of one line holds them all, as CRNN and EasyOCR write their alphabets.
    """
    text = read_text(Path(path), MAX_DICTIONARY_BYTES).replace("\r\n", "\n").replace("\r", "\n")
    lines = text.strip("\n").split("\n")
    if lines == [""]:
        raise SamesightError(f"{path} is empty. {_ADVICE}")
    if len(lines) == 1:
        return tuple(lines[0])
    entries = [line.strip(" \t") or line[:1] for line in lines]
    first = len(text) - len(text.lstrip("\n")) + 1
    # Each of these would shift all the characters after it, and two lengths fit every model.
    for number, entry in enumerate(entries, first):
        if not entry:
            raise SamesightError(f"{path}: line {number} is empty. Write a space there, or delete it.")
        if len(entry) > 1 and _WORD.search(entry) and not _BLANK.fullmatch(entry):
            raise SamesightError(f"{path}: line {number}, {entry!r:.40}, is no character. {_ADVICE}")
    if 2 * sum(len(entry) == 1 for entry in entries) < len(entries):
        raise SamesightError(
            f"{path} has several characters in most lines, as in {max(entries, key=len)!r:.40}. {_ADVICE}"
        )
    return tuple(entries)
