"""Fills a worker's folder, for tools/remote/python.sh.tpl to use. Runs inside the locked environment."""

import sys
import sysconfig
import venv
from pathlib import Path

from bootstrap.pypi_repository import prepare_packages


def lay_out(site_packages: Path, folder: Path) -> None:
    """Makes an empty interpreter, and for each package a folder of links to it and all that it needs."""
    venv.create(folder / "interpreter", symlinks=True)
    for name, paths in prepare_packages(str(site_packages)).items():
        links = folder / "site-packages" / name
        links.mkdir(parents=True)
        for top in {Path(path).parts[0] for path in paths}:
            (links / top).symlink_to(site_packages / top)


if __name__ == "__main__":
    lay_out(Path(sysconfig.get_path("purelib")), Path(sys.argv[1]))
