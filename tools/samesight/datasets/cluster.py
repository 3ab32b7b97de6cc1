"""Spreading a run over a Ray cluster with Ray Data."""

import logging
import os
import pickle
import site
import socket
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

from samesight import __version__
from samesight.base.errors import SamesightError, explained, located, require
from samesight.base.files import MEGABYTE
from samesight.base.hardware import default_threads
from samesight.base.quiet import without_warnings
from samesight.datasets.allocation import Allocation, allocate, needed_device
from samesight.datasets.journal import Entry
from samesight.datasets.running import Heading, LocalWorker, Outcomes
from samesight.inputs.images import ImageFile
from samesight.sides.failures import Failure
from samesight.sides.pipeline import Pipeline, spread
from samesight.sides.side import Job

_log = logging.getLogger("samesight")
# A batch is what Ray schedules, and what is run again when a worker dies.
_MOST_BATCH_IMAGES = 64
_BATCHES_PER_ACTOR = 4
_MOST_ANSWER_BYTES = 16 * MEGABYTE
# Ray would try for ever an image that kills its worker.
_RETRIES = 5
_CONNECT_SECONDS = 5
_OWN_HOME = "SAMESIGHT_HOME_OF_DRIVER"


@contextmanager
def unreported_start() -> Iterator[None]:
    """For starting a Ray that listens on loopback and calls no other host.

    Even with usage statistics off, its head asks three clouds' metadata services where it is, unless the home
    folder describes the cluster. So Ray gets a home of its own, and our actors go back to the user's.
    """
    with tempfile.TemporaryDirectory() as home:
        Path(home, "ray_bootstrap_config.yaml").write_text("{}")
        variables = {
            "HOME": home,
            _OWN_HOME: str(Path.home()),
            "PYTHONUSERBASE": site.getuserbase(),
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
        }
        with patch.dict(os.environ, variables):
            yield


@contextmanager
def connected(address: str, job: Job) -> Iterator[None]:
    """A connection that the caller made already is used as it is."""
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        yield
        return
    quiet: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
    advice = "Give local, auto, or the HOST:PORT of a running cluster's head."
    with ExitStack() as stack:
        with explained(f"--ray {address}: cannot connect", advice):
            if address == "local":
                stack.enter_context(unreported_start())
                kind = needed_device(job, has_gpus=False)
                own = {kind: 1} if kind and kind != "GPU" else {}
                quiet |= {"include_dashboard": False, "resources": own}
            elif address != "auto":
                _knock(address, advice)
            ray = require("ray", "ray")
            stack.callback(ray.shutdown)
            ray.init(address, **quiet)
        yield


def _knock(address: str, advice: str) -> None:
    """Ray itself waits for minutes on an address where nothing listens."""
    if "://" in address:
        raise SamesightError(f"--ray {address}: Ray Data must run on a node of the cluster. {advice}")
    parts = urlsplit(f"//{address}")
    if not parts.port:
        raise SamesightError(f"--ray {address} has no port. {advice}")
    socket.create_connection((parts.hostname, parts.port), _CONNECT_SECONDS).close()


@dataclass(frozen=True)
class _Orders:
    job: Job
    is_reference: bool
    preferred_decoder: str | None
    samples: Sequence[ImageFile]
    images: int
    cpus: int
    folder: Path
    version: str


