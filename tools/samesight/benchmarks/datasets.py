"""Whole data sets: memory against the number of images, and what Ray costs for each image.

bazel run //tools/samesight:dataset_benchmark -- [--images N]
"""

import argparse
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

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
    for command, flag in (("run", "--out"), ("check", "--json")):
        peaks = [_peak_bytes([command, model, photos, flag, "out.json"], folder) for photos in sets.values()]
        each = (peaks[1] - peaks[0]) / (more - fewer)
        rows.append([command, *(f"{peak / MEGABYTE:.0f} MB" for peak in peaks), f"{each:,.0f} bytes"])
    return rows


def _seconds(model: Path, photos: Path, out: Path, ray: str | None) -> tuple[float, float, float]:
    """By the clock, on the processor in this process, and on the processor in the whole machine."""

    def now() -> tuple[float, float, float]:
        machine = psutil.cpu_times()
        # Ray lowers its workers' priority, and the kernel counts such time apart.
        return time.perf_counter(), time.process_time(), machine.user + machine.nice + machine.system

    before = now()
    samesight.run(model, photos, on=_RUNNER, threads=1, streams=1, ray=ray, out=out)
    after = now()
    return after[0] - before[0], after[1] - before[1], after[2] - before[2]


def _overhead(model: Path, sets: dict[int, Path], folder: Path) -> list[list[str]]:
    """The difference between two sizes leaves out the time that it takes to start."""
    rows = [["for each image", "clock", "driver's CPU", "all CPU", "start"]]
    fewer, more = sets
    with two_nodes() as (cluster, _):
        for name, ray in (("local", None), ("two nodes", cluster.address)):
            # The first run in a process imports what the others then find.
            _seconds(model, next(sets[fewer].iterdir()), folder / name, ray)
            short, long = (_seconds(model, photos, folder / name, ray) for photos in sets.values())
            each = [(second - first) / (more - fewer) for first, second in zip(short, long, strict=True)]
            rows.append([name, *map(duration, each), f"{short[0] - fewer * each[0]:.1f} s"])
    if (folder / "local").read_bytes() != (folder / "two nodes").read_bytes():
        sys.exit("The cluster's results are not the local ones.")
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--images", type=int, default=10_000, help="in the larger set; the smaller has a fifth"
    )
    images = parser.parse_args().images
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model = grid_detector(folder / "model.onnx", cells=_CELLS)
        sets = {count: write_many(folder / str(count), count) for count in (images // 5, images)}
        for measure in (_memory, _overhead):
            print(table(measure(model, sets, folder)), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
