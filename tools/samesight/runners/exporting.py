"""torch.export for any image size, and the sizes for which the exported program is right."""

import math
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import torch
from torch.fx.experimental import _config as shapes_config
from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP
from torch.utils._sympy.printers import PythonPrinter

from samesight.runners.rewrites import drop_open_attention_masks

Shape = tuple[int, ...]
_LEAST_TRACED_SIDE = 128


def export(module: Any, image: torch.Tensor, free_axes: Sequence[int]) -> torch.export.ExportedProgram:
    """A program that is right for this image, and for as many other sizes as the module allows."""
    # Compilers shape their loops by the traced size, so a tiny first image would slow all that follow.
    enlarged = [
        length * math.ceil(_LEAST_TRACED_SIDE / length) if axis in free_axes else length
        for axis, length in enumerate(image.shape)
    ]
    if enlarged != list(image.shape):
        # A module that takes only small images can raise anything here.
        with suppress(Exception):
            program = _export(module, image.new_zeros(enlarged), free_axes)
            if hold(conditions_of(program), image.shape):
                return program
    return _export(module, image, free_axes)


def _export(module: Any, image: torch.Tensor, free_axes: Sequence[int]) -> torch.export.ExportedProgram:
    # Otherwise the trace would assume that no feature map ever shrinks to one pixel.
    with torch.no_grad(), shapes_config.patch(backed_size_oblivious=True):  # type: ignore[attr-defined]
        # What the trace assumed about sizes is then in the graph, where `conditions_of` finds it.
        program = torch.export.export(
            module,
            (image,),
            dynamic_shapes=(dict.fromkeys(free_axes, torch.export.Dim.AUTO),),
            strict=False,
            prefer_deferred_runtime_asserts_over_guards=True,
        )
    drop_open_attention_masks(program.graph)
    program.graph_module.recompile()
    return program


def code_of(program: torch.export.ExportedProgram) -> list[str]:
    """Its text. A branch, or a region with its own autocast, is a graph apart, and so are the outputs' names."""
    graphs = [part.code for part in program.graph_module.modules() if isinstance(part, torch.fx.GraphModule)]
    return [*graphs, str(program.call_spec.out_spec)]


def conditions_of(program: torch.export.ExportedProgram) -> list[str]:
    """Python expressions in `shape` that hold for the inputs which take the path that was traced.

    A module may branch on the size, as in `if height > width`. ONNX would drop the assertion that says so.
    """
    [name] = program.graph_signature.user_inputs
    [image] = [node for node in program.graph.nodes if node.name == name]
    lengths = [getattr(getattr(length, "node", None), "expr", length) for length in image.meta["val"].shape]
    axes = {
        length: type(length)(f"shape[{axis}]", **length.assumptions0)
        for axis, length in enumerate(lengths)
        if getattr(length, "is_Symbol", False)
    }
    if any(symbol not in axes for length in lengths for symbol in getattr(length, "free_symbols", ())):
        return shape_conditions(program.example_inputs[0][0].shape, ())

    def text(expression: Any) -> str:
        printer: Any = PythonPrinter()
        return str(expression if isinstance(expression, int) else printer.doprint(expression.xreplace(axes)))

    conditions = [f"shape[{axis}] == {text(length)}" for axis, length in enumerate(lengths)]
    for symbol in axes:
        bounds = program.range_constraints[symbol]
        conditions.append(f"{bounds.lower} <= {text(symbol)} <= {min(bounds.upper, 2**31)}")
    for part in program.graph_module.modules():
        for node in part.graph.find_nodes(op="call_function", target=torch.ops.aten._assert_scalar.default):
            claim = getattr(getattr(node.args[0], "meta", {}).get("val"), "node", None)
            # The others are about the data, such as how many boxes passed a threshold.
            if claim is not None and claim.expr.free_symbols <= axes.keys():
                conditions.append(text(claim.expr))
    return conditions


def shape_conditions(shape: Shape, free: Sequence[int]) -> list[str]:
    return [f"shape[{axis}] == {length}" for axis, length in enumerate(shape) if axis not in free]


def hold(conditions: list[str], shape: Shape) -> bool:
    # They come from the user's own cache, which also holds compiled code. torch keeps its guards the same way.
    return all(eval(condition, {**SYMPY_INTERP, "shape": shape}) for condition in conditions)
