"""The pytest plugin. pytest loads it for every project in the environment, so it imports nothing heavy."""

from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any

import pytest

from samesight.gate.devices import ACCELERATORS, has_device

_MARKERS = {name: f"{name}: needs {words}, and is skipped without one" for name, words in ACCELERATORS.items()}
_FIXTURE = "samesight_check"
_MISSING = pytest.StashKey[str]()
_UPDATED = pytest.StashKey[dict[Path, Any]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("samesight")
    group.addoption("--samesight-update", action="store_true", help=f"record the references of {_FIXTURE}")
    group.addoption(
        "--samesight-require",
        action="append",
        default=[],
        choices=tuple(ACCELERATORS),
        help="fail this device's tests, and do not skip them, if it is missing",
    )
    group.addoption("--samesight-reports", metavar="FOLDER", help="write each check's reports there")


def pytest_configure(config: pytest.Config) -> None:
    for line in _MARKERS.values():
        config.addinivalue_line("markers", line)


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    required = config.getoption("samesight_require")
    # A project that declares one of these markers itself may mean another maker's device by it.
    theirs = {line.split(":")[0].split("(")[0].strip() for line in config.getini("markers") if line not in _MARKERS.values()}
    missing = [name for name in ACCELERATORS if any(item.get_closest_marker(name) for item in items) and not has_device(name)]
    for item in items:
        checks = _FIXTURE in getattr(item, "fixturenames", ())
        lacked = [
            name for name in missing if item.get_closest_marker(name) and (checks or name in required or name not in theirs)
        ]
        if not lacked:
            continue
        item.stash[_MISSING] = next((name for name in lacked if name in required), lacked[0])
        # The reference needs no device, so any machine can update it.
        if not (item.stash[_MISSING] in required or (checks and config.getoption("samesight_update"))):
            item.add_marker(pytest.mark.skip(reason=f"this machine has no {lacked[0]}"))


def pytest_runtest_setup(item: pytest.Item) -> None:
    missing = item.stash.get(_MISSING, None)
    if missing in item.config.getoption("samesight_require"):
        pytest.fail(f"--samesight-require asks for the {missing} tests, but this machine has no {missing}.", False)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    yield
    if missing := item.stash.get(_MISSING, None):
        pytest.skip(f"recorded, but not checked: this machine has no {missing}")


@pytest.fixture
def samesight_check(request: pytest.FixtureRequest) -> Callable[..., Any]:
    """`samesight.check` against recorded results. It fails the test unless the verdict is "same"."""
    from samesight.gate.fixture import Checker

    updated = request.config.stash.setdefault(_UPDATED, {})
    return Checker(request.node, updated, lacks_device=_MISSING in request.node.stash)
