"""The program of every py_test: pytest, cut off from the network and the home folder."""

import os
import sys
import tempfile
from pathlib import Path

import pytest


def main() -> int:
    home = Path(os.environ["TEST_TMPDIR"])
    options = [
        "-pno:cacheprovider",
        f"--basetemp={home / 'pytest'}",
        f"--junitxml={os.environ.get('XML_OUTPUT_FILE', home / 'test.xml')}",
        # Bazel's sandbox does this too, but it needs user namespaces, which containers often lack.
        "--allow-hosts=localhost,127.0.0.1,::1",
        "--allow-unix-socket",
    ]
    if pattern := os.environ.get("TESTBRIDGE_TEST_ONLY"):  # Bazel's --test_filter.
        options += ["-k", pattern]

    # Chromium puts a socket in TMPDIR, and a path under TEST_TMPDIR is too long for one.
    with tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as short_temporary:
        tempfile.tempdir = short_temporary
        os.environ.update(
            HF_HUB_OFFLINE="1",
            HOME=str(home),
            HYPOTHESIS_STORAGE_DIRECTORY=str(home / "hypothesis"),
            OMP_WAIT_POLICY="passive",  # Tests run side by side, and threads that spin would starve each other.
            TMPDIR=short_temporary,
            XDG_CACHE_HOME=str(home / ".cache"),
        )
        return pytest.main([*options, *sys.argv[1:]])


if __name__ == "__main__":
    sys.exit(main())
