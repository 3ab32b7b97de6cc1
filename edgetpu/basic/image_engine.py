"""What the engines that take images share."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cached_property
from queue import SimpleQueue
from typing import Any, TypeVar

import numpy as np
from typing_extensions import Self

from edgetpu.basic.basic_engine import BasicEngine
from edgetpu.basic.pixels import Fitted, ImageLike, fitted
from edgetpu.errors import ArgumentError
from edgetpu.models.metadata import image_layout, stated_settings
from samesight.plugin import Array, Size, StrPath
from samesight.plugin.vision import parse_settings

Answer = TypeVar("Answer")
# Pixels from -1 to 1, as in TFLite's own examples.
_USUAL = {"scale": 1.0, "mean": (127.5,), "std": (127.5,)}


class ImageEngine(BasicEngine):
    """mean, std: the model's input is (pixel - mean) / std. Without them a quantised model gets the pixels as they
    are, and a float one what its metadata says, or else pixels from -1 to 1. The other arguments are `BasicEngine`'s.
    """

    def __init__(
        self,
        model_path: StrPath,
        device_path: str | None = None,
        *,
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
        num_threads: int | None = None,
        runtime: str | None = None,
    ) -> None:
        super().__init__(model_path, device_path, num_threads=num_threads, runtime=runtime)
        self._given = parse_settings({"mean": mean, "std": std}, "the engine")
        if 0 in self._given.get("std", ()):
            raise ArgumentError("std must not be 0, since pixels are divided by it.")
        self._copies: list[Self] = []
        if wanted := self._lacks():
            self.close()
            raise ArgumentError(f"{self._path} is no {wanted}. BasicEngine runs any model.")

    def close(self) -> None:
        self._copies = []
        super().close()

    def _lacks(self) -> str | None:
        """The kind of model that this engine is for, unless the model is one."""
        return None

    @cached_property
    def _layout(self) -> tuple[str, Size, int]:
        shape = self.inputs[0].shape
        layout = image_layout(shape)
        if len(self.inputs) > 1 or layout is None or shape[0] != 1:
            raise ArgumentError(f"{self._path} takes {list(shape)}, and not one image. Give it tensors.")
        return layout

    @cached_property
    def _normalisation(self) -> tuple[Array, Array] | None:
        keys: dict[str, Any] = {"scale": 1.0} | self._given
        if not self._given:
            if self.inputs[0].dtype.kind != "f":
                return None
            stated = parse_settings(stated_settings(self._path, [tensor.shape for tensor in self.outputs])[0])
            keys = stated if stated.keys() & _USUAL else _USUAL
        scale = keys.get("scale", 255)
        mean, std = (
            np.asarray(keys.get(key, default), np.float32) for key, default in (("mean", 0), ("std", 1))
        )
        return mean * scale, std * scale

    def _fitted(
        self, image: ImageLike, resample: int | None, keep_aspect_ratio: bool = False
    ) -> tuple[Array, Fitted]:
        """The model's input, and how the image lies in it."""
        layout, size, channels = self._layout
        fit = fitted(image, size, channels, keep_aspect_ratio, resample)
        values = fit.pixels
        if self._normalisation:
            values = (values - self._normalisation[0]) / self._normalisation[1]
        return (np.moveaxis(values, 2, 0) if layout == "nchw" else values), fit

    def _each(
        self, images: Iterable[ImageLike], answer: Callable[[Self, ImageLike], Answer]
    ) -> Iterator[Answer]:
        """Threads that share one image wait for each other after every layer, so each takes images of its own."""
        if isinstance(images, str | os.PathLike):
            raise ArgumentError(f"{images} is one path. Give a list of them.")
        self._open()
        engines = self._workers()
        idle: SimpleQueue[Self] = SimpleQueue()
        for engine in engines:
            idle.put(engine)

        def work(image: ImageLike) -> Answer:
            engine = idle.get()
            try:
                return answer(engine, image)
            finally:
                idle.put(engine)

        with ThreadPoolExecutor(len(engines), "edgetpu") as pool:
            begun: deque[Future[Answer]] = deque()
            for image in images:
                begun.append(pool.submit(work, image))
                if len(begun) > 2 * len(engines):
                    yield begun.popleft().result()
            yield from (future.result() for future in begun)

    def _workers(self) -> list[Self]:
        if self._device != "cpu" or self.num_threads == 1:
            return [self] * self.num_threads
        self._copies = self._copies or [
            type(self)(self._path, num_threads=1, runtime=self.runtime, **self._given)
            for _ in range(self.num_threads)
        ]
        return self._copies
