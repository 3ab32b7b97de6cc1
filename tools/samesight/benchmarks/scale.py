"""Times `samesight compare` on large sets, and the refusal of inputs that are past a limit.

bazel run //tools/samesight:scale_benchmark -- [sets] [crowds] [masks] [limits] [--cpu-time] [--images N]

Each figure is of the whole command in a new process. A wrong verdict, cause or message, or a missed target, gives
exit status 1.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from samesight.base.files import MEGABYTE
from samesight.benchmarks import scale_limits, scale_sets
from samesight.benchmarks.command import Run, measured
from samesight.benchmarks.scale_sets import Port
from samesight.core.result_file import sidecar_path
from samesight.core.results import Results
from samesight.core.words import table
from samesight.tasks.store import save_results

_MOST_BYTES, _MOST_OTHERWISE = 1_000_000_000, 2_000_000_000
_SET_SECONDS, _CROWD_SECONDS, _REFUSAL_SECONDS, _MOST_GROWTH = 10, 2, 2, 12
_DETECTIONS, _CROWD = 100, 10_000


class Figure(NamedTuple):
    name: str
    run: Run
    wrong: str
    """What is wrong with the result, if anything."""
    most_seconds: float | None
    growth: float | None = None
    """The time over that of a tenth of the images."""

    @property
    def missed(self) -> bool:
        slow = self.most_seconds is not None and self.run.seconds > self.most_seconds
        most_bytes = _MOST_BYTES if self.most_seconds == _SET_SECONDS else _MOST_OTHERWISE
        return slow or self.run.peak_bytes > most_bytes or (self.growth or 0) > _MOST_GROWTH


@dataclass(frozen=True)
class Bench:
    folder: Path
    cpu_time: bool = False

    def run(self, words: Sequence[str], cap: int = 0) -> Run:
        return measured(words, self.folder, cap, self.cpu_time)

    def compared(
        self,
        reference: Results,
        ports: Mapping[str, Port],
        most_seconds: float | None,
        stored: Callable[[Results], Results] = lambda results: results,
    ) -> Iterator[Figure]:
        """The sound port comes a second time as bare COCO rows."""
        first, second = self.folder / "reference.json", self.folder / "candidate.json"
        save_results(stored(reference), first)
        rounded = scale_sets.noisy(1)(reference)
        for name, port in sorted(ports.items(), key=lambda each: each[1].verdict == "same"):
            save_results(stored(port.change(rounded)), second)
            run = self.run(["compare", first.name, second.name])
            yield Figure(name, run, _wrong(run, port), most_seconds)
        for path in (first, second):
            sidecar_path(path).unlink()
        run = self.run(["compare", first.name, second.name])
        yield Figure(f"{name}, as bare rows", run, _wrong(run, port), most_seconds)

    def sets(self, images: int) -> Iterator[Figure]:
        tenths, wholes = (
            self.compared(scale_sets.photographs(count, _DETECTIONS), scale_sets.PORTS, _SET_SECONDS)
            for count in (images // 10, images)
        )
        for tenth, whole in zip(list(tenths), wholes, strict=True):
            yield whole._replace(
                wrong=whole.wrong or tenth.wrong, growth=whole.run.seconds / tenth.run.seconds
            )

    def masks(self, images: int) -> Iterator[Figure]:
        sound = {"sound": scale_sets.PORTS["sound"]}
        reference = scale_sets.photographs(images, _DETECTIONS)
        return self.compared(reference, sound, None, scale_sets.with_masks)

    def crowds(self) -> Iterator[Figure]:
        ports = {name: port for name, port in scale_sets.PORTS.items() if port.cause != "image_subset"}
        for kind, side, box in (("spread", 4000, 40), ("heaped", 640, 150)):
            for row in self.compared(scale_sets.crowd(_CROWD, side, box), ports, _CROWD_SECONDS):
                yield row._replace(name=f"{kind}, {row.name}")

    def limits(self, names: Iterable[str] = scale_limits.EXCESSES) -> Iterator[Figure]:
        scale_limits.write_sound_inputs(self.folder)
        for name in names:
            excess = scale_limits.EXCESSES[name]
            excess.write(self.folder / excess.file)
            run = self.run([*excess.command.format(excess.file).split(), "--quiet"], _MOST_BYTES)
            refused = run.status == 2 and excess.says in run.output and excess.file in run.output
            clean = refused and "Traceback" not in run.output
            yield Figure(
                name, run, "" if clean else f"status {run.status}: {run.output[-200:]!r}", _REFUSAL_SECONDS
            )


def _wrong(run: Run, port: Port) -> str:
    causes = [
        line.split()[1].strip("():") for line in run.output.splitlines() if line.startswith("  Cause (")
    ]
    verdict = run.output.partition("  ")[0].lower()
    if (verdict, run.status, next(iter(causes), None)) == (port.verdict, port.verdict != "same", port.cause):
        return ""
    return f"status {run.status}, {verdict[-200:]}, causes {causes}"


def _cells(row: Figure) -> list[str]:
    return [
        row.name,
        f"{row.run.seconds:.2f} s",
        f"{row.most_seconds} s" if row.most_seconds else "",
        f"{row.run.peak_bytes / MEGABYTE:,.0f} MB",
        f"{row.growth:.1f}" if row.growth else "",
        f"WRONG: {row.wrong}" if row.wrong else "MISSED" if row.missed else "right",
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["sets", "crowds", "masks", "limits"])
    parser.add_argument("--cpu-time", action="store_true", help="for a busy machine")
    parser.add_argument("--images", type=int, default=5000)
    options = parser.parse_args()
    failed = False
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder), options.cpu_time)
        parts: dict[str, tuple[str, Callable[[], Iterator[Figure]]]] = {
            "sets": (f"{options.images:,} images", lambda: bench.sets(options.images)),
            "crowds": (f"{_CROWD:,} in one image", bench.crowds),
            "masks": (f"{options.images:,} images with masks", lambda: bench.masks(options.images)),
            "limits": ("past the limit of", bench.limits),
        }
        if unknown := set(options.parts) - parts.keys():
            parser.error(f"{min(unknown)} is no part. Choose from {', '.join(parts)}.")
        for title, measure in map(parts.__getitem__, options.parts):
            rows = list(tqdm(measure(), title, leave=False, disable=None))
            heading = [title, "time", "target", "peak memory", "over a tenth", "result"]
            print(table([heading, *map(_cells, rows)]), end="\n\n", flush=True)
            failed |= any(row.wrong or row.missed for row in rows)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
