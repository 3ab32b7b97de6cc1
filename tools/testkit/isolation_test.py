import importlib.util
import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from hypothesis import settings

from testkit.inputs import under_bazel_test

bazel_only = pytest.mark.skipif(not under_bazel_test(), reason="only Bazel isolates this")


def test_the_samesight_cache_is_temporary():
    assert Path(os.environ["SAMESIGHT_CACHE"]).parent == Path(tempfile.gettempdir())


def test_hypothesis_is_repeatable():
    assert (settings().derandomize, settings().deadline, settings().database) == (True, None, None)


def test_loopback_works():
    with (
        socket.create_server(("127.0.0.1", 0)) as server,
        socket.create_connection(server.getsockname()) as client,
    ):
        assert client.getpeername() == server.getsockname()


@bazel_only
@pytest.mark.filterwarnings("ignore:A test tried to use socket")
def test_any_other_address_is_refused():
    # The server is our own, so nothing leaves the machine even if the guard is broken.
    with socket.create_server(("127.0.0.2", 0)) as server, pytest.raises(RuntimeError, match=r"127\.0\.0\.2"):
        socket.create_connection(server.getsockname())


@bazel_only
def test_the_sandbox_has_no_route_out():
    if Path("/proc/1/comm").read_text().strip() != "linux-sandbox":
        pytest.skip("this machine doesn't allow Bazel's namespace sandbox")
    routes = Path("/proc/net/route").read_text().splitlines()[1:]
    assert {route.split()[0] for route in routes} <= {"lo"}


@bazel_only
def test_the_home_folder_is_temporary():
    for folder in (Path.home(), Path(os.environ["XDG_CACHE_HOME"])):
        assert folder.is_relative_to(os.environ["TEST_TMPDIR"])


@bazel_only
def test_only_declared_packages_can_be_imported():
    assert importlib.util.find_spec("absl")
    assert not importlib.util.find_spec("numpy")
    assert not importlib.util.find_spec("pip")


@bazel_only
def test_a_child_process_sees_the_same_packages(tmp_path):
    def child_imports(module):
        command = [sys.executable, "-c", f"import {module}"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True).returncode == 0

    assert child_imports("absl, testkit")
    assert not child_imports("numpy")
    assert not child_imports("pip")


@bazel_only
@pytest.mark.parametrize("fixture", ["detr_dir", "public_data", "chromium"])
def test_an_undeclared_input_fails_and_does_not_skip(request, fixture):
    with pytest.raises((pytest.fail.Exception, pytest.skip.Exception), match="`needs` of this target"):
        request.getfixturevalue(fixture)
