"""Faults under a quantiser's noise, and how much noise is measured."""

import numpy as np
import pytest
from PIL import Image

import samesight
from samesight.tasks.store import save_results
from testkit.toy_images import blotches, write_images
from testkit.toy_onnx import write_onnx

SIDE, CLASSES = 8, 12


def classifier(path, step=None):
    """With a step, its logits are rounded to that. It sees mostly brightness, so that colour changes little."""
    random = np.random.default_rng(0)
    weights = random.normal(0, 0.25, (1, SIDE * SIDE, CLASSES)) + random.normal(
        0, 0.12, (3, SIDE * SIDE, CLASSES)
    )
    weights -= weights.mean(axis=1, keepdims=True)
    last = (
        "q = QuantizeLinear(z, step, zero) y = DequantizeLinear(q, step, zero)" if step else "y = Identity(z)"
    )
    graph = f"""(float[1, 3, {SIDE}, {SIDE}] x) => (float[1, {CLASSES}] y)
    <float[{3 * SIDE * SIDE}, {CLASSES}] w = {{{", ".join(map(str, 2 * weights.round(3).ravel()))}}},
     float step = {{{step or 1}}}, int8 zero = {{0}}> {{ flat = Flatten(x) z = MatMul(flat, w) {last} }}"""
    return write_onnx(path, graph)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    write_images(folder, [(48, 32)] * 40)
    return folder


@pytest.fixture
def models(tmp_path):
    return classifier(tmp_path / "float.onnx"), classifier(tmp_path / "int8.onnx", 0.3)


def test_a_sound_quantised_port_is_the_same_under_measured_noise(models, photos):
    verdict = samesight.check(models[0], photos, against=models[1])
    assert (verdict.same, verdict.noise.measured) == (True, True)
    assert not samesight.check(models[0], photos, against=models[1], precision="int8").noise.measured


@pytest.mark.parametrize("causes", [True, False])
@pytest.mark.parametrize("reference", [0, 1])
def test_a_fault_that_undoing_takes_away_is_one_at_any_budget(models, photos, reference, causes):
    options = {"against": models[1], "against_set": {"channels": "bgr"}, "max_loss": 100, "causes": causes}
    verdict = samesight.check(models[reference], photos, **options)
    assert verdict.faults
    assert [cause.id for cause in verdict.causes] == ["channel_order"] * causes


@pytest.mark.parametrize(("setting", "value"), [("pad_value", 0), ("pad_position", "top-left")])
def test_recorded_results_of_unknown_precision_do_not_pass_for_noisy(
    models, photos, tmp_path, setting, value
):
    port = samesight.run(models[0], photos, on="onnxruntime", resize="letterbox", **{setting: value})
    save_results(samesight.Results(by_image=port.by_image), tmp_path / "port.json")
    verdict = samesight.check(
        models[0], photos, against=tmp_path / "port.json", resize="letterbox", max_loss=100
    )
    assert [cause.id for cause in verdict.causes] == [setting]


def test_noisy_frames_of_one_scene_are_not_many_proofs(models, tmp_path):
    scene, random = np.asarray(blotches(96, 64, 0)), np.random.default_rng(0)
    for key in range(20):
        Image.fromarray((scene + random.normal(0, 4, scene.shape)).clip(0, 255).astype(np.uint8)).save(
            tmp_path / f"{key}.png"
        )
    verdict = samesight.check(models[0], tmp_path, against=models[1])
    assert (verdict.faults, verdict.loss.scenes < 4) == ([], True)


def noisy_classifier(path, *, swaps=False, noise=0.0):
    """Its noise is drawn anew by any change of its input, as a quantiser's is, and outweighs what colour does."""
    random = np.random.default_rng(0)
    weights = random.normal(0, 0.5, (1, SIDE * SIDE, CLASSES)) + random.normal(
        0, 0.03, (3, SIDE * SIDE, CLASSES)
    )
    weights -= weights.mean(axis=1, keepdims=True)
    hashing = random.normal(0, 300, weights.shape)
    listed = [
        ", ".join(map(str, each[:: -1 if swaps else 1].round(3).ravel())) for each in (weights, hashing)
    ]
    shape = f"float[{3 * SIDE * SIDE}, {CLASSES}]"
    graph = f"""(float[1, 3, {SIDE}, {SIDE}] x) => (float[1, {CLASSES}] y)
    <{shape} w = {{{listed[0]}}}, {shape} h = {{{listed[1]}}}, float noise = {{{noise}}},
     float step = {{0.1}}, int8 zero = {{0}}> {{
        flat = Flatten(x) z = MatMul(flat, w)
        phase = MatMul(flat, h) wave = Sin(phase) error = Mul(wave, noise) noisy = Add(z, error)
        {"q = QuantizeLinear(noisy, step, zero) y = DequantizeLinear(q, step, zero)" if noise else "y = Identity(z)"}
    }}"""
    return write_onnx(path, graph)


@pytest.mark.parametrize("swaps", [False, True])
@pytest.mark.parametrize("channels", ["rgb", "bgr"])
def test_a_channel_order_is_judged_under_noise_that_undoing_hardly_lessens(tmp_path, photos, swaps, channels):
    reference = noisy_classifier(tmp_path / "float.onnx")
    port = noisy_classifier(tmp_path / "int8.onnx", swaps=swaps, noise=0.35)
    verdict = samesight.check(
        reference, photos, against=port, against_set={"channels": channels}, max_loss=100
    )
    if swaps == (channels == "bgr"):
        assert verdict.same, str(verdict)
    else:
        assert [cause.id for cause in verdict.causes] == ["channel_order"], str(verdict)
        assert verdict.causes[0].details["difference_left"] > 0.8


@pytest.mark.parametrize("channels", ["rgb", "bgr"])
def test_a_noisy_program_that_leans_towards_a_fault_is_not_the_same(tmp_path, photos, channels):
    reference = noisy_classifier(tmp_path / "float.onnx")
    port = samesight.run(noisy_classifier(tmp_path / "int8.onnx", noise=0.35), photos, channels=channels)
    save_results(samesight.Results(by_image=port.by_image), tmp_path / "port.json")
    verdict = samesight.check(
        reference, photos, against=tmp_path / "port.json", precision="int8", max_loss=100
    )
    assert verdict.same == (channels == "rgb"), str(verdict)
    assert verdict.same or "when the reference gets channels bgr" in verdict.reasons[0]
