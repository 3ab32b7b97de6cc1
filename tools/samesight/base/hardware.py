"""What this machine has, found without loading a framework."""

import ctypes
import os
import platform
from functools import cache
from importlib import import_module
from pathlib import Path

_NATIVE_FLAGS = {
    "bf16": {"avx512_bf16", "amx_bf16", "bf16"},
    "fp16": {"avx512_fp16", "amx_fp16", "asimdhp"},
    "int8": {"avx512_vnni", "avx_vnni", "asimddp"},
}
_LINUX_NAMES = {
    "AVX512BF16": "avx512_bf16",
    "AVX512FP16": "avx512_fp16",
    "AVX512VNNI": "avx512_vnni",
    "FMA3": "fma",
}


@cache
def _cpu_info() -> dict[str, str]:
    path = Path("/proc/cpuinfo")
    first = path.read_text().split("\n\n")[0] if path.exists() else ""
    return {
        key.strip(): value.strip() for key, _, value in (line.partition(":") for line in first.splitlines())
    }


def cpu_name() -> str:
    return _cpu_info().get("model name") or platform.processor() or platform.machine()


def cpu_identity() -> str:
    """Its name and generation. Virtual machines give many generations one name, and Arm often gives none."""
    numbers = [
        f"{key} {_cpu_info()[key]}" for key in ("cpu family", "model", "CPU part") if key in _cpu_info()
    ]
    return " ".join([cpu_name(), *numbers])


def cpu_flags() -> set[str]:
    """By their names on Linux."""
    if listed := _cpu_info().get("flags") or _cpu_info().get("Features"):
        return set(listed.split())
    # macOS and Windows list them nowhere, but NumPy has asked the processor.
    found = import_module("numpy._core._multiarray_umath").__cpu_features__
    return {_LINUX_NAMES.get(name, name.lower()) for name, is_there in found.items() if is_there}


def cpu_has(precision: str) -> bool:
    """Whether the processor computes in this precision, and does not merely convert it."""
    return precision == "fp32" or bool(cpu_flags() & _NATIVE_FLAGS.get(precision, set()))


def int8_weight_bits() -> int:
    """An x86 processor without VNNI adds pairs of products in 16 bits, which full weights saturate."""
    return 7 if "sse2" in cpu_flags() and not cpu_flags() & {"avx512_vnni", "avx_vnni"} else 8


def default_threads() -> int:
    """One for each core that this process may use. A core's second thread adds nothing to dense arithmetic."""
    import psutil

    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(allowed, psutil.cpu_count(logical=False) or allowed)


@cache
def gpu_names() -> list[str]:
    """The CUDA devices, as the driver numbers them."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return []
    count = ctypes.c_int()
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        return []
    names = []
    for index in range(count.value):
        device, name = ctypes.c_int(), ctypes.create_string_buffer(256)
        driver.cuDeviceGet(ctypes.byref(device), index)
        driver.cuDeviceGetName(name, len(name), device)
        names.append(name.value.decode())
    return names
