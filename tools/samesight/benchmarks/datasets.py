"""Whole data sets: memory against the number of images, and what Ray costs for each image.

bazel run //tools/samesight:dataset_benchmark -- [--images N] [--only memory|run|check]
"""

import argparse
import json
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import psutil

import samesight
from samesight.base.files import MEGABYTE
from samesight.benchmarks.command import measured
from samesight.core.words import duration, table
from samesight.testing.toy_cluster import two_nodes
from testkit.toy_images import write_many
from testkit.toy_onnx import grid_detector

_CELLS = 10
_RUNNER = "onnxruntime"


def _peak_bytes(words: Sequence[object], folder: Path) -> int:
    run = measured([*words, "--on", _RUNNER, "--quiet"], folder)
    if run.status:
        sys.exit(run.output)
    return run.peak_bytes


def _memory(model: Path, sets: dict[int, Path], folder: Path) -> list[list[str]]:
    rows = [["peak memory", *(f"{count:,} images" for count in sets), "for each further image"]]
    fewer, more = sets
    for command, *flags in (("run", "--out"), ("check", "--fresh", "--json")):
        peaks = [
            _peak_bytes([command, model, photos, *flags, "out.json"], folder) for photos in sets.values()
        ]
        each = (peaks[1] - peaks[0]) / (more - fewer)
        rows.append([command, *(f"{peak / MEGABYTE:.0f} MB" for peak in peaks), f"{each:,.0f} bytes"])
    return rows


def _seconds(command: str, model: Path, photos: Path, out: Path, ray: str | None) -> list[float]:
    """By the clock, on the processor in this process, and on the processor in the whole machine."""

    def now() -> tuple[float, float, float]:
        machine = psutil.cpu_times()
        # Ray lowers its workers' priority, and the kernel counts such time apart.
        return time.perf_counter(), time.process_time(), machine.user + machine.nice + machine.system

    options: dict[str, Any] = {"on": _RUNNER, "threads": 1, "streams": 1, "ray": ray}
    before = now()
    if command == "run":
        samesight.run(model, photos, out=out, **options)
    else:
        samesight.write_reports(samesight.check(model, photos, fresh=True, **options), json=out)
    return [second - first for first, second in zip(before, now(), strict=True)]


def _content(out: Path) -> object:
    """All but a report's times."""
    written = json.loads(out.read_bytes())
    timed = ("speedup", "reference", "candidate")
    return written if isinstance(written, list) else {key: written[key] for key in written.keys() - timed}


def _overhead(command: str, model: Path, sets: dict[int, Path], folder: Path) -> list[list[str]]:
    """The difference between two sizes leaves out what does not grow with the set."""
    fewer, more = sets

    def row(name: str, seconds: Sequence[float], images: int) -> list[str]:
        clock, driver, every = (each / images for each in seconds)
        return [name, *map(duration, (clock, every, driver)), f"{1 / driver:,.0f}"]

    local = _seconds(command, model, sets[more], folder / "local", None)
    with two_nodes() as (cluster, _):
        # The first run in a process imports what the others then find.
        _, short, long = (
            _seconds(command, model, photos, folder / "cluster", cluster.address)
            for photos in (next(sets[fewer].iterdir()), *sets.values())
        )
    if _content(folder / "local") != _content(folder / "cluster"):
        sys.exit(f"On the cluster, {command} does not write what it writes here.")
    return [
        [f"{command}, for each image", "clock", "all CPU", "driver's CPU", "images for a second of that"],
        row("local, one thread", local, more),
        row("two nodes", long, more),
        row("each further image", [b - a for a, b in zip(short, long, strict=True)], more - fewer),
    ]


def main() -> None:
    measures: dict[str, Callable[..., list[list[str]]]] = {
        "memory": _memory,
        "run": partial(_overhead, "run"),
        "check": partial(_overhead, "check"),
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--images", type=int, default=10_000, help="in the larger set; the smaller has a fifth"
    )
    parser.add_argument("--only", choices=measures)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = grid_detector(folder / "model.onnx", cells=_CELLS)
        sets = {
            count: write_many(folder / str(count), count) for count in (options.images // 5, options.images)
        }
        for measure in [measures[options.only]] if options.only else measures.values():
            print(table(measure(model, sets, folder)), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
