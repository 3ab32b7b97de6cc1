"""Giving memory that was freed back to the system."""

import ctypes
import sys


def trim_heap() -> None:
    """glibc keeps freed blocks of up to 32 MB that lie below one in use. Other C libraries have no such call."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(ctypes.c_size_t(0))
