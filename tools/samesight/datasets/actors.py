"""A crew on a Ray cluster: actors that each load the sides once, and read and run whole shards of the images.

It schedules them itself. Ray Data's loop takes 5% of a core however little comes back, and Ray's core a tenth of that.
"""

import logging
import math
import os
import socket
import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from typing_extensions import Self

from samesight import __version__
from samesight.base.errors import SamesightError, brief, explained, located, require
from samesight.base.files import MEGABYTE
from samesight.base.hardware import default_threads
from samesight.core.ids import ImageId
from samesight.datasets.allocation import allocate
from samesight.datasets.cluster import ADVICE, RETRIES, use_own_home
from samesight.datasets.crews import REFERENCE, Crew, Duo, Files, Outcome, Outcomes, Solo
from samesight.datasets.journal import Entry
from samesight.datasets.workers import Heading, ModelWorker
from samesight.inputs.images import ImageFile
from samesight.sides.pipeline import Pipeline, spread
from samesight.sides.side import Job

_log = logging.getLogger("samesight")
# A shard is what is run again when a worker dies. Its size follows from what the last one took.
_FIRST_IMAGES, _MOST_IMAGES = 8, 1024
_SHARD_SECONDS, _SHARD_BYTES = 10, 16 * MEGABYTE
_SHARDS_PER_ACTOR = 2
# The last shards are smaller, so that the actors end together, but by no more than this factor.
_MOST_SHRINKING = 16


@dataclass(frozen=True)
class _Orders:
    job: Job
    sides: Sequence[str]
    preferred_decoder: str | None
    samples: Sequence[ImageFile]
    images: int
    cpus: int
    folder: Path
    version: str


class _Shard(NamedTuple):
    keys: Sequence[ImageId]
    deaths: int = 0
    """Of the workers that had it."""


class _Answer(NamedTuple):
    headings: Mapping[str, Heading]
    outcomes: Sequence[Outcome]


