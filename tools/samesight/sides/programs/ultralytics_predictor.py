"""`ultralytics:FILE`: the predictor of the user's own install of Ultralytics, in a process that has no network.

As it is imported, it patches Pillow and torch, and reads the switches that keep it from reporting and installing.
"""

import importlib
import os
import shutil
import socket
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from samesight.base.child import Child
from samesight.base.errors import SamesightError, explained
from samesight.base.reading import absolute
from samesight.core.results import Answer
from samesight.inputs.images import ImageFile
from samesight.sides.failures import Failure
from samesight.sides.pipeline import Seen
from samesight.sides.programs.base import Answers, Program, Variant, one_by_one
from samesight.sides.programs.hooks.sitecustomize import AT_LOADING, hooked, saving
from samesight.sides.programs.parts import with_companions
from samesight.tasks.answers import as_answer
from samesight.tasks.detections.result import RECORDED_FROM

_SWITCHES = {"YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "false", "YOLO_VERBOSE": "false"}
_ARGUMENTS = {"nms_iou": "iou", "max_detections": "max_det", "device": "device"}


class Ultralytics(Program):
    takes = Program.takes | {"size", "resize", *_ARGUMENTS}

    def __init__(self, name: str, options: Mapping[str, Any]) -> None:
        super().__init__(name, options)
        self.main_file = self._file = Path(os.path.expanduser(name.partition(":")[2]))  # noqa: PTH111
        # Ultralytics would download a model of that name.
        if not (name.partition(":")[2] and os.path.exists(self._file)):  # noqa: PTH110
            raise SamesightError(f"{name} names no file or folder. Check the path: nothing is downloaded.")
        self.loaded = {absolute(self._file)} if self._file.is_file() else set()
        self.precision = "fp32" if self._file.suffix == ".pt" else None
        self._arguments = {theirs: options[ours] for ours, theirs in _ARGUMENTS.items() if ours in options}
        if size := options.get("size"):
            self._arguments["imgsz"] = [size.height, size.width]
        if options.get("resize") == "letterbox":
            self._arguments["rect"] = False
        elif "resize" in options:
            self.notes[f"{name} resizes in its own way. Of --resize it follows only letterbox."] = None

    def _open(self) -> None:
        if find_spec("ultralytics") is None:
            raise SamesightError(
                f"{self.name} needs Ultralytics, which samesight does not bring, since it is under the AGPL. "
                "If that suits you, run pip install ultralytics."
            )
        settings = self._resources.enter_context(tempfile.TemporaryDirectory())
        self._child = self._resources.enter_context(Child("Ultralytics"))
        with explained(f"Ultralytics cannot load {self._file}", "Nothing is installed or downloaded for it."):
            self._child.call(_load, str(absolute(self._file)), settings)

    def files(self) -> Iterable[Path]:
        inside = (path for path in self._file.rglob("*") if path.is_file() and path.suffix != ".pyc")
        return map(absolute, inside) if self._file.is_dir() else with_companions(self._file)

    def fingerprint(self) -> Any:
        return "ultralytics"

    def variants(self) -> Iterator[Variant]:
        if "rect" not in self._arguments:
            text = (
                f"{self.name} pads each image only to a multiple of its stride, and the other side to the full "
                "input size, as an export of a fixed size must."
            )
            yield Variant("pad_to_stride", text, {"resize": "letterbox"}, partial(self._with, rect=False))

    @contextmanager
    def _with(self, **changes: Any) -> Iterator[None]:
        own, self._arguments = self._arguments, self._arguments | changes
        try:
            yield
        finally:
            self._arguments = own

    def _answers(self, files: Sequence[ImageFile]) -> Answers:
        for place, image in one_by_one(files):
            if isinstance(image, Failure):
                yield place, image
                continue
            given = image[0]
            try:
                with explained(f"{self.name} failed on {given.info.path}"):
                    answer, self.device, seconds = self._child.call(
                        _predict, str(absolute(self._file)), str(given.path), self._arguments, self._tensors
                    )
            except SamesightError as error:
                if not self._child.alive:
                    raise
                yield place, Failure(str(error), of_the_model=True)
            else:
                yield place, Seen(self._kept(answer), given.info, seconds)


def _load(file: str, settings: str) -> None:
    """This and what follows run in the other process."""
    os.environ.update(_SWITCHES, YOLO_CONFIG_DIR=settings)
    sys.addaudithook(_refuse_network)
    hooked(AT_LOADING)
    _model(file)


def _refuse_network(event: str, arguments: tuple[Any, ...]) -> None:
    """Its offline switch does not stop a download, such as that of a text encoder."""
    local = getattr(socket, "AF_UNIX", None)  # Windows has none.
    reaches_out = event in ("socket.connect", "socket.sendto") and arguments[0].family != local
    if reaches_out or event in ("socket.getaddrinfo", "socket.gethostbyname"):
        raise ConnectionError("samesight lets Ultralytics use no network")


@cache
def _model(file: str) -> Any:
    return importlib.import_module("ultralytics").YOLO(file)


def _predict(
    file: str, image: str, arguments: Mapping[str, Any], tensors: Path | None
) -> tuple[Answer, str, float]:
    """With the device, and the seconds."""
    model, started = _model(file), time.perf_counter()
    # It would take a * in a name for a glob, and drop a quote. It may also keep an earlier call's arguments.
    with tempfile.TemporaryDirectory() as folder, saving(tensors):
        copy = shutil.copyfile(image, Path(folder, f"image{Path(image).suffix}"))
        [result] = model.predict(
            str(copy), **{"rect": True, **arguments}, conf=RECORDED_FROM, verbose=False, save=False
        )
    seconds = time.perf_counter() - started
    return as_answer(result), str(getattr(model.predictor, "device", "cpu")), seconds
