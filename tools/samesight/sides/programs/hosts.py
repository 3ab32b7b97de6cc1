"""Where a command runs."""

import os
import re
import shutil
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

from samesight.base.errors import SamesightError, explained
from samesight.base.reading import absolute, is_installed, stamp
from samesight.sides.programs.hooks.sitecustomize import VARIABLE
from samesight.sides.programs.parts import (
    models_in,
    models_named_in,
    module_files,
    with_companions,
    with_imports,
)
from samesight.sides.programs.process import Ended, run_process
from samesight.sides.programs.saved_tensors import HOOK
from samesight.sides.programs.substitution import View
from samesight.sides.programs.templates import Template

WRITTEN = "written"
"""The folder of a call that holds `{out}`."""
OUT = f"{WRITTEN}/results.json"
_OPERATORS = re.compile(r"\d?>>?|<|\|\|?|&&?|;|2>&1")
_INTERPRETER = re.compile(r"python[\d.]*|(ba|da|z)?sh|env|node|java")


class Host(ABC):
    is_remote = False
    device = "this machine"

    def __init__(self, template: Template) -> None:
        self.template = template

    def open(self) -> None:  # noqa: B027
        """Before the first call."""

    @abstractmethod
    def call(self, images: Mapping[str, Path], folder: Path, limit_s: float, tensors: Path | None) -> Ended:
        """Runs the command once, and leaves what it wrote in the folder's `WRITTEN`.

        images: by the names to give. tensors: a folder for those of its network, if they are wanted.
        """

    def files(self) -> set[Path]:
        """Those of this machine that the command is made of."""
        return set()

    def substituted(self, file: Path, contents: bytes) -> AbstractContextManager[None]:
        raise SamesightError(f"{self.device} cannot be given another {file.name}.")

    def main_file(self) -> Path | None:
        return None

    def portable_words(self) -> Sequence[str]:
        return self.template.words

    def remote_digests(self) -> Sequence[str]:
        return ()


class ThisMachine(Host):
    def __init__(self, words: Sequence[str]) -> None:
        for word in filter(_OPERATORS.fullmatch, words):
            raise SamesightError(
                f"a command is run without a shell, so {word} means nothing. Write it as \"cmd:sh -c '...'\"."
            )
        # These join their words for a shell.
        is_one_script = any(word.rpartition("/")[2] in ("ssh", "adb", "su") for word in words)
        super().__init__(Template([os.path.expanduser(word) for word in words], is_one_script))  # noqa: PTH111
        self._stamps: dict[Path, str] = {}
        self._view: View | None = None

    def open(self) -> None:
        named, words = self._named(), self.template.words
        files = {each for path in named for each in (models_in(path) if path.is_dir() else [path])}
        code = {each for path in files if path.suffix == ".py" for each in with_imports(path, path.parent)}
        for name in (name for flag, name in pairwise(words) if flag == "-m"):
            for path in module_files(f"{name}.__main__", Path()):
                code |= with_imports(path, Path())
        parts = (
            {part for path in files for part in with_companions(path)} | code | models_named_in(code | files)
        )
        self._stamps = {path: stamp(path) for path in parts}

    def call(self, images: Mapping[str, Path], folder: Path, limit_s: float, tensors: Path | None) -> Ended:
        first, path = next(iter(images.items()))
        if not (self.template.has("{image}") and first == path.name and self._is_safe(path)):
            path = folder / "images" / first
            # Copies, since some programs draw on their input, and a container cannot follow a link.
            with explained(f"cannot copy the images to {folder}", "Free some space, or set TMPDIR."):
                path.parent.mkdir()
                for name, image in images.items():
                    shutil.copyfile(image, path.parent / name)
        (folder / (OUT if self.template.has("{out}/") else WRITTEN)).mkdir(parents=True)
        paths = {"image": str(path), "images": str(path.parent), "out": str(folder / OUT)}
        python_path = os.pathsep.join(filter(None, [str(HOOK.parent), os.environ.get("PYTHONPATH")]))
        variables = {VARIABLE: str(tensors), "PYTHONPATH": python_path} if tensors else {}
        template, start = self.template, None
        if self._view:
            template = replace(template, words=self._view.words(template.words, self._named()))
            start = self._view.working_directory
            variables["PWD"] = str(start)
        ended = run_process(template.filled(paths), folder, limit_s, None, variables, start)
        # What it changes, such as its log, is no part of it.
        self._stamps = {path: old for path, old in self._stamps.items() if stamp(path) == old}
        return ended

    @contextmanager
    def substituted(self, file: Path, contents: bytes) -> Iterator[None]:
        with tempfile.TemporaryDirectory(prefix="samesight-", ignore_cleanup_errors=True) as root:
            self._view = View(Path(root), file, contents)
            try:
                yield
            finally:
                self._view = None

    def _is_safe(self, image: Path) -> bool:
        """Whether its folders too may stand where its name does."""
        return all(self.template.name_for(part) == part for part in image.parts[1:])

    def files(self) -> set[Path]:
        return set(self._stamps)

    def main_file(self) -> Path | None:
        return next(filter(Path.is_file, self._named()), None)

    def portable_words(self) -> Sequence[str]:
        main = self.main_file()
        words = [Path(x).name if _is_interpreter(x) else x for x in self.template.words]
        return [word.replace(str(main.parent if main else Path.cwd()) + os.sep, "") for word in words]

    def _named(self) -> list[Path]:
        found = shutil.which(self.template.words[0]) or ""
        program = [] if found.startswith(("/usr/bin/", "/bin/")) else [found]
        words = [word for word in (*program, *self.template.fixed_words) if not _is_interpreter(word)]
        paths = (absolute(word) for word in words if os.path.isfile(word) or os.path.isdir(word))  # noqa: PTH112, PTH113
        return [path for path in paths if not is_installed(path)]


def _is_interpreter(word: str) -> bool:
    """Each machine has its own."""
    return bool(_INTERPRETER.fullmatch(word.rpartition("/")[2]))
