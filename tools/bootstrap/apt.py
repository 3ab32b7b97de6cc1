"""Unpacking Debian packages from the machine's own mirror, without root."""

import subprocess
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from bootstrap.steps import Command, SetupError, announce, output_of

_DEBIAN_KEYRING = Path("/usr/share/keyrings/debian-archive-keyring.gpg")


def debian_source(release: str) -> str | None:
    """A line of sources.list for `release` on this machine's Debian mirror, or None if it has none."""
    system = Path("/etc/os-release")
    if not (system.exists() and _DEBIAN_KEYRING.exists()):
        return None
    fields = dict(line.split("=", 1) for line in system.read_text().splitlines() if "=" in line)
    if fields.get("ID") != "debian":
        return None
    sources = output_of(
        ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI) $(RELEASE)"]
    )
    for line in (sources or "").splitlines():
        mirror, _, suite = line.partition(" ")
        if suite in (fields.get("VERSION_CODENAME"), "stable", "testing", "unstable", "sid"):
            return f"deb [signed-by={_DEBIAN_KEYRING}] {mirror} {release} main"
    return None


def unpack(packages: Sequence[str], destination: Path, *, source: str | None = None) -> None:
    """Unpacks `packages` from `source`, or from the machine's sources. apt checks their signatures."""
    with _downloaded(["download"], packages, source) as folder:
        for archive in folder.glob("*.deb"):
            _extract(["dpkg", "--extract", archive, destination], archive, destination)


def unpack_with_dependencies(packages: Sequence[str], destination: Path, *, source: str) -> None:
    """Unpacks `packages` and all that they need, down to libc, whatever this machine has installed."""
    verb = [
        "-oDir::State::status=/dev/null",
        "install",
        "--download-only",
        "--no-install-recommends",
        "--yes",
    ]
    with _downloaded(verb, packages, source) as folder:
        for archive in folder.glob("cache/archives/*.deb"):
            _extract(["dpkg", "--extract", archive, destination], archive, destination)


def unpack_sources(packages: Sequence[str], destination: Path, *, source: str) -> None:
    """Unpacks each package's sources, as their makers released them, into a folder of its name."""
    with _downloaded(["source", "--download-only"], packages, source.replace("deb", "deb-src", 1)) as folder:
        for archive in folder.glob("*.orig.tar.*z"):
            home = destination / archive.name.partition("_")[0]
            home.mkdir()
            _extract(["tar", "-xf", archive, "-C", home, "--strip-components=1"], archive, home)


def _extract(command: Command, archive: Path, destination: Path) -> None:
    if output_of(command) is None:
        raise SetupError(f"Could not unpack {archive.name}. Is the disk of {destination} full?")


@contextmanager
def _downloaded(verb: Sequence[str], packages: Sequence[str], source: str | None) -> Iterator[Path]:
    announce(f"Downloading {', '.join(packages)} with apt")
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        for folder in ("lists/partial", "cache", "empty"):
            (scratch / folder).mkdir(parents=True)
        settings = {"Dir::State::lists": scratch / "lists", "Dir::Cache": scratch / "cache"}
        if source is not None:
            (scratch / "sources.list").write_text(f"{source}\n")
            settings["Dir::Etc::sourcelist"] = scratch / "sources.list"
            settings["Dir::Etc::sourceparts"] = scratch / "empty"
        apt = ["apt-get", *(f"-o{key}={value}" for key, value in settings.items())]
        # An unrelated source or hook can fail the update. The download shows whether it mattered.
        update = subprocess.run([*apt, "update"], capture_output=True, text=True)
        download = subprocess.run([*apt, *verb, *packages], cwd=scratch, capture_output=True, text=True)
        if download.returncode != 0:
            raise SetupError(f"apt could not download them:\n{update.stderr}{download.stderr}".rstrip())
        yield scratch
