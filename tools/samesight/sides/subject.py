"""What a recording or a baseline is of, and a fingerprint of it that is the same in every checkout."""

import hashlib
import importlib.util
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from typing_extensions import Self

from samesight.base.errors import explained
from samesight.base.files import StrPath, digest
from samesight.base.programs import names_program
from samesight.base.reading import absolute
from samesight.core.ids import ImageId
from samesight.inputs.config import read_config
from samesight.inputs.images import Images, find_images
from samesight.inputs.settings import Size, parse_settings
from samesight.inputs.user_function import UserFunction, names_code
from samesight.models.formats import FUNCTION, without_prefix
from samesight.sides.module_code import code_in, code_of
from samesight.sides.programs.naming import program_of

FOR_THE_CANDIDATE = frozenset({"calibration", "plan"})
"""Settings that say how to lower the precision, and so leave the reference as it is."""
_IN_A_HIDDEN_FOLDER = re.compile(r"(^|/)\.[^./][^/]*/")
_MOST_NAMED = 3


@dataclass(frozen=True)
class Subject:
    model: Any
    images: Mapping[ImageId, Path]
    weights: StrPath | None
    settings: Mapping[str, Any]
    """Checked, and with those of the config file."""
    data: tuple[StrPath, ...] = ()
    """Other files that the model reads."""

    @classmethod
    def of(
        cls,
        model: Any,
        images: Images,
        weights: StrPath | None,
        config: StrPath | None,
        settings: Mapping[str, Any],
        data: StrPath | Iterable[StrPath] = (),
    ) -> Self:
        merged = (read_config(config) if config else {}) | parse_settings(settings)
        listed = (data,) if isinstance(data, str | os.PathLike) else tuple(data)
        return cls(model, find_images(images), weights, merged, listed)

    @property
    def name(self) -> str:
        return short_name(self.model)

    @property
    def reference_settings(self) -> dict[str, Any]:
        return {key: value for key, value in self.settings.items() if key not in FOR_THE_CANDIDATE}

    @cached_property
    def fingerprint(self) -> dict[str, Any]:
        """Plain JSON. It goes by content, and loads no model."""
        settings = self.reference_settings
        if "mean_file" in settings:
            settings["mean_file"] = _of_path(Path(settings["mean_file"]))
        if "labels" in settings:
            settings["labels"] = _of_value(sorted(settings["labels"].items()))
        settings |= {key: _of_value(settings[key]) for key in ("dictionary", "priors") if key in settings}
        settings |= {
            key: _of_function(settings[key])
            for key in ("decoder", "preprocess")
            if names_code(settings.get(key))
        }
        in_memory = not (isinstance(self.model, str | os.PathLike) or names_program(self.model))
        return {
            "model": _of_model(self.model),
            **({"code": _of_value(code_of(self.model))} if in_memory else {}),
            "weights": _of_named(os.fspath(self.weights)) if self.weights else None,
            "data": _of_value(sorted(_of_path(Path(path)) for path in self.data)) if self.data else None,
            "settings": plain(settings),
            "images": dict(sorted((str(key), _of_path(path)) for key, path in self.images.items())),
        }

    def files_of(self, read: frozenset[Path]) -> dict[str, str]:
        """The digest of each file that the side has read and the fingerprint lacks, but for those in caches."""
        named = (self.weights, self.settings.get("mean_file"), self._file)
        others = read.difference(absolute(name) for name in named if name)
        paths = {Path(os.path.relpath(path, self._home)).as_posix(): path for path in sorted(others)}
        return {name: digest(path) for name, path in paths.items() if not _IN_A_HIDDEN_FOLDER.search(name)}

    def changed_files(self, before: Mapping[str, str]) -> str:
        """Words for those that are no longer as `files_of` found them. It loads no model."""
        now = dict(before)
        for name in before:
            path = absolute(self._home / name)
            if path.is_file():
                now[name] = digest(path)
            # What lies outside the project, such as a library's checkout, need not be on every machine.
            elif path.is_relative_to(self._home) or path.is_relative_to(Path.cwd()):
                del now[name]
        return changed_keys(before, now)

    @property
    def _file(self) -> str | None:
        if names_program(self.model):
            main = program_of(self.model).main_file
            return str(main) if main else None
        return _located(os.fspath(self.model))[0] if isinstance(self.model, str | os.PathLike) else None

    @property
    def _home(self) -> Path:
        file = self._file
        if file and os.path.isdir(file):  # noqa: PTH112
            return absolute(file)
        return absolute(file).parent if file and os.path.exists(file) else Path.cwd()  # noqa: PTH110


