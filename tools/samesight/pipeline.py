"""The way of an image: file, pixels, input, runner, outputs, result."""

import logging
import time
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple, Self

from tqdm import tqdm

from samesight.decoders import choice as decoders
from samesight.errors import SamesightError, explained
from samesight.inputs.images import open_image
from samesight.models.geometry import Placement
from samesight.models.preprocess import preprocess
from samesight.models.types import Model
from samesight.results.ids import ImageId
from samesight.results.types import Array, ImageInfo, Result, Results, Timing
from samesight.runners.base import Target
from samesight.runners.choice import check_fit, runner_class
from samesight.verdict.tolerances import coarsest

_log = logging.getLogger("samesight")
# A model that fails on this many images before it succeeds on one does not fit them.
_PATIENCE = 5


class _Prepared(NamedTuple):
    inputs: list[Array]
    placement: Placement


class _Unreadable(SamesightError):
    """A fault of one image, and not of the model."""


class Pipeline:
    """A model on a runner."""

    def __init__(self, model: Model, target: Target) -> None:
        check_fit(model, target)
        self.model, self.target = model, target
        self.decoder = None if model.settings.decoder == "auto" else model.settings.decoder
        self.preferred_decoder: str | None = None
        any_size = model.settings.resize in ("none", "short-side")
        self.runner = runner_class(target.runner)(model.graph, target, any_size)
        self._compile_s = 0.0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.runner.close()

    def build(self, paths: Iterable[Path]) -> None:
        """Compile for the first image that can be read, so that a model that cannot be built says so early."""
        for path in paths:
            try:
                self._prepare_runner(self._read(path))
            except _Unreadable:
                continue
            return

    def record(self, paths: Mapping[ImageId, Path], *, rounds: int = 1, warm_up: bool = False) -> Results:
        """Run every image, `rounds` times over. One that fails is named in the results, and the rest go on."""
        by_image: dict[ImageId, Result] = {}
        images: dict[ImageId, ImageInfo] = {}
        failures: dict[ImageId, SamesightError] = {}
        image_s: list[float] = []
        warmup_s = 0.0
        jobs = list(paths.items()) * rounds
        shown = _log.isEnabledFor(logging.INFO)
        progress = tqdm(
            jobs, desc=str(self.target), unit="image", leave=False, disable=None if shown else True
        )
        clock = self._clock()
        for (key, path), pending in zip(progress, self._read_ahead(path for _, path in jobs), strict=True):
            try:
                prepared = pending.result()
                if warm_up and not by_image:
                    clock = self._clock()
                    self._infer(path, prepared)
                    warmup_s, clock = self._clock() - clock, self._clock()
                by_image[key] = self._infer(path, prepared)
                images[key] = ImageInfo(*prepared.placement.image, str(path.absolute()))
                image_s.append(self._clock() - clock)
            except SamesightError as error:
                # Its traceback holds the image.
                failures[key] = type(error)(str(error))
                misfits = [failure for failure in failures.values() if not isinstance(failure, _Unreadable)]
                if not by_image and (len(misfits) >= _PATIENCE or len(failures) == len(paths)):
                    raise SamesightError(str((misfits or list(failures.values()))[0])) from error
            clock = self._clock()
        return Results(
            by_image=by_image,
            name=f"{self.model.name} on {self.target}",
            images=images,
            failures={key: str(error) for key, error in failures.items()},
            labels=self.model.settings.labels,
            model=self.model.name,
            runner=self.target.runner,
            device=self.target.device,
            precision=coarsest(self.target.precision, self.model.graph.precision),
            timing=Timing(self._compile_s, warmup_s, image_s),
            notes=self.model.notes,
        )

    def _clock(self) -> float:
        """Seconds, not counting those spent compiling."""
        return time.perf_counter() - self._compile_s

    def _read_ahead(self, paths: Iterable[Path]) -> Iterator[Future[_Prepared]]:
        """Each image is decoded while the one before it runs."""
        with ThreadPoolExecutor(1, "samesight-decode") as pool:
            started = (path and pool.submit(self._read, path) for path in (*paths, None))
            yield from (current for current, _ in pairwise(started) if current)

    def _read(self, path: Path) -> _Prepared:
        try:
            image = open_image(path)
        except SamesightError as error:
            raise _Unreadable(str(error)) from error
        try:
            batch, placement = preprocess(image, self.model.settings)
        except SamesightError as error:
            raise _Unreadable(f"{path}: {error} Leave it out, or use a smaller --size.") from error
        return _Prepared(self.model.graph.feed(batch), placement)

    def _prepare_runner(self, prepared: _Prepared) -> None:
        started = time.perf_counter()
        with explained(
            f"cannot build {self.model.name} for {self.target} with an input of {list(prepared.inputs[0].shape)}",
            "Check --size, or try another runner with --on.",
        ):
            self.runner.prepare(prepared.inputs)
        self._compile_s += time.perf_counter() - started

    def _infer(self, path: Path, prepared: _Prepared) -> Result:
        self._prepare_runner(prepared)
        with explained(
            f"{self.model.name} failed on {path}, given as {list(prepared.inputs[0].shape)}",
            "Check --size, --resize, --channels and --layout.",
        ):
            outputs = self.runner.run(prepared.inputs)
        settings = self.model.settings
        with explained(f"cannot decode the outputs of {self.model.name}", "Try another --decoder."):
            if self.decoder is None:
                self.decoder = decoders.choose(outputs, prepared.placement, settings, self.preferred_decoder)
                _log.info("Reading the outputs of %s with --decoder %s", self.model.name, self.decoder)
            return decoders.decode(self.decoder, outputs, prepared.placement, settings)
