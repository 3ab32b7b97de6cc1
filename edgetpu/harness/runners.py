"""The `litert` and `edgetpu` runners."""

from collections.abc import Sequence
from queue import SimpleQueue
from typing import ClassVar

from edgetpu.basic.basic_engine import BasicEngine
from edgetpu.harness.formats import TfliteGraph
from edgetpu.runtimes.devices import Claim
from edgetpu.runtimes.litert import load_litert
from edgetpu.runtimes.session import chosen_runtime
from samesight.plugin import Array, Graph, Runner, require


class LiteRt(Runner):
    graphs = (TfliteGraph,)
    graph: TfliteGraph
    limits = "it takes .tflite files that are not compiled for the Edge TPU, which `samesight convert` makes"
    precisions: ClassVar[tuple[str, ...]] = ("fp32", "fp16", "int8")
    has_streams = has_batches = True
    _idle: SimpleQueue[BasicEngine] | None = None

    @classmethod
    def check(cls, device: str, precision: str) -> bool:
        if chosen_runtime() == "litert":
            load_litert()
        else:
            require("tflite_runtime.interpreter", "tflite-runtime")
        # It widens fp16 weights as it loads them.
        return precision != "fp16"

    @classmethod
    def takes(cls, graph: Graph) -> bool:
        return isinstance(graph, TfliteGraph) and not graph.structure.for_edgetpu

    @classmethod
    def runs_as_stored(cls, graph: Graph) -> bool:
        return isinstance(graph, TfliteGraph)

    @property
    def opens_quickly(self) -> bool:
        return self.target.device == "cpu"

    def prepare(self, inputs: Sequence[Array]) -> None:
        if self._idle is None:
            idle: SimpleQueue[BasicEngine] = SimpleQueue()
            for _ in range(self.target.streams):
                threads = self.target.threads // self.target.streams
                idle.put(BasicEngine(self.graph.path, self.target.device, num_threads=threads))
            self._idle = idle

    def run(self, inputs: Sequence[Array]) -> dict[str, Array]:
        assert self._idle is not None
        engine = self._idle.get()
        try:
            # An image's result must not depend on those before it.
            engine.reset_state()
            outputs = engine.run(inputs[0])
        finally:
            self._idle.put(engine)
        named = {}
        for index, (tensor, values) in enumerate(zip(engine.outputs, outputs, strict=True)):
            values = values if tensor.scale else values.astype(tensor.dtype, copy=False)
            name = tensor.name if tensor.name and tensor.name not in named else f"output_{index}"
            named[name] = values
        return named

    def close(self) -> None:
        self._idle = None


class EdgeTpu(LiteRt):
    limits = "it takes .tflite files that edgetpu_compiler has compiled"
    devices = ("edgetpu",)
    precisions = ("int8",)
    has_streams = False

    @classmethod
    def own_device(cls, wanted: str | None) -> str | None:
        return Claim(wanted or "").name

    @classmethod
    def takes(cls, graph: Graph) -> bool:
        return isinstance(graph, TfliteGraph) and graph.structure.for_edgetpu
