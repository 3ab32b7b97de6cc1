"""The accuracy benchmark on three photographs, with the compiled model's kernels but no compiler."""

from dataclasses import replace

import numpy as np
import pytest

from detectors import detect_target, load_model, postprocess, preprocess
from detectors.benchmarks.agreement import box_and_mask_ap, confident_images, exact_share
from detectors.benchmarks.trained import trained
from detectors.compiler.lowering import Lowering
from samesight import Detections, Results, load_results


@pytest.fixture(scope="module")
def reference(public_data):
    return load_results(public_data / "rcnn/results/reference.json.gz")


def changed(results, field, change):
    def one(found):
        fields = {name: getattr(found, name) for name in ("boxes", "scores", "classes", "masks")}
        return Detections(**fields | {field: change(fields[field])})

    return replace(results, by_image={key: one(found) for key, found in results.by_image.items()})


def test_the_trained_model_gives_detectron2s_answers(public_data, detr_dir, reference, tmp_path):
    config, weights, images = trained(public_data, detr_dir, tmp_path)
    model = load_model(config, weights)
    lowering = Lowering(model.config, detect_target("fp32", "cpu"))
    lowered, found = lowering.bind(lowering.pack(model, {})), {}
    for key, path in list(images.items())[:3]:
        inputs = preprocess(path, model.config)
        found[key] = postprocess(lowered(*inputs), inputs.sizes, path, rle=True)[0].detections()
    matched, detections = exact_share(reference, Results(by_image=found))
    assert matched == detections > 10
    assert confident_images(reference, Results(by_image=found)) == (3, 3)


@pytest.mark.parametrize(
    ("field", "slight", "gross"),
    [
        ("boxes", lambda boxes: boxes + 0.11, lambda boxes: boxes + 80),
        ("scores", lambda scores: scores - 0.003, lambda scores: scores - 0.11),
        ("classes", lambda classes: classes + 1, lambda classes: classes + 1),
        ("masks", lambda masks: np.roll(masks, 1).tolist(), lambda masks: np.roll(masks, 1).tolist()),
    ],
)
def test_the_measures_see_each_field(reference, field, slight, gross):
    matched, detections = exact_share(reference, changed(reference, field, slight))
    assert matched < 0.1 * detections
    assert confident_images(reference, changed(reference, field, gross))[0] < 10


def test_an_empty_mask_matches_only_an_empty_one():
    def found(pixels):
        mask = np.arange(16).reshape(1, 4, 4) < pixels
        return Results(by_image={1: Detections([[0, 0, 4, 4]], [0.9], [0], mask)})

    shares = [exact_share(found(first), found(second)) for first, second in ((0, 0), (0, 1), (1, 0), (1, 1))]
    assert shares == [(2, 2), (0, 2), (0, 2), (2, 2)]


def test_box_and_mask_ap_are_apart(reference, public_data):
    few = replace(reference, by_image=dict(list(reference.by_image.items())[:5]))
    (box, mask), (moved_box, moved_mask) = (
        box_and_mask_ap(results, public_data / "data/coco_instances.json")
        for results in (few, changed(few, "boxes", lambda boxes: boxes + 20))
    )
    assert (moved_box < 0.9 * box, moved_mask) == (True, mask)
