"""Class names from the files that ship with models and data sets."""

import csv
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from samesight.errors import SamesightError, brief
from samesight.files import MEGABYTE, StrPath, parse_json, read_text

MAX_LABELS_BYTES = 64 * MEGABYTE

_ID = r"""["']?(?P<id>\d{1,9})(?:\.0)?["']?"""
_ID_FIRST = re.compile(_ID + r"(?:\s*(?P<separator>[,;:|=\t])|\.?\s)\s*(?P<name>\S.*)")
_ID_LAST = re.compile(r"(?P<name>.+?)(?P<separator>[,;:|=\t])\s*" + _ID)
_TITLE = re.compile(r"(?i)(.* )?(labels|names|classes|categories)|(class|label|category)[ _]name|.*:")
_TITLE_OR_CLASS = re.compile(r"(?i)label|name|class|category")
_PBTXT_ITEM = re.compile(r"(?im)^[ \t]*item\s*:?\s*\{")
_PBTXT_TOKEN = re.compile(r""""(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'|#.*|[{}]|[\w-]+""")


def load_labels(path: StrPath) -> dict[int, str]:
    """Class names by id, from plain or numbered lines, JSON, YAML or a TensorFlow label map."""
    path = Path(path)
    text = read_text(path, MAX_LABELS_BYTES)
    suffix = path.suffix.lower()
    try:
        if "\0" in text:
            raise ValueError("it is not UTF-8 text")
        if suffix == ".json":
            pairs = _from_document(parse_json(text, path))
        elif suffix in (".yaml", ".yml") or text.lstrip().startswith("{"):
            # The base loader keeps every value as text: "no" and "007" are class names here.
            pairs = _from_document(yaml.load(text, yaml.BaseLoader))
        elif suffix == ".pbtxt" or _PBTXT_ITEM.search(text):
            pairs = _from_label_map(text)
        else:
            pairs = _from_lines(text)
        return _collect(pairs)
    except (ValueError, RecursionError, csv.Error, yaml.YAMLError) as error:
        raise SamesightError(
            f"cannot read labels from {path}: {brief(error)}. Lines of 'ID NAME' always work."
        ) from error


def _collect(pairs: Iterable[tuple[Any, Any]]) -> dict[int, str]:
    labels: dict[int, str] = {}
    for key, name in pairs:
        if not isinstance(key, int | str) or not isinstance(name, int | str):
            raise ValueError("an entry is not an id with a name")
        if not str(key).strip().isdecimal():
            raise ValueError(f"{key!r} is not a class id")
        if labels.setdefault(int(key), str(name).strip()) != str(name).strip():
            raise ValueError(f"id {key} has two names")
    if not labels:
        raise ValueError("it names no class")
    return labels


def _from_document(document: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(document, dict):
        sections = {key.lower(): value for key, value in document.items() if isinstance(value, dict | list)}
        known = [sections[key] for key in ("names", "id2label", "categories", "labels") if key in sections]
        document = known[0] if known else document
    if isinstance(document, list):
        return [
            (entry.get("id", index), entry.get("name")) if isinstance(entry, dict) else (index, entry)
            for index, entry in enumerate(document)
        ]
    if not isinstance(document, dict):
        raise ValueError("it holds neither a list nor a map of names")
    if all(
        isinstance(value, int | str) and str(value).isdecimal() for value in document.values()
    ) and not all(key.isdecimal() for key in document):
        return [(value, key) for key, value in document.items()]
    # ImageNet's class index pairs a synset id with the name.
    return [
        (key, value[-1] if isinstance(value, list) and value else value) for key, value in document.items()
    ]


def _from_label_map(text: str) -> Iterable[tuple[Any, Any]]:
    depth = 0
    fields: dict[str, str] = {}
    key = None
    for token in _PBTXT_TOKEN.findall(text):
        if token in ("{", "}"):
            depth += 1 if token == "{" else -1
            key = None
            if depth == 0:
                yield fields.get("id"), fields.get("display_name", fields.get("name"))
                fields = {}
        elif depth == 1 and not token.startswith("#"):
            if key is None:
                key = token.lower()
            else:
                fields[key] = re.sub(r"""\\(["'\\])""", r"\1", token[1:-1]) if token[0] in "\"'" else token
                key = None
    if depth:
        raise ValueError("its braces do not match")


def _from_lines(text: str) -> Iterable[tuple[Any, Any]]:
    rows = [
        (number, line.strip())
        for number, line in enumerate(re.split(r"\r\n|\r|\n", text), 1)
        if not re.match(r"\s*#(\s|$)", line)
    ]
    filled = [(number, line) for number, line in rows if line.strip(',;\t" ')]
    for pattern in (_ID_FIRST, _ID_LAST):
        matches = [pattern.fullmatch(line) for _, line in filled]
        numbered = [match for match in matches if match]
        if 2 * len(numbered) > len(filled) or (numbered and numbered[0]["id"] == "0"):
            title_rows = matches.index(numbered[0])
            if None in matches[title_rows:]:
                raise ValueError(f"line {filled[matches.index(None, title_rows)][0]} lacks an id or a name")
            return [(match["id"], _cell(match["name"], match["separator"])) for match in numbered]
    return enumerate(_plain_names(rows, filled))


def _plain_names(rows: list[tuple[int, str]], filled: list[tuple[int, str]]) -> list[str]:
    """Here a name's position is its id, so a line that may or may not count is refused."""
    if filled and _TITLE_OR_CLASS.fullmatch(filled[0][1]):
        raise ValueError(f"line {filled[0][0]}, {filled[0][1]!r}, may be a title or a class; delete a title")
    if filled and _TITLE.fullmatch(filled[0][1]):
        filled = filled[1:]
    if not filled:
        return []
    numbers = {number for number, _ in filled}
    empty = [number for number, _ in rows if filled[0][0] < number < filled[-1][0] and number not in numbers]
    double_spaced = not any(number + 1 in numbers for number in numbers)
    if empty and not double_spaced:
        raise ValueError(f"line {empty[0]} is empty; delete it, or write n/a there if its id is unused")
    return [_cell(line, None) for _, line in filled]


def _cell(text: str, separator: str | None) -> str:
    """A name without the quotes and the empty cells that a spreadsheet puts around it."""
    text = text.strip().rstrip(",;").strip()
    if text.startswith('"'):
        return next(csv.reader([text], delimiter=separator or ","))[0]
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] == "'" else text
