"""Subgraphs of an ONNX model."""

from collections.abc import Iterator, Mapping, Sequence

import onnx
import onnx_ir as ir
from onnx_ir.passes.common import ShapeInferencePass

from samesight.base.arrays import Array
from samesight.onnx_tools.files import inputs_of

COMPUTED = "/computed"
_FIRST_IR_WITH_BARE_WEIGHTS = 4


class Cutter:
    def __init__(self, model: onnx.ModelProto) -> None:
        model = in_running_order(model)
        self.model, self.nodes = model, list(model.graph.node)
        self.weights = {tensor.name: tensor for tensor in model.graph.initializer}
        self.makers = {name: index for index, node in enumerate(self.nodes) for name in node.output if name}
        typed = ShapeInferencePass(check_type=False, strict_mode=False)(ir.from_proto(model)).model.graph
        self.values = {
            value.name: value for value in (*typed.inputs, *(x for node in typed for x in node.outputs))
        }

    def subgraph(self, outputs: Sequence[str], given: Mapping[str, Array] | None = None) -> onnx.ModelProto:
        """What computes the outputs from inputs like `given`, or else from the model's own.

        A tensor may be both. Its readers then get the given one, and the output is named NAME/computed.
        """
        model = onnx.ModelProto(
            ir_version=max(self.model.ir_version, _FIRST_IR_WITH_BARE_WEIGHTS),
            opset_import=self.model.opset_import,
            functions=self.model.functions,
        )
        graph, cuts = model.graph, given or {}
        graph.name = self.model.graph.name or "subgraph"
        if given is None:
            model.metadata_props.extend(self.model.metadata_props)
            graph.input.extend(inputs_of(self.model))
        for name, values in cuts.items():
            kind = onnx.helper.np_dtype_to_tensor_dtype(values.dtype)
            graph.input.append(onnx.helper.make_tensor_value_info(name, kind, values.shape))

        def computed(name: str) -> str:
            return name + COMPUTED if name in cuts else name

        for index in self._ancestors(outputs, cuts):
            graph.node.append(self.nodes[index])
            graph.node[-1].output[:] = map(computed, self.nodes[index].output)
        read = dict.fromkeys(name for node in graph.node for name in read_by(node))
        graph.initializer.extend(self.weights[name] for name in read if name in self.weights)
        for name in outputs:
            output, value = graph.output.add(name=computed(name)), self.values[name]
            if given is None:
                ir.serde.serialize_value_into(output, value)
            elif value.dtype:
                output.type.tensor_type.elem_type = value.dtype.value
        return model

    def _ancestors(self, outputs: Sequence[str], cuts: Mapping[str, Array]) -> list[int]:
        found: set[int] = set()
        waiting = [self.makers[name] for name in outputs]
        while waiting:
            if (index := waiting.pop()) not in found:
                found.add(index)
                names = read_by(self.nodes[index])
                waiting += [self.makers[name] for name in names if name in self.makers and name not in cuts]
        return sorted(found)


def in_running_order(model: onnx.ModelProto) -> onnx.ModelProto:
    """Some converters add their nodes at the end, which ONNX Runtime takes."""
    places = {name: index for index, node in enumerate(model.graph.node) for name in node.output}
    if all(
        places.get(name, -1) < index for index, node in enumerate(model.graph.node) for name in read_by(node)
    ):
        return model
    editable = ir.from_proto(model)
    editable.graph.sort()
    return ir.to_proto(editable)


def read_by(node: onnx.NodeProto) -> Iterator[str]:
    """A branch or a loop also reads tensors from around it."""
    yield from filter(None, node.input)
    for attribute in node.attribute:
        for inner in attribute.g.node if attribute.HasField("g") else ():
            yield from read_by(inner)
