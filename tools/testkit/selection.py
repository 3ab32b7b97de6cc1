"""pytest plugin: chooses the tests that run, by their device and by the markers `manual` and `thinned`."""

import os
from collections import Counter

import pytest

from testkit.devices import ACCELERATORS, has_device


@pytest.fixture(scope="session", params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request: pytest.FixtureRequest) -> str:
    """Runs the test once for each torch device."""
    return str(request.param)


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--device",
        choices=("cpu", *ACCELERATORS),
        help="run only this device's tests; fail if it is missing",
    )
    parser.addoption("--manual", action="store_true", help="run the long checks, and nothing else")


def pytest_configure(config: pytest.Config) -> None:
    asked_for = config.getoption("device")
    if asked_for and not has_device(asked_for):
        raise pytest.UsageError(f"The {asked_for} tests were asked for, but this machine has no {asked_for}.")


def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    asked_for = config.getoption("device")
    chosen, left_out, cases = [], [], Counter[str]()
    for item in items:
        devices = [each for each in ACCELERATORS if item.get_closest_marker(each)] or ["cpu"]
        is_manual = item.get_closest_marker("manual") is not None
        if (thinned := item.get_closest_marker("thinned")) and not is_manual and devices == ["cpu"]:
            test = item.nodeid.partition("[")[0]
            is_manual = cases[test] % thinned.args[0] > 0
            cases[test] += 1
        if is_manual != config.getoption("manual") or (asked_for and asked_for not in devices):
            left_out.append(item)
            continue
        chosen.append(item)
        if not any(map(has_device, devices)):
            item.add_marker(pytest.mark.skip(reason=f"this machine has no {' or '.join(devices)}"))
        if os.name != "posix" and item.get_closest_marker("posix"):
            item.add_marker(pytest.mark.skip(reason="needs POSIX"))
    config.hook.pytest_deselected(items=left_out)
    items[:] = chosen