class ClusterWorker:
    """One model for each actor, and an actor for each device."""

    def __init__(
        self,
        job: Job,
        files: Sequence[ImageFile],
        is_reference: bool = False,
        preferred_decoder: str | None = None,
    ) -> None:
        self._ray = require("ray", "ray")
        nodes = [node["Resources"] for node in self._ray.nodes() if node["Alive"]]
        self._allocation: Allocation = allocate(job, nodes)
        job = replace(job, device=self._allocation.device)
        self._orders = _Orders(
            job,
            is_reference,
            preferred_decoder,
            spread(files),
            len(files),
            self._allocation.cpus,
            Path.cwd(),
            __version__,
        )
        self._heading: Heading | None = None

    def see(self, files: Sequence[ImageFile]) -> Outcomes:
        if not files:
            return
        with explained(
            "the run on Ray failed", "See Ray's logs. The same command goes on where this one stopped."
        ):
            for batch in self._dataset(files).iter_batches(batch_size=None, prefetch_batches=0):
                for answer in map(pickle.loads, batch["answer"]):
                    if isinstance(answer, SamesightError):
                        raise answer
                    heading, outcomes = answer
                    self._agree_on(heading)
                    yield from outcomes

    def heading(self) -> Heading:
        assert self._heading is not None
        return self._heading

    def clock(self) -> float:
        return time.perf_counter()

    def _dataset(self, files: Sequence[ImageFile]) -> Any:
        data, allocation = require("ray.data", "ray"), self._allocation
        if not _log.isEnabledFor(logging.DEBUG):
            logging.getLogger("ray.data").setLevel(logging.CRITICAL)
        size = min(max(len(files) // (allocation.actors * _BATCHES_PER_ACTOR), 1), _MOST_BATCH_IMAGES)
        batches = [
            {"start": start, "files": pickle.dumps(files[start : start + size])}
            for start in range(0, len(files), size)
        ]
        actors = min(allocation.actors, len(batches))
        _log.info("Running on Ray: %s", allocation.describe(actors))
        dataset = data.from_items(batches, override_num_blocks=len(batches))
        dataset.context.enable_progress_bars = False
        # Ray Data has deprecated the limit on retries with nothing in its place. pyproject.toml caps its version.
        with without_warnings(DeprecationWarning):
            return dataset.map_batches(
                _Actor,
                batch_size=1,
                fn_constructor_args=[self._orders],
                # With a least size of one, the run goes on while any node is left.
                compute=data.ActorPoolStrategy(min_size=1, initial_size=actors, max_size=actors),
                max_task_retries=_RETRIES,
                **allocation.requests,
            )

    def _agree_on(self, heading: Heading) -> None:
        known = self._heading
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
            self._heading = heading


class _Actor:
    def __init__(self, orders: _Orders) -> None:
        self._orders = orders
        self._worker: LocalWorker | None = None

    def __call__(self, batch: dict[str, Any]) -> Iterator[dict[str, list[bytes]]]:
        """An error goes back as an answer, so that the user gets its message and not Ray's traceback."""
        try:
            with located(f"on the worker {socket.gethostname()}"):
                self._worker = self._worker or self._start()
            for start, files in zip(batch["start"].tolist(), batch["files"], strict=True):
                yield from ({"answer": [pickle.dumps(each)]} for each in _answers(self._worker, start, files))
        except SamesightError as error:
            yield {"answer": [pickle.dumps(error)]}

    def _start(self) -> LocalWorker:
        orders = self._orders
        if orders.version != __version__:
            raise SamesightError(
                f"samesight is {__version__}, not {orders.version}. Install one version on all nodes."
            )
        if home := os.environ.get(_OWN_HOME):
            os.environ["HOME"] = home
        with suppress(OSError):
            os.chdir(orders.folder)
        job = replace(orders.job, threads=orders.job.threads or min(orders.cpus, default_threads()))
        original, port = job.models()
        if orders.is_reference:
            pipeline = Pipeline(original, job.reference_target(original, port, orders.images))
        else:
            pipeline = Pipeline(port, job.target(port, orders.images))
        pipeline.preferred_decoder = orders.preferred_decoder
        return LocalWorker(pipeline, orders.samples)


def _answers(worker: LocalWorker, start: int, files: bytes) -> Iterator[tuple[Heading, list[Any]]]:
    outcomes: list[tuple[int, Entry | Failure]] = []
    size = 0
    for index, outcome in worker.see(pickle.loads(files)):
        if size > _MOST_ANSWER_BYTES:
            yield worker.heading(), outcomes
            outcomes, size = [], 0
        outcomes.append((start + index, outcome))
        size += len(outcome.packed) if isinstance(outcome, Entry) else 0
    yield worker.heading(), outcomes
