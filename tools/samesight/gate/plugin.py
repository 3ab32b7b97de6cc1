"""The pytest plugin.

pytest loads it for every project in the environment, so it imports nothing heavy, and loads in pytest 6 too.
"""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import pytest

from samesight.gate.devices import ACCELERATORS, has_device

_MARKERS = {
    name: f"{name}: needs {words}, and is skipped without one" for name, words in ACCELERATORS.items()
}
_FIXTURE = "samesight_check"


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
    config.pluginmanager.register(_Session(config), "samesight-session")


class _Session:
    def __init__(self, config: pytest.Config) -> None:
        self._required: list[str] = config.getoption("samesight_require")
        self._updating: bool = config.getoption("samesight_update")
        self._lacking: dict[pytest.Item, str] = {}
        self._updated: dict[Path, Any] = {}

    def pytest_collection_modifyitems(self, config: pytest.Config, items: list[pytest.Item]) -> None:
        # A project that declares one of these markers itself may mean another maker's device by it.
        declared = [line for line in config.getini("markers") if line not in _MARKERS.values()]
        theirs = {line.split(":")[0].split("(")[0].strip() for line in declared} - set(self._required)
        for device in ACCELERATORS:
            marked = [item for item in items if item.get_closest_marker(device)]
            marked = [item for item in marked if device not in theirs or _checks(item)]
            if marked and not has_device(device):
                self._lacking |= {
                    item: device for item in marked if self._lacking.get(item) not in self._required
                }
        for item, device in self._lacking.items():
            # The reference needs no device, so any machine can update it.
            if device not in self._required and not (self._updating and _checks(item)):
                item.add_marker(pytest.mark.skip(reason=f"samesight: this machine has no {device}"))

    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        if (device := self._lacking.get(item)) in self._required:
            message = f"--samesight-require asks for the {device} tests, but this machine has no {device}."
            pytest.fail(message, pytrace=False)

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> None:
        """Reached only once the test has passed."""
        if item in self._lacking:
            pytest.skip(f"samesight: recorded, but not checked, as this machine has no {self._lacking[item]}")

    @pytest.fixture
    def samesight_check(self, request: pytest.FixtureRequest) -> Callable[..., Any]:
        """`samesight.check` against recorded results. It fails the test unless the verdict is "same"."""
        from samesight.gate.fixture import Checker

        return Checker(request.node, self._updated, lacks_device=request.node in self._lacking)


def _checks(item: pytest.Item) -> bool:
    return _FIXTURE in getattr(item, "fixturenames", ())
