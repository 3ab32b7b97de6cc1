"""A compiled detector, with its weights."""

import statistics
import tempfile
import threading
import time
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from detectors.compiler import program
from detectors.compiler.lowering import Lowering
from detectors.compiler.target import Target
from detectors.config.schema import PAD_TO, Config
from detectors.model.building import with_weights
from detectors.model.layers import layers_of
from detectors.model.outputs import AnyOutputs, as_outputs, output_shapes
from detectors.preprocessing import Inputs, check_size
from samesight import SamesightError
from samesight.plugin import explained
from samesight.plugin.torch import without_tf32

Tensors = Sequence[Tensor | None] | Mapping[str, Tensor]


class Benchmark(NamedTuple):
    """Milliseconds for one run."""

    median_ms: float
    mean_ms: float
    std_ms: float


class CompiledModel:
    """`compile_model` and `load_compiled` make one. Threads may share it, and then take turns."""

    def __init__(
        self,
        config: Config,
        target: Target,
        weights: Mapping[str, Tensor],
        ranges: Mapping[str, Tensor],
        compiled: Path | None = None,
        kept: Collection[str] = (),
    ) -> None:
        """ranges: for int8. compiled: the program, if not the cache's. kept: layers that stay in fp32."""
        self.config, self.target = config, target
        self.path: Path | None = None
        """The package that it was saved to or loaded from."""
        self._ranges, self._lowering = ranges, Lowering(config, target, kept)
        self._constants = self._lowering.pack(with_weights(config, weights), ranges)
        self._model = with_weights(config, _on_disk(weights))
        self.program_path, self.built = (
            (compiled, False) if compiled else program.cached(self._lowering, self._constants)
        )
        # Rotated NMS makes the host wait, which a CUDA graph cannot.
        self._is_captured = target.device != "cpu" and not config.rotated
        self._run = self._bound(program.load(self.program_path, target, config.rotated))
        self._stale: set[str] = set()
        self._lock = threading.Lock()

    def __call__(self, images: Tensor, sizes: Tensor) -> AnyOutputs:
        """Fresh outputs, on the target's device."""
        inputs = _checked(images, sizes)
        with self._lock:
            self._repack()
            return as_outputs(self._run(*inputs))

    def run_on_floats(self, images: Tensor, sizes: Tensor) -> AnyOutputs:
        """For pixels that are not whole numbers. The program takes bytes, so its kernels are called from Python."""
        sizes = _checked(torch.empty_like(images, dtype=torch.uint8), sizes).sizes
        with self._lock, without_tf32():
            outputs: AnyOutputs = self.lowered()(images.to(self.target.device), sizes.to(self.target.device))
        return outputs

    def empty_outputs(self, batch: int = 1) -> AnyOutputs:
        """Buffers for `run_with_tensors`."""
        shapes = output_shapes(self.config, batch)
        return as_outputs(
            torch.zeros(shape, dtype=dtype, device=self.target.device) for shape, dtype in shapes.values()
        )

    def run_with_tensors(self, inputs: Tensors, outputs: Tensors) -> dict[str, Tensor]:
        """Run into the caller's buffers, which are returned by name. Each argument is in order or by name.

        inputs: images and sizes. outputs: count, boxes, scores, classes and, if it has them, masks and heatmaps.
        """
        images, sizes = _by_name(inputs, Inputs._fields, "inputs").values()
        shapes = output_shapes(self.config, len(images))
        buffers = _by_name(outputs, tuple(shapes), "outputs")
        for name, (shape, dtype) in shapes.items():
            buffer = buffers[name]
            if buffer.shape != shape or (dtype.is_floating_point and not buffer.is_floating_point()):
                raise SamesightError(
                    f"the buffer for {name} is {buffer.dtype} {list(buffer.shape)}, "
                    f"and must be {dtype} {list(shape)}. `empty_outputs` makes them."
                )
        found = self(images, sizes)
        for name, buffer in buffers.items():
            buffer.copy_(getattr(found, name))
        return buffers

    def lowered(self) -> Any:
        """The model that was compiled, whose layers can be called one by one."""
        self._repack()
        return self._lowering.bind(self._constants)

    def constant_names(self) -> list[str]:
        """The names in a Detectron2 checkpoint."""
        return list(self._model.state_dict())

    def set_constant_with_tensor(self, name: str, tensor: Tensor) -> None:
        """Replace one weight, from the next run on. The saved package and int8's ranges stay as they are."""
        owner, _, field = name.rpartition(".")
        try:
            module = self._model.get_submodule(owner)
            old = module.state_dict()[field]
        except (AttributeError, KeyError) as error:
            raise SamesightError(
                f"the model has no constant {name!r}. `constant_names` lists them."
            ) from error
        new = torch.as_tensor(tensor).detach().to("cpu", torch.float32, copy=True)
        if new.shape != old.shape:
            raise SamesightError(
                f"{name} is {list(old.shape)}, not {list(new.shape)}. Compile a model of that shape."
            )
        with self._lock:
            module.load_state_dict({field: new}, strict=False, assign=True)
            self._stale.add(owner.removesuffix(".norm"))

    def benchmark(self, inputs: Tensors, outputs: Tensors | None = None, count: int = 10) -> Benchmark:
        """Time `count` runs, after one that is not timed. `outputs` then holds their results."""
        if count < 1:
            raise SamesightError(f"count is {count}. Give 1 or more.")
        named = _by_name(inputs, Inputs._fields, "inputs")
        buffers = self.empty_outputs(len(named["images"])) if outputs is None else outputs
        times = []
        for _ in range(count + 1):
            started = time.perf_counter()
            self.run_with_tensors(named, buffers)
            if self.target.device != "cpu":
                # Waiting for the whole device would spoil another thread's capture.
                torch.cuda.current_stream(self.target.device).synchronize()
            times.append(1000 * (time.perf_counter() - started))
        return Benchmark(
            statistics.median(times[1:]), statistics.mean(times[1:]), statistics.pstdev(times[1:])
        )

    def _bound(self, run: program.Program) -> Any:
        constants = [tensor for tensors in self._constants.values() for tensor in tensors]
        if not self._is_captured:
            device = self.target.device
            return lambda images, sizes: run([images.to(device), sizes.to(device), *constants])
        from detectors.compiler.cuda_graphs import CudaGraphs, most_images

        return CudaGraphs(run, constants, self.target, most_images(self.config))

    def _repack(self) -> None:
        """In place, since a CUDA graph holds the constants' addresses."""
        if not self._stale:
            return
        if self._is_captured:
            self._run.wait()
        layers = layers_of(self._model)
        for name in self._stale:
            for constant, values in zip(
                self._constants[name],
                self._lowering.pack_layer(name, layers[name], self._ranges),
                strict=True,
            ):
                constant.copy_(values)
        self._stale.clear()


