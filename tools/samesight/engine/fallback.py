"""Nodes that ONNX Runtime runs: those that have no kernel here, and those that are computed while compiling."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnxruntime

from samesight.base.arrays import Array
from samesight.engine.source import Source

_FATAL_ONLY = 4


def _declared(name: str, value: Any) -> onnx.ValueInfoProto:
    """With no shape, since ONNX's rules fail on some that are known only in part."""
    if isinstance(value, list):
        element = onnx.helper.np_dtype_to_tensor_dtype(value[0].dtype if value else np.dtype(np.float32))
        return onnx.helper.make_tensor_sequence_value_info(name, element, None)
    element = onnx.helper.np_dtype_to_tensor_dtype(value.dtype)
    return onnx.helper.make_tensor_value_info(name, element, None)


class Fallback:
    """Its session is opened by the first inputs, whose types the file may not state."""

    def __init__(
        self,
        source: Source,
        nodes: Sequence[onnx.NodeProto],
        outputs: Sequence[str],
        constants: Mapping[str, Array],
        threads: int = 1,
    ) -> None:
        weights = [onnx.numpy_helper.from_array(array, name) for name, array in constants.items()]
        graph = onnx.helper.make_graph(
            nodes, "part", [], [onnx.ValueInfoProto(name=name) for name in outputs], weights
        )
        self._model = onnx.helper.make_model(graph, opset_imports=source.opsets, ir_version=source.ir_version)
        self.outputs, self._threads = list(outputs), threads
        self._session: Any = None

    def __call__(self, inputs: Mapping[str, Any]) -> list[Any]:
        return list((self._session or self._open(inputs)).run(self.outputs, inputs))

    def _open(self, inputs: Mapping[str, Any]) -> Any:
        model = onnx.ModelProto()
        model.CopyFrom(self._model)
        if not model.graph.node:
            # Another stream has opened it meanwhile.
            return self._session
        model.graph.input.extend(_declared(name, value) for name, value in inputs.items())
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = self._threads
        # The nodes that are computed while compiling must not keep their memory.
        options.enable_cpu_mem_arena = self._threads > 1
        # Errors come as exceptions too, and would be printed twice.
        options.log_severity_level = _FATAL_ONLY
        # Threads that spin on after a run would take the processor from the kernels.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        # Without VNNI its quick int8 products saturate.
        options.add_session_config_entry("session.x64quantprecision", "1")
        self._session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"]
        )
        self._model = onnx.ModelProto()
        return self._session


class Evaluator:
    """Runs single nodes. Those that differ only in their names share a session."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._sessions: dict[object, Fallback] = {}

    @staticmethod
    def nameless(node: onnx.NodeProto) -> onnx.NodeProto:
        inputs = [f"in{at}" if name else "" for at, name in enumerate(node.input)]
        outputs = [f"out{at}" if name else "" for at, name in enumerate(node.output)]
        return onnx.NodeProto(
            op_type=node.op_type, domain=node.domain, attribute=node.attribute, input=inputs, output=outputs
        )

    def __call__(self, node: onnx.NodeProto, inputs: Sequence[Array]) -> list[Any]:
        """Inputs and outputs that the node leaves out are not in the lists."""
        node = self.nameless(node)
        key = (node.SerializeToString(), *(each.dtype for each in inputs))
        if key not in self._sessions:
            self._sessions[key] = Fallback(self._source, [node], list(filter(None, node.output)), {})
        return self._sessions[key](dict(zip(filter(None, node.input), inputs, strict=True)))
