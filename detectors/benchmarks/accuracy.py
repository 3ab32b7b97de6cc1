"""The compiled Mask R-CNN at each precision, against Detectron2's recorded results on real photographs.

bazel run //detectors/benchmarks:accuracy --repo_env=SAMESIGHT_PUBLIC_DATA=FOLDER -- [--device cuda]
"""

import argparse
import sys
import tempfile
from pathlib import Path

from detectors.benchmarks.agreement import box_and_mask_ap, confident_images, exact_share
from detectors.benchmarks.trained import Trained, add_public_data, trained
from detectors.predictor import Predictor
from samesight import Results, compare, load_results
from samesight.plugin.testing import table
from testkit.inputs import model_folder

_CALIBRATION_IMAGES = 8


def _record(model: Trained, precision: str, device: str) -> Results:
    print(f"running {precision}", file=sys.stderr)
    calibration = list(model.images.values())[:_CALIBRATION_IMAGES] if precision == "int8" else None
    predictor = Predictor(
        model.config, model.weights, precision=precision, device=device, calibration=calibration, rle=True
    )
    found = {key: predictor(path).detections() for key, path in model.images.items()}
    return Results(by_image=found, precision=precision)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add_public_data(parser)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    precisions = ["fp32", "bf16", "fp16", *(["int8"] if options.device == "cpu" else [])]
    with tempfile.TemporaryDirectory() as scratch:
        model = trained(options.public_data, model_folder("detr"), Path(scratch))
        found = {precision: _record(model, precision, options.device) for precision in precisions}
    reference = load_results(options.public_data / "rcnn/results/reference.json.gz")
    matched, detections = exact_share(reference, found["fp32"])
    agreeing, images = confident_images(reference, found["fp16"])
    checks = [
        ("fp32: detections with a match", f"{matched} of {detections}", matched >= 0.995 * detections > 0),
        ("fp16: images that agree", f"{agreeing} of {images}", agreeing >= 0.9 * images),
    ]
    for precision, results in found.items():
        verdict = compare(reference, results, precision=precision, causes=False)
        checks.append((f"{precision}: verdict", verdict.status, bool(verdict)))
    if "int8" in found:
        annotations = options.public_data / "data/coco_instances.json"
        aps = (box_and_mask_ap(found[precision], annotations) for precision in ("fp32", "int8"))
        for kind, full, quantised in zip(("box", "mask"), *aps, strict=True):
            checks.append((f"int8: {kind} AP of fp32's", f"{quantised / full:.2%}", quantised >= 0.99 * full))
    print(table([[name, figure, "ok" if holds else "FAILED"] for name, figure, holds in checks]))
    return 0 if all(holds for *_, holds in checks) else 1


if __name__ == "__main__":
    sys.exit(main())
