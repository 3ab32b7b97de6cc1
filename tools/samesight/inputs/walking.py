"""The files in a folder and its subfolders, linked ones too."""

import logging
import os
from collections import deque
from pathlib import Path

from samesight.base.errors import brief

_log = logging.getLogger("samesight")


def files_under(root: Path) -> list[Path]:
    """Sorted, and without hidden names: macOS's "._" companions, thumbnails and notebook checkpoints.

    A folder is read once, under its own name if that lies in `root`. A link to a folder above `root` is not followed.
    """
    files: list[Path] = []
    waiting, seen = deque([root]), {*root.resolve().parents}
    while waiting:
        folder = waiting.popleft()
        if (real := folder.resolve()) in seen:
            continue
        seen.add(real)
        try:
            entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            _log.warning("%s is left out, since it cannot be read: %s", folder, brief(error))
            continue
        for entry in (entry for entry in entries if not entry.name.startswith(".")):
            if entry.is_dir(follow_symlinks=False):
                waiting.appendleft(folder / entry.name)
            else:
                is_folder = entry.is_symlink() and os.path.isdir(entry)  # noqa: PTH112 (links may loop)
                (waiting if is_folder else files).append(folder / entry.name)
    return sorted(files, key=lambda path: path.parts)
