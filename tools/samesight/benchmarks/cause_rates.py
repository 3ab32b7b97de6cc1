"""The fault suite: how often `explain` names the right cause in real models, and how long it takes.

bazel run //tools/samesight:cause_rates --repo_env=SAMESIGHT_PUBLIC_DATA=FOLDER -- [--seeds N] [--keep FOLDER]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from samesight.benchmarks import faults, known_faults, recordings
from samesight.benchmarks.cause_scores import Attempt, in_preprocessing, in_results, sample
from samesight.benchmarks.known_faults import Fault
from samesight.benchmarks.recordings import Recordings
from samesight.commands.run import run
from samesight.core.results import Results
from samesight.core.words import table
from samesight.tasks.store import save_results
from testkit.inputs import declared_folder, model_folder

_IMAGES, _PAIRS = 24, 12
_LEAST_RIGHT, _MOST_WRONG, _MOST_SECONDS = 0.9, 0.02, 5
_SSD = "data/coral/coco_ssd_mobilenet_v1_1.0_quant_2018_06_29.tflite"
_MOBILENET = "data/coral/mobilenet_v2_1.0_224_quant.tflite"
_Settings = dict[str, tuple[tuple[str, ...], Mapping[str, Any]]]
_IN_PREPROCESSING: _Settings = {
    "BGR": (("channel_order",), {"channels": "bgr"}),
    "0 to 1": (("value_range",), {"scale": 255, "mean": 0, "std": 1}),
    "ImageNet's mean and std": (
        ("normalisation",),
        {"scale": 255, "mean": "0.485,0.456,0.406", "std": "0.229,0.224,0.225"},
    ),
    "0 to 255": (("value_range",), {"scale": 1, "mean": 0, "std": 1}),
    "nearest resize": (("resize_filter",), {"filter": "nearest"}),
    "OpenCV's resize": (("resize_filter",), {"filter": "opencv-linear"}),
    "a letterbox": (("resize_mode",), {"resize": "letterbox"}),
    "a centre crop": (("resize_mode",), {"resize": "crop", "crop_fraction": 0.875}),
    "BGR in a letterbox": (("channel_order", "resize_mode"), {"channels": "bgr", "resize": "letterbox"}),
    "BGR from 0 to 1": (
        ("channel_order", "value_range"),
        {"channels": "bgr", "scale": 255, "mean": 0, "std": 1},
    ),
    "an odd mean and std": ((), {"scale": 255, "mean": "0.2,0.7,0.4", "std": "0.9,0.3,0.6"}),
}
_IN_DETR: _Settings = {
    "BGR": (("channel_order",), {"channels": "bgr"}),
    "no normalisation": (("normalisation",), {"mean": 0, "std": 1}),
}


def _recorded(name: str, recorded: Recordings, seeds: range) -> Iterator[tuple[str, Attempt]]:
    detects = recorded.reference.kind == "detections"
    known = known_faults.IN_DETECTIONS if detects else known_faults.IN_CLASSES
    known = known | known_faults.IN_MASKS if name == "Mask R-CNN" else known
    unchanged = {"": Fault((), lambda results: results)}
    harmless = {way: Fault((), change) for way, change in faults.HARMLESS.items()} if detects else {}
    for seed in seeds:
        as_bare = seed % 2 == 1
        every = [recorded.reference, *recorded.sound.values(), *recorded.faulty.values()]
        reference, *ports = sample(every, _IMAGES, seed)
        sound, faulty = ports[: len(recorded.sound)], ports[len(recorded.sound) :]
        port = sound[-1 - seed // 2 % len(sound)]
        yield from ((name, each) for each in in_results(reference, port, known, as_bare))
        if detects:
            pairs = known_faults.two_at_once(_PAIRS, seed, name == "Mask R-CNN")
            yield from (("two at once", each) for each in in_results(reference, port, pairs, as_bare))
        for fault, results in zip(recorded.faulty, faulty, strict=True):
            cases = {fault: Fault(("nms_threshold",) * fault.startswith("NMS"), lambda results: results)}
            yield from ((name, each) for each in in_results(reference, results, cases, as_bare))
        for results in sound:
            attempts = in_results(reference, results, unchanged | harmless, as_bare)
            yield from (("sound ports", each) for each in attempts)


def _attempts(
    models: Mapping[str, Recordings], public_data: Path, scratch: Path, seeds: range
) -> Iterator[tuple[str, Attempt]]:
    for name, recorded in models.items():
        yield from _recorded(name, recorded, seeds)
    images = sorted((public_data / "data/coco").glob("*.jpg"))
    for name, model in (("SSD", _SSD), ("MobileNet", _MOBILENET)):
        attempts = in_preprocessing(public_data / model, images, _IN_PREPROCESSING, scratch, on="litert")
        yield from ((f"preprocessing, {name}", each) for each in attempts)
    attempts = in_preprocessing(model_folder("detr"), images[:6], _IN_DETR, scratch, on="torch", size=320)
    yield from (("preprocessing, DETR", each) for each in attempts)


def record(public_data: Path, kept: Path) -> dict[str, Recordings]:
    images = public_data / "data/coco"
    detr = recordings.record(model_folder("detr"), images, kept / "detr", {"size": 480})
    rcnn = recordings.mask_rcnn(public_data)
    ssd = run(public_data / _SSD, images, on="litert")
    return {
        "Mask R-CNN": rcnn._replace(reference=replace(rcnn.reference, images=detr.reference.images)),
        "DETR": detr,
        "SSD": Recordings(ssd, {"itself": ssd}, {}),
        "ResNet-50": recordings.record(model_folder("resnet"), images, kept / "classes", {}),
    }


def _seconds(recorded: Recordings, fault: Fault, scratch: Path) -> float:
    """For the whole command, on 50 images. Those past the thirtieth are the first ones again."""

    def fifty(results: Results) -> Results:
        keys = (list(results.by_image) * 2)[:50]
        return Results(by_image={place: results.by_image[key] for place, key in enumerate(keys)})

    reference, port = sample([recorded.reference, list(recorded.sound.values())[-1]], 30, 0)
    paths = [scratch / "reference.json", scratch / "candidate.json"]
    for results, path in zip((reference, fault.change(port)), paths, strict=True):
        save_results(fifty(results), path)
    started = time.perf_counter()
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    done = subprocess.run(
        [sys.executable, "-m", "samesight", "explain", *paths], capture_output=True, env=environment
    )
    if not done.stdout.startswith(b"DIFFERENT"):
        raise RuntimeError(done.stderr.decode())
    return time.perf_counter() - started


def _row(name: str, attempts: Sequence[Attempt]) -> list[str]:
    known = [each for each in attempts if each.expected and each.different]
    unseen = sum(bool(each.expected) and not each.different for each in attempts)
    right = f"{sum(each.right for each in known)} of {len(known)}"
    return [name, str(len(attempts)), str(unseen), right, str(sum(each.wrong for each in attempts))]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=4, help="how many samples of the images")
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--keep", type=Path, help="a folder that keeps the models' outputs for the next run")
    parser.add_argument("--public-data", type=Path, default=declared_folder("public_data"))
    options = parser.parse_args()
    if not options.public_data:
        parser.error("name the folder with data/ and rcnn/ in --public-data")
    groups, seeds = defaultdict(list), range(options.first_seed, options.first_seed + options.seeds)
    with tempfile.TemporaryDirectory() as scratch:
        models = record(options.public_data, options.keep or Path(scratch))
        for group, attempt in _attempts(models, options.public_data, Path(scratch), seeds):
            groups[group].append(attempt)
            if attempt.different and (attempt.wrong or not attempt.right):
                word = "wrong" if attempt.wrong else "missed"
                print(
                    f"{word}: {group}, {attempt.name}: {', '.join(attempt.named) or 'no cause'}", flush=True
                )
        timed = known_faults.IN_DETECTIONS | known_faults.IN_MASKS
        seconds = [
            _seconds(models[model], timed[fault], Path(scratch))
            for model, fault in (
                ("Mask R-CNN", "masks flipped in their boxes"),
                ("Mask R-CNN", "left in a letterbox"),
                ("DETR", "a shift in portraits"),
                ("DETR", "low scores and unsteady boxes"),
            )
        ]
    sound = groups.pop("sound ports")
    faulty = [each for attempts in groups.values() for each in attempts]
    rows = [_row(*each) for each in (*groups.items(), ("all faults", faulty), ("sound ports", sound))]
    print(table([["", "cases", 'not "different"', "right cause first", "wrong cause"], *rows]))
    print("explain on 50 images:", ", ".join(f"{each:.1f} s" for each in seconds))
    known = [each.right for each in faulty if each.expected and each.different]
    return int(
        sum(known) < _LEAST_RIGHT * len(known)
        or sum(each.wrong for each in faulty) > _MOST_WRONG * len(faulty)
        or any(each.named for each in sound)
        or max(seconds) > _MOST_SECONDS
    )


if __name__ == "__main__":
    sys.exit(main())
