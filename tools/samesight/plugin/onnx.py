"""The toolbox for ONNX graphs."""

from typing import TYPE_CHECKING

from samesight.base.lazy import on_first_use

__all__ = [
    "DETECTOR_CONFIG",
    "OWN_SETTINGS",
    "Cutter",
    "Int8Kernels",
    "Outline",
    "Recipe",
    "append",
    "constant",
    "cpu_session",
    "halve_attention",
    "in_precision",
    "onnx_file",
    "operand",
    "read_onnx",
]

if TYPE_CHECKING:
    from samesight.core.plan import Int8Kernels
    from samesight.models import onnx_file
    from samesight.models.signature import DETECTOR_CONFIG, OWN_SETTINGS
    from samesight.onnx_tools.attention import halve_attention
    from samesight.onnx_tools.cutting import Cutter
    from samesight.onnx_tools.editing import append, constant, operand
    from samesight.onnx_tools.files import read_onnx
    from samesight.onnx_tools.precision import Recipe, in_precision
    from samesight.onnx_tools.sessions import cpu_session
    from samesight.sides.conversion import Outline
else:
    __getattr__ = on_first_use(__name__, __file__)
