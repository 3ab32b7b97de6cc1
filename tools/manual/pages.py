"""Follows a page of the manual as a reader would.

| block | what is done |
| --- | --- |
| `sh` | each line is run, and must end with the status of the verdict that is shown after it, or else 0 |
| `text` | each line must be in what the last command printed. "..." stands for anything |
| `diff`, or any other that starts with `# FILE` | that file is edited, or written |
"""

import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterator, Mapping
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import tomllib  # noqa: TID251

ROOT = Path(__file__).parents[2]
GUIDES = ROOT / "docs/guides"
# Packages are installed already, tools/ has tests of its own, and the rest needs a device.
_NOT_RUN = re.compile(r"^(pip |tools/|edgetpu_compiler )|cmd:(ssh|adb) |_edgetpu\.tflite")
_FOR_BAZEL = ("TEST_UNDECLARED_OUTPUTS_DIR", "XML_OUTPUT_FILE")
_STATUSES = {"DIFFERENT": 1, "COULD": 2}
_PROGRAMS = {
    "python": [],
    "samesight": ["-m", "samesight"],
    "pytest": ["-m", "pytest", "-psamesight.gate.plugin"],
    "yolo": ["-c", "from ultralytics.cfg import entrypoint; entrypoint()"],
}


class Block(NamedTuple):
    language: str
    text: str
    shown: str
    """The `text` block that follows it, if one does."""


def blocks(page: Path) -> Iterator[Block]:
    found = re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page.read_text())
    for (language, text), (after, shown) in pairwise([*found, ("", "")]):
        yield Block(language, text, shown if after == "text" else "")


def commands(page: Path) -> Iterator[list[str]]:
    for block in blocks(page):
        if block.language == "sh":
            yield from (shlex.split(line, comments=True) for line in block.text.splitlines())


def follow(page: Path, folder: Path, variables: Mapping[str, str] | None = None) -> int:
    """Returns how many commands ran."""
    environment = _with_programs(folder / ".installed", os.environ | dict(variables or {}))
    count = 0
    for block in blocks(page):
        if block.language == "sh":
            *first, last = block.text.splitlines()
            for line, shown in [*((line, "") for line in first), (last, block.shown)]:
                if line.startswith("pip install ./"):
                    _install(folder / line.split()[-1], folder / ".installed")
                elif not _NOT_RUN.search(line):
                    _run(line, shown, folder, environment)
                    count += 1
        elif named := re.match(r"(?s)# (\S+\.\w+)\n(.*)", block.text):
            file = folder / named[1]
            file.parent.mkdir(exist_ok=True)
            file.write_text(_patched(file.read_text(), named[2]) if block.language == "diff" else named[2])
    return count


def _run(line: str, shown: str, folder: Path, environment: Mapping[str, str]) -> None:
    done = subprocess.run(["sh", "-c", line], cwd=folder, env=environment, capture_output=True, text=True)
    said = f"$ {line}\n{done.stdout}{done.stderr}"
    print(said)
    assert done.returncode == _STATUSES.get(shown.partition(" ")[0], 0), said
    for expected in shown.splitlines():
        assert re.search(".*".join(map(re.escape, expected.strip().split("..."))), done.stdout), said


def _patched(text: str, diff: str) -> str:
    """The diff may be indented less than the file."""
    lines = diff.splitlines()
    before, after = ([line[1:] for line in lines if line[0] != sign] for sign in "+-")
    found = re.search(r"(?m)^( *)" + r"\n\1".join(map(re.escape, before)) + "$", text)
    assert found, f"The file does not have {before}."
    return text.replace(found[0], "\n".join(found[1] + line for line in after))


def _install(package: Path, site: Path) -> None:
    """As pip would, which needs a network to build even this."""
    project = tomllib.loads((package / "pyproject.toml").read_text())["project"]
    record = site / "package-1.dist-info"
    record.mkdir()
    (record / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
    groups = project["entry-points"].items()
    lines = [line for group, own in groups for line in (f"[{group}]", *map(" = ".join, own.items()))]
    (record / "entry_points.txt").write_text("\n".join(lines))
    for module in package.glob("*.py"):
        (site / module.name).write_bytes(module.read_bytes())


def _with_programs(site: Path, environment: Mapping[str, str]) -> dict[str, str]:
    """A test has the packages, but not the programs that pip installs with them."""
    site.mkdir(exist_ok=True)
    for name, words in _PROGRAMS.items():
        (site / name).write_text(f'#!/bin/sh\nexec {shlex.join([sys.executable, *words])} "$@"\n')
        (site / name).chmod(0o755)
    paths = [str(site), *environment.get("PYTHONPATH", "").split(os.pathsep), *sys.path]
    return {
        # Under Bazel a command would take these for its own, and report its verdict as the test's.
        **{name: value for name, value in environment.items() if name not in _FOR_BAZEL},
        "PATH": os.pathsep.join([str(site), environment.get("PATH", os.defpath)]),
        "PYTHONPATH": os.pathsep.join(dict.fromkeys(os.path.abspath(path) for path in paths if path)),  # noqa: PTH100
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
