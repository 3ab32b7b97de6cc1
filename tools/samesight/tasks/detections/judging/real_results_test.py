"""Detectron2's own outputs and published ports, sound and with faults put in."""

import numpy as np
import pytest

from samesight import Detections, check, compare
from samesight.benchmarks import faults, recordings


@pytest.fixture
def recorded(public_data):
    return recordings.mask_rcnn(public_data)


def test_each_whole_file_gets_its_verdict(recorded):
    for cases, status in ((recorded.sound, "same"), (recorded.faulty, "different")):
        for boxes_only in (False, True):
            found = {
                name: compare(recorded.reference, x, boxes_only=boxes_only).status
                for name, x in cases.items()
            }
            assert found == dict.fromkeys(cases, status)


@pytest.mark.parametrize(
    ("case", "precision"), [("half-empty", "int8"), ("half-empty", None), ("constant-score", None)]
)
def test_a_port_that_loses_much_is_different_at_any_precision(public_data, case, precision):
    sides = [public_data / "field" / case / f"{side}.json" for side in ("reference", "candidate")]
    for order in (sides, sides[::-1]):
        assert compare(*order, precision=precision).faults


def test_a_sound_published_int8_classifier_is_the_same_and_fed_bgr_is_not(public_data):
    model, port = (public_data / f"zoo/mlperf-vww/vww_96_{name}.tflite" for name in ("float", "int8"))
    photos = sorted((public_data / "zoo/photos").iterdir())[:40]
    assert check(model, photos, against=port).same
    [cause] = check(model, photos, against=port, against_set={"channels": "bgr"}).causes
    assert cause.id == "channel_order"


@pytest.mark.manual
def test_a_published_int8_detector_shows_its_loss_and_does_not_hide_bgr(public_data):
    model, port = (public_data / f"zoo/yolov5n/yolov5n-{name}.tflite" for name in ("fp16", "int8"))
    photos = sorted((public_data / "zoo/photos").iterdir())[:30]
    sound = check(model, photos, against=port)
    assert not sound.faults
    assert 5 < sound.loss.estimate < 15
    [cause] = check(model, photos, against=port, against_set={"channels": "bgr"}).causes
    assert cause.id == "channel_order"


def test_twenty_images_are_enough(recorded):
    """As bare lists, with no precision and no image sizes."""
    reference, port = recorded.reference, recorded.sound["bf16"]
    changes = {
        name: x for name, x in (faults.IN_DETECTIONS | faults.IN_MASKS).items() if "portrait" not in name
    }
    sound = recorded.sound | {name: change(port) for name, change in faults.HARMLESS.items()}
    faulty = recorded.faulty | {name: change(port) for name, change in changes.items()}
    random, nothing = np.random.default_rng(0), Detections([], [], [])
    for _ in range(5):
        keys = random.permutation(list(reference.by_image))[:20].tolist()
        first, *others = (
            {key: side.by_image.get(key, nothing) for key in keys}
            for side in (reference, *(sound | faulty).values())
        )
        found = {
            name: compare(first, x, causes=False).status
            for name, x in zip(sound | faulty, others, strict=True)
        }
        assert found == dict.fromkeys(sound, "same") | dict.fromkeys(faulty, "different")
