"""A whole Remote Execution API service on this machine."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from remote.database import start_database
from remote.processes import Processes
from remote.service import free_port, start_service
from remote.workers import start_worker


@dataclass(frozen=True)
class Cluster:
    address: str
    processes: Processes


@contextmanager
def cluster(port: int, device: str) -> Iterator[Cluster]:
    """Runs a worker for the CPU and one that claims `device`. Nothing is kept afterwards, not even the cache."""
    port = free_port(port)
    # TMPDIR may be closed to PostgreSQL's user, or too long for a socket.
    with tempfile.TemporaryDirectory(prefix="samesight-grid-", dir="/var/tmp") as temporary:
        folder = Path(temporary)
        folder.chmod(0o711)
        (folder / "logs").mkdir(mode=0o700)
        with Processes(folder / "logs") as processes:
            database = start_database(processes, folder / "postgresql")
            start_service(processes, folder / "buildgrid", port, database)
            for pool, slots in {"cpu": max(2, len(os.sched_getaffinity(0))), device: 1}.items():
                start_worker(processes, folder / pool, port, pool=pool, slots=slots)
            yield Cluster(f"grpc://127.0.0.1:{port}", processes)
