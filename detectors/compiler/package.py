"""A compiled model as one file: its program, its weights, and what it was built for."""

import json
import os
import tempfile
import warnings
import zlib
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import safetensors.torch
import torch
from safetensors import safe_open
from torch import Tensor

from detectors.compiler import program
from detectors.compiler.calibration import calibrate
from detectors.compiler.module import CompiledModel
from detectors.compiler.target import Target, detect_target
from detectors.config.schema import Config
from detectors.config.stored import as_stored, from_stored
from detectors.model.base import DetectionModel
from detectors.preprocessing import is_one_image, preprocess
from samesight import SamesightError
from samesight.plugin import StrPath, cache, explained
from samesight.plugin.system import check_writable, limits
from samesight.plugin.vision import find_images

SUFFIX = ".rcnn"
_FORMAT = "samesight-rcnn"
_VERSION = 1


class Package(NamedTuple):
    path: Path
    config: Config
    target: Target
    built_for: dict[str, str]
    weights: dict[str, Tensor]
    ranges: dict[str, Tensor]
    program: Tensor


def ranges_for(model: DetectionModel, target: Target, calibration: Any) -> dict[str, Tensor]:
    if target.precision != "int8":
        return {}
    if isinstance(calibration, str | os.PathLike):
        calibration = find_images(calibration).values()
    images = () if calibration is None else [calibration] if is_one_image(calibration) else calibration
    return calibrate(model, (preprocess(image, model.config) for image in images))


def compile_model(
    model: DetectionModel, target: Target, workdir: StrPath, name: str, *, calibration: Any = None
) -> CompiledModel:
    """Compile for any batch and image size, and save the package as `workdir`/`name`.rcnn.

    The program is cached, so another checkpoint of the same architecture needs no compiler.
    calibration: for int8, images like those that it will see: a folder, a glob, or any that `preprocess` takes.
    """
    if not isinstance(model, DetectionModel) or not isinstance(target, Target):
        raise SamesightError(
            "compile_model takes a model from `load_model`, and then a target from `detect_target`."
        )
    if not name or Path(name).name != name:
        raise SamesightError(f"the name {name!r} is no file name. Give the folder in `workdir`.")
    path = Path(workdir, name.removesuffix(SUFFIX) + SUFFIX)
    check_writable(path)
    weights = {
        key: value.to("cpu", torch.float32, copy=True).contiguous()
        for key, value in model.state_dict().items()
    }
    ranges = ranges_for(model, target, calibration)
    compiled = CompiledModel(model.config, target, weights, ranges)
    _save(path, compiled, {"weights": weights, "ranges": ranges})
    compiled.path = path
    return compiled


def load_compiled(path: StrPath, *, rebuild: bool = True) -> CompiledModel:
    """Open a package. It holds native code, so open only one that you would run as a program.

    One built for another machine or version is compiled again from its weights, with a warning, or without
    `rebuild` refused.
    """
    return started(read_package(Path(path)), rebuild)


def started(package: Package, rebuild: bool = True) -> CompiledModel:
    path, config, stored, built = package.path, package.config, package.target, package.built_for
    has_device = stored.device == "cpu" or int(stored.device.partition(":")[2]) < torch.cuda.device_count()
    if not has_device:
        raise SamesightError(
            f"{path} was built for {stored.device}, which this machine lacks. Compile the model here."
        )
    now = program.built_for(stored)
    changes = "; ".join(
        _change(key, str(built.get(key)), value) for key, value in now.items() if built.get(key) != value
    )
    if changes and not rebuild:
        raise SamesightError(f"{path} was built for {changes}. Compile it again, or pass rebuild=True.")
    if changes:
        warnings.warn(
            f"{path} was built for {changes}. Its weights run on a program compiled here.", stacklevel=2
        )
        compiled = CompiledModel(
            config, detect_target(stored.precision, stored.device), package.weights, package.ranges
        )
    else:
        with tempfile.NamedTemporaryFile(suffix=".pt2") as file:
            with explained(
                f"cannot unpack {path} into {tempfile.gettempdir()}", "Free some space, or set TMPDIR."
            ):
                Path(file.name).write_bytes(package.program.numpy().tobytes())
            compiled = CompiledModel(config, stored, package.weights, package.ranges, Path(file.name))
    compiled.path = path
    return compiled


def _change(key: str, then: str, now: str) -> str:
    if key != "machine":
        return f"another version of {key} ({then}, and this is {now})"
    theirs, ours = (
        " ".join(word for word in one.split() if word not in other.split())
        for one, other in ((then, now), (now, then))
    )
    return f"another machine (only that has: {theirs or 'nothing'}; only this has: {ours or 'nothing'})"


def _checksum(tensors: Mapping[str, Tensor]) -> int:
    checksum = 0
    for name in sorted(tensors):
        checksum = zlib.crc32(tensors[name].numpy().data, checksum)
    return checksum


def _save(path: Path, compiled: CompiledModel, groups: Mapping[str, Mapping[str, Tensor]]) -> None:
    tensors = {
        f"{group}/{name}": tensor for group, members in groups.items() for name, tensor in members.items()
    }
    tensors["program/pt2"] = torch.frombuffer(
        bytearray(compiled.program_path.read_bytes()), dtype=torch.uint8
    )
    manifest = {
        "format": _FORMAT,
        "version": _VERSION,
        "config": as_stored(compiled.config),
        "target": asdict(compiled.target),
        "built_for": program.built_for(compiled.target),
        "checksum": _checksum(tensors),
    }
    with explained(f"cannot write {path}", "Free some space, or choose another folder."):
        path.parent.mkdir(parents=True, exist_ok=True)
        with cache.drafted(path) as draft:
            safetensors.torch.save_file(tensors, draft, {"manifest": json.dumps(manifest)})


def read_package(path: Path) -> Package:
    """None of its code is loaded."""
    with explained(
        f"cannot read the package {path}", "Check the path, or write it again with compile_model."
    ):
        manifest, groups = _read(path)
        config, target = from_stored(manifest["config"]), Target(**manifest["target"])
        return Package(
            path,
            config,
            target,
            manifest["built_for"],
            groups["weights"],
            groups["ranges"],
            groups["program"]["pt2"],
        )


def _read(path: Path) -> tuple[dict[str, Any], dict[str, dict[str, Tensor]]]:
    limits.check_model_sizes(path)
    with safe_open(path, "pt") as file:
        manifest = json.loads((file.metadata() or {}).get("manifest", "{}"))
        if manifest.get("format") != _FORMAT:
            raise SamesightError(f"{path} is not a compiled model. Name a {SUFFIX} file from compile_model.")
        if manifest["version"] > _VERSION:
            raise SamesightError(
                f"{path} has format version {manifest['version']}, and this samesight reads up to {_VERSION}. "
                "Upgrade samesight."
            )
        tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118 (it is no dict)
    if _checksum(tensors) != manifest["checksum"]:
        raise SamesightError(f"{path} is damaged. Copy it again, or write it again with compile_model.")
    groups: dict[str, dict[str, Tensor]] = {"weights": {}, "ranges": {}, "program": {}}
    for key, tensor in tensors.items():
        group, _, name = key.partition("/")
        groups[group][name] = tensor
    return manifest, groups
