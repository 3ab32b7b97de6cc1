"""NVIDIA's `tensorrt` or `tensorrt_rtx`, whichever is there."""

import logging
import os
import sys
import threading
from collections import deque
from collections.abc import Sequence
from ctypes import CDLL, RTLD_GLOBAL
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from samesight import SamesightError
from samesight.plugin import explained, require
from samesight.plugin.system import brief, install_hint
from trt.runtime import cuda

_log = logging.getLogger("samesight")
_MODULES = ("tensorrt", "tensorrt_rtx")
_OLDEST_MAJOR = 10


class Library:
    """One for each process: TensorRT keeps the first logger that it is given for good."""

    def __init__(self, module: Any) -> None:
        self.module, self.is_rtx = module, module.__name__ == "tensorrt_rtx"
        self.name = f"{'TensorRT-RTX' if self.is_rtx else 'TensorRT'} {module.__version__}"
        if not self.is_rtx and int(module.__version__.partition(".")[0]) < _OLDEST_MAJOR:
            raise SamesightError(f"{self.name} is too old. Install version {_OLDEST_MAJOR} or later.")
        errors: deque[str] = deque(maxlen=2)
        self._errors, self._plugins, self._lock = errors, set[Path](), threading.Lock()

        class Logger(module.ILogger):  # type: ignore[misc]
            def log(self, severity: Any, message: str) -> None:
                if int(severity) <= int(module.ILogger.Severity.ERROR):
                    errors.append(message)
                elif severity == module.ILogger.Severity.WARNING:
                    _log.debug("TensorRT: %s", message)

        self.logger = Logger()
        module.init_libnvinfer_plugins(self.logger, "")

    def failure(self, what: str, advice: str) -> SamesightError:
        """TensorRT returns None or False, and tells its logger why."""
        said = brief(RuntimeError("; ".join(self._errors) or "it gives no reason"))
        self.forget_errors()
        return SamesightError(f"{self.name} {what}: {said.rstrip('.')}. {advice}")

    def forget_errors(self) -> None:
        self._errors.clear()

    def check_gpu(self, gpu: int) -> None:
        own = cuda.architecture(gpu)
        if self.is_rtx and not hasattr(self.module.ComputeCapability, own):
            raise SamesightError(
                f"{self.name} does not run on cuda:{gpu} ({own}). Run {install_hint('tensorrt')}."
            )

    def load_plugins(self, paths: Sequence[Path]) -> None:
        with self._lock:
            for path in (path.resolve() for path in paths if path.resolve() not in self._plugins):
                # Older plugins register themselves as they load. Newer ones list their creators when asked.
                with explained(
                    f"cannot load the plugin library {path}", "Check the path, and its TensorRT version."
                ):
                    if hasattr(CDLL(str(path), RTLD_GLOBAL), "getCreators"):
                        self.module.get_plugin_registry().load_library(str(path))
                self._plugins.add(path)


def library(needs_no_gpu: bool = False) -> Library:
    """The one that SAMESIGHT_TENSORRT names, or else `tensorrt`. Only `tensorrt_rtx` builds with no GPU."""
    named = os.environ.get("SAMESIGHT_TENSORRT", "").strip().lower().replace("-", "_")
    if named and named not in _MODULES:
        raise SamesightError(f"SAMESIGHT_TENSORRT is {named!r}. Choose from {', '.join(_MODULES)}.")
    installed = [name for name in _MODULES if sys.modules.get(name) or find_spec(name)]
    if needs_no_gpu and (named == "tensorrt" or "tensorrt_rtx" not in installed):
        raise SamesightError(
            f"with no GPU, only TensorRT-RTX builds engines. Run {install_hint('tensorrt-rtx')}."
        )
    if not (named or installed):
        raise SamesightError(
            f"TensorRT is not installed. Run {install_hint('tensorrt')}, or its tensorrt-rtx extra."
        )
    name = named or installed[-1 if needs_no_gpu else 0]
    return _library_of(require(name, name.replace("_", "-")))


_library_of = cache(Library)
