"""All that a model's results depend on, other than the image, by content."""

import hashlib
import os
import pickle
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import psutil

from samesight.base import hardware, registry
from samesight.base.files import digest
from samesight.base.reading import absolute, is_installed, stamp
from samesight.inputs.user_function import UserFunction
from samesight.models.saved_modules import SavedModule
from samesight.models.types import Model, TorchGraph
from samesight.sides.module_code import code_in, code_of
from samesight.sides.pipeline import Pipeline
from samesight.sides.subject import of_tensors

_READS_VARIABLES = re.compile(rb"environ|getenv|expandvars")
_IMPORTS_BY_NAME = re.compile(rb"__import__|import_module|sys\.modules")
_OF_THE_SHELL = frozenset({"_", "OLDPWD", "PWD", "SHLVL"})
Libraries = Mapping[str, tuple[str, str]]
"""By a module's name, the stamp and the digest of its file."""


def identity_of(pipeline: Pipeline) -> str | None:
    """None where it cannot be told. Ask before anything is built, which may change the model."""
    model, target = pipeline.model, pipeline.target
    # A plug-in may depend on anything, and an image in a batch on its neighbours.
    if not (_is_ours(type(pipeline.runner)) and _is_ours(type(model.graph))) or pipeline.at_once > 1:
        return None
    content = hashlib.sha256()
    # A model may hold an object of any kind, which raises what it likes when it is taken apart.
    with suppress(Exception):
        _Digester(SimpleNamespace(write=content.update)).dump(
            (
                model.graph.like if isinstance(model.graph, SavedModule) else model.graph,
                replace(model.settings, calibration=(), plan=None),
                model.integer_pixels,
                sorted(digests_of(model.files, home_of(model)).items()),
                _users_code(model),
                target,
                (hardware.cpu_identity(), hardware.cpu_flags()),
                hardware.gpu_names() if target.device != "cpu" else None,
                (sys.version, sorted(_distributions())),
            )
        )
        return content.hexdigest()
    return None


def has_users_code(model: Model) -> bool:
    return any(path.suffix == ".py" for path in model.files)


def files_of(pipeline: Pipeline) -> set[Path]:
    """The user's that it has read by now. Code that imports by a name which it computes may use any of the modules."""
    modules = _module_files().values() if _says(pipeline.model, _IMPORTS_BY_NAME) else ()
    own = (path for path in map(absolute, modules) if path.is_file() and not is_installed(path))
    return {*pipeline.model.files, *pipeline.files_read, *own}


def home_of(model: Model) -> Path:
    """The folder from which its files are named, so that another checkout has the same names."""
    return Path(os.path.commonpath([path.parent for path in model.files] or [Path.cwd()]))


def digests_of(files: Iterable[Path], home: Path) -> dict[str, str]:
    return {os.path.relpath(path, home): digest(path) for path in files}


def libraries(known: Libraries) -> Libraries | None:
    """The loaded modules of Python, samesight and every library, which an edit changes as no version shows.

    None if one has changed since this process started, and so may not be what it runs.
    known: an earlier answer, which spares the reading of files that still have their stamps.
    """
    # The system gives that time up to a second early.
    started, found = psutil.Process().create_time() + 1, {}
    for name, path in _library_files():
        if own := stamp(path):
            if path.stat().st_ctime > started:
                return None
            found[name] = (
                own,
                known[name][1] if name in known and known[name][0] == own else _digest(path, own),
            )
    return found


@cache
def _digest(path: Path, stamp: str) -> str:
    return digest(path)


def _library_files() -> Iterator[tuple[str, Path]]:
    """A library that is used from its checkout is told from the user's own code by its version."""
    files = _module_files()
    tops = {
        name
        for name, file in files.items()
        if "." not in name
        and ("__version__" in _members(sys.modules.get(name)) or is_installed(absolute(file)))
    }
    tops = (tops | registry.own_packages()) - {"__main__"}
    return ((name, Path(file)) for name, file in files.items() if name.partition(".")[0] in tops)


def _module_files() -> dict[str, str]:
    files = ((name, _members(module).get("__file__")) for name, module in list(sys.modules.items()))
    return {name: file for name, file in files if isinstance(file, str)}


def _members(module: object) -> Mapping[str, Any]:
    """Some modules import, or raise, when they are asked for an attribute."""
    return getattr(module, "__dict__", {})


def _distributions() -> Iterator[str]:
    """Their names and versions. They also stand for the native libraries, which are no modules."""
    for folder in sys.path:
        with suppress(OSError):
            yield from (name for name in os.listdir(folder) if name.endswith(".dist-info"))  # noqa: PTH208


def _users_code(model: Model) -> object:
    """The values that its functions name, which need not be those in its files, and the variables that it may read."""
    functions = (model.settings.decoder, model.settings.preprocess)
    graph, reads_variables = model.graph, _says(model, _READS_VARIABLES)
    is_built = has_users_code(model) and not isinstance(graph, SavedModule)
    return (
        code_in(("", each.function) for each in functions if isinstance(each, UserFunction)),
        code_of(graph.module) if is_built and isinstance(graph, TorchGraph) else None,
        sorted(each for each in os.environ.items() if reads_variables and each[0] not in _OF_THE_SHELL),
    )


def _says(model: Model, words: re.Pattern[bytes]) -> bool:
    return any(words.search(path.read_bytes()) for path in model.files if path.suffix == ".py")


def _is_ours(value: type | FunctionType) -> bool:
    return (value.__module__ or "").partition(".")[0] in registry.own_packages()


class _Digester(pickle.Pickler):
    """Writes every weight and attribute of a loaded model, from wherever they came. Nothing reads it back."""

    def persistent_id(self, value: Any) -> Any:
        torch = sys.modules.get("torch")
        if isinstance(value, str):
            # Pickle would tell equal strings apart by their addresses.
            return value.encode(errors="backslashreplace")
        if torch and isinstance(value, torch.Tensor):
            return [str(value.dtype), list(value.shape), *of_tensors({"": value})]
        if isinstance(value, Path):
            return digest(value) if value.is_file() else str(value)
        if isinstance(value, set | frozenset):
            return sorted(value, key=repr)
        if isinstance(value, ModuleType):
            return value.__name__
        if isinstance(value, type):
            return [value.__module__, value.__qualname__]
        if isinstance(value, FunctionType):
            cells = () if _is_ours(value) else value.__closure__ or ()
            where = [value.__module__, value.__qualname__, value.__code__.co_firstlineno]
            return [*where, value.__defaults__, value.__kwdefaults__, *(cell.cell_contents for cell in cells)]
        return None