def short_name(model: Any) -> str:
    """A model's name without the folder that it lies in."""
    if names_program(model):
        return re.sub(r"[^\s:=]*/", "", program_of(model).name)
    if isinstance(model, str | os.PathLike):
        return absolute(model).name
    return type(model).__name__


def plain(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Settings as they come back from JSON."""
    return {
        key: str(value) if isinstance(value, Size) else list(value) if isinstance(value, tuple) else value
        for key, value in sorted(settings.items())
    }


def changes(before: Mapping[str, Any], now: Mapping[str, Any]) -> dict[str, str]:
    """For each part in which two fingerprints differ, words for it, such as "the images (cat, dog)"."""
    return {
        part: f"the {part}" + (f" ({changed_keys(before[part], value)})" if isinstance(value, dict) else "")
        for part, value in now.items()
        # Recordings of the first release have no digest of the code.
        if (part != "code" or part in before) and before[part] != value
    }


def changed_keys(before: Mapping[str, Any], now: Mapping[str, Any]) -> str:
    keys = sorted(key for key in {*before, *now} if before.get(key) != now.get(key))
    more = len(keys) - _MOST_NAMED
    return ", ".join(keys[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")


def _of_model(model: Any) -> str:
    if names_program(model):
        program = program_of(model)
        return _of_value([program.fingerprint(), program.main_file and _of_path(program.main_file)])
    if not isinstance(model, str | os.PathLike):
        with explained("cannot read the model's weights", "Give a torch module, or a model's file."):
            return _of_value([repr(model), *of_tensors(model.state_dict())])
    name, function = _located(os.fspath(model))
    if function:
        return _of_value([_of_named(name), function])
    # Stored fingerprints have these in the model's own digest.
    beside = [Path(name + end) for end in (".data", "_data") if os.path.isfile(name + end)]  # noqa: PTH113
    return _of_value([_of_named(name), *map(_of_path, beside)]) if beside else _of_named(name)


def _of_function(own: str) -> str:
    return _of_value(code_in([("", own.function)])) if isinstance(own, UserFunction) else _of_model(own)


def _located(name: str) -> tuple[str, str | None]:
    """The file or id that a model's name stands for, and the function in it."""
    if without_prefix(name) == name and not os.path.exists(name) and (found := FUNCTION.fullmatch(name)):  # noqa: PTH110
        return _source_file(found[1]), found[2]
    return without_prefix(name), None


def of_tensors(state: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    import torch

    for name, tensor in state.items():
        if isinstance(tensor, torch.Tensor):
            content = tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy()
            yield name, hashlib.sha256(content.data).hexdigest()


def _source_file(module: str) -> str:
    if module.endswith(".py"):
        return module
    # The loader looks in the working directory first.
    local = Path(*module.split("."))
    for path in (Path(f"{local}.py"), local / "__init__.py"):
        if path.is_file():
            return str(path)
    with suppress(ImportError, ValueError):
        spec = importlib.util.find_spec(module)
        if spec and spec.origin:
            return spec.origin
    return module


def _of_named(name: str) -> str:
    """An id of the Hub, a zoo name or a URL is known by its name alone."""
    path = Path(name)
    is_local = os.path.exists(name) or path.is_absolute()  # noqa: PTH110
    return _of_path(path) if is_local else _of_value(name)


def _of_path(path: Path) -> str:
    with explained(f"cannot read {path}", "Check the path."):
        if path.is_dir():
            inside = (
                each for each in sorted(path.iterdir()) if not each.name.startswith((".", "__pycache__"))
            )
            return _of_value([(each.name, _of_path(each)) for each in inside])
        return digest(path)


def _of_value(value: Any) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()
