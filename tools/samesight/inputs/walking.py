"""The files in a folder and its subfolders, linked ones too."""

import os
from collections import deque
from pathlib import Path

from samesight.base.errors import SamesightError, brief

# The system's own, at the top of a disk.
_OF_THE_DISK = ("$RECYCLE.BIN", "System Volume Information", "lost+found")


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
            raise SamesightError(
                f"cannot read {folder}: {brief(error)}. Check its permissions, or name the other folders."
            ) from error
        for entry in entries:
            if entry.name.startswith(".") or entry.name in _OF_THE_DISK:
                continue
            if entry.is_dir(follow_symlinks=False):
                waiting.appendleft(folder / entry.name)
            else:
                is_folder = entry.is_symlink() and os.path.isdir(entry)  # noqa: PTH112 (links may loop)
                (waiting if is_folder else files).append(folder / entry.name)
    return sorted(files, key=lambda path: path.parts)
