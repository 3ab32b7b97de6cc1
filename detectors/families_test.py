"""The architectures beside Mask R-CNN, by each way to run them, against their eager models."""

from dataclasses import replace
from functools import cache

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from PIL import Image

import samesight
from detectors import (
    RCNN,
    RetinaNet,
    compile_model,
    detect_target,
    export_onnx,
    load_compiled,
    postprocess,
    preprocess,
)
from detectors.compiler.calibration import calibrate
from detectors.compiler.lowering import Lowering
from detectors.config.schema import BLOCKS
from detectors.fixtures.seeded import picture, seeded_model
from detectors.fixtures.variations import PICTURES, VARIATIONS
from detectors.operators.interface import operators_for
from samesight import SamesightError

# The first is a ResNeXt with group norms under a cascade, with masks and keypoints.
FAMILIES = ["all in one", "retinanet", "rotated"]
SHAPES = [PICTURES, [picture(40, 33)], [picture(300, 40)]]


@pytest.fixture(autouse=True)
def _shallow(monkeypatch):
    monkeypatch.setitem(BLOCKS, 152, (1, 2, 1, 1))


@cache
def model_of(family):
    return seeded_model(replace(VARIATIONS[family], depth=152, min_size=0))


def assert_runs_as_eager(model, run):
    for pictures in SHAPES:
        inputs = preprocess(pictures, model.config)
        expected = [values for values in model(*inputs) if values is not None]
        found = [torch.as_tensor(values) for values in run(*inputs) if values is not None]
        assert expected[0].min() > 0
        torch.testing.assert_close(found, expected, atol=5e-3, rtol=0)


@pytest.mark.parametrize("convolutions", ["own", "torch"])
@pytest.mark.parametrize("family", FAMILIES)
def test_lowered(family, convolutions):
    model = model_of(family)
    lowering = Lowering(model.config, detect_target("fp32", "cpu", convolutions))
    lowered = lowering.bind(lowering.pack(model, {}))
    operators = operators_for(torch.device("cpu"), model.config.rotated)._replace(
        fixed_shapes=convolutions == "torch"
    )
    assert_runs_as_eager(model, lambda *inputs: lowered(*inputs, operators))


@pytest.mark.parametrize(("precision", "error"), [("bf16", 0.05), ("int8", 0.1)])
@pytest.mark.parametrize("family", FAMILIES[:2])
def test_a_lower_precision_is_close(family, precision, error):
    model = model_of(family)
    inputs, lowering = (
        preprocess(PICTURES, model.config),
        Lowering(model.config, detect_target(precision, "cpu", "own")),
    )
    lowered = lowering.bind(lowering.pack(model, calibrate(model, [inputs]) if precision == "int8" else {}))
    for level, expected in zip(
        *(each.backbone(model.normalise(*inputs)) for each in (lowered, model)), strict=True
    ):
        assert 1e-4 < (level - expected).norm() / expected.norm() < error
    assert lowered(*inputs).count.min() > 0


@pytest.mark.parametrize("family", FAMILIES)
def test_the_harness_sees_what_the_library_sees(family, tmp_path):
    model, path = model_of(family), tmp_path / "a.png"
    model = seeded_model(replace(model.config, min_size=77))
    Image.fromarray(PICTURES[0]).save(path)
    [found] = samesight.run(model, path, on="torch", device="cpu").by_image.values()
    inputs = preprocess(path, model.config)
    expected = postprocess(model(*inputs), inputs.sizes, path, rle=True)[0].detections()
    np.testing.assert_allclose(found.boxes, expected.boxes, atol=1e-4)
    if model.config.keypoint_on:
        np.testing.assert_allclose(found.keypoints, expected.keypoints, atol=1e-4)
    assert found.masks == expected.masks


@pytest.mark.manual
@pytest.mark.parametrize("family", FAMILIES)
def test_as_onnx(family, tmp_path):
    model, path = model_of(family), tmp_path / "model.onnx"
    export_onnx(model, path)
    assert {node.domain for node in onnx.load(path).graph.node} == {""}
    assert b"site-packages" not in path.read_bytes()
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    assert_runs_as_eager(
        model, lambda images, sizes: session.run(None, {"images": images.numpy(), "sizes": sizes.numpy()})
    )


@pytest.mark.manual
@pytest.mark.parametrize("family", FAMILIES)
def test_compiled(family, tmp_path):
    model = model_of(family)
    compiled = load_compiled(
        compile_model(model, detect_target("fp32", "cpu"), tmp_path, "model").path, rebuild=False
    )
    assert_runs_as_eager(model, compiled)
    inputs = preprocess(PICTURES, model.config)
    buffers = compiled.run_with_tensors(inputs, compiled.empty_outputs(2))
    assert list(buffers) == [name for name, values in model(*inputs)._asdict().items() if values is not None]


def test_a_class_refuses_the_others_config():
    for kind, family, other in ((RCNN, "retinanet", "RetinaNet"), (RetinaNet, "plain", "RCNN")):
        with pytest.raises(SamesightError, match=f"detectors.{other}"):
            kind(VARIATIONS[family])
