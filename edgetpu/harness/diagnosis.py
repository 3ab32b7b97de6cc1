"""Coral's devices, for `samesight doctor`."""

import os
from pathlib import Path

from edgetpu.errors import EngineError
from edgetpu.runtimes.binding import library
from edgetpu.runtimes.devices import list_edge_tpus
from edgetpu.runtimes.trial import try_in_child

# A Coral on USB changes its id once its firmware is loaded.
_USB_IDS = ("PRODUCT=1a6e/89a/", "PRODUCT=18d1/9302/")
_PCI_ID = "PCI_ID=1AC1:089A"


def devices(sysfs: Path = Path("/sys")) -> dict[str, str]:
    """What each is, and whether its delegate works."""
    try:
        try_in_child(list_edge_tpus)
        found = list_edge_tpus()
        problem = "libedgetpu finds none. On USB install its udev rule, and on PCIe the gasket-dkms driver."
    except EngineError as error:
        found, problem = [], str(error)
    if found:
        return {device.name: f"Coral Edge TPU at {device.path}: {_tested(device.name)}" for device in found}
    if plugged := _plugged_in(sysfs):
        return {"edgetpu": f"unusable: a Coral is at {', '.join(plugged)}, but {problem}"}
    return {"edgetpu": "missing: no Coral device is plugged in"}


def probe(device: str) -> None:
    library().coral_probe(os.fsencode(device))


def _tested(device: str) -> str:
    try:
        try_in_child(probe, device)
    except EngineError as error:
        return str(error)
    return "its delegate opens it, and fits LiteRT"


def _plugged_in(sysfs: Path) -> list[str]:
    events = sorted(event for bus in ("usb", "pci") for event in sysfs.glob(f"bus/{bus}/devices/*/uevent"))
    return [
        f"{event.parents[2].name} {event.parent.name}"
        for event in events
        # A USB device's interfaces repeat its id.
        if (text := event.read_text(errors="replace")) and "DEVTYPE=usb_interface" not in text
        if any(mark in text for mark in (*_USB_IDS, _PCI_ID))
    ]
