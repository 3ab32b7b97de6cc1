"""Faster and Mask R-CNN from Detectron2's configs and checkpoints, compiled ahead of time. See docs/detectors.md."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from detectors.compiler.module import CompiledModel
    from detectors.compiler.package import compile_model, load_compiled
    from detectors.compiler.target import Target, detect_target
    from detectors.config.schema import Config
    from detectors.instances import Instances
    from detectors.loading import load_config, load_model
    from detectors.model.rcnn import RCNN
    from detectors.onnx_export import export_onnx
    from detectors.postprocessing import postprocess
    from detectors.predictor import Predictor
    from detectors.preprocessing import preprocess

__all__ = [
    "RCNN",
    "CompiledModel",
    "Config",
    "Instances",
    "Predictor",
    "Target",
    "compile_model",
    "detect_target",
    "export_onnx",
    "load_compiled",
    "load_config",
    "load_model",
    "postprocess",
    "preprocess",
]

_HOMES = {
    "RCNN": "model.rcnn",
    "CompiledModel": "compiler.module",
    "Config": "config.schema",
    "Instances": "instances",
    "Predictor": "predictor",
    "Target": "compiler.target",
    "compile_model": "compiler.package",
    "detect_target": "compiler.target",
    "export_onnx": "onnx_export",
    "load_compiled": "compiler.package",
    "load_config": "loading",
    "load_model": "loading",
    "postprocess": "postprocessing",
    "preprocess": "preprocessing",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'detectors' has no attribute {name!r}")
    from samesight.plugin import require

    require("torch", "detectors")
    return getattr(import_module(f"detectors.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
