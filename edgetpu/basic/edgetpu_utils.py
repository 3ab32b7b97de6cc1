"""Coral's way to list devices."""

from edgetpu.errors import EngineError
from edgetpu.runtimes.devices import list_edge_tpus

__all__ = ["EDGE_TPU_STATE_ASSIGNED", "EDGE_TPU_STATE_NONE", "EDGE_TPU_STATE_UNASSIGNED", "ListEdgeTpuPaths"]

EDGE_TPU_STATE_NONE, EDGE_TPU_STATE_ASSIGNED, EDGE_TPU_STATE_UNASSIGNED = range(3)


def ListEdgeTpuPaths(state: int = EDGE_TPU_STATE_NONE) -> tuple[str, ...]:
    """The names of all devices, or of those that engines do or do not use. None without libedgetpu."""
    try:
        devices = list_edge_tpus()
    except EngineError:
        return ()
    wanted = {EDGE_TPU_STATE_ASSIGNED: (True,), EDGE_TPU_STATE_UNASSIGNED: (False,)}.get(state, (True, False))
    return tuple(device.name for device in devices if bool(device.engines) in wanted)
