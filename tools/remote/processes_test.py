import os
import select
import socket
import subprocess
import sys

import pytest

from bootstrap.steps import SetupError
from remote.processes import Processes
from remote.service import free_port


def all_writers_end(reading):
    with os.fdopen(reading) as pipe:
        return bool(select.select([pipe], [], [], 60)[0]) and pipe.read() == ""


def test_an_error_stops_a_server_and_what_it_started_in_another_group(tmp_path):
    reading, writing = os.pipe()
    server = ["bash", "-mc", "sleep 100 & touch started; wait"]
    with pytest.raises(KeyboardInterrupt), Processes(tmp_path) as processes:
        processes.start("server", server, cwd=tmp_path, pass_fds=[writing])
        processes.wait_until((tmp_path / "started").exists)
        raise KeyboardInterrupt
    os.close(writing)
    assert all_writers_end(reading)


def test_a_server_ends_when_its_starter_is_killed(tmp_path):
    reading, writing = os.pipe()
    starter = f"""
import os, pathlib, remote.processes
remote.processes.Processes(pathlib.Path()).start("server", ["sleep", "100"], pass_fds=[{writing}])
os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", starter], cwd=tmp_path, pass_fds=[writing]).returncode == -9
    os.close(writing)
    assert all_writers_end(reading)


def test_a_server_that_ends_is_reported_with_its_log(tmp_path):
    with (
        Processes(tmp_path) as processes,
        pytest.raises(SetupError, match="store ended with status 4:\nno space"),
    ):
        processes.start("store", ["sh", "-c", "echo no space >&2; exit 4"])
        processes.wait_until(lambda: False)


def test_a_port_that_is_taken_or_impossible_is_refused():
    with socket.create_server(("127.0.0.1", 0)) as server:
        for port in (server.getsockname()[1], 70000):
            with pytest.raises(SetupError, match=f"port {port}.*--port"):
                free_port(port)
