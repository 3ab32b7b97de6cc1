"""Runs the command in a new process, and measures its time and peak memory."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

# A child's peak memory starts at its parent's, so a small process stands between this one and the command.
_LAUNCHER = """
import json, resource, subprocess, sys, time
if cap := int(sys.argv[1]):
    resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
start = time.perf_counter()
done = subprocess.run([sys.executable, "-m", "samesight", *sys.argv[2:]], capture_output=True, text=True)
wall, used = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
print(json.dumps([done.returncode, done.stdout + done.stderr, wall, used.ru_utime + used.ru_stime, used.ru_maxrss]))
"""


class Run(NamedTuple):
    status: int
    output: str
    seconds: float
    peak_bytes: int


def measured(words: Sequence[object], folder: Path, cap: int = 0, cpu_time: bool = False) -> Run:
    """It runs in `folder`, with a cache there, and in `cap` bytes of address space unless that is 0."""
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        "SAMESIGHT_CACHE": str(folder / "cache"),
    }
    command = [sys.executable, "-c", _LAUNCHER, str(cap), *map(str, words)]
    answer = subprocess.check_output(command, cwd=folder, env=environment)
    status, output, wall, cpu, kilobytes = json.loads(answer)
    return Run(status, output, cpu if cpu_time else wall, kilobytes * 1024)
