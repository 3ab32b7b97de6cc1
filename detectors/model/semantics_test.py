"""Each key of the config does what it does in Detectron2, by Detectron2's recorded results."""

import json

import numpy as np
import pytest

from detectors import postprocess, preprocess
from detectors.fixtures.seeded import seeded_model
from detectors.fixtures.variations import PICTURES, RECORDED, VARIATIONS, summary
from samesight.plugin.torch import without_tf32


@pytest.mark.parametrize("name", VARIATIONS)
def test_a_batch_of_mixed_sizes_gives_detectron2s_detections(name, device):
    config = VARIATIONS[name]
    inputs = preprocess(PICTURES, config)
    with without_tf32():
        outputs = seeded_model(config).to(device)(*(values.to(device) for values in inputs))
    recorded = json.loads(RECORDED.read_text())[name]
    for instances, expected in zip(postprocess(outputs, inputs.sizes, PICTURES), recorded, strict=True):
        found = summary(instances.get_fields())
        assert found["count"] == expected["count"] > 0
        errors = np.abs(np.subtract(found["best"], expected["best"]))
        keypoints = [0.01, 0.01, 2e-4] * config.num_keypoints * config.keypoint_on
        assert (errors <= [*[0.01] * config.box_length, 1e-4, 0, 2, *keypoints]).all(), errors
