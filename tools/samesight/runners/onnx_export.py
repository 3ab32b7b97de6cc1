"""From a torch module to an ONNX file."""

import hashlib
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx
import torch

from samesight.base.arrays import Array
from samesight.base.quiet import quiet
from samesight.models.types import INPUT, TorchGraph
from samesight.runners.builds import Trace, trace_of
from samesight.runners.exporting import export, shape_conditions

_TORCHSCRIPT_OPSET = 17
_TRACED_SIDE = 256


def trace(graph: TorchGraph, image: Array, free: Sequence[int]) -> Trace:
    with quiet():
        if graph.needs_torchscript:
            return _by_torchscript(graph.module, image, free)
        return trace_of(export(graph.module, torch.tensor(image), free), _write)


def _write(program: Any, path: Path) -> None:
    names = list(program.call_spec.out_spec.context)
    try:
        with quiet():
            converted = torch.onnx.export(
                program, input_names=[INPUT], output_names=names, dynamo=True, verbose=False
            )
    except torch.onnx.OnnxExporterError as error:
        # Its own text is a form for reporting bugs. What went wrong is at the end of the chain.
        cause: BaseException = error
        while cause.__cause__:
            cause = cause.__cause__
        raise RuntimeError(f"the export to ONNX failed: {cause}") from error
    assert converted is not None
    converted.save(path)


def _by_torchscript(module: Any, image: Array, free: Sequence[int]) -> Trace:
    # The file is its own key in the cache, so it must not depend on which image came first.
    blank = torch.zeros([_TRACED_SIDE if axis in free else length for axis, length in enumerate(image.shape)])
    file: Any = io.BytesIO()
    with torch.no_grad():
        torch.onnx.export(
            # The tracer cannot look into a module that is TorchScript already.
            module.module if isinstance(module.module, torch.jit.ScriptModule) else module,
            (blank,),
            file,
            input_names=[INPUT],
            output_names=list(module(blank)),
            dynamic_axes={INPUT: list(free)},
            opset_version=_TORCHSCRIPT_OPSET,
            dynamo=False,
        )

    def write(path: Path) -> None:
        model = onnx.load_from_string(file.getvalue())
        _compute_empty_branches(model.graph)
        path.write_bytes(model.SerializeToString())

    return Trace(hashlib.sha256(file.getbuffer()).hexdigest(), shape_conditions(image.shape, free), write)


def _compute_empty_branches(graph: onnx.GraphProto) -> None:
    """torchvision's NMS returns an empty constant for no boxes, which OpenVINO reads as one uninitialised index."""
    for node in (node for node in graph.node if node.op_type == "If"):
        branch = onnx.helper.get_node_attr_value(node, "then_branch")
        if [inner.op_type for inner in branch.node] != ["Constant"]:
            continue
        constant, name = branch.node[0].attribute[0].t, branch.node[0].output[0]
        if (list(constant.dims), constant.data_type) == ([0], onnx.TensorProto.INT64):
            del branch.node[:]
            # In this branch the condition holds, so its negation has nothing to index.
            branch.node.extend(
                [
                    onnx.helper.make_node("Constant", [], [f"{name}/flat"], value_ints=[-1]),
                    onnx.helper.make_node("Reshape", [node.input[0], f"{name}/flat"], [f"{name}/holds"]),
                    onnx.helper.make_node("Not", [f"{name}/holds"], [f"{name}/fails"]),
                    onnx.helper.make_node("NonZero", [f"{name}/fails"], [f"{name}/places"]),
                    onnx.helper.make_node("Reshape", [f"{name}/places", f"{name}/flat"], [name]),
                ]
            )
