"""Predictors that take turns at images, each in a process of its own, so that its peak memory is its own too."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import torch

from samesight import Detections
from samesight.plugin.testing import ImageId
from testkit.peers import in_peer

PEER = "detectron2"
# A library's threads spin for up to 0.2 s after their work, which would slow the next contender.
_PAUSE_SECONDS = 0.3


class Contender:
    def __init__(self, name: str, arguments: Sequence[object], stack: ExitStack) -> None:
        """name: a kind of speed_child.py, and perhaps a colon and its precision."""
        kind, _, self.precision = name.partition(":")
        command, environment = (
            in_peer(PEER, Path(__file__).with_name("speed_child.py"))
            if kind.startswith(PEER)
            else ([sys.executable, "-m", "detectors.benchmarks.speed_child"], our_environment())
        )
        command += [kind, str(torch.get_num_threads()), *map(str, arguments)]
        self._process = stack.enter_context(
            subprocess.Popen(
                command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
            )
        )
        self.found: dict[ImageId, Detections] = {}
        self.peak = 0

    def seconds_for(self, key: ImageId, path: Path) -> float:
        assert self._process.stdout
        time.sleep(_PAUSE_SECONDS)
        print(json.dumps(str(path)), file=self._process.stdin, flush=True)
        answer = json.loads(self._process.stdout.readline())
        self.found[key], self.peak = Detections(*answer["found"]), answer["peak"]
        return float(answer["seconds"])


def our_environment() -> dict[str, str]:
    return os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
