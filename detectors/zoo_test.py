"""Every config of the zoo that can run here, at its full depth and width, with seeded weights."""

import pytest

from detectors import load_config, load_model, postprocess, preprocess
from detectors.config import zoo
from detectors.fixtures.seeded import picture
from detectors.fixtures.weights import seeded_for

_SMALLER = {"INPUT.MIN_SIZE_TEST": 64, "MODEL.RPN.POST_NMS_TOPK_TEST": 20, "TEST.DETECTIONS_PER_IMAGE": 3}


@pytest.mark.manual
@pytest.mark.parametrize("name", [*zoo.MODELS, "COCO-Keypoints/Base-Keypoint-RCNN-FPN"])
def test_it_loads_and_predicts(name, tmp_path):
    (tmp_path / "config.yaml").write_text(f"_BASE_: {name}.yaml")
    config, image = load_config(tmp_path / "config.yaml", _SMALLER), picture(120, 80)
    inputs = preprocess(image, config)
    model = load_model(config, seeded_for(inputs, config).state_dict())
    [found] = postprocess(model(*inputs), inputs.sizes, image)
    assert len(found) > 0
    assert found.pred_boxes.isfinite().all() and found.pred_classes.max() < config.num_classes
    assert (found.has("pred_masks"), found.has("pred_keypoints")) == (config.mask_on, config.keypoint_on)
