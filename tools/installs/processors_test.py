"""The kernels' C++ tests on an emulated Skylake, for a machine that lacks AVX-512. They need libgtest-dev."""

import re

import pytest

from installs.emulator import run_emulated
from installs.environments import CHECKOUT, run
from samesight.base import native

pytestmark = pytest.mark.manual

_SCRIPT = """
/busybox mkdir /proc && /busybox mount -t proc proc /proc && /busybox grep ^flags /proc/cpuinfo
./tests --gtest_color=no
"""


@pytest.mark.parametrize("package", ["detectors", "npu_ops", "tools/samesight/engine"])
def test_avx512(package, tmp_path):
    folder, program = CHECKOUT / package / "kernels", tmp_path / "tests"
    flags = *native.TOOLCHAINS["linux"].flags, *native.include_flags(folder), "-static"
    run(native.compiler(), *flags, *folder.glob("*.cc"), "-lgtest_main", "-lgtest", "-o", program)
    printed = run_emulated("corei7_skylake_x", _SCRIPT, [program], tmp_path)
    assert "avx512bw" in printed, printed
    assert re.search(r"PASSED +\] [1-9]", printed), printed
    assert not re.search("FAILED|SKIPPED", printed), printed
