"""Importing a user's modules so that each side has its own, as they are on the disk now."""

import ast
import importlib
import os
import pkgutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.util import cache_from_source, resolve_name
from pathlib import Path
from types import ModuleType

import psutil

from samesight.base.reading import absolute, files_opened, is_installed, stamp

_stamps: dict[Path, str] = {}
"""Of each file, when the module that it belongs to was run."""


class _Folder:
    """The modules that only this folder makes importable. They are in `sys.modules` while it is active."""

    def __init__(self, path: Path) -> None:
        self.path, self.modules = path, dict[str, ModuleType]()
        self.names: set[str] = set()
        self.data: set[Path] = set()
        """What its modules read while they were imported."""
        self._search_path = [str(path)]

    @contextmanager
    def active(self) -> Iterator[None]:
        rivals = {name for name in self.names if _is_elsewhere(sys.modules.get(name), self.path)}
        hidden = [name for name in list(sys.modules) if _top(name) in rivals] if rivals else []
        outer = {name: sys.modules.pop(name) for name in {*hidden, *self.modules} if name in sys.modules}
        outer_path, known = list(sys.path), set(sys.modules)
        sys.modules.update(self.modules)
        sys.path[:0] = self._search_path
        try:
            yield
        finally:
            added = [entry for entry in dict.fromkeys(sys.path) if entry not in outer_path]
            private = [entry for entry in added if not is_installed(absolute(entry))]
            self._search_path = list(dict.fromkeys([*private, str(self.path)]))
            homes = set(map(absolute, private))
            fresh = sys.modules.keys() - known - self.modules.keys()
            own = [
                name for name in fresh if _top(name) in rivals or _home(sys.modules.get(_top(name))) in homes
            ]
            self.modules = {
                name: sys.modules.pop(name) for name in (*self.modules, *own) if name in sys.modules
            }
            sys.modules.update(outer)
            sys.path[:] = [*outer_path, *(entry for entry in added if entry not in private)]


_folder = cache(_Folder)


class UserCode:
    """A module, as found from a folder. Iterating gives the user's files that it has imported or read so far."""

    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._name = _folder(absolute(folder)), name
        self.active = self._folder.active
        self._dynamic: set[str] = set()

    def module(self) -> ModuleType:
        """Unchanged code is not run again, since it may register names that cannot be registered twice."""
        importlib.invalidate_caches()
        folder = self._folder
        packages = (entry.name for entry in os.scandir(folder.path) if entry.is_dir())
        folder.names = {*packages, *(found.name for found in pkgutil.iter_modules([str(folder.path)]))} - {
            "__main__"
        }
        with self.active():
            files = self._modules()
            changed = [path for path in (*files.values(), *folder.data) if _has_changed(path)]
            for name in files.keys() - {"__main__"} if changed else ():
                del sys.modules[name]
            for path in changed:
                # Bytecode goes by its source's size and whole seconds.
                with suppress(OSError):
                    Path(cache_from_source(str(path))).unlink()
        with self.watched() as data:
            module = importlib.import_module(self._name)
        folder.data |= data
        _stamps.update({path: stamp(path) for path in self})
        return module

    @contextmanager
    def watched(self) -> Iterator[set[Path]]:
        """Active, and noting the modules that come in by a name which only the running code knows."""
        with self.active(), files_opened() as data:
            before = set(sys.modules)
            yield data
            self._dynamic |= sys.modules.keys() - before

    def __iter__(self) -> Iterator[Path]:
        with self.active():
            files = {*self._modules().values(), *self._folder.data}
        for path in files - _stamps.keys():
            _stamps[path] = stamp(path)
        return iter(files)

    def _modules(self) -> dict[str, Path]:
        found: dict[str, Path] = {}
        waiting, seen = [self._name, *self._dynamic, *self._folder.modules], set()
        while waiting:
            if (name := waiting.pop()) in seen or name not in sys.modules:
                continue
            seen.add(name)
            file = _attribute(sys.modules[name], "__file__")
            if isinstance(file, str) and not is_installed(absolute(file)):
                found[name] = absolute(file)
                waiting += [name.rpartition(".")[0], *_imported_by(sys.modules[name])]
        return found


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


def _is_elsewhere(module: ModuleType | None, folder: Path) -> bool:
    home = _home(module)
    if module is None or home is None or home == folder or is_installed(home / module.__name__):
        return False
    # A folder without __init__.py gives way to a module of its name.
    local = folder / module.__name__
    return not _attribute(module, "__file__") or not local.is_dir() or (local / "__init__.py").exists()


def _has_changed(path: Path) -> bool:
    if path in _stamps:
        return _stamps[path] != stamp(path)
    # The user's program imported it, at some time since it started.
    return not path.exists() or path.stat().st_mtime > psutil.Process().create_time()


def _imported_by(module: ModuleType) -> Iterator[str]:
    """Names that may be modules, from its import statements. Those that were loaded before leave no other trace."""
    with suppress(OSError, SyntaxError, ValueError, ImportError):
        for node in ast.walk(ast.parse(Path(str(module.__file__)).read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                source = resolve_name("." * node.level + (node.module or ""), module.__package__)
                yield from (source, *(f"{source}.{alias.name}" for alias in node.names))
