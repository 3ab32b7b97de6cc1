"""torchvision's own detectors, which resize, branch and suppress inside the graph."""

import numpy as np
import pytest
import torch

import samesight
from samesight.base.errors import SamesightError
from samesight.tasks.detections import masks
from samesight.testing import seeded_detectors
from testkit.toy_images import write_images

QUICK = ["small_mask_rcnn", "small_retinanet"]
SMALL = ["small_faster_rcnn", "small_keypoint_rcnn", "small_fcos"]
STOCK = ["fasterrcnn_mobilenet", "maskrcnn_resnet50", "ssdlite_mobilenet"]
DETECTORS = [*QUICK, *(pytest.param(name, marks=pytest.mark.manual) for name in SMALL + STOCK)]


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    return write_images(tmp_path_factory.mktemp("images"))


def seeded(name, **changes):
    torch.manual_seed(0)
    detector = getattr(seeded_detectors, name)()
    for key, value in changes.items():
        setattr(detector.roi_heads, key, value)
    return detector


def test_results_are_what_torchvision_returns(images, device):
    detector = seeded("small_mask_rcnn")
    results = samesight.run(detector, images, on="torch", device=device)
    for key, path in enumerate(images):
        with torch.no_grad():
            [expected] = detector([torch.from_numpy(samesight.load_image(path)).permute(2, 0, 1) / 255])
        found = results.by_image[key]
        assert found.classes.tolist() == expected["labels"].tolist() != []
        np.testing.assert_allclose(found.boxes, expected["boxes"], atol=1e-2)
        np.testing.assert_allclose(found.scores, expected["scores"], atol=1e-4)
        theirs = expected["masks"][:, 0].numpy() > 0.5
        assert np.count_nonzero(np.stack(list(map(masks.decode, found.masks))) != theirs) < theirs.sum() / 100


@pytest.mark.parametrize("on", ["onnxruntime", "openvino"])
@pytest.mark.parametrize("name", DETECTORS)
def test_an_export_sees_the_same_at_every_size(images, name, on):
    # A seeded model has no accuracy to lose, and a speck of a mask would count as a whole object.
    verdict = samesight.check(seeded(name), images, on=on, device="cpu", min_score=0.1, max_loss=100)
    assert verdict.same, str(verdict)
    assert verdict.counts["agrees"] >= 15


@pytest.mark.parametrize("on", ["torch:bf16", "torch:fp16", "onnxruntime:fp16"])
@pytest.mark.parametrize("name", ["small_faster_rcnn", "small_retinanet"])
def test_half_precision_keeps_most_detections(images, device, name, on):
    # Seeded weights leave more near-ties than trained ones, so not all of them.
    where = device if on.startswith("torch") else "cpu"
    verdict = samesight.check(seeded(name), images, on=on, device=where, min_score=0.1)
    assert verdict.counts["agrees"] >= 15, str(verdict)


@pytest.mark.parametrize("on", ["torch", "onnxruntime", "openvino"])
def test_an_image_with_nothing_in_it_gives_no_detections(images, on):
    results = samesight.run(seeded("small_mask_rcnn", score_thresh=1.0), images, on=on, device="cpu")
    assert (results.failures, [len(found) for found in results.by_image.values()]) == ({}, [0] * len(images))


def test_a_change_to_the_detector_is_seen(images):
    port = seeded("small_faster_rcnn")
    port.transform.image_mean = [0, 0, 0]
    verdict = samesight.check(
        seeded("small_faster_rcnn"), images, against=port, on="onnxruntime", min_score=0.1
    )
    assert verdict.status == "different"


def test_the_compiled_runner_says_which_runners_can_take_one(images):
    with pytest.raises(
        SamesightError, match=r"torchvision's detectors.*Try --on torch or onnxruntime or openvino"
    ):
        samesight.run(seeded("small_faster_rcnn"), images, on="compiled", device="cpu")
