"""The way of an image: file, pixels, input, runner, outputs, result."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, NoReturn, Self, TypeVar

from tqdm import tqdm

from samesight.base.errors import SamesightError, explained
from samesight.core.arrays import Array
from samesight.core.ids import ImageId
from samesight.core.plan import Plan, read_plan
from samesight.core.results import ImageInfo, Result, Results, Timing
from samesight.core.tolerances import coarsest
from samesight.decoders import choice as decoders
from samesight.inputs.geometry import Placement
from samesight.inputs.images import ImageFile, find_images, open_image
from samesight.inputs.preprocess import preprocess
from samesight.models.types import Model
from samesight.runners.base import Target
from samesight.runners.choice import check_fit, check_mixes, runner_class

_log = logging.getLogger("samesight")
# A model that fails on this many images before it succeeds on one does not fit them.
_PATIENCE = 5
# A range is the extreme of millions of values in each image, so more images change it little.
_MOST_CALIBRATED = 32
_File = TypeVar("_File", bound=ImageFile)


class _Prepared(NamedTuple):
    inputs: list[Array]
    placement: Placement


class Seen(NamedTuple):
    result: Result
    image: ImageInfo
    seconds: float


class _Unreadable(SamesightError):
    """A fault of one image, and not of the model."""


class Failure(NamedTuple):
    message: str
    of_the_model: bool
    """False where the image could not be read."""


class Failures:
    """The images that failed. It raises once they show that going on is of no use."""

    def __init__(self, images: int) -> None:
        self.messages: dict[ImageId, str] = {}
        self._images = images
        self._misfits: list[str] = []

    def add(self, key: ImageId, failure: Failure, any_succeeded: bool) -> None:
        self.messages[key] = failure.message
        self._misfits += [failure.message] if failure.of_the_model else []
        if len(self.messages) == self._images or (not any_succeeded and len(self._misfits) >= _PATIENCE):
            raise SamesightError([*self._misfits, *self.messages.values()][0])


def spread(paths: Sequence[_File]) -> Sequence[_File]:
    """A few from all over the list, starting with the first."""
    return paths[:: math.ceil(len(paths) / _MOST_CALIBRATED)]


def for_calibration(model: Model, paths: Sequence[_File]) -> Sequence[_File | Path]:
    """Some of the images that the settings name, or else of these."""
    named = model.settings.calibration
    return spread(list(find_images(named).values())) if named else spread(paths)


def progress_bar(title: str, total: int, done: int = 0) -> "tqdm[NoReturn]":
    hidden = None if _log.isEnabledFor(logging.INFO) else True
    return tqdm(total=total, initial=done, desc=title, unit="image", leave=False, disable=hidden)


class Pipeline:
    """A model on a runner."""

    def __init__(self, model: Model, target: Target, plan: Plan | None = None) -> None:
        """plan: by default the one that the settings name, which does not apply to a reference in fp32."""
        check_fit(model, target)
        self.model, self.target = model, target
        self.decoder = None if model.settings.decoder == "auto" else model.settings.decoder
        self.preferred_decoder: str | None = None
        self.runner = runner_class(target.runner, model.graph)(model.graph, target, model.settings.free_axes)
        self.compile_s = 0.0
        self._calibrated = False
        self._notes = model.notes
        self._preparing = threading.Lock()
        self._first_run = threading.Lock()
        self._has_run = False
        if plan is None and model.settings.plan and target.precision != "fp32":
            plan = read_plan(model.settings.plan)
        if plan is not None:
            self._follow(plan)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.runner.close()

    def build(self, paths: Iterable[ImageFile]) -> ImageFile | None:
        """Compile for the first image that can be read, which is returned. A model that cannot be built says so."""
        paths = list(paths)
        if self.target.precision == "int8" != self.model.graph.precision and not self._calibrated:
            self._calibrate(paths)
        for path in paths:
            with suppress(_Unreadable):
                self._prepare_runner(self._read(path))
                return path
        return None

    def record(
        self, paths: Mapping[ImageId, ImageFile], *, rounds: int = 1, warm_up: bool = False
    ) -> Results:
        """Run every image, `rounds` times over. One that fails is named in the results, and the rest go on."""
        warmup_s = self.warm_up(paths.values()) if warm_up or self.must_warm_up else 0.0
        seen: dict[ImageId, Seen] = {}
        failures = Failures(len(paths))
        image_s: list[float] = []
        keys = list(paths) * rounds
        started = self.clock()
        with (
            progress_bar(str(self.target), len(keys)) as progress,
            closing(self.see(paths[key] for key in keys)) as outcomes,
        ):
            for key, outcome in zip(keys, outcomes, strict=True):
                progress.update()
                if isinstance(outcome, Failure):
                    failures.add(key, outcome, bool(seen))
                else:
                    seen[key] = outcome
                    image_s.append(outcome.seconds)
        return replace(
            self.origin(),
            by_image={key: each.result for key, each in seen.items() if key not in failures.messages},
            images={key: each.image for key, each in seen.items()},
            failures=failures.messages,
            timing=Timing(self.compile_s, warmup_s, image_s, self.clock() - started),
        )

    def see(self, paths: Iterable[ImageFile]) -> Generator[Seen | Failure, None, None]:
        """What came of each image, in their order."""
        with closing(self._in_order(paths)) as outcomes:
            for outcome in outcomes:
                try:
                    yield outcome()
                except SamesightError as error:
                    yield Failure(str(error), not isinstance(error, _Unreadable))

    def origin(self) -> Results:
        """What its results say of how they were made, with no image yet."""
        return Results(
            by_image={},
            name=f"{self.model.name} on {self.target}",
            labels=self.model.settings.labels,
            model=self.model.name,
            runner=self.target.runner,
            device=self.target.device,
            precision=coarsest(self.target.precision, self.model.graph.precision),
            notes=self._notes,
        )

    @property
    def must_warm_up(self) -> bool:
        """Streams must not race to choose the decoder."""
        return self.target.streams > 1 and self.decoder is None

    def _follow(self, plan: Plan) -> None:
        if plan.precision != self.target.precision:
            raise SamesightError(
                f"{plan.name} is a plan for {plan.precision}. Give --on {plan.runner}:{plan.precision}."
            )
        check_mixes(self.model, self.target.runner, plan.precision)
        self.runner.plan, self._calibrated = plan, True
        self._notes += (
            f"Following {plan.name}, with {len(plan.kept)} of {len(plan.layers)} layers in fp32.",
        )

    def _calibrate(self, paths: Sequence[ImageFile]) -> None:
        chosen = for_calibration(self.model, paths)
        read: list[ImageFile] = []

        def inputs() -> Generator[list[Array], None, None]:
            for path in chosen:
                try:
                    yield self._read(path).inputs
                    read.append(path)
                except _Unreadable as error:
                    if path == chosen[-1] and not read:
                        raise SamesightError(f"no image could be read to calibrate int8: {error}") from error
                    _log.warning("Not calibrating on %s", error)

        _log.info("Calibrating int8 on %d images", len(chosen))
        started = time.perf_counter()
        self.runner.calibrate(inputs())
        self.compile_s += time.perf_counter() - started
        self._calibrated = True
        if read and not self.model.settings.calibration:
            self._notes += (
                f"int8 was calibrated on {len(read)} of these same images. Name others with --calibration.",
            )

    def clock(self) -> float:
        """Seconds, not counting those spent compiling."""
        return time.perf_counter() - self.compile_s

    def warm_up(self, paths: Iterable[ImageFile]) -> float:
        """Runs the first image that can be read, which also chooses the decoder. Gives the seconds."""
        first = self.build(paths)
        started = self.clock()
        # The run proper meets the same errors, and reports them.
        if first:
            for together in sorted({1, self.target.streams}):
                list(self.see([first] * together))
        return self.clock() - started

    def _in_order(self, paths: Iterable[ImageFile]) -> Generator[Callable[[], Seen], None, None]:
        """For each image, a call that gives what was seen. Work on the next ones has begun by then."""
        streams = self.target.streams
        pool = ThreadPoolExecutor(streams, "samesight")

        def start(path: ImageFile) -> Callable[[], Seen]:
            if streams > 1:
                return pool.submit(self._see, path, partial(self._read, path)).result
            # The model stays on the caller's thread, and only decoding runs ahead of it.
            return partial(self._see, path, pool.submit(self._read, path).result)

        begun: deque[Callable[[], Seen]] = deque()
        try:
            for path in paths:
                begun.append(start(path))
                if len(begun) == 2 * streams:
                    yield begun.popleft()
            yield from begun
        finally:
            pool.shutdown(cancel_futures=True)

    def _read(self, path: ImageFile) -> _Prepared:
        try:
            image = open_image(path)
        except SamesightError as error:
            raise _Unreadable(str(error)) from error
        try:
            batch, placement = preprocess(image, self.model.settings, self.model.integer_pixels)
        except SamesightError as error:
            raise _Unreadable(f"{path}: {error} Leave it out, or use a smaller --size.") from error
        return _Prepared(self.model.graph.feed(batch), placement)

    def _prepare_runner(self, prepared: _Prepared) -> None:
        what = f"cannot build {self.model.name} for {self.target} with an input of {list(prepared.inputs[0].shape)}"
        with self._preparing, explained(what, "Check --size, or try another runner with --on."):
            started = time.perf_counter()
            self.runner.prepare(prepared.inputs)
            self.compile_s += time.perf_counter() - started

    def _run(self, inputs: list[Array]) -> dict[str, Array]:
        """The first call is made alone.

        A runtime sets up its C++ statics then. Of two threads, one can hold a static's guard and wait for the GIL,
        while the other holds the GIL and waits for the guard.
        """
        with self._first_run:
            if not self._has_run:
                outputs = self.runner.run(inputs)
                self._has_run = True
                return outputs
        return self.runner.run(inputs)

    def _see(self, path: ImageFile, read: Callable[[], _Prepared]) -> Seen:
        started = self.clock()
        prepared = read()
        self._prepare_runner(prepared)
        with explained(
            f"{self.model.name} failed on {path}, given as {list(prepared.inputs[0].shape)}",
            "Check --size, --resize, --channels and --layout.",
        ):
            outputs = self._run(prepared.inputs)
        settings, placement = self.model.settings, prepared.placement
        with explained(f"cannot decode the outputs of {self.model.name}", "Try another --decoder."):
            if self.decoder is None:
                self.decoder = decoders.choose(outputs, placement, settings, self.preferred_decoder)
                _log.info("Reading the outputs of %s with --decoder %s", self.model.name, self.decoder)
            if self.model.adapter:
                outputs = dict(self.model.adapter(outputs, self.decoder, placement.input, settings))
            result = decoders.decode(self.decoder, outputs, placement, settings)
        where = str(path.absolute() if isinstance(path, Path) else path)
        # A stream that compiled meanwhile has set the clock back.
        return Seen(result, ImageInfo(*placement.image, where), max(self.clock() - started, 1e-9))
