"""Writes this machine's side of @pypi into the working directory. Runs inside the locked environment."""

import compileall
import re
import sys
import sysconfig
import venv
import warnings
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from bootstrap.cache import MARKER

# A third of all the source: the packages' own tests, and hundreds of architectures.
_SELDOM_IMPORTED = re.compile(r"/tests/|^transformers/models/(?!auto/)\w+/")
_HEADER = """\
load("@rules_python//python:defs.bzl", "py_library", "py_runtime")
package(default_visibility = ["//visibility:public"])
py_runtime(
    name = "runtime",
    interpreter_path = "{interpreter}",
    python_version = "PY3",
    stub_shebang = "#!/usr/bin/env -S '{interpreter}'",
)
"""


def dependency_closure(name: str, installed: Mapping[str, metadata.Distribution]) -> set[str]:
    """`name` and all that it needs. Flat, because packages may depend on each other and targets may not."""
    seen: set[tuple[str, str]] = set()
    pending = [(name, "")]
    while pending:
        package, extra = pending.pop()
        if (package, extra) in seen or package not in installed:
            continue
        seen.add((package, extra))
        for needed in map(Requirement, installed[package].requires or []):
            if needed.marker is None or needed.marker.evaluate({"extra": extra}):
                pending += [(canonicalize_name(needed.name), each) for each in ("", *needed.extras)]
    return {package for package, _ in seen}


def top_level_paths(distribution: metadata.Distribution) -> set[str]:
    """What a package put in site-packages.

    Whole folders spare each test tens of thousands of links. Bazel doesn't look into them for changes, so
    the metadata is listed by file: RECORD holds the checksum of everything else.
    """
    paths = set()
    for file in distribution.files or []:
        top = file.parts[0]
        if top.endswith(".dist-info"):
            if len(file.parts) == 2:
                paths.add(str(file))
        elif top not in ("..", "__pycache__"):
            paths.add(top)
    return paths


def prepare_packages(site_packages: str) -> dict[str, set[str]]:
    """Compiles the bytecode. Gives each package's name in Bazel, with the paths of it and all that it needs."""
    installed: dict[str, metadata.Distribution] = {
        canonicalize_name(each.name): each for each in metadata.distributions(path=[site_packages])
    }
    paths = {name: top_level_paths(distribution) for name, distribution in installed.items()}

    # A sandboxed test can't write bytecode. Some wheels hold files for other versions of Python, so
    # failures are ignored, as pip ignores them.
    with ProcessPoolExecutor(initializer=warnings.simplefilter, initargs=("ignore",)) as pool:
        # compile_dir hands out single files, which costs ten times more than seeing that they are up to date.
        sources = (
            path
            for path in Path(site_packages).rglob("*.py")
            if not _SELDOM_IMPORTED.search(path.relative_to(site_packages).as_posix())
        )
        list(pool.map(partial(compileall.compile_file, quiet=2), sources, chunksize=200))
    return {
        name.replace("-", "_"): {path for each in dependency_closure(name, installed) for path in paths[each]}
        for name in sorted(installed)
    }


def main() -> None:
    site_packages = sysconfig.get_path("purelib")
    # An empty environment hides the system's packages from tests, and from the processes that they start.
    venv.create("interpreter", symlinks=True)
    build = _HEADER.format(interpreter=Path("interpreter/bin/python").absolute())
    for name, paths in prepare_packages(site_packages).items():
        data = sorted(f"site-packages/{path}" for path in paths)
        build += f'py_library(name = "_{name}", data = {data}, imports = ["site-packages"])\n'
    Path("BUILD").write_text(build)
    Path("site-packages").symlink_to(site_packages)
    Path("files_to_watch").write_text(f"{sys.executable}\n{Path(sys.prefix, MARKER)}\n")


if __name__ == "__main__":
    main()
