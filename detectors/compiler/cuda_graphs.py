"""Running a compiled program as one CUDA graph for each shape of its inputs."""

import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor

from detectors.compiler.program import Program
from detectors.compiler.target import Target
from samesight.plugin import explained
from samesight.plugin.torch import without_tf32

MOST_GRAPHS = 40
"""Photographs resized to 800 by at most 1333 come in 35 padded shapes."""
# The compiled kernels index with 32 bits, so a larger batch runs in parts.
_MOST_IMAGES = 32
_MOST_PIXELS = 2**25


class _Captured(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    outputs: list[Tensor]


class CudaGraphs:
    """Call it from one thread at a time, on any stream. Only the first call with a shape makes the host wait."""

    def __init__(self, run: Program, constants: Sequence[Tensor], target: Target) -> None:
        """The graphs hold the constants' addresses, and see what is written to them later."""
        self._run, self._constants, self._device = run, list(constants), torch.device(target.device)
        # The least recently used comes first.
        self._graphs: dict[torch.Size, _Captured] = {}
        self._pool_fits = 0
        self._capture_stream = torch.cuda.Stream(self._device)
        self._idle = torch.cuda.Event()
        self._idle.record(torch.cuda.current_stream(self._device))
        # The allocator does not know that a replay on another stream may still be using this object's tensors.
        weakref.finalize(self, self._idle.synchronize).atexit = False

    def __call__(self, images: Tensor, sizes: Tensor) -> list[Tensor]:
        """Fresh outputs, in the order of the device's current stream."""
        step = max(min(_MOST_IMAGES, _MOST_PIXELS // (images.shape[1] * images.shape[2])), 1)
        # Buffers made in inference mode could not be written to outside it.
        with torch.cuda.device(self._device), torch.inference_mode(False):
            self.wait()
            try:
                parts = [
                    self._replay(*part) for part in zip(images.split(step), sizes.split(step), strict=True)
                ]
            finally:
                self._idle.record(torch.cuda.current_stream(self._device))
            return (
                parts[0] if len(parts) == 1 else [torch.cat(outputs) for outputs in zip(*parts, strict=True)]
            )

    def wait(self) -> None:
        """Make the current stream wait for earlier runs on any stream, as it must before it writes to a constant."""
        torch.cuda.current_stream(self._device).wait_event(self._idle)

    def _replay(self, images: Tensor, sizes: Tensor) -> list[Tensor]:
        captured = self._graphs.pop(images.shape, None) or self._capture(images, sizes)
        self._graphs[images.shape] = captured
        for buffer, values in zip(captured.inputs, (images, sizes), strict=True):
            buffer.copy_(_staged(values), non_blocking=True)
        captured.graph.replay()
        # The graphs share their memory, so any replay may overwrite these.
        return [output.clone() for output in captured.outputs]

    def _capture(self, images: Tensor, sizes: Tensor) -> _Captured:
        inputs = [values.to(self._device, copy=True) for values in (images, sizes)]
        torch.cuda.synchronize(self._device)
        self._make_room(images.numel())
        pool = next((captured.graph.pool() for captured in self._graphs.values()), None)
        graph, stream = torch.cuda.CUDAGraph(), self._capture_stream
        with (
            explained(
                f"cannot run images of {list(images.shape)} on {self._device}",
                "If it is out of memory, use fewer or smaller images.",
            ),
            _exact_and_tuned(),
        ):
            # Loading kernels, timing cuDNN's and making cuBLAS's workspace for the stream cannot be captured.
            with torch.cuda.stream(stream):
                self._run([*inputs, *self._constants])
            # In the default mode, another thread's use of CUDA would spoil the capture.
            with torch.cuda.graph(graph, pool, stream, capture_error_mode="thread_local"):
                outputs = self._run([*inputs, *self._constants])
        return _Captured(graph, inputs, outputs)

    def _make_room(self, size: int) -> None:
        if size > self._pool_fits:
            # A pool's blocks are too small for a larger input, and would pile up. Capturing again is quick.
            self._graphs.clear()
            self._pool_fits = size
        elif len(self._graphs) >= MOST_GRAPHS:
            del self._graphs[next(iter(self._graphs))]


def _staged(values: Tensor) -> Tensor:
    """A copy from pageable memory may wait for the stream, and pinned memory of the caller's may change too soon."""
    return torch.empty_like(values, pin_memory=True).copy_(values) if values.is_cpu else values


@contextmanager
def _exact_and_tuned() -> Iterator[None]:
    """The program calls torch's convolutions and products, which read these switches as they are captured."""
    before, torch.backends.cudnn.benchmark = torch.backends.cudnn.benchmark, True
    try:
        with without_tf32(), torch.autocast("cuda", enabled=False):
            yield
    finally:
        torch.backends.cudnn.benchmark = before
