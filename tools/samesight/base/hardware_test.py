import platform

from samesight.base import hardware


def test_without_linux_s_list_the_flags_that_decide_a_precision_are_the_same(monkeypatch):
    listed = hardware.cpu_flags()
    monkeypatch.setattr(hardware, "_cpu_info", dict)
    asked = hardware.cpu_flags()
    deciding = {"sse2", "avx2", "fma", "avx512_vnni", "asimddp", "asimdhp"}
    assert asked & deciding == listed & deciding
    assert ("sse2" in asked) == (platform.machine().lower() in ("x86_64", "amd64"))
