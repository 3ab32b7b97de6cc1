"""Saves the tensors that Python code gives to a runtime and gets from it.

Another Python, of 3.8 or later and without samesight, imports this file as it starts.
No hook may change what a program does, but for putting in a tensor that we have left for it in `SPLICED`.
"""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial, reduce, wraps
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

if TYPE_CHECKING:
    _Hook = Callable[[Any, Callable[..., None]], None]
    _Put = Callable[[str, Any], None]

VARIABLE = "SAMESIGHT_TENSORS"
"""Names the folder, while tensors are wanted."""
MOST_CALLS, MOST_TENSORS, MOST_BYTES = 8, 32, 2**28
SPLICED, LOADED = "spliced", "loaded"
"""In that folder: tensors to put in the place of the program's own, and the models' files that it was seen to load."""
_state = threading.local()
_calls: list[None] = []
_restoring = ExitStack()
_listeners: list[Callable[[str], None]] = []


def _note(*arguments: Any) -> None:
    """The first that names a file is a model's."""
    paths = (os.fspath(each) for each in arguments if isinstance(each, (str, os.PathLike)))
    with suppress(Exception):
        _listeners[-1](os.path.abspath(next(filter(os.path.isfile, paths))))  # noqa: PTH100


def _splice(folder: Path, role: str, tensors: Iterable[tuple[Any, Any]], put: _Put | None) -> None:
    """In place, or by `put`. A copy takes them to no effect, as the tensor that is then saved shows."""
    import numpy as np

    start = len(list(folder.glob(f"{len(_calls)}.{role}*")))
    for place, (name, array) in enumerate(_arrays(tensors), start):
        write = partial(put, name) if put else partial(np.copyto, array, casting="unsafe")
        with suppress(OSError, ValueError):
            given, own = np.load(folder / SPLICED / f"{len(_calls)}.{role}{place}.npy"), array.copy()
            write(given.reshape(array.shape))
            # It may be a buffer or a constant that outlives the call.
            _restoring.callback(write, own)


def _arrays(tensors: Iterable[tuple[Any, Any]]) -> Iterator[tuple[Any, Any]]:
    import numpy as np

    arrays = ((name, np.asarray(values)) for name, values in list(tensors)[:MOST_TENSORS])
    return ((name, x) for name, x in arrays if x.dtype.kind in "biuf" and x.nbytes <= MOST_BYTES)


def _save(role: str, tensors: Callable[[], Iterable[tuple[Any, Any]]], put: _Put | None = None) -> None:
    """An input starts a call. tensors: gives names and values, and is not called unless they are wanted."""
    folder = os.environ.get(VARIABLE)
    if folder:
        with suppress(Exception):
            import numpy as np

            if role == "input" and len(_calls) < MOST_CALLS:
                _calls.append(None)
            elif role == "input":
                # The first calls and the last are kept.
                for old in Path(folder).glob(f"{MOST_CALLS}.*"):
                    old.unlink()
            if Path(folder, SPLICED).exists():
                _splice(Path(folder), role, tensors(), put)
            for name, array in _arrays(tensors()):
                place = len(os.listdir(folder))  # noqa: PTH208
                label = quote(str(name), safe="").replace(".", "%2E")[-150:]
                np.save(Path(folder, f"{len(_calls)}.{role}{place}-{label}.npy"), array)


