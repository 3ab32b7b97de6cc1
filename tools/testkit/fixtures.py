"""pytest plugin: a fixture for each of `device_test`'s `needs`, and a folder to work in."""

import shutil
from pathlib import Path

import pytest

from testkit.inputs import declared_folder, model_folder, under_bazel_test


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption(
        "--public-data", type=_public_folder, help="the folder with data/, field/, rcnn/ and zoo/"
    )


def _public_folder(text: str) -> Path:
    folder = Path(text).resolve()
    if not all((folder / part).is_dir() for part in ("data", "rcnn")):
        raise pytest.UsageError(
            f"--public-data must name a folder with data/, field/, rcnn/ and zoo/, not {folder}."
        )
    return folder


@pytest.fixture
def own_folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """The test works in `tmp_path`, with an empty cache."""
    monkeypatch.setenv("SAMESIGHT_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="session")
def detr_dir() -> Path:
    """The folder of facebook/detr-resnet-50."""
    return _model("detr")


@pytest.fixture(scope="session")
def resnet_dir() -> Path:
    """The folder of microsoft/resnet-50."""
    return _model("resnet")


@pytest.fixture(scope="session")
def public_data(pytestconfig: pytest.Config) -> Path:
    """The folder with data/, field/, rcnn/ and zoo/."""
    _check_declared("public_data")
    folder: Path | None = declared_folder("public_data") or pytestconfig.getoption("public_data")
    if folder is None:
        pytest.skip("needs --public-data=FOLDER")
    return folder


@pytest.fixture(scope="session")
def chromium() -> Path:
    """The browser, for Playwright's `executable_path`."""
    _check_declared("chromium")
    browser = shutil.which("chromium") or shutil.which("google-chrome")
    if browser is None:
        if under_bazel_test():  # On a remote worker, where a skip would be cached as everyone's pass.
            pytest.fail("This worker has no chromium on PATH. Install it there.", pytrace=False)
        pytest.skip("needs chromium on PATH")
    return Path(browser)


@pytest.fixture(scope="session")
def sshd() -> Path:
    """OpenSSH's server, for a test to start on loopback."""
    _check_declared("sshd")
    server = Path("/usr/sbin/sshd")
    if not (server.exists() and shutil.which("ssh")):
        pytest.skip("needs OpenSSH's client and server")
    return server


def _model(name: str) -> Path:
    _check_declared(name)
    try:
        return model_folder(name)
    except (ImportError, OSError) as error:
        pytest.skip(f"could not download {name}: {error}")


def _check_declared(need: str) -> None:
    # Bazel would cache a skip as a pass.
    if under_bazel_test() and declared_folder(need) is None:
        pytest.fail(f'Add "{need}" to the `needs` of this target.', pytrace=False)
