from dataclasses import replace

import pytest
import torch
from PIL import Image

import samesight
from detectors.compiler.lowering import Lowering
from detectors.compiler.mixed_precision import ranges_in, sensitivity
from detectors.compiler.target import detect_target
from detectors.fixtures.seeded import SMALL, picture, seeded_model
from detectors.preprocessing import preprocess
from samesight.plugin import Target
from samesight.plugin.testing import Pipeline, Search, load_model, plan_keeping

FIRST, SECOND = (f"backbone.bottom_up.res3.1.conv{index}" for index in (1, 2))


@pytest.fixture(scope="module")
def inputs():
    return preprocess(picture(160, 128), SMALL)


@pytest.fixture(scope="module")
def model():
    return seeded_model()


def levels(model, inputs, precision, kept=(), ranges=None):
    lowering = Lowering(model.config, detect_target(precision, "cpu"), kept)
    lowered = lowering.bind(lowering.pack(model, ranges or {}))
    lowered(*inputs)
    return lowered.backbone(lowered.normalise(*inputs))


def test_an_overflow_is_found_and_keeping_its_layers_fixes_it(inputs):
    model = seeded_model()
    norm = model.get_submodule(FIRST).norm
    norm.weight *= 2**16
    norm.bias *= 2**16
    model.get_submodule(SECOND).weight /= 2**16
    kept = Search(sensitivity(model, "fp16", [inputs]), "fp16").overflowing
    assert kept == {FIRST, SECOND}
    exact = levels(model, inputs, "fp32")[0]
    assert not torch.allclose(levels(model, inputs, "fp16")[0].float(), exact, atol=0.5)
    torch.testing.assert_close(levels(model, inputs, "fp16", kept)[0].float(), exact, atol=0.05, rtol=0)


def test_the_levels_keep_one_type_when_one_of_them_is_kept(model, inputs):
    assert {level.dtype for level in levels(model, inputs, "fp16", {"backbone.fpn_output3"})} == {
        torch.float32
    }


def test_int8_is_measured_and_with_every_layer_kept_it_is_fp32(model, inputs):
    layers = sensitivity(model, "int8", [inputs])
    stem, first = layers[0], next(layer for layer in layers if layer.name == FIRST)
    pixels = inputs.images.shape[1] * inputs.images.shape[2]
    assert (stem.lowers, stem.arithmetic) == (False, pixels / 4 * 8 * 3 * 49)
    assert 1e-6 < first.error < 1e-2
    plan = plan_keeping({layer.name for layer in layers}, layers, "compiled", "int8")
    assert torch.equal(levels(model, inputs, "int8", plan.kept)[0], levels(model, inputs, "fp32")[0])
    with pytest.raises(samesight.SamesightError, match="leaves out this model's layer"):
        ranges_in(plan, seeded_model(replace(SMALL, mask_convs=2)))


@pytest.mark.manual
def test_the_compiled_mix_sees_what_its_draft_saw(model, inputs, tmp_path):
    layers = sensitivity(model, "int8", [inputs])
    plan = plan_keeping(
        {layer.name for layer in layers if "backbone" in layer.name}, layers, "compiled", "int8"
    )
    Image.fromarray(picture(160, 128)).save(tmp_path / "0.png")
    results = []
    for draft in (True, False):
        with Pipeline(
            load_model(model, None, None, {}), Target("compiled", "int8", "cpu", 1), plan
        ) as pipeline:
            pipeline.runner.draft = draft
            results.append(pipeline.record({0: tmp_path / "0.png"}))
    samesight.assert_same(*results, precision="fp16")
