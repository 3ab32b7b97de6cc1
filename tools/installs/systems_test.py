"""Windows and macOS, as far as a Linux machine can show them."""

import shutil
import sys

import pytest

from bootstrap.conda import conda_prefix
from edgetpu.fixtures import stand_ins
from installs.environments import (
    CHECKOUT,
    QUICK_TESTS,
    TEST_PACKAGES,
    copy_of_checkout,
    run,
    run_tests,
    uv,
    with_extras,
)
from samesight.base import native

pytestmark = pytest.mark.manual

KERNELS = ["detectors/kernels", "edgetpu/cpp", "npu_ops/kernels", "tools/samesight/engine/kernels"]
MINGW = "x86_64-w64-mingw32-g++-posix"
WITH_KERNELS = [
    *(f"edgetpu/{name}" for name in ("adapters", "devices_test.py", "engines_test.py")),
    *("-k", "not tflite-runtime"),
    "tools/samesight/engine/graph_test.py",
    "tools/samesight/engine/products_test.py",
]


def test_windows_under_wine(tmp_path, monkeypatch):
    assert shutil.which("wine") and shutil.which(MINGW), "install wine, wine64 and g++-mingw-w64-x86-64-posix"
    tree, python = copy_of_checkout(tmp_path / "tree"), tmp_path / "python"
    monkeypatch.setenv("CXX", MINGW)
    for folder in KERNELS:
        native.build_library(tree / folder, tree / folder / "libkernels.dll", native.TOOLCHAINS["win32"])
    for kind in stand_ins.DEFINES:
        stand_ins.build(kind, tree / "edgetpu/fixtures", "-static")
    monkeypatch.delenv("CXX")

    shutil.copytree(conda_prefix("windows", ["python=3.12"], "win-64"), python)
    # Wine 8 lacks a function that this optional module calls, and some of the C library that conda's Python brings.
    (python / "DLLs/_wmi.pyd").unlink()
    wine = {
        "WINEDLLOVERRIDES": "ucrtbase=n,b;mscoree=;mshtml=;winedbg.exe=d",
        "WINEDEBUG": "-all",
        "WINEPATH": f"Z:{python};Z:{python}/Library/bin",
        "WINEPREFIX": str(tmp_path / "wine"),
    }
    machine = (
        "--python-version=3.12",
        "--python-platform=x86_64-pc-windows-msvc",
        f"--python={sys.executable}",
    )
    packages = *TEST_PACKAGES, "-r", *with_extras(["edgetpu", "onnxruntime", "video"])
    uv("pip", "install", *machine, "--target", python / "Lib/site-packages", *packages)
    run("wine", "winecfg", "-v", "win10", variables=wine)
    run(
        "wine",
        python / "python.exe",
        ".ci/check_wheel.py",
        folder=tree,
        variables=wine | {"PYTHONPATH": ".;tools"},
    )
    run_tests(
        "wine",
        python / "python.exe",
        tests=[*QUICK_TESTS, *WITH_KERNELS, "--ignore=tools/samesight/cli/crashes_test.py"],
        folder=tree,
        **wine,
    )


@pytest.mark.parametrize("machine", ["aarch64", "x86_64"])
def test_clang_accepts_the_kernels_for_macos(machine):
    """Zig is clang with macOS's C headers and libc++."""
    zig = conda_prefix("zig", ["zig=0.14"]) / "bin/zig"
    flags = "-target", f"{machine}-macos.{native.OLDEST_MACOS}", *native.TOOLCHAINS["darwin"].flags, "-O0"
    for folder in KERNELS:
        sources = (path for path in (CHECKOUT / folder).glob("*.cc") if not path.stem.endswith("_test"))
        for source in sources:
            run(zig, "c++", *flags, *native.include_flags(source.parent), "-c", source, "-o", "/dev/null")
