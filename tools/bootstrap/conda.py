"""Installing programs from conda-forge, with no conda on the machine."""

import importlib
import importlib.machinery
import importlib.util
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from bootstrap import apt
from bootstrap.cache import cache_root, cached_folder
from bootstrap.steps import CHECKOUT, Command, SetupError, announce, run_step

_LOCK = CHECKOUT / "third_party/bootstrap.lock"


def conda_prefix(name: str, specs: Sequence[str], platform: str | None = None) -> Path:
    """A prefix in the cache that holds `specs` and their dependencies, for this machine or another `platform`."""
    return cached_folder(name, " ".join(specs), lambda prefix: conda_install(specs, prefix, platform))


def conda_install(specs: Sequence[str], prefix: Path, platform: str | None = None) -> None:
    import asyncio  # Slow to import, and a warm start never comes here.

    sys.path.insert(0, str(cached_folder("rattler", _LOCK.read_text() + sys.version, _install_rattler)))
    rattler = importlib.import_module("rattler")
    downloads = cache_root() / "conda-downloads"

    async def solve_and_install() -> None:
        records = await rattler.solve(
            ["conda-forge"],
            specs,
            platforms=[platform, "noarch"] if platform else None,
            gateway=rattler.Gateway(cache_dir=downloads / "repodata"),
            virtual_packages=rattler.VirtualPackage.detect(),
        )
        target = rattler.Subdir(platform) if platform else None
        await rattler.install(records, prefix, cache_dir=downloads / "packages", platform=target)

    announce(f"Installing {', '.join(specs)} from conda-forge")
    try:
        asyncio.run(solve_and_install())
    except Exception as error:  # rattler's errors share no base class.
        raise SetupError(f"{error}\nCheck that conda-forge can be reached, then run this again.") from error


def _install_rattler(folder: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        run_step(
            "Installing py-rattler, a conda client",
            [*find_pip(Path(scratch)), "install", "--quiet", "--target", folder, "--requirement", _LOCK],
            advice="Check that pip can reach its index, then run this again.",
            env={"PIP_ROOT_USER_ACTION": "ignore", "PIP_REQUIRE_VIRTUALENV": "0", "PIP_USER": "0"},
        )


def find_pip(scratch: Path) -> Command:
    """A command that runs pip. Debian and Ubuntu ship Python without it, but a wheel of pip runs as it is."""
    # Setuptools takes importlib.util's search for pip for an import of it, and then can't be imported itself.
    if importlib.machinery.PathFinder.find_spec("pip"):
        return [sys.executable, "-m", "pip"]
    ensurepip = importlib.util.find_spec("ensurepip")
    wheels = list(Path(ensurepip.origin).parent.rglob("pip-*.whl")) if ensurepip and ensurepip.origin else []
    if not wheels and shutil.which("apt-get"):
        apt.unpack(["python3-pip-whl"], scratch)
        wheels = list(scratch.rglob("pip-*.whl"))
    if not wheels:
        raise SetupError(f"{sys.executable} has no pip. Install pip for it, then run this again.")
    return [sys.executable, wheels[0] / "pip"]
