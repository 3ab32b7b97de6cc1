"""Importing a user's modules so that each side has its own, as they are on the disk now."""

import ast
import importlib
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, reduce
from importlib.machinery import PathFinder
from importlib.util import cache_from_source, resolve_name
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import psutil

from samesight.base.errors import SamesightError, explained, located
from samesight.base.reading import absolute, files_opened, is_installed, stamp
from samesight.inputs.user_function import UserFunction

T = TypeVar("T")
_READ_NATIVELY = (".h5", ".pt", ".pth", ".safetensors", ".torchscript")
_stamps: WeakKeyDictionary[ModuleType, str] = WeakKeyDictionary()
"""Of each module's file, when it was run."""


class _Folder:
    """The modules that are one folder's own. They are in `sys.modules` only while it is active."""

    def __init__(self, path: Path) -> None:
        self.path, self.modules = path, dict[str, ModuleType]()
        self.search_path = [str(path)]
        """With what its code has added."""
        self.names: set[str] = set()
        """Top-level names that it may find elsewhere than the process has."""
        self.outdated: set[str] = set()
        """Those of which the process has an older version."""
        self.data: dict[Path, str] = {}
        """What its code has read, with the stamps."""

    def rivals(self) -> set[str]:
        path = [*self.search_path, *sys.path]
        return self.outdated | {name for name in self.names if _is_elsewhere(sys.modules.get(name), path)}

    def look_around(self) -> None:
        importlib.invalidate_caches()
        beside = (
            each.stem
            for folder in self.search_path
            for each in Path(folder).glob("*")
            if each.suffix in ("", ".py")
        )
        loaded = (name for name, module in list(sys.modules.items()) if "." not in name and _file_of(module))
        self.names = {*beside, *loaded} - {"__main__"}

    @contextmanager
    def active(self) -> Iterator[None]:
        rivals = self.rivals()
        hidden = [name for name in list(sys.modules) if _top(name) in rivals] if rivals else []
        outer = {name: sys.modules.pop(name) for name in {*hidden, *self.modules} if name in sys.modules}
        outer_path, known = list(sys.path), set(sys.modules)
        sys.modules.update(self.modules)
        sys.path[:0] = self.search_path
        # Another process would take that bytecode for an edit of the same size within the same second.
        wrote_none, sys.dont_write_bytecode = sys.dont_write_bytecode, True
        try:
            yield
        finally:
            sys.dont_write_bytecode = wrote_none
            added = list(Counter(sys.path) - Counter(outer_path))
            of_libraries = [entry for entry in added if is_installed(absolute(entry))]
            self.search_path = [*(entry for entry in added if entry not in of_libraries), str(self.path)]
            homes = {*map(absolute, self.search_path)} - {*map(absolute, outer_path)}
            fresh = sys.modules.keys() - known - self.modules.keys()
            own = [
                name for name in fresh if _top(name) in rivals or _home(sys.modules.get(_top(name))) in homes
            ]
            self.modules = {
                name: sys.modules.pop(name) for name in (*self.modules, *own) if name in sys.modules
            }
            sys.modules.update(outer)
            sys.path[:] = [*outer_path, *(entry for entry in of_libraries if entry not in outer_path)]


_folder = cache(_Folder)


class UserCode:
    """A module, as found from a folder. Iterating gives the user's files that it has imported or read so far."""

    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._name = _folder(absolute(folder)), name
        self.active = self._folder.active
        self._dynamic: set[str] = set()
        """Modules that came in, perhaps by a name that only the running code knows."""

    def use(self, function: Callable[[ModuleType], T]) -> T:
        """Unchanged code is not imported again, since it may register names that cannot be registered twice."""
        folder = self._folder
        folder.look_around()
        self._forget_if_changed()
        while True:
            rivals, known = folder.rivals(), set(sys.modules)
            try:
                with self.active(), files_opened() as data:
                    before = set(sys.modules)
                    try:
                        found = function(importlib.import_module(self._name))
                    finally:
                        self._dynamic |= sys.modules.keys() - before
                        sources = self._modules()
                        _stamps.update({own: stamp(path) for own, path in sources.items()})
            except Exception:
                if not self._met_a_rival(rivals, known):
                    raise
            else:
                named = [path for source in sources.values() for path in _weights_named_in(source)]
                folder.data |= {path: stamp(path) for path in (*data, *named)}
                if not self._met_a_rival(rivals, known):
                    return found

    def _met_a_rival(self, rivals: set[str], known: set[str]) -> bool:
        """Whether the code added a folder to its path, and then got another folder's module of the same name."""
        self._folder.look_around()
        if not (self._folder.rivals() - rivals) & known:
            return False
        self._folder.modules.clear()
        for name in sys.modules.keys() - known:
            if _file_of(sys.modules[name]):
                del sys.modules[name]
        return True

    def _forget_if_changed(self) -> None:
        folder = self._folder
        with self.active():
            files = self._modules()
        changed = [path for module, path in files.items() if _has_changed(module, path)]
        if changed or any(stamp(path) != old for path, old in folder.data.items()):
            # The process keeps those that are its own.
            folder.outdated |= {_top(module.__name__) for module in files} - {"__main__"}
            folder.modules.clear()
            folder.data.clear()
        for path in changed:
            # Bytecode goes by its source's size and whole seconds.
            with suppress(OSError):
                Path(cache_from_source(str(path))).unlink()

    def __iter__(self) -> Iterator[Path]:
        with self.active():
            files = self._modules()
        _stamps.update({module: stamp(path) for module, path in files.items() if module not in _stamps})
        return iter({*files.values(), *self._folder.data})

    def _modules(self) -> dict[ModuleType, Path]:
        found: dict[ModuleType, Path] = {}
        waiting = [self._name, *self._dynamic, *self._folder.modules]
        while waiting:
            module = sys.modules.get(name := waiting.pop())
            if module and (file := _file_of(module)) and module not in found:
                found[module] = file
                waiting += [name.rpartition(".")[0], *_imported_by(module)]
        return found


