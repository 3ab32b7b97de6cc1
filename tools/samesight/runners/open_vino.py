"""The `openvino` runner."""

from pathlib import Path
from queue import SimpleQueue
from typing import Any

from samesight.base import hardware
from samesight.base.arrays import Array
from samesight.base.errors import SamesightError, require
from samesight.core.plan import Int8Kernels
from samesight.models.openvino_ir import IrGraph
from samesight.models.types import Graph, TorchGraph
from samesight.runners.onnx_based import OnnxBased
from samesight.runners.winograd import use_winograd

_TYPES = {"fp32": "f32", "bf16": "bf16", "fp16": "f16", "int8": "f32"}


class OpenVino(OnnxBased):
    graphs = (*OnnxBased.graphs, IrGraph)
    # It takes one floating-point type for a whole model, whatever the casts say.
    mixes = ("int8",)
    int8_kernels = Int8Kernels(unsigned=True, propagates=True, casts_weights=True)
    has_streams = aborts_on_subgraphs = True

    @classmethod
    def check(cls, device: str, precision: str) -> bool:
        capabilities = require("openvino", "openvino").Core().get_property("CPU", "OPTIMIZATION_CAPABILITIES")
        # Asked for a precision that the processor lacks, it would use fp32 without a word.
        if precision.upper() not in capabilities:
            raise SamesightError(
                f"OpenVINO has no {precision} on this processor. Use openvino:fp32, or torch:{precision}."
            )
        return hardware.cpu_has(precision)

    @classmethod
    def default_precision(cls, graph: Graph) -> str:
        return "int8" if isinstance(graph, IrGraph) and graph.precision == "int8" else "fp32"

    @classmethod
    def weight_bits(cls) -> int:
        return hardware.int8_weight_bits()

    def read(self, core: Any, path: Path) -> tuple[Any, list[str]]:
        """The model, and its outputs' names."""
        if isinstance(self.graph, IrGraph):
            if self.plan or self.target.precision == "int8" != self.graph.precision:
                raise SamesightError(
                    f"{path} cannot be quantised here. Name the model that it was made from."
                )
            model = core.read_model(path, self.graph.weights)
            return model, [min(x.get_names(), default=f"output{at}") for at, x in enumerate(model.outputs)]
        model = core.read_model(self.typed(path) or path)
        # A user's file runs as OpenVINO would run it for them. In bf16 the products are too cheap to save.
        if isinstance(self.graph, TorchGraph) and self.target.precision == "fp32":
            use_winograd(model)
        return model, [x.get_node().get_friendly_name().split("/sink_port")[0] for x in model.outputs]

    def open(self, path: Path) -> Any:
        core = require("openvino", "openvino").Core()
        model, names = self.read(core, path)
        options = {
            "INFERENCE_PRECISION_HINT": _TYPES[self.target.precision],
            "NUM_STREAMS": self.target.streams,
            "INFERENCE_NUM_THREADS": self.target.threads,
        }
        compiled = core.compile_model(model, "CPU", options)
        idle: SimpleQueue[Any] = SimpleQueue()
        for _ in range(self.target.streams):
            idle.put(compiled.create_infer_request())
        return idle, names

    def infer(self, session: Any, inputs: dict[str, Array]) -> dict[str, Array]:
        idle, names = session
        # An IR's inputs need not have names.
        given = list(inputs.values()) if isinstance(self.graph, IrGraph) else inputs
        request = idle.get()
        try:
            return dict(zip(names, request.infer(given, share_inputs=True).to_tuple(), strict=True))
        finally:
            idle.put(request)
