"""The one class that people use."""

import re
import threading
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from typing_extensions import Self

from samesight import SamesightError
from samesight.plugin import StrPath, explained
from samesight.plugin.layers import known_precision
from samesight.plugin.system import hardware
from trt.batches import Value, as_value, by_name, channels_last, in_parts, joined
from trt.nodes import Node, as_nodes
from trt.opening import Request, open_session
from trt.runtime.session import Session


@dataclass
class _Run:
    """A call of `predict`."""

    is_sound: bool = False
    was_read: bool = False
    kept: dict[bool, list[Any]] = field(default_factory=dict)
    """Its outputs, by whether they are on the GPU, unless the session still holds them."""


class Predictor:
    """A model on TensorRT, or with device="cpu" on ONNX Runtime.

    graph: an .onnx, .prototxt, .uff or .engine file. weights: a .prototxt's .caffemodel.
    batch_size: the most that `predict` takes at once.
    input_nodes, output_nodes: `Node`s or names. By default the model's own. An output may be any of its tensors.
    precision: "fp32" (the default), "fp16", "bf16" or "int8".
    calibration: for int8, some batches as `predict` takes them, of images like those that it will see.
    tf32: let fp32 products round their factors to 10 bits.
    plugins: libraries of TensorRT plugins. Loading one runs its code.
    threads: on the CPU. By default one for each core.

    Threads may share it. They take turns, and each reads the outputs of its own last `predict`.
    """

    def __init__(
        self,
        graph: StrPath,
        weights: StrPath | None = None,
        device: str = "cuda:0",
        batch_size: int = 1,
        input_nodes: Sequence[Node | str] | None = None,
        output_nodes: Sequence[Node | str] | None = None,
        precision: str | None = None,
        *,
        calibration: Iterable[Any] | None = None,
        tf32: bool = False,
        plugins: Sequence[StrPath] = (),
        cuda_graphs: bool = True,
        threads: int | None = None,
    ) -> None:
        for name, count in (("batch_size", batch_size), ("threads", 1 if threads is None else threads)):
            if not isinstance(count, int | np.integer) or count < 1:
                raise SamesightError(f"{name} is {count!r}. Give a whole number from 1.")
        inputs = as_nodes(input_nodes, "input_nodes")
        request = Request(
            graph=Path(graph),
            weights=None if weights is None else Path(weights),
            gpu=gpu_index(device),
            batch_size=int(batch_size),
            inputs=inputs,
            outputs=as_nodes(output_nodes, "output_nodes"),
            precision=precision and known_precision(precision, "precision"),
            calibration=calibration,
            tf32=tf32,
            plugins=[Path(plugin) for plugin in ([plugins] if isinstance(plugins, str | Path) else plugins)],
            cuda_graphs=cuda_graphs,
            threads=threads or hardware.default_threads(),
        )
        self._name, self.batch_size = str(graph), request.batch_size
        try:
            session, self.input_nodes, self.output_nodes = open_session(request)
        except SamesightError as error:
            if request.graph.name in str(error):
                raise
            raise SamesightError(f"{self._name}: {error}") from error
        self._session: Session | None = session
        self._lock = threading.Lock()
        self._last, self._of_thread = _Run(), threading.local()

    def predict(self, inputs: Any) -> None:
        """Run one batch, which may be short.

        inputs: an array, or a dict of them by name. Each is a batch, one item, or flat; on the host, or on the
        predictor's GPU with DLPack.
        """
        with self._lock:
            session = self._open()
            self._keep_for_another_thread(session)
            run = self._last = self._of_thread.run = _Run()
            named = by_name(inputs, self.input_nodes)
            if self._name.lower().endswith(".uff"):
                named = {node.name: channels_last(named[node.name], node) for node in self.input_nodes}
            with session.current():
                values = {
                    node.name: as_value(named[node.name], node, self.batch_size, session.stream)
                    for node in self.input_nodes
                }
            with explained(f"{self._name} fails on this input", "Check its shape and values."):
                run.kept = self._run(session, values)
            run.is_sound = True

    def read_prediction_outputs(self, on_device: bool = False) -> list[Any]:
        """The last batch's outputs, in the order of `output_nodes`. They are the caller's to keep.

        on_device: give `DeviceArray`s, which torch, CuPy and JAX take with `from_dlpack`, and not NumPy's.
        """
        with self._lock:
            session, run = self._open(), getattr(self._of_thread, "run", self._last)
            if not run.is_sound:
                raise SamesightError(f"{self._name} has no outputs yet. Call predict first.")
            if run.was_read and run is not self._last:
                raise SamesightError(
                    f"another thread has used {self._name} since this one read its outputs. "
                    "Call predict and read_prediction_outputs in one thread, once each."
                )
            if on_device and (session.stream is None or (run.kept and True not in run.kept)):
                raise SamesightError("these outputs are on the host. Leave out on_device.")
            run.was_read = True
            if run.kept:
                return [values if on_device else values.copy() for values in run.kept[on_device]]
            return session.read([node.name for node in self.output_nodes], on_device)

    def close(self) -> None:
        with self._lock:
            if self._session:
                self._session.close()
            self._session, self._last, self._of_thread = None, _Run(), threading.local()

    def __enter__(self) -> Self:
        self._open()
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _run(self, session: Session, values: dict[str, Value]) -> dict[bool, list[Any]]:
        """The outputs, if they had to be joined on the host."""
        first = self.input_nodes[0]
        fixed, count = first.shape and first.shape[0], values[first.name].shape[:1]
        if not fixed or count == (fixed,):
            session.run(values)
            return {}
        names, parts = [node.name for node in self.output_nodes], []
        for part in in_parts(values, fixed):
            session.run(part)
            parts.append(session.read(names, False))
        return {False: [joined(own, fixed, count[0], name) for name, *own in zip(names, *parts, strict=True)]}

    def _keep_for_another_thread(self, session: Session) -> None:
        last, names = self._last, [node.name for node in self.output_nodes]
        if last.is_sound and not (
            last.was_read or last.kept or last is getattr(self._of_thread, "run", None)
        ):
            places = (False,) if session.stream is None else (False, True)
            last.kept = {on_device: session.read(names, on_device) for on_device in places}

    def _open(self) -> Session:
        if self._session is None:
            raise SamesightError(f"the predictor of {self._name} is closed. Make a new one.")
        return self._session


def gpu_index(device: str) -> int | None:
    found = re.fullmatch(r"cpu|(?:cuda|gpu)(?::(\d{1,4}))?", str(device).strip().lower())
    if not found:
        raise SamesightError(f"unknown device {device!r}. Give cuda:N or cpu.")
    return None if found[0] == "cpu" else int(found[1] or 0)
