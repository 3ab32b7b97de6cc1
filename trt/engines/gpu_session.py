"""An engine with its context, its one stream and its CUDA graph."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from samesight import SamesightError
from samesight.plugin import cache
from trt.engines.blobs import read_blob, write_blob
from trt.engines.library import Library
from trt.nodes import Shape
from trt.runtime import cuda
from trt.runtime.tensors import Tensor, allocator_for, describe


class UnloadableEngine(SamesightError):
    pass


class GpuSession:
    def __init__(
        self, library: Library, serialised: bytes, gpu: int, plugins: Sequence[Path], cuda_graphs: bool
    ) -> None:
        self._library, self._gpu = library, gpu
        with self.current():
            self._open(serialised, plugins, cuda_graphs)

    def current(self) -> AbstractContextManager[None]:
        return cuda.using(self._gpu)

    def _open(self, serialised: bytes, plugins: Sequence[Path], cuda_graphs: bool) -> None:
        library, trt = self._library, self._library.module
        library.load_plugins(plugins)
        self._runtime = trt.Runtime(library.logger)
        # A version-compatible engine brings its own runtime.
        self._runtime.engine_host_code_allowed = True
        self._engine = self._runtime.deserialize_cuda_engine(serialised)
        if self._engine is None:
            advice = "An engine needs the TensorRT version, GPU and plugins that it was built with. Build it again."
            raise UnloadableEngine(str(library.failure("cannot load the engine", advice)))
        self.name: str = self._engine.name or ""
        names = [self._engine.get_tensor_name(index) for index in range(self._engine.num_io_tensors)]
        nodes = [describe(trt, self._engine, name) for name in names]
        self.inputs = [
            node for node in nodes if self._engine.get_tensor_mode(node.name) == trt.TensorIOMode.INPUT
        ]
        self.outputs = [node for node in nodes if node not in self.inputs]
        self._tensors = {
            node.name: Tensor(node, self._engine.get_tensor_location(node.name) == trt.TensorLocation.HOST)
            for node in nodes
        }
        self.stream = int(cuda.call("cudaStreamCreateWithFlags", cuda.runtime().cudaStreamNonBlocking))
        self._destroy_stream = cuda.freed_with(self, "cudaStreamDestroy", self.stream)
        self._kernels: tuple[Any, Any, Path] | None = None
        self._context = (
            self._rtx_context(serialised, cuda_graphs)
            if library.is_rtx
            else self._engine.create_execution_context()
        )
        if self._context is None:
            raise library.failure("cannot start the engine", "Free some of the GPU's memory.")
        self._reads_shapes = any(self._tensors[node.name].on_host for node in self.inputs)
        self._may_capture = cuda_graphs and not library.is_rtx and not self._reads_shapes
        self._allocators: dict[str, Any] = {}
        self._shapes: list[Shape] | None = None
        self._graph: Any = None
        self._destroy_graph: Any = None

    def _rtx_context(self, serialised: bytes, cuda_graphs: bool) -> Any:
        """TensorRT-RTX compiles kernels now, and swaps in better ones as it runs. So it captures its own graphs."""
        facts = (
            "kernels",
            hashlib.sha256(serialised).hexdigest(),
            self._library.name,
            cuda.describe(self._gpu),
        )
        config, path = self._engine.create_runtime_config(), cache.folder_for(*facts) / "kernels"
        kernels = config.create_runtime_cache()
        if blob := read_blob(path):
            kernels.deserialize(blob)
        config.set_runtime_cache(kernels)
        if cuda_graphs:
            config.cuda_graph_strategy = self._library.module.CudaGraphStrategy.WHOLE_GRAPH_CAPTURE
        self._kernels = (config, kernels, path)
        return self._engine.create_execution_context(config)

    def run(self, inputs: Mapping[str, Any]) -> None:
        with self.current():
            try:
                for name, values in inputs.items():
                    self._tensors[name].upload(values, self.stream)
                shapes = [self._tensors[node.name].shape for node in self.inputs]
                if shapes != self._shapes or self._reads_shapes:
                    self._bind()
                    self._enqueue()
                    self._shapes = shapes
                    return
                # The first run at a shape sets things up, which a capture must not see.
                if self._graph is None and self._may_capture and not self._allocators:
                    self._capture()
                if self._graph is None:
                    self._enqueue()
                else:
                    cuda.call("cudaGraphLaunch", self._graph, self.stream)
            finally:
                # The caller may now change or free its inputs.
                cuda.call("cudaStreamSynchronize", self.stream)

    def read(self, names: Sequence[str], on_device: bool) -> list[Any]:
        with self.current():
            tensors = [self._tensors[name] for name in names]
            started = [
                each.start_copy(self.stream, self._gpu) if on_device else each.start_download(self.stream)
                for each in tensors
            ]
            cuda.call("cudaStreamSynchronize", self.stream)
            return [each.copy() if hasattr(each, "copy") else each for each in started]

    def close(self) -> None:
        with self.current():
            self._forget_graph()
            try:
                if self._kernels:
                    _, kernels, path = self._kernels
                    with cache.locked(path.parent):
                        write_blob(path, bytes(kernels.serialize()))
            finally:
                # Each must go before the one that made it.
                self._context = None
                self._kernels = None
                self._engine = None
                self._runtime = None
                self._allocators, self._tensors = {}, {}
                self._destroy_stream()

    def _bind(self) -> None:
        """A graph holds the context's addresses and shapes as they were, so it goes when they change."""
        self._forget_graph()
        self._shapes = None
        for tensor in (self._tensors[node.name] for node in self.inputs):
            if not self._context.set_input_shape(tensor.name, tensor.shape):
                raise self._library.failure(
                    f"refuses {list(tensor.shape)} for {tensor.name}", "Build for that size."
                )
            self._context.set_tensor_address(tensor.name, tensor.address)
        for tensor in (self._tensors[node.name] for node in self.outputs):
            shape = tuple(self._context.get_tensor_shape(tensor.name))
            if -1 not in shape:
                tensor.shape = shape
                self._context.set_tensor_address(tensor.name, tensor.address)
            elif tensor.name not in self._allocators:
                self._allocators[tensor.name] = allocator_for(self._library.module, tensor)
                self._context.set_output_allocator(tensor.name, self._allocators[tensor.name])

    def _enqueue(self) -> None:
        if not self._context.execute_async_v3(self.stream):
            raise self._library.failure(
                "cannot run the engine", "Check the input's shape, and the GPU's free memory."
            )

    def _capture(self) -> None:
        """An engine with loops, or with shapes that depend on the data, cannot be captured. It then runs without."""
        runtime = cuda.runtime()
        cuda.call(
            "cudaStreamBeginCapture",
            self.stream,
            runtime.cudaStreamCaptureMode.cudaStreamCaptureModeThreadLocal,
        )
        try:
            self._enqueue()
        except SamesightError:
            self._may_capture = False
        finally:
            status, graph = runtime.cudaStreamEndCapture(self.stream)
        if int(status):
            runtime.cudaGetLastError()
            self._may_capture = False
            return
        try:
            if self._may_capture:
                self._graph = cuda.call("cudaGraphInstantiate", graph, 0)
                self._destroy_graph = cuda.freed_with(self, "cudaGraphExecDestroy", self._graph)
        finally:
            cuda.call("cudaGraphDestroy", graph)

    def _forget_graph(self) -> None:
        if self._graph is not None:
            self._destroy_graph()
        self._graph = None
