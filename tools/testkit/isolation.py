"""pytest plugin: keeps tests out of the user's samesight cache, and their libraries quiet."""

import os
import shutil
import tempfile
from pathlib import Path

import pytest


def pytest_configure(config: pytest.Config) -> None:
    # One folder for the whole run, so that tests can share a compiled model. Windows deletes no file that is open.
    cache = tempfile.TemporaryDirectory(prefix="samesight-cache-", ignore_cleanup_errors=True)
    config.add_cleanup(cache.cleanup)
    environment = pytest.MonkeyPatch()
    config.add_cleanup(environment.undo)
    environment.setenv("SAMESIGHT_CACHE", cache.name)
    # A test may import a runtime before it imports samesight, which would switch these off.
    for name in ("OPENVINO_TELEMETRY_OPTOUT", "ORT_DISABLE_TELEMETRY"):
        environment.setenv(name, "1")


def pytest_runtest_setup() -> None:
    """What a check says and runs must not depend on the tests before it."""
    shutil.rmtree(Path(os.environ["SAMESIGHT_CACHE"], "results"), ignore_errors=True)
