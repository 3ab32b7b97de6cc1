"""A connection to a Ray cluster, within which its workers match, reduce and write out the parts of a large set.

Each shard first comes back to the command's journal, so no worker holds the only copy. The command itself weighs the
sample's pairs and results other than detections, writes the differences, and compresses a .gz.
"""

import logging
import math
import os
import pickle
import site
import socket
import sys
import tempfile
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

import numpy as np

from samesight.base.arrays import Array
from samesight.base.errors import SamesightError, explained, require
from samesight.base.files import MEGABYTE
from samesight.core.spreading import spread_by
from samesight.datasets.allocation import needed_device
from samesight.sides.side import Job

ADVICE = "See Ray's logs. The same command goes on where this one stopped."
# An image may kill every worker that gets it.
RETRIES = 5
_CONNECT_SECONDS = 5
_OWN_HOME = "SAMESIGHT_HOME_OF_DRIVER"
# Answers come in order, so this many wait in memory for a slow one.
_TASKS_PER_CPU, _MOST_TASKS = 2, 64
# A task costs the driver 3 to 8 ms, so one takes parts up to this size, while each CPU still gets its share.
_TASK_BYTES = 8 * MEGABYTE
_latest_work: dict[str, Callable[..., Any]] = {}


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


def use_own_home() -> None:
    if home := os.environ.get(_OWN_HOME):
        os.environ["HOME"] = home


@contextmanager
def connected(address: str, job: Job) -> Iterator[None]:
    """A connection that the caller made already is used as it is."""
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        with spread_by(_starmap):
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
        stack.enter_context(spread_by(_starmap))
        yield


def _knock(address: str, advice: str) -> None:
    """Ray itself waits for minutes on an address where nothing listens."""
    if "://" in address:
        raise SamesightError(f"--ray {address}: the command must run on a node of the cluster. {advice}")
    parts = urlsplit(f"//{address}")
    if not parts.port:
        raise SamesightError(f"--ray {address} has no port. {advice}")
    socket.create_connection((parts.hostname, parts.port), _CONNECT_SECONDS).close()


def _starmap(work: Callable[..., Any], parts: Iterable[tuple[Any, ...]], count: int) -> Iterator[Any]:
    """Ray runs a task again if its worker dies."""
    ray = require("ray", "ray")
    task = ray.remote(_work_on).options(max_retries=RETRIES)
    # Within a list, Ray leaves it to the worker to fetch.
    name, stored = uuid.uuid4().hex, [ray.put(ray.cloudpickle.dumps(work))]
    ahead = min(_TASKS_PER_CPU * ray.cluster_resources().get("CPU", 1), _MOST_TASKS)
    begun: deque[Any] = deque()

    def answers() -> Any:
        with explained("the work on Ray failed", ADVICE):
            found = ray.get(begun.popleft())
        if isinstance(found, SamesightError):
            raise found
        return pickle.loads(found)

    for bundle in _bundles(parts, math.ceil(count / ahead)):
        begun.append(task.remote(name, stored, bundle))
        if len(begun) >= ahead:
            yield from answers()
    while begun:
        yield from answers()


def _bundles(parts: Iterable[tuple[Any, ...]], most: int) -> Iterator[list[Array]]:
    bundle: list[Array] = []
    for part in parts:
        # Ray copies an array straight to its store, and a list of bytes twice on the way.
        bundle.append(np.frombuffer(pickle.dumps(part), np.uint8))
        if len(bundle) >= most or sum(map(len, bundle)) >= _TASK_BYTES:
            yield bundle
            bundle = []
    if bundle:
        yield bundle


def _work_on(name: str, stored: list[Any], bundle: list[Array]) -> bytes | SamesightError:
    """The work may be as large as the set is long, so a worker loads it once.

    We pickle for ourselves, since arrays that Ray has unpickled are read-only, and hold on to its store.
    """
    if name not in _latest_work:
        _latest_work.clear()
        _latest_work[name] = pickle.loads(sys.modules["ray"].get(stored[0]))
    try:
        return pickle.dumps([_latest_work[name](*pickle.loads(part.data)) for part in bundle])
    except SamesightError as error:
        return error
