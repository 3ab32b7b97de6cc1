"""A model in a given precision, as a strongly typed graph: its casts and Q/DQ nodes say what is computed how."""

import hashlib
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import onnx
import onnx_ir as ir
from onnx_ir.passes import common as passes

from samesight.base.arrays import Array
from samesight.base.errors import SamesightError, explained
from samesight.core.plan import Plan
from samesight.onnx_tools.editing import is_float_product, layer_name
from samesight.onnx_tools.files import stored_precision
from samesight.onnx_tools.half_precision import all_but, half_precision_nodes, to_half_precision
from samesight.onnx_tools.quantising import quantise

# Where ONNX first allows per-channel scales, and convolutions in bfloat16.
_LEAST_OPSETS = {"int8": 13, "bf16": 22}
HALVES = {"fp16": ir.DataType.FLOAT16, "bf16": ir.DataType.BFLOAT16}


class Recipe(NamedTuple):
    precision: str
    calibration: Sequence[Mapping[str, Array]] = ()
    plan: Plan | None = None
    weight_bits: int = 8
    """For int8 without a plan, which has its own."""
    all_but: Collection[str] | None = None
    """For a subgraph in half precision: the nodes that are in fp32 in the whole graph."""

    def digest(self) -> str:
        digest = hashlib.sha256(f"{self.precision} {self.weight_bits}".encode())
        if self.plan:
            digest.update(self.plan.digest().encode())
        for name, values in (entry for batch in self.calibration for entry in batch.items()):
            digest.update(
                f"{name} {values.dtype} {values.shape}".encode() + np.ascontiguousarray(values).data
            )
        return digest.hexdigest()


def in_precision(
    model: onnx.ModelProto, recipe: Recipe, lower: Callable[[ir.Model], None] | None = None
) -> onnx.ModelProto:
    """Its inputs and outputs keep their types. lower: a last rewrite, for one runtime."""
    precision = recipe.precision
    if precision == "int8" and stored_precision(model) == "int8":
        precision = "fp32"
    if precision == "fp32" and not lower:
        return model
    if precision == "int8" and not (recipe.calibration or recipe.plan):
        raise SamesightError("int8 is calibrated on images like those that the model will see. Give it some.")
    with explained(f"cannot rewrite the model in {precision}", "Check it with onnx.checker, or use fp32."):
        editable, plan = normalised(model, precision), recipe.plan
        if precision in HALVES:
            if plan:
                nodes = half_precision_nodes(editable.graph, HALVES[precision])
                plan.check_layers(map(layer_name, filter(is_float_product, nodes)))
            if recipe.all_but is None:
                nodes = half_precision_nodes(editable.graph, HALVES[precision], plan.kept if plan else ())
            else:
                nodes = all_but(editable.graph, recipe.all_but)
            to_half_precision(editable.graph, HALVES[precision], nodes)
        elif precision == "int8":
            quantise(editable, recipe.calibration, plan, plan.weight_bits if plan else recipe.weight_bits)
        if lower:
            lower(editable)
        for step in (passes.RemoveUnusedNodesPass, passes.TopologicalSortPass, passes.NameFixPass):
            step()(editable)
        return ir.to_proto(editable)


def normalised(model: onnx.ModelProto, precision: str) -> ir.Model:
    """Ready to be rewritten: of an opset that has the precision, with no functions, and with its types known."""
    opset = max(entry.version for entry in model.opset_import if entry.domain in ("", "ai.onnx"))
    if opset < _LEAST_OPSETS.get(precision, 0):
        model = onnx.version_converter.convert_version(model, _LEAST_OPSETS[precision])
    editable = ir.from_proto(model)
    # From this version on, weights need not be listed as inputs.
    editable.ir_version = max(editable.ir_version, 10 if precision == "bf16" else 7)
    passes.RemoveInitializersFromInputsPass()(editable)
    passes.InlinePass()(editable)
    passes.LiftConstantsToInitializersPass(lift_all_constants=True, size_limit=0)(editable)
    return passes.ShapeInferencePass(check_type=False, strict_mode=False)(editable).model
