"""Running a compiled program as one CUDA graph for each shape of its inputs."""

import threading
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor

from detectors.compiler.program import Program
from detectors.compiler.target import Target
from detectors.config.schema import Config
from samesight.plugin import explained
from samesight.plugin.torch import without_tf32

MOST_GRAPHS = 40
"""Photographs resized to 800 by at most 1333 come in 35 padded shapes."""
# AOTInductor chooses 32-bit indices from the example's size and checks no later input, so a larger batch runs in parts.
_MOST_VALUES = 2**31 - 1
_MOST_IMAGES = 32
_MOST_PIXELS = 2**25
_BOXES_IN_A_WORD = 64
# A process can capture one graph at a time, and torch's switches are the same for all its threads.
_capturing = threading.Lock()


def most_images(config: Config) -> int:
    """For one run, by the largest tensor that the heads make for an image."""
    proposals, rows = config.rpn_post_nms_top_k, config.detections_per_image
    candidates = (
        len(config.strides) * config.retinanet_top_k if config.architecture == "retinanet" else proposals
    )
    keypoint_values = max(config.fpn_channels, *config.keypoint_channels, 16 * config.num_keypoints)
    sizes = (
        proposals * config.box_pooler.resolution**2 * max(config.fpn_channels, config.box_conv_channels),
        candidates * config.num_classes * max(-(-candidates // _BOXES_IN_A_WORD), 4),
        config.mask_on
        * rows
        * config.mask_pooler.resolution**2
        * max(config.fpn_channels, 4 * config.mask_channels),
        config.keypoint_on * rows * config.keypoint_pooler.resolution**2 * keypoint_values,
    )
    return min(max(_MOST_VALUES // max(sizes), 1), _MOST_IMAGES)


class _Captured(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    outputs: list[Tensor]


class CudaGraphs:
    """Call it from one thread at a time, on any stream. Only the first call with a shape makes the host wait."""

    def __init__(self, run: Program, constants: Sequence[Tensor], target: Target, most_images: int) -> None:
        """The graphs hold the constants' addresses, and see what is written to them later."""
        self._run, self._constants, self._device = run, list(constants), torch.device(target.device)
        self._most_images = most_images
        self._graphs: dict[torch.Size, _Captured] = {}
        self._pool_fits = 0
        self._capture_stream = torch.cuda.Stream(self._device)
        self._idle = torch.cuda.Event()
        self._idle.record(torch.cuda.current_stream(self._device))
        # The allocator does not know that a replay on another stream may still be using this object's tensors.
        weakref.finalize(self, self._idle.synchronize).atexit = False

    def __call__(self, images: Tensor, sizes: Tensor) -> list[Tensor]:
        """Fresh outputs, in the order of the device's current stream."""
        step = max(min(self._most_images, _MOST_PIXELS // (images.shape[1] * images.shape[2])), 1)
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
        if images.shape not in self._graphs:
            with _capturing:
                self._graphs[images.shape] = self._capture(images, sizes)
        captured = self._graphs[images.shape]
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
        """All go or none: with a graph, torch frees the cuBLAS workspace that the others of its stream still use."""
        # A pool's blocks are too small for a larger input, and would pile up. Capturing again is quick.
        if size > self._pool_fits or len(self._graphs) >= MOST_GRAPHS:
            self._graphs.clear()
            self._pool_fits = max(size, self._pool_fits)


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
