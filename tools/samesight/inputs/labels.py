"""Class names from the files that ship with models and data sets."""

import csv
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from samesight.base.errors import SamesightError, brief
from samesight.base.files import MEGABYTE, StrPath, parse_json, read_text
from samesight.base.limits import opens_too_deep
from samesight.inputs.label_lines import from_lines

MAX_LABELS_BYTES = 64 * MEGABYTE
MAX_YAML_BYTES = 4 * MEGABYTE  # PyYAML takes seconds for each megabyte.

_PYTHON_LITERAL = re.compile(r"""\s*(\{|\[\s*["'])""")
_PBTXT_ITEM = re.compile(r"(?im)^[ \t]*item\s*(?::\s*)?\{")
_PBTXT_TOKEN = re.compile(r""""[^"\\\n]*(?:\\.[^"\\\n]*)*"?|'[^'\\\n]*(?:\\.[^'\\\n]*)*'?|#.*|[{}]|[\w-]+""")


def load_labels(path: StrPath) -> dict[int, str]:
    """Class names by id, from plain or numbered lines, JSON, YAML or a TensorFlow label map."""
    return parse_labels(read_text(Path(path), MAX_LABELS_BYTES), Path(path))


def parse_labels(text: str, path: Path) -> dict[int, str]:
    text = re.sub(r"\r\n?", "\n", text)
    suffix = path.suffix.lower()
    try:
        if "\0" in text:
            raise ValueError("it has NUL bytes, as UTF-16 and binary files do; save it as UTF-8")
        if suffix == ".json":
            pairs = _from_document(parse_json(text, path, object_pairs_hook=_without_repeats))
        elif suffix in (".yaml", ".yml") or _PYTHON_LITERAL.match(text):
            if len(text) > MAX_YAML_BYTES:
                raise ValueError(f"it is over the limit of {MAX_YAML_BYTES // MEGABYTE} MB for YAML")
            if opens_too_deep(text):
                raise RecursionError
            pairs = _from_document(yaml.load(text, _Loader))
        elif suffix == ".pbtxt" or _PBTXT_ITEM.search(text):
            pairs = _from_label_map(text)
        else:
            pairs = from_lines(text)
        return _collect(pairs)
    except RecursionError as error:
        raise SamesightError(f"{path} is nested too deeply. Check that it is the right file.") from error
    except (ValueError, csv.Error, yaml.YAMLError) as error:
        raise SamesightError(
            f"cannot read labels from {path}: {brief(error).rstrip('.')}. Lines of 'ID NAME' always work."
        ) from error


class _Loader(yaml.BaseLoader):
    """The base loader keeps every value as text: "no" and "007" are class names here."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        return _without_repeats(
            (self.construct_scalar(key), self.construct_object(value, deep)) for key, value in node.value
        )


def _without_repeats(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """JSON's and YAML's readers would keep the last of two names for an id, and say nothing."""
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if key in mapping:
            raise ValueError(f"{key!r:.40} comes twice")
        mapping[key] = value
    return mapping


def _collect(pairs: Iterable[tuple[Any, Any]]) -> dict[int, str]:
    labels: dict[int, str] = {}
    for key, name in pairs:
        if not isinstance(key, int | str):
            raise ValueError("an entry has no id")
        if not str(key).strip().isdecimal():
            raise ValueError(f"{key!r:.40} is not a class id")
        if not isinstance(name, int | str) or not (words := " ".join(str(name).split())):
            raise ValueError(f"id {key} has no name")
        words = unicodedata.normalize("NFC", words)
        if labels.setdefault(int(key), words) != words:
            raise ValueError(f"id {key} has two names")
    if not labels:
        raise ValueError("it names no class")
    return labels


def _from_document(document: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(document, dict):
        sections = {key.lower(): value for key, value in document.items() if isinstance(value, dict | list)}
        known = [sections[key] for key in ("names", "id2label", "categories", "labels") if key in sections]
        if not known and "nc" in document:
            raise ValueError("it counts the classes, but has no names")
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
