"""The verdict's false alarms and misses on real models, beside allclose and an mAP gate.

bazel run //tools/samesight:verdict_rates --repo_env=SAMESIGHT_PUBLIC_DATA=FOLDER -- [--subsets N] [--keep FOLDER]
"""

import argparse
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from samesight.benchmarks import faults, gates, recordings, resnet_heads
from samesight.benchmarks.rates import IMAGES, Gate, Rate, error_rates
from samesight.core.words import table
from testkit.inputs import declared_folder, model_folder

_MOST_WRONG = 0.02


def _families(public_data: Path, kept: Path, subsets: int) -> Iterator[tuple[str, int, Iterator[Rate]]]:
    images, annotations = public_data / "data/coco", public_data / "data/coco_instances.json"
    plain: dict[str, Gate] = {"allclose": gates.allclose}

    detr = recordings.record(model_folder("detr"), images, kept / "detr", {"size": 480})
    rcnn = recordings.mask_rcnn(public_data)
    rcnn = rcnn._replace(reference=replace(rcnn.reference, images=detr.reference.images))
    for name, recorded, changes in (
        ("Mask R-CNN", rcnn, faults.IN_DETECTIONS | faults.IN_MASKS),
        ("DETR", detr, faults.IN_DETECTIONS),
    ):
        peers = plain | {"1% mAP": gates.MapGate(annotations, contiguous=recorded is rcnn)}
        yield name, subsets, error_rates(recorded, faults.HARMLESS, changes, peers, subsets)

    resnet = model_folder("resnet")
    recorded = recordings.record(resnet, images, kept / "classes", {})
    yield "ResNet-50's classes", subsets, error_rates(recorded, {}, faults.IN_CLASSES, plain, subsets)
    for name, model, decoder, changes in (
        ("ResNet-50's activation map", resnet_heads.ActivationMap, "segmentation", faults.IN_MAPS),
        ("ResNet-50's features", resnet_heads.Features, "tensors", faults.IN_TENSORS),
    ):
        settings = resnet_heads.SETTINGS | {"decoder": decoder}
        recorded = recordings.record(model(resnet), images, kept / decoder, settings)
        # Judging maps takes ten times as long.
        count = -(-subsets // 10) if decoder == "segmentation" else subsets
        yield name, count, error_rates(recorded, {}, changes, plain, count)


def _table(rates: list[Rate]) -> str:
    checks = list(rates[0].wrong)
    rows = [["", *checks]]
    for sound, title in ((True, "false alarms"), (False, "misses")):
        own = [rate for rate in rates if rate.sound == sound]
        rows.append([title, *(f"{np.mean([rate.wrong[check] for rate in own]):.1%}" for check in checks)])
        rows += [[f"  {rate.case}", *(f"{rate.wrong[check]:.1%}" for check in checks)] for rate in own]
    return table(rows)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--subsets", type=int, default=100)
    parser.add_argument("--keep", type=Path, help="a folder that keeps the models' outputs for the next run")
    parser.add_argument("--public-data", type=Path, default=declared_folder("public_data"))
    options = parser.parse_args()
    if not options.public_data:
        parser.error("name the folder with data/ and rcnn/ in --public-data")
    worst = 0.0
    with tempfile.TemporaryDirectory() as scratch:
        for name, count, measured in _families(
            options.public_data, options.keep or Path(scratch), options.subsets
        ):
            rates = list(measured)
            print(
                f"{name}: wrong in {count} subsets of {IMAGES} images\n{_table(rates)}\n",
                flush=True,
            )
            worst = max(worst, *(rate.wrong["samesight"] for rate in rates))
    return int(worst > _MOST_WRONG)


if __name__ == "__main__":
    sys.exit(main())
