"""Building and loading a backend's C++ kernels.

Bazel and the wheel put `libkernels.so` in the folder of its sources. A checkout has none, and builds one into the
cache. The wheel's build runs this file by itself, so its top level imports only the standard library.
"""

import ctypes
import os
import platform
import subprocess
import sys
from pathlib import Path

LIBRARY = "libkernels.so"
_SOURCE_SUFFIXES = (".cc", ".h", ".inc")
# tools/bazel/kernels.bzl has the same, and native_test.py holds the two together.
FLAGS = ("-std=c++17", "-O3", "-ffp-contract=fast", "-fno-strict-aliasing", "-fno-trapping-math", "-fopenmp")
# Not every g++ drops an unused libgomp by itself, and glibc before 2.34 keeps dlopen in a library of its own.
_LINK_FLAGS = ("-Wl,--as-needed,--no-undefined", "-ldl") if sys.platform == "linux" else ()


def build_library(folder: Path, library: Path) -> None:
    """folder: PACKAGE/NAME, whose sources include each other by that path."""
    sources = sorted(path for path in folder.glob("*.cc") if not path.stem.endswith("_test"))
    command = [os.environ.get("CXX", "g++"), *FLAGS, "-fPIC", "-shared", f"-I{folder.parents[1]}"]
    subprocess.run([*command, *sources, *_LINK_FLAGS, "-o", library], check=True)


def load_library(folder: Path) -> ctypes.CDLL:
    from samesight.base import cache
    from samesight.base.errors import explained

    library = folder / LIBRARY
    if not library.exists():
        sources = [path.read_bytes() for path in sorted(folder.iterdir()) if path.suffix in _SOURCE_SUFFIXES]
        library = cache.folder_for(sources, FLAGS, platform.machine()) / LIBRARY
        advice = "Install g++, or name a compiler with OpenMP in CXX."
        with cache.locked(library.parent), explained(f"cannot build the kernels in {folder}", advice):
            if not library.exists():
                with cache.drafted(library) as draft:
                    build_library(folder, draft)
    with explained(f"cannot load {library}", "Install samesight again on this machine."):
        return ctypes.CDLL(str(library))
