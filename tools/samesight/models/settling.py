"""A model's settings, from its makers' convention, its original, its own file and the user."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from samesight.base.errors import SamesightError
from samesight.inputs.config import check_settings, overridden
from samesight.inputs.conventions import MAKERS, SCALING
from samesight.inputs.mean_image import mean_image
from samesight.inputs.settings import Settings, parse_settings
from samesight.inputs.user_function import UserFunction, names_code
from samesight.models.graph_inputs import OF_THE_IMAGE, Input, with_roles
from samesight.models.types import FileGraph, Graph, Model, Source
from samesight.models.user_code import UserCode, load_function

_FEWEST_LEVELS = 32


def _inherited(original: Model, stated: Mapping[str, Any]) -> Settings:
    base = original.settings
    # The pipeline tries the original's decoder first, but a converter may have added or removed a head.
    base = base if names_code(base.decoder) else replace(base, decoder="auto")
    return replace(base, layout="nchw") if "layout" in original.stated and "layout" not in stated else base


def _guesses(source: Source, base: Settings, told: Mapping[str, Any], is_port: bool) -> dict[str, Any]:
    """The convention of the model's makers, for what neither its file nor the user has said."""
    is_stated = {"resize", "scale"} <= source.settings.keys()
    if is_stated or base.resize != "none" or told.get("preprocess", base.preprocess):
        return {}
    guesses = parse_settings({**source.guesses, **MAKERS.get(told.get("decoder", ""), {})})
    if "size" in source.guesses:
        guesses |= parse_settings({"size": source.guesses["size"]})
    if guesses.get("resize") == "letterbox" and not (source.fixed_size or "size" in {*guesses, *told}):
        del guesses["resize"]
    left_out = {"channels"} if is_port else set()
    if is_port or _has_scaling(source, told):
        left_out |= SCALING
    return {key: value for key, value in guesses.items() if key not in left_out}


def _has_scaling(source: Source, told: Mapping[str, Any]) -> bool:
    return bool(told.keys() & SCALING or source.input_range)


def _other_inputs(graph: Graph) -> tuple[Input, ...]:
    return graph.inputs[1:] if isinstance(graph, FileGraph) else ()


def _assumed(
    source: Source, settings: Settings, told: Mapping[str, Any], guesses: Mapping[str, Any]
) -> tuple[str, ...]:
    certain = {*told, *(("pad_position",) if settings.varies else ("pad_multiple", "max_size"))}
    certain |= {"size"} if source.fixed_size else set()
    certain |= {"channels"} if source.gray else set()
    certain |= {"filter"} if settings.resize == "none" else set()
    certain |= {"scale"} if _has_scaling(source, told) else set()
    defaults = Settings()
    guessed = [key for key in guesses if getattr(settings, key) == guesses[key] != getattr(defaults, key)]
    of_pixels = (
        () if settings.preprocess else dict.fromkeys(("resize", "channels", "scale", *guessed, "filter"))
    )
    keys = [key for key in of_pixels if key not in certain]
    unnamed = (each for each in _other_inputs(source.graph) if each.name not in told.get("inputs", ()))
    if any(each.role in OF_THE_IMAGE for each in unnamed):
        keys.append("inputs")
    return tuple(keys)


def _with_functions(settings: Settings) -> tuple[Settings, list[UserCode]]:
    """With the user's own decoder and preprocessing loaded."""
    functions: dict[str, Any] = {}
    codes = []
    for key in ("decoder", "preprocess"):
        spec = getattr(settings, key)
        if names_code(spec) and not isinstance(spec, UserFunction):
            functions[key], code = load_function(spec, f"--{key}")
            codes.append(code)
    return replace(settings, **functions), codes


def _with_inputs(name: str, graph: Graph, settings: Settings, named: Iterable[str]) -> tuple[Graph, Settings]:
    others = _other_inputs(graph)
    if unknown := {*named} - {each.name for each in others}:
        raise SamesightError(
            f"--inputs names {', '.join(sorted(unknown))}, and beside the image {name} takes "
            f"{', '.join(map(str, others)) or 'nothing'}. Check the name."
        )
    if not (others and isinstance(graph, FileGraph)):
        return graph, settings
    inputs = with_roles(name, graph.inputs, settings.inputs)
    return replace(graph, inputs=inputs), replace(
        settings, inputs={each.name: each.role for each in inputs[1:]}
    )


def settled(name: str, source: Source, original: Model | None, changes: Mapping[str, Any]) -> Model:
    """original: that of a port. A file that only repeats what it stated must not undo the flags that followed."""
    if source.at_size and changes.get("size", source.fixed_size) != source.fixed_size:
        source = source.at_size(changes["size"])
    stated = parse_settings(source.settings, name)
    base, known = (_inherited(original, stated), original.stated) if original else (Settings(), {})
    if changes.get("preprocess", base.preprocess):
        if unused := [key for key in changes if key in (*SCALING, "resize", "size", "filter")]:
            raise SamesightError(
                f"--preprocess makes the whole input. Leave out --{unused[0].replace('_', '-')}."
            )
        stated.pop("channels", None)
    guesses = _guesses(source, base, stated | dict(changes), original is not None)
    settings = overridden(
        base, guesses | {key: value for key, value in stated.items() if known.get(key) != value}
    )
    if source.gray is not None and source.gray != (settings.channels == "gray"):
        settings = replace(settings, channels="gray" if source.gray else "rgb")
    settings = overridden(settings, changes)
    if source.gray is not None and source.gray != (settings.channels == "gray"):
        raise SamesightError(
            f"{name} takes {'one channel' if source.gray else 'three channels'}. Leave out --channels."
        )
    if source.fixed_size:
        if changes.get("size", source.fixed_size) != source.fixed_size:
            raise SamesightError(
                f"{name} takes {source.fixed_size} images, not {changes['size']}. Leave out --size, or export it again."
            )
        if settings.varies and "resize" in changes:
            raise SamesightError(
                f"{name} takes {source.fixed_size} images, which --resize {settings.resize} does not give. "
                "Choose stretch, letterbox or crop."
            )
        settings = replace(
            settings, size=source.fixed_size, resize="stretch" if settings.varies else settings.resize
        )
    check_settings(settings)
    levels = 255 / settings.scale / max(map(abs, settings.std)) + 1
    if source.integer_pixels and not settings.preprocess and levels < _FEWEST_LEVELS:
        raise SamesightError(
            f"{name} takes whole numbers, and these settings would leave only {levels:.0f} gray levels. "
            "Leave out --scale, --mean and --std."
        )
    scaling_known = bool(settings.preprocess or (stated.keys() | changes.keys() | guesses.keys()) & SCALING)
    if settings.mean_file and source.fixed_size:
        mean_image(settings.mean_file, source.fixed_size, 1 if settings.channels == "gray" else 3)
    advice = (source.scaling_advice,) if source.scaling_advice and not scaling_known and not original else ()
    lacks_size = (
        source.needs_size and settings.resize == "none" and not ("resize" in changes or settings.preprocess)
    )
    assumed = () if original else _assumed(source, settings, stated | dict(changes), guesses)
    graph, settings = _with_inputs(name, source.graph, settings, changes.get("inputs", ()))
    settings, codes = _with_functions(settings)
    return Model(
        name,
        graph,
        settings,
        notes=source.notes + advice,
        stated=stated,
        integer_pixels=source.integer_pixels,
        input_range=source.input_range,
        scaling_known=scaling_known,
        read=(source.files, *codes),
        lacks_size=lacks_size,
        named=frozenset(changes),
        assumed=assumed,
    )
