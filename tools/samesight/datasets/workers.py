"""What gives one side's results on this machine: a model on a runner, or a program."""

import hashlib
import time
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

from samesight.base.files import digest
from samesight.core.results import Results
from samesight.datasets.journal import Entry
from samesight.inputs.images import ImageFile
from samesight.sides.failures import Failure
from samesight.sides.pipeline import Pipeline, Pixels
from samesight.sides.programs.base import Program

Answers = Generator[tuple[int, Entry | Failure], None, None]
"""Each file's index and what came of it, in any order."""


class Heading(NamedTuple):
    """It is known from the first answer on."""

    origin: Results
    """Without images."""
    decoder: str | None
    compile_s: float
    warmup_s: float
    digests: tuple[str, ...]
    """Of the files that the side has read."""

    @property
    def target(self) -> str:
        return f"{self.origin.runner}:{self.origin.precision}"

    @property
    def identity(self) -> str:
        """Results that were recorded under another are those of another side."""
        return f"{self.target} {hashlib.sha256(' '.join(self.digests).encode()).hexdigest()}"


class ModelWorker:
    """samples: the set's images, or a spread of them that starts with its first, to build and calibrate on."""

    def __init__(self, pipeline: Pipeline, samples: Sequence[ImageFile], warm_up: bool = False) -> None:
        self.pipeline, self._samples, self._wants_warm_up = pipeline, samples, warm_up
        self._warmup_s: float | None = None
        self._digest = cache(digest)
        pipeline.build(samples)

    def see(self, files: Sequence[ImageFile], pixels: Pixels | None = None) -> Answers:
        if self._wants_warm_up and self._warmup_s is None:
            self._warmup_s = self.pipeline.warm_up(self._samples)
        return self._answers(files, pixels)

    def _answers(self, files: Sequence[ImageFile], pixels: Pixels | None) -> Answers:
        with closing(self.pipeline.see(files, pixels)) as outcomes:
            for index, seen in enumerate(outcomes):
                yield index, seen if isinstance(seen, Failure) else Entry.of(*seen)

    def heading(self) -> Heading:
        pipeline = self.pipeline
        origin = pipeline.origin()
        digests = tuple(map(self._digest, sorted(origin.files)))
        return Heading(origin, pipeline.decoder, pipeline.compile_s, self._warmup_s or 0.0, digests)

    def clock(self) -> float:
        return self.pipeline.clock()


class ProgramWorker:
    def __init__(self, program: Program) -> None:
        self._program, self._digest = program, cache(digest)

    def see(self, files: Sequence[ImageFile], pixels: Pixels | None = None) -> Answers:
        """A program decodes its images itself."""
        with closing(self._program.see(files)) as outcomes:
            for index, seen in outcomes:
                yield index, seen if isinstance(seen, Failure) else Entry.of(*seen)

    def heading(self) -> Heading:
        origin = self._program.origin()
        # It may have read a temporary file of its own.
        origin = replace(origin, files=frozenset(filter(Path.is_file, origin.files)))
        digests = (*map(self._digest, sorted(origin.files)), *self._program.remote_digests())
        return Heading(origin, None, self._program.load_s, 0.0, digests)

    def clock(self) -> float:
        return time.perf_counter()