class ClusterCrew:
    """A context manager, with an actor for each device. sides: the reference, the port under any name, or both."""

    def __init__(
        self, job: Job, sides: Sequence[str], files: Files, preferred_decoder: str | None = None
    ) -> None:
        self._ray, self.sides = require("ray", "ray"), sides
        nodes = [node["Resources"] for node in self._ray.nodes() if node["Alive"]]
        self._allocation = allocation = allocate(job, nodes)
        self._orders = _Orders(
            replace(job, device=allocation.device),
            sides,
            preferred_decoder,
            spread(list(files.values())),
            len(files),
            allocation.cpus,
            Path.cwd(),
            __version__,
        )
        self._headings: dict[str, Heading] = {}
        self._idle: list[Any] = []
        self._busy: dict[Any, tuple[Any, _Shard | None]] = {}
        """By the answer that is awaited: its actor, and no shard while that starts."""
        self._failed_starts, self._step = 0, 1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for actor in (*self._idle, *(actor for actor, _ in self._busy.values())):
            self._ray.kill(actor)

    def heading(self, side: str) -> Heading:
        return self._headings[side]

    def see(self, wanted: Mapping[str, Files]) -> Outcomes:
        keys = list({key: None for files in wanted.values() for key in files})
        with explained("the run on Ray failed", ADVICE):
            self._hire(min(self._allocation.actors, len(keys)))
            before = time.perf_counter()
            for headings, outcomes in self._answers(deque(keys), wanted):
                for side, heading in headings.items():
                    self._agree_on(side, heading)
                # The cluster's time by the clock is shared out as the worker's was.
                now = time.perf_counter()
                scale, before = (now - before) / sum(each.pace for each in outcomes), now
                yield [Outcome(side, key, answer, pace * scale) for side, key, answer, pace in outcomes]

    def _answers(self, waiting: deque[ImageId], wanted: Mapping[str, Files]) -> Iterator[_Answer]:
        orphans: list[_Shard] = []
        size, largest, answer = _FIRST_IMAGES, _FIRST_IMAGES, None
        while True:
            while self._idle and (orphans or waiting):
                share = max(
                    len(waiting) // (self._allocation.actors * _SHARDS_PER_ACTOR), largest // _MOST_SHRINKING
                )
                # Each image then has the slot in its batch that it has in a local run.
                length = min(max(min(size, share) // self._step, 1) * self._step, len(waiting))
                self._give(
                    orphans.pop() if orphans else _Shard([waiting.popleft() for _ in range(length)]), wanted
                )
            # Only now, so that its actor does not wait for the journal.
            if answer:
                yield answer
            if not (orphans or waiting or any(shard for _, shard in self._busy.values())):
                return
            answer = self._next_answer(orphans)
            size = _next_size(answer) if answer else size
            largest = max(largest, size)

    def _next_answer(self, orphans: list[_Shard]) -> _Answer | None:
        """None if an actor has started, or has died and left its shard among the orphans."""
        [ready], _ = self._ray.wait(list(self._busy))
        actor, shard = self._busy[ready]
        try:
            answer: _Answer | SamesightError | int = self._ray.get(ready)
        except self._ray.exceptions.RayError as error:
            is_fault = isinstance(error, self._ray.exceptions.RayTaskError)
            self._failed_starts += shard is None
            deaths = shard.deaths + 1 if shard else self._failed_starts // self._allocation.actors
            if is_fault or deaths > RETRIES:
                what = f"at the images from {shard.keys[0]} to {shard.keys[-1]}" if shard else "as it starts"
                raise SamesightError(f"a worker on Ray fails {what}: {brief(error)}. {ADVICE}") from error
            orphans += [shard._replace(deaths=deaths)] if shard else []
            self._ray.kill(self._busy.pop(ready)[0])
            self._start()
            return None
        if isinstance(answer, SamesightError):
            raise answer
        del self._busy[ready]
        self._idle.append(actor)
        if isinstance(answer, int):
            self._failed_starts, self._step = 0, answer
            return None
        return answer

    def _hire(self, actors: int) -> None:
        if (lacking := actors - len(self._idle) - len(self._busy)) > 0:
            _log.info("Running on Ray: %s", self._allocation.describe(actors))
        for _ in range(lacking):
            self._start()

    def _start(self) -> None:
        """It gets no shard until it has answered, so the run goes on while any node is left."""
        actor = self._ray.remote(_Actor).options(**self._allocation.requests).remote()
        self._busy[actor.start.remote(self._orders)] = actor, None

    def _give(self, shard: _Shard, wanted: Mapping[str, Files]) -> None:
        own = {
            side: {key: files[key] for key in shard.keys if key in files} for side, files in wanted.items()
        }
        actor = self._idle.pop()
        self._busy[actor.see.remote(own)] = actor, shard

    def _agree_on(self, side: str, heading: Heading) -> None:
        known = self._headings.get(side)
        if known and known.target != heading.target:
            raise SamesightError(
                f"one worker chose {known.target}, and another {heading.target}. Name one for all with --on."
            )
        if (
            known
            and not {*known.digests} <= {*heading.digests}
            and not {*heading.digests} <= {*known.digests}
        ):
            raise SamesightError(
                f"two workers read other files for {heading.origin.model}. Give all the same ones."
            )
        if not (known and known.decoder):
            self._headings[side] = heading


def _next_size(answer: _Answer) -> int:
    images = len({each.key for each in answer.outcomes})
    seconds = sum(each.pace for each in answer.outcomes)
    size = sum(len(each.answer.packed) for each in answer.outcomes if isinstance(each.answer, Entry))
    # Images that fail take no time and no room, so it grows only by steps.
    growth = min(_SHARD_SECONDS / seconds, _SHARD_BYTES / max(size, 1), 4)
    return min(max(int(images * growth), 1), _MOST_IMAGES)


class _Actor:
    """An error goes back as an answer, so that the user gets its message and not Ray's traceback."""

    def start(self, orders: _Orders) -> int | SamesightError:
        """Gives how many images fill every batch."""
        try:
            with located(f"on the worker {socket.gethostname()}"):
                pipelines = _pipelines(orders)
                self._crew: Crew = (
                    Duo(pipelines[0], pipelines[1], orders.samples)
                    if len(pipelines) > 1
                    else Solo(orders.sides[0], ModelWorker(pipelines[0], orders.samples))
                )
                return math.lcm(*(each.at_once for each in pipelines))
        except SamesightError as error:
            return error

    def see(self, wanted: Mapping[str, Files]) -> _Answer | SamesightError:
        try:
            with located(f"on the worker {socket.gethostname()}"):
                outcomes = [each for some in self._crew.see(wanted) for each in some]
                return _Answer({side: self._crew.heading(side) for side in wanted if wanted[side]}, outcomes)
        except SamesightError as error:
            return error


def _pipelines(orders: _Orders) -> list[Pipeline]:
    if orders.version != __version__:
        raise SamesightError(
            f"samesight is {__version__}, not {orders.version}. Install one version on all nodes."
        )
    use_own_home()
    with suppress(OSError):
        os.chdir(orders.folder)
    job = replace(orders.job, threads=orders.job.threads or min(orders.cpus, default_threads()))
    original, port = job.models()
    pipelines = [
        Pipeline(original, job.reference_target(original, port, orders.images))
        if side == REFERENCE
        else Pipeline(port, job.target(port, orders.images))
        for side in orders.sides
    ]
    pipelines[0].preferred_decoder = orders.preferred_decoder
    return pipelines
