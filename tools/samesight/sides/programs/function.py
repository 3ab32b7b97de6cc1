"""`predict:app.py:detect`, or any callable: the user's Python, called in this process for each image."""

import inspect
import os
import re
import sys
import time
import traceback
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext, redirect_stdout, suppress
from copy import deepcopy
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from samesight.base.errors import SamesightError, brief, located
from samesight.base.reading import absolute, files_opened, is_installed
from samesight.inputs.images import ImageFile
from samesight.models.formats import FUNCTION
from samesight.models.user_code import UserCode, load_function
from samesight.sides.failures import Failure
from samesight.sides.module_code import code_in
from samesight.sides.pipeline import Seen
from samesight.sides.programs.base import Answers, Given, Program, one_by_one
from samesight.sides.programs.hooks.sitecustomize import AT_LOADING, hooked, noting, saving
from samesight.sides.programs.overwriting import OVERWRITTEN, Returned
from samesight.sides.programs.parts import models_named_in

# An array whose order of channels nothing states.
_ARRAY = "array"
_FORMS: dict[str, tuple[str, Callable[[Path, Image.Image], Any]]] = {
    "path": ("a path", lambda path, _: str(path)),
    "pathlib": ("a pathlib.Path", lambda path, _: path),
    "bytes": ("its file's bytes", lambda path, _: path.read_bytes()),
    "pil": ("a PIL image in RGB", lambda _, image: image.copy()),
    "rgb": ("an array in RGB", lambda _, image: np.array(image)),
    "bgr": ("an array in BGR", lambda _, image: np.array(np.asarray(image)[..., ::-1], order="C")),
    _ARRAY: ("an array in RGB", lambda _, image: np.array(image)),
}
_PATHS = ("path", "pathlib")
_STATED = {"path": _PATHS, "bytes": ("bytes",), "pil": ("pil",), "rgb": ("rgb",), "bgr": ("bgr",)}
# A path comes first, since it leaves nothing to guess.
_ANY = (*_PATHS, "pil", _ARRAY)
_BY_TYPE = {
    "str": ("path",),
    "Path": ("pathlib",),
    "PathLike": ("pathlib",),
    "bytes": ("bytes",),
    "Image": ("pil",),
    **dict.fromkeys(("ndarray", "NDArray", "ArrayLike", "Mat", "MatLike"), (_ARRAY,)),
}
_NAMING_PATHS = frozenset({"path", "file", "filename", "filepath", "fname"})
_IN_BGR = re.compile(rb"\b(cv2|ultralytics|mmcv)\b")