def _around(
    inputs: Callable[..., Any] | None, outputs: Callable[..., Any] | None
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Both get a method's arguments, and `outputs` its result before those."""

    def wrap(method: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(method)
        def watched(*given: Any, **named: Any) -> Any:
            if inputs:
                _save("input", lambda: inputs(*given, **named))
            result = method(*given, **named)
            if outputs:
                _save("output", lambda: outputs(result, *given, **named))
            return result

        return watched

    return wrap


def _onnxruntime(module: Any, patch: Callable[..., None]) -> None:
    def inputs(session: Any, output_names: Any, input_feed: Any, *_: Any, **__: Any) -> Any:
        # It has this however early it was made.
        _note(getattr(session, "_model_path", None))
        return input_feed.items()

    def outputs(result: Any, session: Any, output_names: Any, *_: Any, **__: Any) -> Any:
        return _paired(output_names or [each.name for each in session.get_outputs()], result)

    patch(module.InferenceSession, "run", _around(inputs, outputs))


def _openvino(module: Any, patch: Callable[..., None]) -> None:
    def read(ports: Any, tensors: Any) -> Any:
        return _paired(
            [min(port.get_names(), default="") for port in ports], [x.data.copy() for x in tensors]
        )

    def wrap(run: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(run)
        def watched(request: Any, *given: Any, **named: Any) -> Any:
            result = run(request, *given, **named)
            # A request holds its inputs in one form only after it has run, when it is too late to splice any.
            _save("input", lambda: read(request.model_inputs, request.input_tensors))
            _save("output", lambda: read(request.model_outputs, request.output_tensors))
            return result

        return watched

    for name in ("infer", "wait"):
        patch(module.InferRequest, name, wrap)


def _litert(module: Any, patch: Callable[..., None]) -> None:
    def read(interpreter: Any, details: Any) -> Iterator[tuple[str, Any]]:
        for each in details:
            values, (scale, zero) = interpreter.get_tensor(each["index"]), each["quantization"]
            yield each["name"], (values.astype("f") - zero) * scale if scale else values

    def put(interpreter: Any, details: Any, name: str, values: Any) -> None:
        [own] = (each for each in details if each["name"] == name)
        scale, zero = own["quantization"]
        codes = (values / scale + zero).round() if scale else values
        interpreter.set_tensor(own["index"], codes.astype(own["dtype"]))

    def wrap(invoke: Callable[..., Any]) -> Callable[..., Any]:
        def save(role: str, own: Any, details: Callable[[], Any]) -> None:
            _save(role, lambda: read(own, details()), lambda *given: put(own, details(), *given))

        @wraps(invoke)
        def watched(own: Any) -> None:
            save("input", own, own.get_input_details)
            invoke(own)
            save("output", own, own.get_output_details)

        return watched

    patch(module.Interpreter, "invoke", wrap)


def _ncnn(module: Any, patch: Callable[..., None]) -> None:
    def batch(name: Any, mat: Any) -> Any:
        return [(name, mat.numpy()[None])]

    def outputs(result: Any, _: Any, name: Any, *rest: Any) -> Any:
        return batch(name, result[1] if isinstance(result, tuple) else rest[0])

    patch(module.Extractor, "input", _around(lambda _, name, mat: batch(name, mat), None))
    patch(module.Extractor, "extract", _around(None, outputs))


def _opencv(module: Any, patch: Callable[..., None]) -> None:
    patch(module.dnn.Net, "setInput", _around(lambda _, blob, *__, **___: [("", blob)], None))
    patch(module.dnn.Net, "forward", _around(None, lambda result, *_, **__: _leaves(result)))


def _mnn(module: Any, patch: Callable[..., None]) -> None:
    """Its types cannot be changed, so only those objects are watched that are made under this hook."""

    def variables(values: Any) -> Iterator[tuple[str, Any]]:
        for place, each in enumerate(values if isinstance(values, (list, tuple)) else [values]):
            plain = (
                module.expr.convert(each, module.expr.NCHW)
                if each.data_format == module.expr.NC4HW4
                else each
            )
            yield str(place), plain.read().copy()

    def tensors(by_name: Mapping[str, Any]) -> Iterator[tuple[str, Any]]:
        import numpy as np

        for name, own in by_name.items():
            # A copy on the host undoes the packing of channels.
            is_nhwc = own.getDimensionType() == module.Tensor_DimensionType_Tensorflow
            order = module.Tensor_DimensionType_Tensorflow if is_nhwc else module.Tensor_DimensionType_Caffe
            host = module.Tensor(own.getShape(), own.getDataType(), order)
            own.copyToHostTensor(host)
            yield name, np.array(host.getNumpyData())

    class Watched:
        def __init__(self, network: Any) -> None:
            self._network = network
            watch = _around(variables, lambda result, *_: variables(result))
            self.forward, self.onForward = watch(network.forward), watch(network.onForward)

        def __call__(self, given: Any) -> Any:
            return self.forward(given)

        def __getattr__(self, name: str) -> Any:
            return getattr(self._network, name)

    def subclass(base: Any) -> Any:
        watch = _around(
            lambda own, session: tensors(own.getSessionInputAll(session)),
            lambda _, own, session: tensors(own.getSessionOutputAll(session)),
        )
        return type(base.__name__, (base,), {"runSession": watch(base.runSession)})

    patch(module, "Interpreter", subclass)
    patch(module.nn, "load_module_from_file", lambda load: lambda *x, **named: Watched(load(*x, **named)))


def _torch(module: Any, patch: Callable[..., None]) -> None:
    def arrays(value: Any) -> Iterator[tuple[str, Any]]:
        for name, each in _leaves(value):
            if isinstance(each, module.Tensor):
                yield name, (each.float() if each.is_floating_point() else each).detach().cpu().numpy()

    def wrap(call: Callable[..., Any]) -> Callable[..., Any]:
        watched = _around(lambda _, *x, **named: arrays([x, named]), lambda result, *_, **__: arrays(result))(
            call
        )

        def outermost(own: Any, *given: Any, **named: Any) -> Any:
            # A transform is a module too, with no weights. Those of a frozen script are its constants.
            if getattr(_state, "is_inside", False) or not (
                isinstance(own, module.jit.ScriptModule) or next(own.parameters(), None) is not None
            ):
                return call(own, *given, **named)
            _state.is_inside = True
            try:
                return watched(own, *given, **named)
            finally:
                _state.is_inside = False

        return outermost

    patch(module.nn.Module, "__call__", wrap)


def _paired(names: Any, values: Any) -> Iterator[tuple[str, Any]]:
    return ((names[place], each) for place, each in enumerate(values))


def _leaves(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping):
        for key, each in value.items():
            yield from _leaves(each, str(key))
    elif isinstance(value, (list, tuple)):
        for each in value:
            yield from _leaves(each, name)
    else:
        yield name, value


def _loaders(*names: str) -> _Hook:
    """Of the functions and methods, by their dotted names in a module, that take a model's file."""

    def wrap(load: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(load)
        def noted(*given: Any, **named: Any) -> Any:
            loaded = load(*given, **named)
            _note(*given, *named.values())
            return loaded

        return noted

    def hook(module: Any, patch: Callable[..., None]) -> None:
        for *owners, name in (each.split(".") for each in names):
            with suppress(AttributeError):
                patch(reduce(getattr, owners, module), name, wrap)

    return hook


_LITERT = ("ai_edge_litert.interpreter", "tflite_runtime.interpreter", "tensorflow.lite.python.interpreter")
AT_RUNNING: Mapping[str, _Hook] = {
    "onnxruntime": _onnxruntime,
    "openvino": _openvino,
    **dict.fromkeys(_LITERT, _litert),
    "ncnn": _ncnn,
    "cv2": _opencv,
    "torch": _torch,
}
AT_LOADING: Mapping[str, _Hook] = {
    "openvino": _loaders("Core.read_model", "Core.compile_model"),
    **dict.fromkeys(_LITERT, _loaders("Interpreter.__init__")),
    "ncnn": _loaders("Net.load_param"),
    "cv2": _loaders("dnn.readNet", "dnn.readNetFromONNX", "dnn.readNetFromTFLite"),
    "MNN": _mnn,
}
"""These must be hooked before the program makes its network."""


class _Hooks(ExitStack):
    """Hooks each module that is loaded, and as a finder each that is imported later."""

    def __init__(self, tables: Sequence[Mapping[str, _Hook]]) -> None:
        super().__init__()
        self._tables = tables
        self._waiting = {name for table in tables for name in table}
        for name in self._waiting & sys.modules.keys():
            self._hook(sys.modules[name], name)
        sys.meta_path.insert(0, self)
        self.callback(sys.meta_path.remove, self)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec: Any = PathFinder.find_spec(name, path) if name in self._waiting else None
        if not (spec and spec.loader):
            return None
        load = spec.loader.exec_module

        def load_and_hook(module: Any) -> None:
            # OpenCV imports another module of its own name meanwhile.
            self._waiting.discard(name)
            load(module)
            self._hook(sys.modules.get(name, module), name)

        spec.loader.exec_module = load_and_hook
        return spec

    def _hook(self, module: Any, name: str) -> None:
        # Another release may lack what a hook takes, and then no tensors are seen.
        for table in self._tables:
            with suppress(Exception):
                table[name](module, self._patch)

    def _patch(self, owner: Any, name: str, wrap: Callable[[Any], Any]) -> None:
        undo = (
            partial(setattr, owner, name, vars(owner)[name])
            if name in vars(owner)
            else partial(delattr, owner, name)
        )
        setattr(owner, name, wrap(getattr(owner, name)))
        self.callback(undo)


def hooked(*tables: Mapping[str, _Hook]) -> ExitStack:
    """They are taken off again when it is closed."""
    return _Hooks(tables)


@contextmanager
def noting(listener: Callable[[str], None]) -> Iterator[None]:
    """It is told of each model's file that the hooks see meanwhile."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.remove(listener)


@contextmanager
def saving(folder: Path | None) -> Iterator[None]:
    """For code that runs in this process. Without a folder it does nothing."""
    if folder is None:
        yield
        return
    with hooked(AT_RUNNING):
        _calls.clear()
        os.environ[VARIABLE] = str(folder)
        try:
            yield
        finally:
            del os.environ[VARIABLE]
            with suppress(Exception):
                _restoring.close()


def _write_down(path: str) -> None:
    with Path(os.environ[VARIABLE], LOADED).open("ab") as file:
        file.write(os.fsencode(path) + b"\0")


def _start() -> None:
    here = Path(__file__).parent
    hooked(AT_LOADING, AT_RUNNING)
    _listeners.append(_write_down)
    # This file hides the one that the system or the user may have.
    spec = PathFinder.find_spec(__name__, [entry for entry in sys.path if Path(entry) != here])
    if spec and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))


if __name__ == "sitecustomize":
    _start()
