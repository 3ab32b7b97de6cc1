"""Which format a name stands for. The table's keys are a ".suffix", a "prefix:", or a kind that has neither."""

import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from samesight.base import registry
from samesight.base.errors import SamesightError
from samesight.base.files import StrPath
from samesight.base.limits import check_model_sizes
from samesight.base.programs import names_program
from samesight.models.overrides import without_overrides
from samesight.models.types import Source

FUNCTION = re.compile(r"(.+):([A-Za-z_][\w.]*)")
_HUB_ID = re.compile(r"\w[\w.-]*(/\w[\w.-]*)?")
_ZOO_NAME = re.compile(r"(.*/)?\w+_[RX]_(50|101|152)_\w+")
WEIGHT_SUFFIXES = (".pt", ".pth", ".pkl", ".bin", ".ckpt", ".safetensors")
# In an exporter's folder these describe the model.
_DESCRIBING = (".yaml", ".yml")


def open_source(model: Any, weights: StrPath | None) -> tuple[str, Source]:
    """The model's name, and what its format's loader finds."""
    if names_program(model):
        raise SamesightError(
            f"{model if isinstance(model, str) else 'a function'} is a program, and this command needs a model's "
            "graph. Name the model that the program runs. `run`, `check`, `explain` and `bench` take programs."
        )
    if not isinstance(model, str | os.PathLike):
        check_model_sizes(weights)
        kind = getattr(model, "samesight_format", "function")
        return type(model).__name__, registry.load("formats", kind)(model, weights)
    name, overrides = without_overrides(os.fspath(model))
    kind, located = _format_of(name)
    if overrides and kind not in ("detectron2", *_DESCRIBING):
        raise SamesightError(
            f"{overrides[0]} is a key of a Detectron2 config, and {name} is none. Leave it out."
        )
    check_model_sizes(located, weights)
    source: Source = registry.load("formats", kind)(located, weights, *([overrides] if overrides else []))
    is_part = located != os.fspath(model) and (not overrides or os.path.isfile(located))  # noqa: PTH113
    return os.fspath(model), replace(source, files=(*source.files, Path(located))) if is_part else source


def without_prefix(name: str) -> str:
    """The file of a name such as torchscript:model.pt."""
    prefix, colon, rest = name.partition(":")
    return rest if colon and registry.has("formats", f"{prefix.lower()}:") else name


def _format_of(name: str) -> tuple[str, str]:
    """The table's key, and what its loader is given."""
    if without_prefix(name) != name:
        return name.partition(":")[0].lower() + ":", os.path.expanduser(without_prefix(name))  # noqa: PTH111
    path, suffix = Path(name), Path(name).suffix.lower()
    suffixes = [key for key in registry.entries("formats") if key.startswith(".")]
    # Unlike pathlib, os.path takes a name that is too long.
    has_config = os.path.exists(path / "config.json")  # noqa: PTH110
    # People keep a zoo model's outputs in a folder of its name.
    if _ZOO_NAME.fullmatch(name) and not has_config:
        return "detectron2", name
    if os.path.isdir(name):  # noqa: PTH112
        export = None if has_config else _export_in(path, suffixes)
        return (export.suffix.lower(), str(export)) if export else ("huggingface", name)
    if suffix in suffixes:
        return suffix, name
    _refuse_non_models(name, suffix)
    if not os.path.exists(path):  # noqa: PTH110
        if FUNCTION.fullmatch(name):
            return "function", name
        if _HUB_ID.fullmatch(name):
            return "huggingface", name
    raise SamesightError(
        f"{name} is not a model. Name a Hugging Face id or folder, an exporter's folder, a module:function, "
        f"or a file of one of these kinds: {', '.join(suffixes)}."
    )


def _export_in(folder: Path, suffixes: list[str]) -> Path | None:
    kinds = set(suffixes).difference(_DESCRIBING)
    found = sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() in kinds)
    if len(found) > 1:
        names = ", ".join(path.name for path in found[:4])
        raise SamesightError(f"{folder} holds {len(found)} models, such as {names}. Name one of them.")
    return found[0] if found else None


def _refuse_non_models(name: str, suffix: str) -> None:
    if suffix and registry.has("formats", f"{suffix[1:]}:"):
        raise SamesightError(f"{name} can hold code. If you trust it, name it as {suffix[1:]}:{name}.")
    if suffix == ".caffemodel":
        raise SamesightError(
            f"{name} holds weights. Name its .prototxt, with --weights {name}, "
            f"or for a port --against-set weights={name}."
        )
    if suffix == ".bin":
        for graph in filter(os.path.isfile, (Path(name).with_suffix(own) for own in (".param", ".xml"))):
            raise SamesightError(f"{name} holds weights. Name their graph, {graph}.")
    if suffix in WEIGHT_SUFFIXES:
        raise SamesightError(
            f"{name} holds weights, and loading a model from it would run its code. "
            + (
                f"If it is Ultralytics' and you trust it, name it as ultralytics:{name}. "
                if suffix == ".pt"
                else ""
            )
            + f"Name its Detectron2 config, or a module:function that builds it, with --weights {name}. "
            f"Or export it to ONNX. If it is TorchScript that you trust, name it as torchscript:{name}."
        )