class Function(Program):
    def __init__(self, named: str | Callable[[Any], Any], options: Mapping[str, Any]) -> None:
        own_name = getattr(named, "__name__", type(named).__name__).strip("<>")
        super().__init__(named if isinstance(named, str) else own_name, options)
        self._function: Any = None if isinstance(named, str) else named
        self._spec, self._stated = _parsed(named) if isinstance(named, str) else ("", "")
        location = self._spec.rpartition(":")[0]
        self.main_file = Path(location) if location.endswith(".py") else None
        self._code: UserCode | None = None
        self._read: set[Path] = set()
        self._forms: Sequence[str] = ()
        """Those that it may take, until it has taken one."""
        self._reason = ""
        self._returned = Returned()

    def _open(self) -> None:
        self._resources.enter_context(hooked(AT_LOADING))
        if self._spec:
            with redirect_stdout(sys.stderr), noting(self._note):
                own, self._code = load_function(self._spec, self.name)
            self._function = own.function
        self._forms, self._reason = self._choose()

    def _note(self, model: str) -> None:
        self.loaded.add(Path(model))

    def files(self) -> Iterable[Path]:
        own = set(self._code or ())
        return own | self._read | models_named_in(own | self._sources())

    def fingerprint(self) -> Any:
        if self._spec:
            return [Path(self._spec).name, self._stated]
        return [
            self.name,
            *code_in([("", self._function), ("self", getattr(self._function, "__self__", None))]),
        ]

    def _answers(self, files: Sequence[ImageFile]) -> Answers:
        for place, image in one_by_one(files):
            with saving(self._tensors):
                answer = image if isinstance(image, Failure) else self._answer(*image)
            if place == len(files) - 1:
                self._returned.look_at_all()
            if self._returned.was_overwritten:
                self.doubts[OVERWRITTEN] = None
            yield place, answer

    def _answer(self, given: Given, image: Image.Image) -> Seen | Failure:
        errors = []
        for form in self._forms:
            words, made = _FORMS[form]
            try:
                value, seconds = self._call(made(given.path, image), given.path)
            except (Exception, SystemExit) as error:
                if os.environ.get("SAMESIGHT_DEBUG"):
                    traceback.print_exc()
                errors.append(f"Given {words}: {_described(error)}.")
                continue
            self._settle(form)
            try:
                with located(f"{self.name}, on {given.info.path}"):
                    read = partial(self._result_of, value, given.info)
                    # A tensor that was spliced in is taken out again, which is no overwriting of the program's.
                    return Seen(
                        deepcopy(read()) if self._tensors else self._returned.taken(read), given.info, seconds
                    )
            except SamesightError as error:
                return Failure(str(error), of_the_model=True)
        advice = [self._how_to_state] if self._reason else []
        return Failure(" ".join([f"{self.name} failed on {given.info.path}.", *errors, *advice]), True)

    def _call(self, argument: Any, image: Path) -> tuple[Any, float]:
        """The one place where the user's code runs."""
        scope: AbstractContextManager[None] = self._code.active() if self._code else nullcontext()
        # Standard output may be carrying a report.
        with scope, noting(self._note), redirect_stdout(sys.stderr), files_opened() as opened:
            started = time.perf_counter()
            value = self._function(argument)
            value = list(value) if inspect.isgenerator(value) else value
            seconds = time.perf_counter() - started
        self._read |= opened - {absolute(image)}
        return value, max(seconds, 1e-9)

    def _settle(self, form: str) -> None:
        if not self._reason:
            self._forms = (form,)
            return
        sources = {*(self._code or ()), *self._sources()}
        if form == _ARRAY and any(_IN_BGR.search(x.read_bytes()) for x in sources if x.suffix == ".py"):
            raise SamesightError(
                f"{self.name} takes an array, and its code uses a library whose arrays are in BGR. "
                f"The wrong order would look like a fault, or hide one. {self._how_to_state}"
            )
        advice = f" {self._how_to_state}" if form == _ARRAY else ""
        self.notes[f"{self.name} got each image as {_FORMS[form][0]}, {self._reason}.{advice}"] = None
        self._forms, self._reason = (form,), ""

    def _choose(self) -> tuple[Sequence[str], str]:
        """The forms to try, and why, unless the user has said."""
        parameter = self._parameter()
        if self._stated:
            return _STATED[self._stated], ""
        name, annotation = (parameter.name, parameter.annotation) if parameter else ("", None)
        words = set(re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()))
        typed = {form for word in re.findall(r"\w+", str(annotation)) for form in _BY_TYPE.get(word, ())}
        named = [form for word, forms in _STATED.items() if word in words for form in forms]
        named = named or [*(_PATHS if words & _NAMING_PATHS else ())]
        # A name can say which order an annotated array is in, but cannot overrule the annotation.
        allowed = typed | ({"rgb", "bgr"} if _ARRAY in typed else set())
        if fitting := [form for form in named if form in allowed or not typed]:
            return fitting, f"going by its parameter's name, {name}"
        if typed:
            return [form for form in _FORMS if form in typed], "going by its annotation"
        return _ANY, "the first form that it accepted"

    def _parameter(self) -> inspect.Parameter | None:
        try:
            signature = inspect.signature(self._function)
        except (TypeError, ValueError):
            return None
        try:
            signature.bind(None)
        except TypeError as error:
            raise SamesightError(
                f"{self.name} cannot be called with one image: {brief(error)}. Wrap it in a function that can. "
                "One that builds a torch module is named as file.py:function."
            ) from error
        return next(iter(signature.parameters.values()))

    def _sources(self) -> set[Path]:
        function = inspect.unwrap(getattr(self._function, "func", self._function))
        with suppress(TypeError, OSError):
            path = absolute(inspect.getfile(function if inspect.isroutine(function) else type(function)))
            return {path} if path.is_file() and not is_installed(path) else set()
        return set()

    @property
    def _how_to_state(self) -> str:
        if self._spec:
            return f"Say what it takes, as in {self.name}:bgr, or with :rgb, :pil, :path or :bytes."
        return "Say what it takes by naming its parameter bgr, rgb, pil or path."


def _parsed(name: str) -> tuple[str, str]:
    """The function, and the form that is stated after it."""
    spec = name.partition(":")[2]
    rest, _, last = spec.rpartition(":")
    spec, stated = (rest, last) if last in _STATED and FUNCTION.fullmatch(rest) else (spec, "")
    if not FUNCTION.fullmatch(spec) or ".py:" in spec.rpartition(":")[0]:
        raise SamesightError(
            f"{name} names no function. Write predict:FILE.py:FUNCTION, and perhaps after it one of "
            f":{', :'.join(_STATED)}."
        )
    return os.path.expanduser(spec), stated  # noqa: PTH111


def _described(error: BaseException) -> str:
    """With the last line of the user's own that it came through."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if not is_installed(absolute(frame.filename))]
    where = f" ({Path(own[-1].filename).name}, line {own[-1].lineno})" if own else ""
    return f"{type(error).__name__}: {brief(error).rstrip('.')}{where}"
