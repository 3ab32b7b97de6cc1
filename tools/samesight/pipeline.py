"""The way of an image: file, pixels, input, runner, outputs, result."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple, Self

from tqdm import tqdm

from samesight.decoders import choice as decoders
from samesight.errors import SamesightError, explained
from samesight.inputs.images import find_images, open_image
from samesight.mixing.plan import Plan, read_plan
from samesight.models.geometry import Placement
from samesight.models.preprocess import preprocess
from samesight.models.types import Model
from samesight.results.ids import ImageId
from samesight.results.types import Array, ImageInfo, Result, Results, Timing
from samesight.runners.base import Target
from samesight.runners.choice import check_fit, check_mixes, runner_class
from samesight.verdict.tolerances import coarsest

_log = logging.getLogger("samesight")
# A model that fails on this many images before it succeeds on one does not fit them.
_PATIENCE = 5
# A range is the extreme of millions of values in each image, so more images change it little.
_MOST_CALIBRATED = 32


class _Prepared(NamedTuple):
    inputs: list[Array]
    placement: Placement


class _Seen(NamedTuple):
    result: Result
    image: ImageInfo
    seconds: float


class _Unreadable(SamesightError):
    """A fault of one image, and not of the model."""


def for_calibration(model: Model, paths: Sequence[Path]) -> Sequence[Path]:
    """Some of the images that the settings name, or else of these."""
    named = model.settings.calibration
    paths = list(find_images(named).values()) if named else paths
    return paths[:: math.ceil(len(paths) / _MOST_CALIBRATED)]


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
        if plan is None and model.settings.plan and target.precision != "fp32":
            plan = read_plan(model.settings.plan)
        if plan is not None:
            self._follow(plan)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.runner.close()

    def build(self, paths: Iterable[Path]) -> Path | None:
        """Compile for the first image that can be read, which is returned. A model that cannot be built says so."""
        paths = list(paths)
        if self.target.precision == "int8" != self.model.graph.precision and not self._calibrated:
            self._calibrate(paths)
        for path in paths:
            with suppress(_Unreadable):
                self._prepare_runner(self._read(path))
                return path
        return None

    def record(self, paths: Mapping[ImageId, Path], *, rounds: int = 1, warm_up: bool = False) -> Results:
        """Run every image, `rounds` times over. One that fails is named in the results, and the rest go on."""
        # Streams must not race to choose the decoder.
        needs_first = warm_up or (self.target.streams > 1 and self.decoder is None)
        warmup_s = self._warm_up(paths.values()) if needs_first else 0.0
        by_image: dict[ImageId, Result] = {}
        images: dict[ImageId, ImageInfo] = {}
        failures: dict[ImageId, str] = {}
        misfits: list[str] = []
        image_s: list[float] = []
        keys = list(paths) * rounds
        hidden = None if _log.isEnabledFor(logging.INFO) else True
        started = self._clock()
        with (
            tqdm(keys, desc=str(self.target), unit="image", leave=False, disable=hidden) as progress,
            closing(self._in_order([paths[key] for key in keys])) as outcomes,
        ):
            for key, outcome in zip(progress, outcomes, strict=True):
                try:
                    by_image[key], images[key], seconds = outcome()
                    image_s.append(seconds)
                except SamesightError as error:
                    failures[key] = str(error)
                    misfits += [] if isinstance(error, _Unreadable) else [str(error)]
                    if len(failures) == len(paths) or (not by_image and len(misfits) >= _PATIENCE):
                        raise SamesightError([*misfits, *failures.values()][0]) from error
        return Results(
            by_image={key: result for key, result in by_image.items() if key not in failures},
            name=f"{self.model.name} on {self.target}",
            images=images,
            failures=failures,
            labels=self.model.settings.labels,
            model=self.model.name,
            runner=self.target.runner,
            device=self.target.device,
            precision=coarsest(self.target.precision, self.model.graph.precision),
            timing=Timing(self.compile_s, warmup_s, image_s, self._clock() - started),
            notes=self._notes,
        )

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

    def _calibrate(self, paths: Sequence[Path]) -> None:
        spread = for_calibration(self.model, paths)
        read: list[Path] = []

        def inputs() -> Generator[list[Array], None, None]:
            for path in spread:
                try:
                    yield self._read(path).inputs
                    read.append(path)
                except _Unreadable as error:
                    if path == spread[-1] and not read:
                        raise SamesightError(f"no image could be read to calibrate int8: {error}") from error
                    _log.warning("Not calibrating on %s", error)

        _log.info("Calibrating int8 on %d images", len(spread))
        started = time.perf_counter()
        self.runner.calibrate(inputs())
        self.compile_s += time.perf_counter() - started
        self._calibrated = True
        if read and not self.model.settings.calibration:
            self._notes += (
                f"int8 was calibrated on {len(read)} of these same images. Name others with --calibration.",
            )

    def _clock(self) -> float:
        """Seconds, not counting those spent compiling."""
        return time.perf_counter() - self.compile_s

    def _warm_up(self, paths: Iterable[Path]) -> float:
        first = self.build(paths)
        started = self._clock()
        for outcome in self._in_order([first] * self.target.streams if first else []):
            # The run proper meets the same error, and reports it.
            with suppress(SamesightError):
                outcome()
        return self._clock() - started

    def _in_order(self, paths: Sequence[Path]) -> Generator[Callable[[], _Seen], None, None]:
        """For each image, a call that gives what was seen. Work on the next ones has begun by then."""
        streams = self.target.streams
        pool = ThreadPoolExecutor(streams, "samesight")

        def start(path: Path) -> Callable[[], _Seen]:
            if streams > 1:
                return pool.submit(self._see, path, partial(self._read, path)).result
            # The model stays on the caller's thread, and only decoding runs ahead of it.
            return partial(self._see, path, pool.submit(self._read, path).result)

        begun: deque[Callable[[], _Seen]] = deque()
        try:
            for path in paths:
                begun.append(start(path))
                if len(begun) == 2 * streams:
                    yield begun.popleft()
            yield from begun
        finally:
            pool.shutdown(cancel_futures=True)

    def _read(self, path: Path) -> _Prepared:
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

    def _see(self, path: Path, read: Callable[[], _Prepared]) -> _Seen:
        started = self._clock()
        prepared = read()
        self._prepare_runner(prepared)
        with explained(
            f"{self.model.name} failed on {path}, given as {list(prepared.inputs[0].shape)}",
            "Check --size, --resize, --channels and --layout.",
        ):
            outputs = self.runner.run(prepared.inputs)
        settings, placement = self.model.settings, prepared.placement
        with explained(f"cannot decode the outputs of {self.model.name}", "Try another --decoder."):
            if self.decoder is None:
                self.decoder = decoders.choose(outputs, placement, settings, self.preferred_decoder)
                _log.info("Reading the outputs of %s with --decoder %s", self.model.name, self.decoder)
            if self.model.adapter:
                outputs = dict(self.model.adapter(outputs, self.decoder, placement.input, settings))
            result = decoders.decode(self.decoder, outputs, placement, settings)
        # A stream that compiled meanwhile has set the clock back.
        return _Seen(
            result, ImageInfo(*placement.image, str(path.absolute())), max(self._clock() - started, 1e-9)
        )
