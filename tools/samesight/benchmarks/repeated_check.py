"""What a check costs beside its port's own run, the first time and once the reference's results are kept.

    bazel run //tools/samesight:repeated_check -- MODEL IMAGES [--against PORT] [--on RUNNER] [--rounds N]

Each is the whole command, in a process of its own. Other flags, such as --size, go to all of them.
"""

import argparse
import json
import os
import sys
import tempfile
from pathlib import Path
from statistics import median

from samesight.benchmarks.command import measured
from samesight.core.words import duration, table


def _located(name: str) -> str:
    """The commands run in another folder."""
    path = Path(os.environ.get("BUILD_WORKING_DIRECTORY", ""), name)
    return str(path.absolute()) if path.exists() else name


def _seconds(words: list[str], folder: Path, is_kept: bool = False) -> float:
    run = measured([*words, "--quiet"], folder)
    if run.status or ("were kept" in run.output) != is_kept:
        sys.exit(f"samesight {words[0]} did not do what is to be timed:\n{run.output}")
    return run.seconds


def _evidence(report: Path) -> list[object]:
    written = json.loads(report.read_bytes())
    return [written[key] for key in ("verdict", "loss", "counts", "measures", "images")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("model", type=_located)
    parser.add_argument("images", type=_located)
    parser.add_argument("--against", type=_located)
    parser.add_argument("--on", default="openvino")
    parser.add_argument("--rounds", type=int, default=3)
    options, flags = parser.parse_known_args()
    flags = [options.images, "--on", options.on, *flags]
    run = ["run", options.against or options.model, *flags, "--out", "results.json"]
    check = [
        "check",
        options.model,
        *flags,
        *(("--against", options.against) if options.against else ()),
        "--json",
    ]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if not options.against and not os.path.isfile(options.model):  # noqa: PTH113
            # The port has to be built, which is no part of any of these times.
            _seconds(run, folder)
        first, runs, repeats = _seconds([*check, "first.json"], folder), [], []
        for _ in range(options.rounds):
            runs.append(_seconds(run, folder))
            repeats.append(_seconds([*check, "again.json"], folder, is_kept=True))
            if _evidence(folder / "again.json") != _evidence(folder / "first.json"):
                sys.exit("The repeated check's report is not the first one's.")
    ratios = [repeat / own for repeat, own in zip(repeats, runs, strict=True)]
    spread = f"{median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
    rows = [
        ["", "time", "over the port's run"],
        ["run", duration(median(runs)), ""],
        ["first check", duration(first), f"{first / median(runs):.2f}"],
        ["repeated check", duration(median(repeats)), spread],
    ]
    print(table(rows))


if __name__ == "__main__":
    main()
