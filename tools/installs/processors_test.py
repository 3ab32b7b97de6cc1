"""The kernels' C++ tests in an emulator, for a machine that lacks AVX-512 or its bf16. They need libgtest-dev."""

import re

import pytest

from installs.emulator import run_emulated
from installs.environments import CHECKOUT, run
from samesight.base import native

pytestmark = pytest.mark.manual

_ENGINE = "tools/samesight/engine"
_SCRIPT = """
/busybox mkdir /proc && /busybox mount -t proc proc /proc && /busybox grep ^flags /proc/cpuinfo
./tests --gtest_color=no --gtest_filter='{}'
"""


@pytest.mark.parametrize(
    ("package", "processor", "flag", "tests"),
    [
        *((name, "corei7_skylake_x", "avx512bw", "-Bf16/*") for name in ("detectors", "npu_ops", _ENGINE)),
        (_ENGINE, "sapphire_rapids", "avx512_bf16", "Bf16/*"),
    ],
)
def test_avx512(package, processor, flag, tests, tmp_path):
    folder, program = CHECKOUT / package / "kernels", tmp_path / "tests"
    flags = *native.TOOLCHAINS["linux"].flags, *native.include_flags(folder), "-static"
    run(native.compiler(), *flags, *folder.glob("*.cc"), "-lgtest_main", "-lgtest", "-o", program)
    printed = run_emulated(processor, _SCRIPT.format(tests), [program], tmp_path)
    assert flag in printed, printed
    assert re.search(r"PASSED +\] [1-9]", printed), printed
    assert not re.search("FAILED|SKIPPED", printed), printed
