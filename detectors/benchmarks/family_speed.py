"""Each architecture's `DefaultPredictor` against Detectron2's on the CPU, in fp32, on seeded weights.

bazel run //detectors/benchmarks:family_speed --repo_env=SAMESIGHT_PUBLIC_DATA=FOLDER -- [--families NAME ...]
"""

import argparse
import sys
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from detectors.benchmarks.agreement import exact_share
from detectors.benchmarks.contenders import Contender
from detectors.benchmarks.families import FAMILIES, seeded
from detectors.benchmarks.trained import add_public_data
from detectors.config.files import save_config
from detectors.predictor import Predictor
from samesight import Results
from samesight.plugin.system import hardware
from samesight.plugin.testing import ImageId, duration, table
from samesight.plugin.vision import find_images

# Rounding may swap the last of the hundred detections for the next.
_LEAST_MATCHED = 0.99


def prepared(family: str, folder: Path) -> Path:
    """Its config, which names its checkpoint. It is compiled here, so that no contender's memory holds a compiler."""
    path, weights = folder / f"{family}.yaml", folder.absolute() / f"{family}.pth"
    if not path.exists():
        config = replace(FAMILIES[family], weights=str(weights))
        torch.save({"model": seeded(config).state_dict()}, weights)
        Predictor(config, device="cpu")
        save_config(config, path)
    return path


def _race(config: Path, images: Mapping[ImageId, Path]) -> tuple[list[str], bool]:
    """They take turns at each image, after the first has warmed them up."""
    with ExitStack() as stack:
        theirs, ours = both = [Contender(kind, [config], stack) for kind in ("detectron2-default", "default")]
        turns = [next(iter(images.items())), *images.items()]
        seconds = np.array([[each.seconds_for(*turn) for each in both] for turn in turns])[1:]
    matched, total = exact_share(Results(by_image=theirs.found), Results(by_image=ours.found), least_score=0)
    speedups, means = seconds[:, 0] / seconds[:, 1], seconds.mean(0)
    row = [
        *(config.stem, *map(duration, means)),
        f"{means[0] / means[1]:.2f}x ({speedups.min():.2f} to {speedups.max():.2f})",
        *(f"{theirs.peak / 2**20:,.0f} and {ours.peak / 2**20:,.0f} MB", f"{matched} of {total}"),
    ]
    print(*row, sep="  ", file=sys.stderr)
    return row, total > 0 and matched >= _LEAST_MATCHED * total


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_public_data(parser)
    parser.add_argument("--families", nargs="+", choices=FAMILIES, default=list(FAMILIES))
    parser.add_argument("--images", type=int, default=3, help="how many, spread evenly over the set")
    parser.add_argument("--keep", type=Path, help="a folder in which the seeded models stay for another run")
    options = parser.parse_args()
    torch.set_num_threads(hardware.default_threads())
    print(f"{hardware.cpu_name()}, {torch.get_num_threads()} threads\n", flush=True)
    every = list(find_images(options.public_data / "data/coco").items())
    images = dict(every[:: max(len(every) // options.images, 1)][: options.images])
    with tempfile.TemporaryDirectory() as scratch:
        folder = options.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        races = [_race(prepared(family, folder), images) for family in options.families]
    print(
        table([["", "Detectron2", "ours", "speed-up", "peak memory", "matched"], *(row for row, _ in races)])
    )
    return 0 if all(same for _, same in races) else 1


if __name__ == "__main__":
    sys.exit(main())
