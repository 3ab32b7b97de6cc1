"""The sides of one command at work on its images. Two models take turns at them, so that each is decoded once."""

import math
import threading
from collections.abc import Generator, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import islice
from typing import NamedTuple, Protocol

from samesight.base.crashes import working_on
from samesight.base.errors import SamesightError
from samesight.base.files import MEGABYTE
from samesight.core.ids import ImageId
from samesight.datasets.journal import Entry
from samesight.datasets.workers import Heading, ModelWorker, ProgramWorker
from samesight.inputs.images import ImageFile
from samesight.sides.failures import Failure
from samesight.sides.pipeline import Pipeline, Pixels

REFERENCE, CANDIDATE = "reference", "candidate"
# Streams idle at the end of a turn, so turns are long. But no model runs while the first is decoded.
_FIRST_TURN, _LONGEST_TURN = 16, 128
_TURN_BYTES = 64 * MEGABYTE
_BYTES_IN_A_PIXEL = 4
Files = Mapping[ImageId, ImageFile]


class Outcome(NamedTuple):
    side: str
    key: ImageId
    answer: Entry | Failure
    pace: float
    """The seconds that it added to its side's time."""


Outcomes = Generator[Sequence[Outcome], None, None]
"""Those that came together, in any order."""


class Crew(Protocol):
    """One side or two, here or on a cluster."""

    sides: Sequence[str]

    def see(self, wanted: Mapping[str, Files]) -> Outcomes:
        """wanted: by side."""

    def heading(self, side: str) -> Heading: ...


class Solo:
    def __init__(self, side: str, worker: ModelWorker | ProgramWorker) -> None:
        self.sides: Sequence[str] = [side]
        self._worker = worker

    def see(self, wanted: Mapping[str, Files]) -> Outcomes:
        [side] = self.sides
        return _outcomes(side, self._worker, wanted[side])

    def heading(self, side: str) -> Heading:
        return self._worker.heading()


class Duo:
    """A reference and its port. Neither side's time includes the decoding that they share."""

    sides: Sequence[str] = (REFERENCE, CANDIDATE)

    def __init__(
        self, reference: Pipeline, port: Pipeline, samples: Sequence[ImageFile], warm_up: bool = False
    ) -> None:
        # A port that cannot be built says so before the reference takes its time.
        with working_on(port.origin().name):
            second = ModelWorker(port, samples, warm_up)
        with working_on(reference.origin().name):
            first = ModelWorker(reference, samples, warm_up)
            reference.settle(samples)
        port.follow(reference, samples)
        self._workers = {REFERENCE: first, CANDIDATE: second}

    def see(self, wanted: Mapping[str, Files]) -> Outcomes:
        pipelines = [worker.pipeline for worker in self._workers.values()]
        first, second = (wanted.get(side, {}) for side in self.sides)
        decode_alike = len({each.model.settings.bit_depth for each in pipelines}) == 1
        shared = {key: file for key, file in first.items() if key in second and decode_alike}
        for side, files in wanted.items():
            if own := {key: file for key, file in files.items() if key not in shared}:
                yield from self._turn(side, own)
        # A turn leaves no batch half full, and no stream without an image.
        step = math.lcm(*(each.at_once for each in pipelines))
        order = list(self.sides)
        with closing(_decoded_ahead(shared, pipelines[0], step)) as turns:
            for files, pixels in turns:
                for side in order:
                    yield from self._turn(side, files, pixels)
                pixels.clear()
                # The side that goes first shares the processor with the decoding of the next turn.
                order.reverse()

    def heading(self, side: str) -> Heading:
        return self._workers[side].heading()

    def _turn(self, side: str, files: Files, pixels: Pixels | None = None) -> Outcomes:
        worker = self._workers[side]
        with working_on(worker.pipeline.origin().name):
            yield from _outcomes(side, worker, files, pixels)


def _outcomes(
    side: str, worker: ModelWorker | ProgramWorker, files: Files, pixels: Pixels | None = None
) -> Outcomes:
    keys = list(files)
    with closing(worker.see(list(files.values()), pixels)) as answers:
        before = worker.clock()
        for index, answer in answers:
            now = worker.clock()
            yield [Outcome(side, keys[index], answer, max(now - before, 1e-9))]
            before = now


def _decoded_ahead(
    files: Files, pipeline: Pipeline, step: int
) -> Generator[tuple[Files, Pixels], None, None]:
    """Turns of a multiple of `step` images. The next is decoded while the caller works on this one."""
    waiting, stopped = iter(files.items()), threading.Event()
    with ThreadPoolExecutor(1, "samesight-decoding") as pool:
        try:
            ahead = pool.submit(_decoded, waiting, pipeline, step, _FIRST_TURN, stopped)
            while (turn := ahead.result())[0]:
                ahead = pool.submit(_decoded, waiting, pipeline, step, _LONGEST_TURN, stopped)
                yield turn
        finally:
            stopped.set()


def _decoded(
    waiting: Iterator[tuple[ImageId, ImageFile]],
    pipeline: Pipeline,
    step: int,
    most: int,
    stopped: threading.Event,
) -> tuple[Files, Pixels]:
    """An image that cannot be read, or that a large batch has no room for, is left to each side."""
    files: dict[ImageId, ImageFile] = {}
    pixels: Pixels = {}
    size = 0
    while len(files) < most and size < _TURN_BYTES and (some := dict(islice(waiting, step))):
        files |= some
        for file in some.values():
            if size < 2 * _TURN_BYTES and not stopped.is_set():
                with suppress(SamesightError):
                    image = pixels[file] = pipeline.opened(file)
                    size += image.width * image.height * _BYTES_IN_A_PIXEL
    return files, pixels
