"""Reading a model's file, with a word on the usual reasons why it holds no model."""

from pathlib import Path

from samesight import SamesightError
from samesight.plugin.system import read_bytes


def read_model_file(path: Path, limit: int) -> bytes:
    content = read_bytes(path, limit)
    start = content[:100].lstrip().lower()
    if not content or content.isspace():
        raise SamesightError(f"{path} is empty. Download or write it again.")
    if start.startswith(b"version https://git-lfs"):
        raise SamesightError(f"{path} is a Git LFS pointer, not the file itself. Run git lfs pull.")
    if start.startswith((b"<!doctype html", b"<html")):
        raise SamesightError(f"{path} is a web page. Download the raw file.")
    return content


def is_text(content: bytes) -> bool:
    return all(byte >= 32 or byte in b"\t\n\v\f\r" for byte in content[:4096])
