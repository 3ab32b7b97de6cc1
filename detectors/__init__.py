"""Detectors from Detectron2's configs and checkpoints, compiled ahead of time. See docs/detectors.md."""

from typing import TYPE_CHECKING, Any

from samesight.plugin import require
from samesight.plugin.system import on_first_use

if TYPE_CHECKING:
    from detectors.compiler.module import CompiledModel
    from detectors.compiler.package import compile_model, load_compiled
    from detectors.compiler.target import Target, detect_target
    from detectors.config.schema import Config
    from detectors.default_predictor import DefaultPredictor
    from detectors.instances import Instances
    from detectors.loading import load_config, load_model
    from detectors.model.rcnn import RCNN
    from detectors.model.retinanet import RetinaNet
    from detectors.onnx_export import export_onnx
    from detectors.postprocessing import postprocess
    from detectors.predictor import Predictor
    from detectors.preprocessing import preprocess

__all__ = [
    "RCNN",
    "CompiledModel",
    "Config",
    "DefaultPredictor",
    "Instances",
    "Predictor",
    "RetinaNet",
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

_imported = on_first_use(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'detectors' has no attribute {name!r}")
    require("torch", "detectors")
    return _imported(name)


def __dir__() -> list[str]:
    return __all__
