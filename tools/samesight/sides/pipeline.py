"""The way of an image: file, pixels, input, runner, outputs, result."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple, NoReturn, TypeVar

import numpy as np
from PIL import Image
from tqdm import tqdm
from typing_extensions import Self

from samesight.base.arrays import Array
from samesight.base.errors import SamesightError, explained
from samesight.base.reading import absolute, files_opened
from samesight.core import raw_outputs
from samesight.core.findings import Status
from samesight.core.ids import ImageId
from samesight.core.noise import Noise, coarsest
from samesight.core.plan import Plan, read_plan
from samesight.core.results import ImageInfo, Result, Results, Timing
from samesight.decoders import choice as decoders
from samesight.decoders.base import Outputs
from samesight.inputs.geometry import Placement
from samesight.inputs.images import ImageFile, find_images, open_image, thumbnail
from samesight.inputs.preprocess import preprocess
from samesight.inputs.settings import Settings
from samesight.judge import judge
from samesight.models.types import Model, filled
from samesight.runners.base import Target
from samesight.runners.choice import check_fit, check_mixes, runner_class
from samesight.sides.decoding import Decoding
from samesight.sides.failures import Failure, Failures
from samesight.sides.slots import Slots

_log = logging.getLogger("samesight")
# A range is the extreme of millions of values in each image, so more images change it little.
_MOST_CALIBRATED = 32
_MOST_TRIED = 8
_File = TypeVar("_File", bound=ImageFile)
Pixels = dict[ImageFile, Image.Image]
"""Images that are decoded already."""


class _Batch(NamedTuple):
    """Images of one size, as the graph takes them."""

    inputs: list[Array]
    paths: Sequence[ImageFile]
    placements: Sequence[Placement]
    thumbnails: Sequence[str]
    first: Array
    """The first image alone, preprocessed."""


class _Read(NamedTuple):
    batches: Sequence[_Batch]
    failures: Mapping[ImageFile, Failure]


class Seen(NamedTuple):
    result: Result
    image: ImageInfo
    seconds: float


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
        self._decoding, self._samples, self._is_settled = Decoding(model), list[ImageFile](), False
        self.preferred_decoder: str | None = None
        self.runner = runner_class(target.runner, model.graph)(model.graph, target, model.settings.free_axes)
        self.compile_s = 0.0
        self.files_read: set[Path] = set()
        """Those that Python opened between an image's pixels and its result."""
        self._precision = coarsest(target.precision, model.graph.precision)
        self._calibrated = False
        self._notes = model.notes
        self._preparing = threading.Lock()
        self._first_run = threading.Lock()
        self._has_run = False
        self._slots = model.graph.batch or target.batch
        self._by_shape: dict[tuple[int, ...], Slots] = {}
        if self._slots > 1 and model.settings.free_axes:
            self._notes += ("Only neighbouring images that get the same input size share a batch.",)
        if plan is None and model.settings.plan and target.precision != "fp32":
            plan = read_plan(model.settings.plan)
        if plan is not None:
            self._follow_plan(plan)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.runner.close()

    @property
    def decoder(self) -> str | None:
        """None until it is chosen."""
        return self._decoding.decoder

    @decoder.setter
    def decoder(self, name: str | None) -> None:
        self._decoding.decoder, self._is_settled = name, name is not None

    @property
    def label(self) -> str:
        return self.target.label(self.model.graph.precision)

    @property
    def at_once(self) -> int:
        """How many images fill the slots of all its streams."""
        return self._slots * self.target.streams

    def opened(self, path: ImageFile) -> Image.Image:
        return open_image(path, self.model.settings.bit_depth)

    def build(self, paths: Iterable[ImageFile]) -> ImageFile | None:
        """Compile for the first image that can be read, which is returned. A model that cannot be built says so."""
        paths = list(paths)
        self._samples = self._samples or paths
        if self.target.precision == "int8" != self.model.graph.precision and not self._calibrated:
            self._calibrate(paths)
        for path in paths:
            for batch in self._read([path]).batches:
                self._prepare_runner(batch)
                return path
        return None

    def record(
        self, paths: Mapping[ImageId, ImageFile], *, rounds: int = 1, warm_up: bool = False
    ) -> Results:
        """Run every image, `rounds` times over. One that fails is named in the results, and the rest go on."""
        warmup_s = self.warm_up(paths.values()) if warm_up else 0.0
        seen: dict[ImageId, Seen] = {}
        failures = Failures(len(paths))
        image_s: list[float] = []
        keys = list(paths) * rounds
        started = self.clock()
        with (
            progress_bar(self.label, len(keys)) as progress,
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

    def see(
        self, paths: Iterable[ImageFile], pixels: Pixels | None = None
    ) -> Generator[Seen | Failure, None, None]:
        """What came of each image, in their order."""
        paths = list(paths)
        self.settle(paths)
        with closing(self._in_order(paths, pixels)) as outcomes:
            for outcome in outcomes:
                yield from outcome()

    def origin(self) -> Results:
        """What its results say of how they were made, with no image yet."""
        return Results(
            by_image={},
            name=f"{self.model.name} on {self.label}",
            labels=self.model.settings.labels,
            model=self.model.name,
            runner=self.target.runner,
            device=self.target.device,
            precision=self._precision,
            notes=(*self._notes, *self._decoding.notes()),
            files=self.model.files,
        )

    def settle(self, paths: Sequence[ImageFile]) -> None:
        """Chooses the decoder, once: on the images that it was built for, or else on these."""
        if self._is_settled or not paths:
            return

        def images() -> Iterator[Image.Image]:
            some = spread(self._samples or paths)
            for path in some[:: math.ceil(len(some) / _MOST_TRIED)]:
                with suppress(SamesightError):
                    yield self.opened(path)

        started, compiled = time.perf_counter(), self.compile_s
        self._decoding.preferred, self._is_settled = self.preferred_decoder, True
        with self._noting_files():
            self._decoding.settle(images(), self.probe)
        self.files_read -= {
            absolute(path) for path in spread(self._samples or paths) if isinstance(path, Path)
        }
        self.compile_s = compiled + time.perf_counter() - started

    def follow(self, original: "Pipeline", samples: Sequence[ImageFile]) -> None:
        """Prefers its decoder. One that the user named against our own choice is not chosen against again."""
        self.preferred_decoder = name = original.decoder
        if self.decoder or not (
            name and "decoder" in original.model.named and decoders.decoder_of(name).family
        ):
            return
        with suppress(SamesightError):
            image = original.opened(samples[0])
            ours, theirs = (each.probe(image, each.model.settings) for each in (original, self))
            is_alike = [x.shape for x in ours[0].values()] == [x.shape for x in theirs[0].values()]
            if is_alike and decoders.is_forced(name, *ours, original.model.settings):
                self.decoder = name

    def probe(self, image: Image.Image, settings: Settings) -> tuple[Outputs, Placement]:
        """One image's raw outputs, under settings that keep the input's free axes."""
        return self.outputs_for(*preprocess(image, settings, self.model.integer_pixels))

    def outputs_for(self, image: Array, placement: Placement) -> tuple[Outputs, Placement]:
        """image: a finished input, as a batch of one."""
        batch = self._batch([(image, placement, Path(), "")])
        self._prepare_runner(batch)
        with explained(f"{self.model.name} failed"):
            outputs = self._run(batch.inputs)
            return self._slots_of(batch).split(outputs)[0] if self._slots > 1 else outputs, batch.placements[
                0
            ]

    def _follow_plan(self, plan: Plan) -> None:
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
                batches, failures = self._read([path])
                if batches:
                    yield batches[0].inputs
                    read.append(path)
                elif path == chosen[-1] and not read:
                    raise SamesightError(
                        f"no image could be read to calibrate int8: {failures[path].message}"
                    )
                else:
                    _log.warning("Not calibrating on %s", failures[path].message)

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
        """Runs the first image that can be read. Gives the seconds."""
        first = self.build(paths)
        started = self.clock()
        # The run proper meets the same errors, and reports them.
        if first:
            for together in sorted({1, self.target.streams}):
                list(self.see([first] * together * self._slots))
        return self.clock() - started

    def _in_order(
        self, paths: Iterable[ImageFile], pixels: Pixels | None
    ) -> Generator[Callable[[], list[Seen | Failure]], None, None]:
        """For each batch's worth of images, a call that gives what was seen. Work on the next has begun by then."""
        streams = self.target.streams
        pool = ThreadPoolExecutor(streams, "samesight")

        def start(some: Sequence[ImageFile]) -> Callable[[], list[Seen | Failure]]:
            if streams > 1:
                return pool.submit(self._see, some, partial(self._read, some, pixels)).result
            # The model stays on the caller's thread, and only decoding runs ahead of it.
            return partial(self._see, some, pool.submit(self._read, some, pixels).result)

        begun: deque[Callable[[], list[Seen | Failure]]] = deque()
        waiting = iter(paths)
        try:
            while some := list(islice(waiting, self._slots)):
                begun.append(start(some))
                if len(begun) == 2 * streams:
                    yield begun.popleft()
            yield from begun
        finally:
            pool.shutdown(cancel_futures=True)

    def _read(self, paths: Sequence[ImageFile], pixels: Pixels | None = None) -> _Read:
        by_shape: dict[tuple[int, ...], list[tuple[Array, Placement, ImageFile, str]]] = {}
        failures = {}
        for path in paths:
            try:
                image, placement, small = self._preprocessed(path, pixels or {})
                by_shape.setdefault(image.shape, []).append((image, placement, path, small))
            except SamesightError as error:
                failures[path] = Failure(str(error), of_the_model=False)
        return _Read([*map(self._batch, by_shape.values())], failures)

    def _batch(self, alike: Sequence[tuple[Array, Placement, ImageFile, str]]) -> _Batch:
        images, placements, paths, thumbnails = zip(*alike, strict=True)
        graph, stacked = self.model.graph, np.concatenate(images) if len(images) > 1 else images[0]
        inputs, in_outputs = graph.with_sizes(graph.feed(filled(stacked, self._slots)), placements)
        return _Batch(inputs, paths, in_outputs, thumbnails, images[0])

    def _preprocessed(self, path: ImageFile, pixels: Pixels) -> tuple[Array, Placement, str]:
        image = pixels.get(path) or self.opened(path)
        try:
            with self._noting_files():
                return *preprocess(image, self.model.settings, self.model.integer_pixels), thumbnail(image)
        except SamesightError as error:
            raise SamesightError(f"{path}: {error}") from error

    @contextmanager
    def _noting_files(self) -> Iterator[None]:
        with files_opened() as opened:
            yield
        self.files_read |= opened

    def _prepare_runner(self, batch: _Batch) -> None:
        what = (
            f"cannot build {self.model.name} for {self.target} with an input of {list(batch.inputs[0].shape)}"
        )
        with self._preparing, explained(what, "Check --size, or try another runner with --on."):
            started = time.perf_counter()
            self.runner.prepare(batch.inputs)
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

    def _see(self, paths: Sequence[ImageFile], read: Callable[[], _Read]) -> list[Seen | Failure]:
        started = self.clock()
        found: dict[ImageFile, tuple[Result, ImageInfo] | Failure] = {}
        try:
            batches, failures = read()
        except SamesightError as error:
            return [Failure(str(error), of_the_model=True)] * len(paths)
        for batch in batches:
            try:
                with self._noting_files():
                    found.update(zip(batch.paths, self._see_batch(batch), strict=True))
            except SamesightError as error:
                found |= dict.fromkeys(batch.paths, Failure(str(error), of_the_model=True))
        # A stream that compiled meanwhile has set the clock back.
        seconds = max(self.clock() - started, 1e-9) / len(paths)
        outcomes = [failures.get(path) or found[path] for path in paths]
        return [each if isinstance(each, Failure) else Seen(*each, seconds) for each in outcomes]

    def _see_batch(self, batch: _Batch) -> list[tuple[Result, ImageInfo] | Failure]:
        self._prepare_runner(batch)
        with explained(
            f"{self.model.name} failed on {batch.paths[0]}, given as {list(batch.inputs[0].shape)}",
            "Many networks of a free size need --multiple 32. " * self.model.settings.varies
            + "Check --size, --resize, --channels and --layout.",
        ):
            outputs = self._run(batch.inputs)
            splitting = self._slots_of(batch) if self._slots > 1 else None
        apart = splitting is not None and splitting.are_apart(outputs)
        if splitting and not apart:
            self._give_up_slots(outputs)
            if len(batch.paths) > 1:
                return [seen for path in batch.paths for seen in self._see_batch(*self._read([path]).batches)]
        slots = splitting.split(outputs) if splitting else [outputs]
        found: list[tuple[Result, ImageInfo] | Failure] = []
        for slot, (path, placement) in enumerate(zip(batch.paths, batch.placements, strict=True)):
            result, raw = self._decoded(slots[slot], placement)
            where = str(path.absolute() if isinstance(path, Path) else path)
            known = batch.thumbnails[slot], raw or None
            found.append((result, ImageInfo(*placement.image, where, slot if apart else None, *known)))
        # The spare slots hold the last image, and so must give its result.
        for spare, own in list(enumerate(slots))[slot + 1 :]:
            if self._differ(result, self._decoded(own, placement)[0]):
                message = (
                    f"{self.model.name} gives other results for {path} in slot {spare} of a batch than in "
                    f"slot {slot}. Export it again, or with a batch of one."
                )
                return [*found[:-1], Failure(message, of_the_model=False)]
        return found

    def _slots_of(self, batch: _Batch) -> Slots:
        image = batch.first
        if image.shape not in self._by_shape:
            negative = image.max() - image + image.min()
            probes = (
                self._run(self.model.graph.feed(filled(each, self._slots))) for each in (image, negative)
            )
            self._by_shape[image.shape] = Slots(self._slots, *probes)
        return self._by_shape[image.shape]

    def _give_up_slots(self, outputs: Mapping[str, Array]) -> None:
        lacking = (
            f"Not every output of {self.model.name} has a row for each of the {self._slots} images of a batch"
        )
        if self.model.graph.batch is None:
            raise SamesightError(f"{lacking}: it gives {decoders.shapes_of(outputs)}. Leave out --batch.")
        note = f"{lacking}, so it got copies of one image, and its slots were not judged apart."
        self._notes = tuple(dict.fromkeys((*self._notes, note)))

    def _differ(self, first: Result, second: Result) -> bool:
        sides = [Results(by_image={0: result}, precision=self._precision) for result in (first, second)]
        return (
            judge(*sides, noise=Noise.stated(self._precision).bounded(), max_loss=None).status
            is Status.DIFFERENT
        )

    def _decoded(self, outputs: Outputs, placement: Placement) -> tuple[Result, raw_outputs.Samples]:
        return self._decoding.decoded(outputs, placement, self.model.settings)
