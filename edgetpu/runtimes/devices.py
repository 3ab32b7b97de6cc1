"""The Edge TPUs of this machine."""

import os
import weakref
from ctypes import byref, c_char_p, c_void_p
from typing import NamedTuple

from edgetpu.runtimes.binding import EachDevice, library


class EdgeTpu(NamedTuple):
    name: str
    """Such as "usb:0" or "pci:1"."""
    path: str
    """The system's, such as /dev/apex_0."""
    engines: int
    """How many of this process's engines use it."""


def list_edge_tpus() -> list[EdgeTpu]:
    """It raises if libedgetpu is missing, and is empty if only the devices are."""
    found: list[EdgeTpu] = []
    library().coral_list_devices(
        EachDevice(
            lambda name, path, engines: found.append(EdgeTpu(name.decode(), os.fsdecode(path), engines))
        )
    )
    return found


class Claim:
    """The least used of the devices that `wanted` fits. It counts as used while this lives."""

    def __init__(self, wanted: str) -> None:
        handle, name = c_void_p(), c_char_p()
        library().coral_claim(os.fsencode(wanted), byref(handle), byref(name))
        self.name = (name.value or b"").decode()
        weakref.finalize(self, library().coral_release, handle)
