"""Each target's lowering, run without the compiler, against the eager model."""

import sys
from dataclasses import replace

import pytest
import torch
from torch._subclasses import FakeTensorMode

from detectors import detect_target, postprocess, preprocess
from detectors.compiler.calibration import calibrate
from detectors.compiler.lowering import Lowering
from detectors.fixtures.instructions import RUNNABLE, limited_to
from detectors.fixtures.seeded import SMALL, picture, seeded_model
from detectors.operators import interface
from detectors.operators.cpu import OPERATORS
from samesight import SamesightError, assert_same
from samesight.plugin.system import check_triton

IMAGES = [picture(150, 100, 1), picture(70, 130, 2)]
INPUTS = preprocess(IMAGES, SMALL)
ERRORS = {"fp32": 1e-5, "fp16": 3e-3, "bf16": 3e-2, "int8": 0.1}


@pytest.fixture(scope="module")
def model():
    return seeded_model(replace(SMALL, fpn_norm=True, box_convs=1, box_conv_channels=32, mask_norm=True))


def lowered(model, precision, convolutions):
    lowering = Lowering(model.config, detect_target(precision, "cpu", convolutions))
    return lowering.bind(lowering.pack(model, calibrate(model, [INPUTS]) if precision == "int8" else {}))


@pytest.mark.parametrize(
    ("precision", "convolutions", "instructions"),
    [(precision, "own", each) for precision in ERRORS for each in RUNNABLE]
    + [(precision, "torch", RUNNABLE[-1]) for precision in ("fp32", "fp16", "bf16")],
)
def test_the_pyramid_is_as_close_as_the_precision_allows(model, precision, convolutions, instructions):
    images = model.normalise(*INPUTS)
    with limited_to(instructions):
        levels = lowered(model, precision, convolutions).backbone(images)
    for level, expected in zip(levels, model.backbone(images), strict=True):
        assert ERRORS[precision] / 300 < (level - expected).norm() / expected.norm() < ERRORS[precision]


@pytest.mark.parametrize("convolutions", ["own", "torch"])
def test_the_detections_are_the_eager_models(model, convolutions):
    both = (model(*INPUTS), lowered(model, "fp32", convolutions)(*INPUTS))
    assert both[0].count.min() > 3
    assert_same(
        *([found.detections() for found in postprocess(x, INPUTS.sizes, IMAGES)] for x in both),
        precision="fp32",
    )


def test_as_a_gpu_runs_it_no_shape_depends_on_the_data(model):
    fixed, module = OPERATORS._replace(fixed_shapes=True), lowered(model, "fp32", "torch")
    torch.testing.assert_close(module(*INPUTS, fixed), model(*INPUTS), atol=1e-3, rtol=0)
    # Without symbols, a fake tensor refuses to be read or to take a shape from its values.
    with FakeTensorMode(allow_non_fake_inputs=True) as fake:
        assert module(*map(fake.from_tensor, INPUTS), fixed).masks.shape == (2, 20, 28, 28)


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
def test_torchs_convolutions_do_not_round_scores_and_offsets(model, precision):
    exact, half = (
        each.roi_heads.box_predictor.bbox_pred for each in (model, lowered(model, precision, "torch"))
    )
    features = torch.randn(9, exact.channels, 1, 1, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(half(features), exact(features))


def test_a_gpu_for_which_torch_has_no_code_is_not_the_default(monkeypatch):
    def no_code(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", no_code)
    assert detect_target().device == "cpu"
    with pytest.raises(SamesightError, match=r"no kernel image.*Install a build for this GPU"):
        detect_target("fp16", "cuda")


def test_a_gpu_without_triton_gets_the_same_detections(model, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "triton", None)
    check_triton.cache_clear()
    monkeypatch.setattr(interface, "_cuda_module", interface._cuda_module.__wrapped__)
    operators = interface.operators_for(torch.device("cuda"))
    torch.testing.assert_close(model(*INPUTS, operators), model(*INPUTS))
    assert "Triton cannot start" in caplog.text


def test_int8_needs_images_in_which_the_model_finds_something(model):
    with pytest.raises(SamesightError, match="calibration"):
        calibrate(model, [])
    with pytest.raises(SamesightError, match="finds nothing"):
        calibrate(seeded_model(replace(SMALL, score_threshold=1.0)), [INPUTS])


@pytest.mark.parametrize(
    "arguments", [("fp8",), ("fp32", "cuda:99"), ("fp32", "cpu", "mine"), ("int8", "cpu", "torch")]
)
def test_a_target_that_cannot_be_had_is_named(arguments):
    with pytest.raises(SamesightError, match="int8" if "int8" in arguments else arguments[-1]):
        detect_target(*arguments)


def test_rows_past_the_count_are_zeros():
    outputs = seeded_model(replace(SMALL, score_threshold=0.9))(*INPUTS)
    count = int(outputs.count[0])
    assert 0 < count < SMALL.detections_per_image
    assert not any(values[0, count:].any() for values in outputs[1:])
    assert torch.all(outputs.scores[0, :count].diff() <= 0)
