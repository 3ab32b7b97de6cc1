"""Nodes that ONNX Runtime runs: those that have no kernel here, and those that are computed while compiling."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import onnx
import onnxruntime

from samesight.base.arrays import Array
from samesight.engine.source import Constant, Source
from samesight.onnx_tools.sessions import exact_options


def is_numpys(element: int) -> bool:
    """Only such values get into and out of ONNX Runtime. bf16, fp8 and int4 do not."""
    return element < onnx.TensorProto.BFLOAT16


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
        self._model.functions.extend(source.functions)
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
        options = exact_options(self._threads)
        # The nodes that are computed while compiling must not keep their memory.
        options.enable_cpu_mem_arena = self._threads > 1
        # Threads that spin on after a run would take the processor from the kernels.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"]
        )
        # It keeps them in case it is given other providers, which would hold the weights twice.
        self._session._model_bytes = None
        self._model = onnx.ModelProto()
        return self._session


class Fallbacks:
    """Those of one file. All sizes of input that leave the same nodes to ONNX Runtime share its weights."""

    def __init__(self, source: Source, threads: int) -> None:
        self._source, self._threads = source, threads
        self._alive: WeakValueDictionary[Hashable, Fallback] = WeakValueDictionary()

    def __call__(
        self, nodes: Sequence[onnx.NodeProto], outputs: Sequence[str], constants: Mapping[str, Constant]
    ) -> Fallback:
        made = tuple(name for node in nodes for name in node.output)
        key = made, tuple(outputs), tuple((name, each.key) for name, each in constants.items())
        fallback = self._alive.get(key)
        if fallback is None:
            arrays = {name: each.load() for name, each in constants.items()}
            fallback = self._alive[key] = Fallback(self._source, nodes, outputs, arrays, self._threads)
        return fallback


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
        named, outputs = (
            dict(zip(filter(None, node.input), inputs, strict=True)),
            list(filter(None, node.output)),
        )
        if not all(is_numpys(onnx.helper.np_dtype_to_tensor_dtype(each.dtype)) for each in inputs):
            return Fallback(self._source, [node], outputs, named)({})
        key = (node.SerializeToString(), *(each.dtype for each in inputs))
        if key not in self._sessions:
            self._sessions[key] = Fallback(self._source, [node], outputs, {})
        return self._sessions[key](named)
