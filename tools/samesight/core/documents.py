"""The versioned JSON files that people commit."""

import json
from pathlib import Path
from typing import Any

from samesight.base.errors import SamesightError
from samesight.base.files import MEGABYTE, parse_json, read_bytes

_VERSION = 1
_MOST_BYTES = 64 * MEGABYTE


def as_text(kind: str, content: dict[str, Any]) -> str:
    return json.dumps({"format": f"samesight-{kind}", "version": _VERSION} | content, indent=1) + "\n"


def read_document(kind: str, path: Path) -> dict[str, Any]:
    document = parse_json(read_bytes(path, _MOST_BYTES), path)
    if not isinstance(document, dict) or document.get("format") != f"samesight-{kind}":
        raise SamesightError(f"{path} is not a {kind}.")
    check_version(document, path)
    return document


def check_version(document: dict[str, Any], path: Path) -> None:
    version = document.get("version")
    if not isinstance(version, int | float) or not version >= 1:
        raise SamesightError(f"{path} is damaged: its version is {version!r:.20}. Write it again.")
    if version > _VERSION:
        raise SamesightError(
            f"{path} has format version {version!r:.20}, and this samesight reads up to {_VERSION}. Upgrade samesight."
        )
