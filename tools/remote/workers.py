"""BuildBox workers, which run actions on this machine with no sandbox."""

import os
import shlex
from pathlib import Path

from bootstrap import apt
from bootstrap.cache import cached_folder
from bootstrap.steps import SetupError
from bootstrap.worker import worker_folder
from remote.processes import Processes

DEVICES = ("gpu", "edgetpu", "npu")

_DEBIAN_RELEASE = "forky"
_PROGRAMS = ("buildbox-worker", "buildbox-run-hosttools")
# Actions inherit a worker's variables. These describe the machine, and no others are passed on.
_MACHINE_VARIABLES = (
    "ASCEND_RT_VISIBLE_DEVICES",
    "CUDA_VISIBLE_DEVICES",
    "LD_LIBRARY_PATH",
    "OPENBLAS_CORETYPE",
    "OPENBLAS_L2_SIZE",
)


def start_worker(processes: Processes, folder: Path, port: int, *, pool: str, slots: int) -> None:
    """Starts the worker POOL-worker, which runs `slots` actions at a time."""
    programs = cached_folder("buildbox", repr((_DEBIAN_RELEASE, _PROGRAMS)), _install)
    folder.mkdir(mode=0o700)
    name = f"{pool}-worker"
    command = [
        f"{programs}/buildbox-worker",
        f"--buildbox-run={programs}/buildbox-run-hosttools",
        f"--bots-remote=http://127.0.0.1:{port}",
        f"--cas-remote=http://127.0.0.1:{port}",
        f"--concurrent-jobs={slots}",
        "--platform=OSFamily=linux",
        f"--platform=Pool={pool}",
        "--graceful-shutdown-timeout=1",
        "--runner-arg=--disable-localcas",
        name,
    ]
    environment = {key: os.environ[key] for key in _MACHINE_VARIABLES if key in os.environ} | {
        "PATH": os.defpath,
        "SAMESIGHT_WORKER_CACHE": str(worker_folder().parent),
        "SAMESIGHT_WORKER_NAME": name,
        "TMPDIR": str(folder),
    }
    processes.start(name, command, cwd=folder, env=environment)


def _install(folder: Path) -> None:
    source = apt.debian_source(_DEBIAN_RELEASE)
    if source is None:
        raise SetupError(
            "BuildBox comes from this machine's Debian mirror, and it has none. Run this on Debian."
        )
    apt.unpack_with_dependencies(["buildbox"], folder, source=source)
    # They need a newer libc than the machine's. LD_LIBRARY_PATH would force that on the actions too.
    libraries = folder / "usr/lib/x86_64-linux-gnu"
    loader = [f"{libraries}/ld-linux-x86-64.so.2", "--library-path", str(libraries)]
    for program in _PROGRAMS:
        (folder / program).write_text(
            f'#!/bin/sh\nexec {shlex.join([*loader, f"{folder}/usr/bin/{program}"])} "$@"\n'
        )
        (folder / program).chmod(0o755)
