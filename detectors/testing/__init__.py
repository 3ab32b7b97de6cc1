"""Helpers for tests of detectors, with the arguments of their namesakes in `detectron2.utils.testing`."""

from detectors.testing.comparing import assert_instances_allclose, convert_scripted_instances
from detectors.testing.exporting import (
    has_dynamic_axes,
    register_custom_op_onnx_export,
    unregister_custom_op_onnx_export,
)
from detectors.testing.reloading import reload_exported_model, reload_lazy_config, reload_script_model
from detectors.testing.samples import get_model_no_weights, get_sample_coco_image, random_boxes
from detectors.testing.skipping import (
    min_torch_version,
    skipIfOnCPUCI,
    skipIfUnsupportedMinOpsetVersion,
    skipIfUnsupportedMinTorchVersion,
)

__all__ = [
    "assert_instances_allclose",
    "convert_scripted_instances",
    "get_model_no_weights",
    "get_sample_coco_image",
    "has_dynamic_axes",
    "min_torch_version",
    "random_boxes",
    "register_custom_op_onnx_export",
    "reload_exported_model",
    "reload_lazy_config",
    "reload_script_model",
    "skipIfOnCPUCI",
    "skipIfUnsupportedMinOpsetVersion",
    "skipIfUnsupportedMinTorchVersion",
    "unregister_custom_op_onnx_export",
]
