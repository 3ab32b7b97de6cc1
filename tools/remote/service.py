"""BuildGrid: the scheduler and the cache."""

import json
import socket
import subprocess
from pathlib import Path
from string import Template

from bootstrap.environment import environment_of
from bootstrap.steps import CHECKOUT, SetupError
from remote.processes import Processes

_LOCK = CHECKOUT / "third_party/buildgrid.lock"
_SETTINGS = Path(__file__).with_name("buildgrid.yml")


def free_port(port: int) -> int:
    """`port` if it is free on loopback. For 0, any that is."""
    try:
        with socket.create_server(("127.0.0.1", port)) as probe:
            return int(probe.getsockname()[1])
    except (OSError, OverflowError) as error:
        raise SetupError(f"Could not listen on port {port}: {error}. Choose another with --port.") from error


def start_service(processes: Processes, folder: Path, port: int, database: str) -> None:
    program = environment_of("buildgrid", _LOCK, "BuildGrid") / "bin/bgd"
    folder.mkdir(mode=0o700)
    migrated = subprocess.run([program, "migrate", "apply", database], capture_output=True, text=True, env={})
    if migrated.returncode != 0:
        raise SetupError(f"BuildGrid could not make its tables:\n{migrated.stderr}")

    settings, started = folder / "settings.yml", folder / "pid"
    quoted = {"database": json.dumps(database), "storage": json.dumps(str(folder / "storage"))}
    settings.write_text(Template(_SETTINGS.read_text()).substitute(quoted, port=port))
    processes.start("buildgrid", [program, "server", "start", "--pid-file", started, settings], env={})
    processes.wait_until(started.exists)
