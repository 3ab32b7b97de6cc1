"""Folders in the user's cache that are built once, and rebuilt if that was interrupted."""

import fcntl
import hashlib
import os
import re
import shutil
from collections.abc import Callable
from pathlib import Path

from bootstrap.steps import SetupError, announce

# Its text differs with each build, so that Bazel notices a folder that was made again.
MARKER = ".complete"


def cache_root() -> Path:
    cache_home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    root = (cache_home / "samesight-setup").resolve()
    # AOTInductor doesn't quote the path of torch's headers, and apt can't read such a path from a flag.
    if re.search(r"""[\s'"]""", str(root)):
        return _private_folder(Path(f"/var/tmp/samesight-setup-{os.getuid()}"))
    root.mkdir(parents=True, exist_ok=True)
    return root


def _private_folder(path: Path) -> Path:
    path.mkdir(mode=0o700, exist_ok=True)
    if path.is_symlink() or path.stat().st_uid != os.getuid():
        raise SetupError(f"{path} is not your own folder. Set XDG_CACHE_HOME to a path without spaces.")
    return path


def folder_name(name: str, recipe: str) -> str:
    return f"{name}-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"


def cached_folder(name: str, recipe: str, build: Callable[[Path], None], *, must_hold: str = MARKER) -> Path:
    """The folder that `build` fills, one for each `recipe`.

    Environments record their own path and so can't be renamed into place. A marker, written last, makes
    the folder count instead. It stops counting when `must_hold`, a path inside it, is gone or dangles.
    """
    folder = cache_root() / folder_name(name, recipe)

    def is_complete() -> bool:
        return (folder / MARKER).exists() and (folder / must_hold).exists()

    if is_complete():
        return folder
    with folder.with_name(f"{folder.name}.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            announce(f"Waiting for another process to set up {folder}")
            fcntl.flock(lock, fcntl.LOCK_EX)
        if not is_complete():
            if folder.exists():
                (folder / MARKER).unlink(missing_ok=True)
                shutil.rmtree(folder)
            folder.mkdir()
            build(folder)
            (folder / MARKER).write_text(os.urandom(8).hex())
    return folder
