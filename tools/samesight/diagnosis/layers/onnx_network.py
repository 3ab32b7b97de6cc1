"""An ONNX model, of which any piece can be run on a runner."""

import os
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import onnx
import onnx_ir as ir
from onnx_ir.passes.common import ShapeInferencePass

from samesight.base.errors import SamesightError
from samesight.core.arrays import Array
from samesight.diagnosis.layers.networks import Piece, Step
from samesight.models.onnx_file import stored_precision
from samesight.models.types import Input, OnnxGraph
from samesight.runners.base import Target
from samesight.runners.choice import runner_class

_FIRST_IR_WITH_BARE_WEIGHTS = 4


class OnnxNetwork:
    def __init__(self, path: Path, target: Target, scratch: Path) -> None:
        self.model, self._target, self._scratch = onnx.load(path), replace(target, streams=1), scratch
        self.nodes = list(self.model.graph.node)
        self.weights = {tensor.name: tensor for tensor in self.model.graph.initializer}
        self.inputs = [value.name for value in self.model.graph.input if value.name not in self.weights]
        self.steps = [
            Step(list(_read_by(node)), [name for name in node.output if name]) for node in self.nodes
        ]
        typed = ShapeInferencePass(check_type=False, strict_mode=False)(ir.from_proto(self.model)).model.graph
        values = (*typed.inputs, *(value for node in typed for value in node.outputs))
        self._types = {value.name: value.dtype.numpy() for value in values if value.dtype}
        self._sequences = {
            value.name for node in typed for value in node.outputs if isinstance(value.type, ir.SequenceType)
        }

    def on_pixels(self) -> list[str]:
        """The tensors whose values depend on the image, and not just on its size."""
        found = dict.fromkeys(self.inputs)
        for node, step in zip(self.nodes, self.steps, strict=True):
            if node.op_type not in ("Shape", "Size") and any(name in found for name in step.inputs):
                found |= dict.fromkeys(map(str, step.outputs))
        return [name for name in list(found)[len(self.inputs) :] if name not in self._sequences]

    def run(self, piece: Piece) -> list[Array]:
        inputs = self.save(piece, self._scratch)[1]
        return run_piece(self._scratch / "piece.onnx", inputs, self._target)

    def save(self, piece: Piece, folder: Path) -> tuple[dict[str, str], list[Array]]:
        given = {
            str(name): values.astype(self._types.get(str(name), values.dtype))
            for name, values in piece.given.items()
        }
        model = onnx.ModelProto(ir_version=max(self.model.ir_version, _FIRST_IR_WITH_BARE_WEIGHTS))
        model.opset_import.extend(self.model.opset_import)
        model.functions.extend(self.model.functions)
        graph = model.graph
        graph.name = "piece"

        def computed(name: object) -> str:
            return f"{name}/computed" if name in given else str(name)

        for step in piece.steps:
            graph.node.append(self.nodes[step])
            graph.node[-1].output[:] = map(computed, self.nodes[step].output)
        read = dict.fromkeys(str(name) for step in piece.steps for name in self.steps[step].inputs)
        graph.initializer.extend(self.weights[name] for name in read if name in self.weights)
        for name, values in given.items():
            kind = onnx.helper.np_dtype_to_tensor_dtype(values.dtype)
            graph.input.append(onnx.helper.make_tensor_value_info(name, kind, values.shape))
        for key in piece.outputs:
            output = graph.output.add(name=computed(key))
            if key in self._types:
                output.type.tensor_type.elem_type = onnx.helper.np_dtype_to_tensor_dtype(
                    self._types[str(key)]
                )
        onnx.save(model, folder / "piece.onnx")
        return {"piece": "piece.onnx", "on": str(self._target), "device": self._target.device}, list(
            given.values()
        )


def run_piece(path: Path, inputs: list[Array], target: Target) -> list[Array]:
    if target.runner != "openvino":
        return _run_here(path, inputs, target)
    # It aborts on some pieces that no exporter would write.
    with tempfile.TemporaryDirectory() as folder:
        mailbox = Path(folder, "job")
        mailbox.write_bytes(pickle.dumps((path, inputs, target)))
        command = [sys.executable, "-c", f"from {__name__} import main; main()", str(mailbox)]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
        if status := subprocess.run(command, env=environment, capture_output=True, check=False).returncode:
            raise SamesightError(f"{target.runner} ends with status {status} on it.")
        outputs: list[Array] = pickle.loads(mailbox.read_bytes())
    return outputs


def main() -> None:
    """Replaces the job in the file that the first argument names with its outputs."""
    mailbox = Path(sys.argv[1])
    mailbox.write_bytes(pickle.dumps(_run_here(*pickle.loads(mailbox.read_bytes()))))


def _run_here(path: Path, inputs: list[Array], target: Target) -> list[Array]:
    model = onnx.load(path)
    # With no shapes, the runner takes none of them for a batch of copies.
    described = [
        Input(value.name, values.dtype, ()) for value, values in zip(model.graph.input, inputs, strict=True)
    ]
    with runner_class(target.runner)(
        OnnxGraph(path, tuple(described), stored_precision(model)), target, ()
    ) as runner:
        runner.prepare(inputs)
        return list(runner.run(inputs).values())


def _read_by(node: Any) -> Iterator[str]:
    """A branch or a loop also reads tensors from around it."""
    yield from filter(None, node.input)
    for attribute in node.attribute:
        for inner in attribute.g.node if attribute.HasField("g") else ():
            yield from _read_by(inner)
