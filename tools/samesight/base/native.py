"""Building and loading a backend's C++ kernels.

Bazel and the wheel put the library in the folder of its sources. A checkout has none, and builds one into the
cache. The wheel's build runs this file by itself, so its top level imports only the standard library.
"""

import ctypes
import os
import platform
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

_SOURCE_SUFFIXES = (".cc", ".h", ".inc")
_SHARED_HEADERS = Path(__file__).with_name("cpp")
# tools/bazel/kernels.bzl has those of Linux, and native_test.py holds the two together.
_FLAGS = ("-std=c++17", "-O3", "-ffp-contract=fast", "-fno-strict-aliasing", "-fno-trapping-math")
OLDEST_MACOS = "11.0"


class Toolchain(NamedTuple):
    suffix: str
    compiler: str
    flags: tuple[str, ...]
    link_flags: tuple[str, ...]
    how_to_get: str


TOOLCHAINS = {
    "linux": Toolchain(
        ".so",
        "g++",
        (*_FLAGS, "-fopenmp"),
        # Not every g++ drops an unused libgomp by itself, and glibc before 2.34 keeps dlopen in a library of its own.
        ("-fPIC", "-Wl,--as-needed,--no-undefined", "-ldl"),
        "Install g++",
    ),
    "darwin": Toolchain(
        ".dylib",
        "clang++",
        # Apple's clang has no OpenMP runtime, and a second one beside torch's aborts the process.
        (*_FLAGS, "-fopenmp-simd", f"-mmacosx-version-min={OLDEST_MACOS}"),
        (),
        "Run xcode-select --install",
    ),
    "win32": Toolchain(
        ".dll",
        "g++",
        # On Windows GCC keeps AVX vectors on a stack that it has not aligned for them (its bug 54412).
        (*_FLAGS, "-fopenmp", "-Wa,-muse-unaligned-vector-move"),
        # Python does not look for a library's own libraries on PATH.
        ("-static", "-s"),
        "Install MinGW-w64's g++",
    ),
}
TOOLCHAIN = TOOLCHAINS.get(sys.platform, TOOLCHAINS["linux"])
LIBRARY = f"libkernels{TOOLCHAIN.suffix}"
COMPILER_ADVICE = f"{TOOLCHAIN.how_to_get}, or name a compiler in CXX."


def compiler() -> str:
    return os.environ.get("CXX", TOOLCHAIN.compiler)


def include_flags(folder: Path) -> list[str]:
    """folder: PACKAGE/NAME, whose sources include each other by that path, and samesight/base/cpp's by that."""
    return [f"-I{folder.parents[1]}", f"-I{_SHARED_HEADERS.parents[2]}"]


def build_library(folder: Path, library: Path, toolchain: Toolchain = TOOLCHAIN) -> None:
    sources = sorted(path for path in folder.glob("*.cc") if not path.stem.endswith("_test"))
    command = [compiler(), *toolchain.flags, "-shared", *include_flags(folder)]
    subprocess.run([*command, *sources, *toolchain.link_flags, "-o", library], check=True)


def load_library(folder: Path) -> ctypes.CDLL:
    from samesight.base import cache
    from samesight.base.errors import explained

    library = folder / LIBRARY
    if not library.exists():
        paths = [*sorted(folder.iterdir()), *sorted(_SHARED_HEADERS.glob("*.h"))]
        sources = [path.read_bytes() for path in paths if path.suffix in _SOURCE_SUFFIXES]
        library = cache.folder_for(sources, TOOLCHAIN.flags, platform.machine()) / LIBRARY
        with (
            cache.locked(library.parent),
            explained(f"cannot build the kernels in {folder}", COMPILER_ADVICE),
        ):
            if not library.exists():
                with cache.drafted(library) as draft:
                    build_library(folder, draft)
    with explained(f"cannot load {library}", "Install samesight again on this machine."):
        return ctypes.CDLL(str(library))