def _on_disk(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Only a layer that has a weight replaced needs its plain ones again. Until then they take no memory."""
    with (
        explained(f"cannot write to {tempfile.gettempdir()}", "Free some space, or set TMPDIR."),
        tempfile.TemporaryFile() as file,
    ):
        for tensor in weights.values():
            file.write(tensor.detach().to("cpu", torch.float32).contiguous().numpy().data)
        file.flush()
        parts = torch.from_numpy(np.memmap(file, np.float32, "c")).split(
            [each.numel() for each in weights.values()]
        )
    return {name: part.view(weights[name].shape) for name, part in zip(weights, parts, strict=True)}


def _by_name(given: Any, names: tuple[str, ...], what: str) -> dict[str, Tensor]:
    listed = [given.get(name) for name in names] if isinstance(given, Mapping) else given
    present = [tensor for tensor in listed if tensor is not None] if isinstance(listed, Sequence) else []
    if len(present) != len(names) or not all(
        isinstance(tensor, Tensor) and tensor.ndim for tensor in present
    ):
        raise SamesightError(f"{what} must be these tensors, in order or by name: {', '.join(names)}.")
    return dict(zip(names, present, strict=True))


def _checked(images: Tensor, sizes: Tensor) -> Inputs:
    """The program trusts its inputs' types, shapes and strides."""
    images, sizes = torch.as_tensor(images), torch.as_tensor(sizes)
    shape = list(images.shape)
    if (
        images.dtype != torch.uint8
        or shape[3:] != [3]
        or not images.numel()
        or shape[1] % PAD_TO
        or shape[2] % PAD_TO
    ):
        raise SamesightError(
            f"images is {images.dtype} {shape}, and must be uint8 [B, H, W, 3] "
            f"with H and W multiples of {PAD_TO}. `preprocess` makes it."
        )
    check_size(*shape[1:3])
    if sizes.shape != (len(images), 2) or sizes.is_floating_point():
        raise SamesightError(
            f"sizes is {sizes.dtype} {list(sizes.shape)}, and must be integers [{len(images)}, 2]."
        )
    # Reading sizes that are on the GPU would make the host wait for it.
    if sizes.is_cpu and not ((sizes > 0) & (sizes <= torch.tensor(shape[1:3]))).all():
        raise SamesightError(
            f"sizes holds {sizes.tolist()}. Give each image's height and width, within {shape[1:3]}."
        )
    return Inputs(images.contiguous(), sizes.long().contiguous())
