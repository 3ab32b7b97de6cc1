"""On the small Mask R-CNN that compiled_test.py compiles too."""

import sys
import types
from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn import functional as F

import samesight
from detectors import DefaultPredictor, Predictor, default_predictor, postprocess, preprocess
from detectors.config.files import as_detectron2, save_config
from detectors.fixtures.seeded import SMALL, picture, seeded_model
from detectors.testing import assert_instances_allclose
from samesight import SamesightError

IMAGES = [picture(150, 100), picture(70, 130, 1)]


@pytest.fixture(scope="module")
def model():
    return seeded_model()


@pytest.fixture(scope="module")
def config(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("output") / "model_final.pth"
    torch.save({"model": model.state_dict()}, path)
    return replace(SMALL, weights=str(path))


@pytest.fixture(scope="module")
def predictor(config):
    cfg = as_detectron2(config)
    cfg["MODEL"]["DEVICE"] = "cpu"
    return DefaultPredictor(cfg, threads=1)


def test_the_lines_that_detectron2s_users_write(model, predictor):
    instances, inputs = predictor(IMAGES[0])["instances"].to("cpu"), preprocess(IMAGES[0], SMALL)
    assert_instances_allclose(postprocess(model(*inputs), inputs.sizes, IMAGES[0])[0], instances, rtol=1e-4)
    confident = instances[instances.scores > instances.scores.median()]
    assert 0 < len(confident) < len(instances)
    x0, y0, x1, y1 = confident.pred_boxes.tensor.T
    torch.testing.assert_close(confident.pred_boxes.area(), (x1 - x0) * (y1 - y0))
    assert confident.pred_masks.shape == (len(confident), 100, 150)


def test_a_config_a_file_and_a_list_give_the_same(config, predictor, tmp_path):
    save_config(config, tmp_path / "config.yaml")
    for source in (config, tmp_path / "config.yaml"):
        for found, image in zip(DefaultPredictor(source, device="cpu")(IMAGES), IMAGES, strict=True):
            assert_instances_allclose(predictor(image)["instances"], found["instances"])


def test_floats_are_resized_without_antialiasing_and_not_rounded(model, predictor):
    image = picture(300, 200) * 0.9 + 0.3
    resized = F.interpolate(torch.tensor(image).permute(2, 0, 1)[None], (96, 144), mode="bilinear")
    sizes = torch.tensor([[96, 144]])
    [expected] = postprocess(model(F.pad(resized, (0, 16)).permute(0, 2, 3, 1), sizes), sizes, (200, 300))
    found = predictor(image)["instances"]
    torch.testing.assert_close(found.scores, expected.scores, atol=1e-4, rtol=0)
    torch.testing.assert_close(found.pred_boxes.tensor, expected.pred_boxes, atol=1e-2, rtol=0)


def test_its_model_takes_what_a_test_loader_gives(predictor):
    images, sizes = preprocess(IMAGES[0], SMALL)
    image = images[0, : sizes[0, 0], : sizes[0, 1]].permute(2, 0, 1)
    [found] = predictor.model([{"image": image, "height": 100, "width": 150, "image_id": 7}])
    assert_instances_allclose(predictor(IMAGES[0])["instances"], found["instances"])


def test_the_harness_compares_the_results_of_either_predictor_with_their_masks(predictor):
    plain = [Predictor(predictor.model.compiled, rle=True)(image) for image in IMAGES]
    found = predictor(IMAGES)
    samesight.assert_same(plain, found, precision="fp32")
    for each in found:
        each["instances"].pred_masks = ~each["instances"].pred_masks
    assert samesight.compare(plain, found, precision="fp32").status == "different"


def test_where_detectron2_is_installed_the_types_are_its_own(predictor, monkeypatch):
    theirs = types.SimpleNamespace(
        Instances=lambda size, **fields: (size, fields), Boxes=torch.Tensor.tolist, RotatedBoxes=None
    )
    monkeypatch.setitem(sys.modules, "detectron2", types.SimpleNamespace(structures=theirs))
    monkeypatch.setattr(default_predictor, "_result_types", default_predictor._result_types.__wrapped__)
    size, fields = predictor(IMAGES[0])["instances"]
    assert (size, type(fields["pred_boxes"]), fields["pred_masks"].dtype) == ((100, 150), list, torch.bool)


def test_threads_hold_for_a_call_alone(config, monkeypatch):
    before, seen = torch.get_num_threads(), []

    def watched(*arguments):
        seen.append(torch.get_num_threads())
        return postprocess(*arguments)

    monkeypatch.setattr(default_predictor, "postprocess", watched)
    DefaultPredictor(config, device="cpu", threads=before + 1)(IMAGES[0])
    assert (seen, torch.get_num_threads()) == ([before + 1], before)


def test_wrong_arguments_are_named(config, predictor):
    for call, message in (
        (lambda: DefaultPredictor(config, threads=0), "threads is 0"),
        (lambda: DefaultPredictor(SMALL, device="cpu"), "no checkpoint"),
        (lambda: predictor(None), "not None"),
        (lambda: predictor(np.zeros((8, 8, 4), np.uint8)), r"\(8, 8, 4\)"),
        (lambda: predictor.model([{"file_name": "a.jpg"}]), 'with an "image"'),
        (lambda: predictor.model([{"image": torch.zeros(8, 8, 3)}]), 'with an "image"'),
    ):
        with pytest.raises(SamesightError, match=message):
            call()
