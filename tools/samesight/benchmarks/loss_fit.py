"""Fits the constants of a detector's loss to labels, and prints them with the misses on each model that is left out.

    bazel run //tools/samesight:loss_fit --repo_env=SAMESIGHT_PUBLIC_DATA=FOLDER -- --more FOLDER --keep FOLDER

docs/loss.md says what the folder of --more holds.
"""

import argparse
import json
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from samesight.base.arrays import Array
from samesight.base.files import write_files
from samesight.benchmarks import faults
from samesight.benchmarks.published import fitting
from samesight.benchmarks.published.average_precision import hits_of
from samesight.benchmarks.published.catalogue import MODELS
from samesight.benchmarks.published.recording import Study
from samesight.core.results import Results
from samesight.core.statistics import expit, logit
from samesight.core.words import table
from samesight.tasks.detections.boxes import sizes
from testkit.inputs import declared_folder

# Those that are quick to run. The first four list little junk, and so are quick to measure with made-up faults too.
_WITH_MADE_UP = ("YOLOv5n", "YOLOv8n in TFLite", "YOLOX-nano", "Yolo-FastestV2")
_MODELS = (*_WITH_MADE_UP, "NanoDet-m", "SSD MobileNet", "PicoDet-S", "DEIMv2-Atto", "FastestDet")
_WITHOUT = ("fp16", "bf16", "from 2 images", "averaged ranges", "black padding")
# Any constants get a port right that has lost nearly all.
_MOST_LOSS = 0.85


def _made_up() -> Iterator[tuple[str, faults.Change]]:
    """Errors of boxes alone and of scores alone, which few real ports have."""
    random = np.random.default_rng(0)

    def shaken(part: float) -> faults.Change:
        return faults.boxes(lambda x: x + part * random.normal(size=x.shape) * np.tile(sizes(x), 2))

    def swung(deviation: float) -> faults.Change:
        def swing(scores: Array) -> Array:
            return expit(logit(scores) + random.normal(0, deviation, len(scores)))

        return faults.scores(swing)

    yield from ((f"boxes shaken by {part:.0%}", shaken(part)) for part in (0.02, 0.05))
    yield "boxes moved by 3 px", faults.boxes(lambda x: x + 3)
    yield from ((f"logits shaken by {deviation}", swung(deviation)) for deviation in (0.5, 1))


def _detector(study: Study) -> fitting.Detector:
    images, reference = study.images, study.results(None)
    reference = replace(reference, by_image={key: reference.by_image[key] for key in images.paths})
    path, ones = study.folder / "true losses.json", np.ones(len(images.paths))
    losses = json.loads(path.read_text()) if path.exists() else {}
    whole = cache(lambda: images.metric(reference)(ones))

    def case(name: str, candidate: Results) -> fitting.Case:
        if name not in losses:
            losses[name] = 1 - images.metric(candidate)(ones) / whole()
        return fitting.Case(fitting.objects_of(reference, candidate), losses[name], len(ones))

    ports = (port for port in study.ports if not port.name.endswith(_WITHOUT))
    cases = {port.name: case(port.name, study.results(port)) for port in ports}
    if study.model.name in _WITH_MADE_UP:
        cases |= {
            name: case(name, change(reference))._replace(is_made_up=True) for name, change in _made_up()
        }
    write_files({path: json.dumps(losses)})
    assert images.boxes
    return fitting.Detector(
        fitting.labelled_detections(reference, hits_of(*images.boxes, reference)),
        {name: each for name, each in cases.items() if each.loss < _MOST_LOSS},
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--public-data", type=Path, default=declared_folder("public_data"))
    parser.add_argument("--more", type=Path, required=True, help="the folder with more labelled photographs")
    parser.add_argument("--keep", type=Path, required=True, help="a folder for the ports and their results")
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    if not options.public_data:
        parser.error("name the folder with data/ and zoo/ in --public-data")
    detectors = {
        model.name: _detector(Study(model, options.public_data, options.more, options.keep, options.threads))
        for model in MODELS
        if model.name in _MODELS
    }
    fit, unseen = fitting.fitted(list(detectors.values())), []
    rows = [["model", "port", "true loss", "estimate", "with the model left out"]]
    for model, detector in detectors.items():
        without = fitting.fitted([each for each in detectors.values() if each is not detector], fit)
        unseen += [(case, without) for case in detector.cases.values() if not case.is_made_up]
        for port, case in detector.cases.items():
            losses = case.loss, fitting.estimate(case, fit), fitting.estimate(case, without)
            rows.append([model, port, *(f"{100 * loss:.1f}" for loss in losses)])
    misses = 100 * np.array([fitting.estimate(case, without) - case.loss for case, without in unseen])
    print(table(rows), end="\n\n")
    print(
        f"{len(misses)} real ports miss by {misses.mean():+.1f} on average, with a deviation of {misses.std():.1f}."
    )
    for part in fit._replace(errors=fitting.fitted_errors(unseen)):
        print(f"{type(part).__name__}({', '.join(f'{value:.3g}' for value in part)})")
    return 0


if __name__ == "__main__":
    sys.exit(main())
