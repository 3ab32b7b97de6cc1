"""A view of the file system in which one file has other contents. It is made of links, so nothing real changes."""

import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from samesight.base.errors import explained

# What may stand beside a path in a script, or in --flag=PATH.
_EDGE = r"""\s'"=;&|<>()"""


class View:
    def __init__(self, root: Path, file: Path, contents: bytes) -> None:
        """root: an empty folder. file: absolute."""
        self._root, self._file = root, file
        self.working_directory = self._inside(Path.cwd())
        # These are folders of its own, so that a relative path stays in the view, even through "..".
        folders = {Path.cwd(), *Path.cwd().parents, *file.parents}
        with explained(f"cannot write to {root}"):
            for folder in sorted(folders):
                self._inside(folder).mkdir(exist_ok=True)
                for path in folder.iterdir() if os.access(folder, os.R_OK) else ():
                    if path != file and path not in folders:
                        self._inside(path).symlink_to(path)
            self._inside(file).write_bytes(contents)
            # With the file's own times, a program does not build its cached engine anew from this.
            times = file.stat()
            os.utime(self._inside(file), ns=(times.st_atime_ns, times.st_mtime_ns))

    def words(self, words: Sequence[str], paths: Iterable[Path]) -> list[str]:
        """With each of these paths, where it is spelled from the root, led into the view."""
        any_path = "|".join(re.escape(str(path)) for path in {self._file, *paths})
        spelled = re.compile(f"(?<![^{_EDGE}])(?:{any_path})(?=/?(?![^{_EDGE}]))")
        return [spelled.sub(lambda found: str(self._inside(Path(found[0]))), word) for word in words]

    def _inside(self, path: Path) -> Path:
        return self._root / path.relative_to(path.anchor)
