"""The files that a program is made of, where native code reads them unseen: those that its words and source name."""

import ast
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from samesight.base import registry
from samesight.base.reading import absolute, is_installed
from samesight.models.formats import WEIGHT_SUFFIXES

_MOST_SEARCHED, _MOST_NAMES, _LONGEST_NAME = 2**26, 256, 200


def models_in(folder: Path) -> list[Path]:
    suffixes = _model_suffixes()
    return [path for path in sorted(folder.glob("*")) if path.suffix.lower() in suffixes and path.is_file()]


def with_companions(path: Path) -> list[Path]:
    """A graph's weights often lie in a file of their own."""
    names = [f"{path}.data", f"{path}_data"]
    names += [str(path.with_suffix(".bin"))] if path.suffix in (".xml", ".param") else []
    return [absolute(name) for name in (str(path), *names) if os.path.isfile(name)]  # noqa: PTH113


def models_named_in(sources: Iterable[Path]) -> set[Path]:
    """The models' files that sources or executables spell out, from the working directory or from their own."""
    return {
        path
        for source in sources
        for name in (_names_in_python if source.suffix == ".py" else _names_in_bytes)(source)
        for folder in (Path(), source.parent)
        for path in with_companions(folder / name)
    }


def _names_in_python(source: Path) -> Iterator[str]:
    suffixes = _model_suffixes()
    texts = (x.value for x in _nodes(source) if isinstance(x, ast.Constant) and isinstance(x.value, str))
    return (text for text in texts if text.lower().endswith(suffixes))


def _names_in_bytes(source: Path) -> Iterator[str]:
    """Go and Rust put nothing between their strings, so a name is the longest ending of one that is a file."""
    suffixes = _model_suffixes()
    if source.suffix.lower() in suffixes:
        return
    with suppress(OSError), source.open("rb") as file:
        contents = file.read(_MOST_SEARCHED)
        endings = re.finditer(
            "|".join(map(re.escape, sorted(suffixes, key=len, reverse=True))).encode(), contents
        )
        for found in islice(endings, _MOST_NAMES):
            text = re.split(rb"[^\w./+-]", contents[max(found.start() - _LONGEST_NAME, 0) : found.end()])[
                -1
            ].decode()
            names = (text[start:] for start in range(len(text)))
            yield from islice(
                (x for x in names if any(with_companions(at / x) for at in (Path(), source.parent))), 1
            )


def with_imports(script: Path, root: Path) -> set[Path]:
    """The script, and the modules under `root` that it imports, directly or not."""
    found, waiting = set[Path](), [absolute(script)]
    while waiting:
        source = waiting.pop()
        if source in found or is_installed(source):
            continue
        found.add(source)
        for node in _nodes(source):
            if isinstance(node, ast.Import):
                waiting += [path for alias in node.names for path in module_files(alias.name, root)]
            elif isinstance(node, ast.ImportFrom):
                start = absolute(source / ("../" * node.level)) if node.level else root
                names = (f"{node.module or ''}.{alias.name}" for alias in node.names)
                waiting += [path for name in names for path in module_files(name, start)]
    return found


def module_files(name: str, root: Path) -> Iterator[Path]:
    """Those of a dotted name, and of the packages that it is in."""
    for part in filter(None, name.split(".")):
        root /= part
        yield from map(absolute, filter(os.path.isfile, (f"{root}.py", f"{root}/__init__.py")))


def _nodes(source: Path) -> Iterator[ast.AST]:
    with suppress(OSError, SyntaxError, ValueError, RecursionError):
        yield from ast.walk(ast.parse(source.read_bytes())) if source.suffix == ".py" else ()


def _model_suffixes() -> tuple[str, ...]:
    return (*(key for key in registry.entries("formats") if key.startswith(".")), *WEIGHT_SUFFIXES)