def use_named(spec: str, use: Callable[[Any], T]) -> tuple[T, UserCode]:
    """What `use` makes of the object that file.py:name or module:name stands for."""
    location, _, attributes = spec.rpartition(":")
    file = Path(location)
    # As `python -m` and `python file.py` would: an installed command has neither folder on its path.
    code = UserCode(*((file.parent, file.stem) if file.suffix == ".py" else (Path(), location)))

    def find(module: ModuleType) -> T:
        if file.suffix == ".py" and not file.samefile(module.__file__ or ""):
            raise SamesightError(f"{file} has the name of a module that is already loaded. Rename the file.")
        return use(reduce(getattr, attributes.split("."), module))

    with explained(
        f"cannot import {spec}", "Run from the folder that holds it, or give path/to/file.py:function."
    ):
        try:
            return code.use(find), code
        except SystemExit as error:
            # Its status would pass for a verdict.
            raise SamesightError(
                f'{spec} ended the program. Put its command line under `if __name__ == "__main__":`.'
            ) from error


def load_function(spec: str, flag: str) -> tuple[UserFunction, UserCode]:
    with located(flag):
        function, code = use_named(spec, lambda found: found)
        if not callable(function):
            raise SamesightError(f"{spec} is a {type(function).__name__}. Name a function.")
    return UserFunction.of(function, Path(spec).name), code


def _file_of(module: ModuleType) -> Path | None:
    """None unless it is the user's."""
    file = _attribute(module, "__file__")
    return absolute(file) if isinstance(file, str) and _is_the_users(file) else None


@cache
def _is_the_users(file: str) -> bool:
    return os.path.isfile(file) and not is_installed(absolute(file))  # noqa: PTH113 (takes any text)


def _attribute(module: ModuleType | None, name: str) -> object:
    """Some modules import, or raise, when they are asked for an attribute."""
    return getattr(module, "__dict__", {}).get(name)


def _top(name: str) -> str:
    return name.partition(".")[0]


def _home(module: ModuleType | None) -> Path | None:
    """The entry of the search path in which a top-level module was found."""
    folders = _attribute(module, "__path__")
    place = next(iter(folders), None) if isinstance(folders, Iterable) else _attribute(module, "__file__")
    return absolute(place).parent if isinstance(place, str) else None


def _is_elsewhere(module: ModuleType | None, path: list[str]) -> bool:
    home = _home(module)
    if module is None or home is None or is_installed(home / module.__name__):
        return False
    spec = PathFinder.find_spec(module.__name__, path)
    if spec is None or (spec.origin is None and _file_of(module)):
        return False
    return absolute([*(spec.submodule_search_locations or ()), spec.origin or ""][0]).parent != home


def _has_changed(module: ModuleType, path: Path) -> bool:
    if module in _stamps:
        return _stamps[module] != stamp(path)
    # The user's program imported it, at some time since it started.
    return not path.exists() or path.stat().st_mtime > psutil.Process().create_time()


def _weights_named_in(source: Path) -> Iterator[Path]:
    """safetensors, TorchScript and HDF5 open their files where Python's audit hook does not see it."""
    with suppress(OSError, SyntaxError, ValueError):
        for node in ast.walk(ast.parse(source.read_bytes())):
            name = node.value if isinstance(node, ast.Constant) else None
            if isinstance(name, str) and name.lower().endswith(_READ_NATIVELY):
                yield from filter(os.path.isfile, (absolute(name), absolute(source.parent / name)))


def _imported_by(module: ModuleType) -> Iterator[str]:
    """Names that may be modules, from its import statements. Those that were loaded before leave no other trace."""
    with suppress(OSError, SyntaxError, ValueError, ImportError):
        for node in ast.walk(ast.parse(Path(str(module.__file__)).read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                source = resolve_name("." * node.level + (node.module or ""), module.__package__)
                yield from (source, *(f"{source}.{alias.name}" for alias in node.names))
