"""Causes in a small program around a toy YOLO, from its results alone."""

import json
from functools import partial

import numpy as np
import onnxruntime
import pytest
from PIL import Image, ImageEnhance, ImageFilter

import samesight
from samesight.diagnosis.causes.acceptance import with_accepted
from samesight.diagnosis.causes.reruns import Reruns
from samesight.diagnosis.causes.trials import is_a_matter_of_taste, scaling
from samesight.inputs.config import spanning
from samesight.inputs.settings import Settings
from samesight.judge import judge
from samesight.models.types import Model
from samesight.testing.letterbox_app import (
    SETTINGS,
    SIZES,
    STEP,
    aligned_rows,
    detect,
    exchanged_chroma,
    video_range,
    yolo,
)
from testkit.toy_images import blotches
from testkit.toy_onnx import write_onnx


@pytest.fixture(scope="module")
def explain(tmp_path_factory):
    folder = tmp_path_factory.mktemp("program")
    (folder / "photos").mkdir()
    images = [blotches(*size, key) for key, size in enumerate(SIZES)]
    for key, image in enumerate(images):
        image.save(folder / f"photos/{key}.png")
    models = [yolo(folder / f"{quantised}.onnx", quantised) for quantised in (False, True)]

    def run(quantised=False, reads=lambda key: key, options=None, **faults):
        session = onnxruntime.InferenceSession(models[quantised])
        rows = [
            {"image_id": key, **row}
            for key in range(len(images))
            if reads(key) is not None
            for row in detect(session, images[reads(key)], **faults)
        ]
        (folder / "port.json").write_text(json.dumps(rows))
        return samesight.check(
            models[quantised], folder / "photos", against=folder / "port.json", **SETTINGS, **options or {}
        )

    return run


def ids(verdict):
    return [cause.id for cause in verdict.causes]


@pytest.mark.parametrize("quantised", [False, True])
def test_a_sound_program_is_the_same(explain, quantised):
    verdict = explain(quantised)
    assert (verdict.status, verdict.causes, verdict.clues) == ("same", (), ())


@pytest.mark.thinned(2)
@pytest.mark.parametrize(
    ("faults", "cause", "part", "words"),
    [
        ({"pad": (0, 0, 0)}, "pad_value", "input", "pads with 0; the model expects 114"),
        ({"pad": (200, 30, 60)}, "pad_value", "input", "pads with 200,30,60;"),
        ({"share": 0}, "pad_position", "input", "pads right and below"),
        ({"share": 1}, "pad_position", "input", "pads left and above"),
        (
            {"tensor": lambda x: x[:, ::-1].copy()},
            "channel_order",
            "input",
            "gives BGR; the model expects RGB",
        ),
        ({"tensor": lambda x: x * np.float32(0.7)}, "value_range", "input", "to 0.7;"),
        ({"picture": exchanged_chroma}, "uv_swap", "input", "exchanges U and V"),
        (
            {"picture": video_range},
            "yuv_range",
            "input",
            "black is 16",
        ),
        (
            {"picture": lambda x: ImageEnhance.Color(x).enhance(0.5)},
            "colour_transform",
            "input",
            "saturation by 0.5",
        ),
        ({"picture": aligned_rows}, "row_stride", "input", "aligned to 32 pixels"),
        (
            {"picture": lambda x: x.rotate(90, expand=True)},
            "image_rotation",
            "input",
            "a quarter to the left",
        ),
        ({"slips": ["padding"]}, "box_shift", "output", "padding"),
        ({"slips": ["corners"]}, "nms_box_format", "output", "gives corners"),
        ({"slips": ["objectness"]}, "objectness_missing", "output", "class score alone"),
        ({"slips": ["whole"]}, "box_rounding", "output", "cut down"),
        ({"table": lambda x: x.reshape(8, 64).T}, "output_layout", "output", "reshapes"),
        ({"quantised": True, "table": lambda x: x / STEP / 255}, "output_quantisation", "output", "0.784 x"),
        ({"quantised": True, "table": lambda x: x * 0.9 + 0.02}, "output_quantisation", "output", "0.9 x"),
        ({"reads": lambda key: key + (key % 4 < 3)}, "wrong_image", "output", "the image 1 place later"),
        ({"reads": lambda key: None if key % 4 else key}, "image_subset", None, "each batch of 4"),
    ],
)
def test_a_fault_gets_its_cause_and_its_part(explain, faults, cause, part, words):
    verdict = explain(**faults)
    assert (verdict.status, [(each.id, each.part) for each in verdict.causes]) == (
        "different",
        [(cause, part)],
    )
    assert words in verdict.causes[0].text
    assert part is None or f"The fault is in the {part} code" in str(verdict)


@pytest.mark.parametrize(
    ("faults", "expected"),
    [
        ({"pad": (0, 0, 0), "share": 0}, {"pad_value", "pad_position"}),
        ({"picture": video_range, "slips": ["padding"]}, {"yuv_range", "box_shift"}),
        ({"pad": (90, 90, 90), "slips": ["from 1"]}, {"pad_value", "class_offset"}),
    ],
)
def test_two_faults_are_both_named(explain, faults, expected):
    assert set(ids(explain(**faults))) == expected


@pytest.mark.thinned(3)
@pytest.mark.parametrize(
    "picture",
    [
        lambda x: Image.fromarray(np.asarray(x)[..., [1, 2, 0]]),
        lambda x: x.filter(ImageFilter.GaussianBlur(6)),
        lambda x: x.rotate(5),
    ],
)
def test_a_fault_of_another_kind_gets_no_cause_and_a_bounded_search(explain, monkeypatch, picture):
    made, init = [], Reruns.__init__
    monkeypatch.setattr(Reruns, "__init__", lambda self, *given: made.append(self) or init(self, *given))
    verdict = explain(picture=picture, options={"precision": "fp32"})
    assert (verdict.status, ids(verdict)) == ("different", [])
    assert 40 < sum(each.runs for each in made) < 450


@pytest.mark.parametrize(
    ("quantised_for", "given", "is_free"),
    [
        ((-1, 127 / 128), (-1, 127 / 128), True),
        ((-1, 127 / 128), (0, 1), False),
        ((0, 1), (0, 1), False),
        (None, (-1, 127 / 128), False),
    ],
)
def test_bytes_may_go_into_an_input_that_is_quantised_for_nearly_their_range(quantised_for, given, is_free):
    own = spanning(Settings(), -1, 1)
    model = Model("model", None, own, input_range=quantised_for)
    assert is_a_matter_of_taste(scaling(own, spanning(own, *given)), model) == is_free


def test_another_librarys_bilinear_filter_is_no_fault_where_noise_keeps_it_from_being_named(tmp_path):
    random, photos = np.random.default_rng(0), tmp_path / "photos"
    photos.mkdir()
    for key in range(20):
        grainy = np.asarray(blotches(200, 150, key)) + random.normal(0, 20, (150, 200, 3))
        Image.fromarray(grainy.clip(0, 255).astype(np.uint8)).save(photos / f"{key}.png")
    weights = random.normal(0, 0.4, (192, 30))
    numbers = ", ".join(map(str, (weights - weights.mean(axis=0)).round(3).ravel()))
    model = write_onnx(
        tmp_path / "model.onnx",
        f"""(float[1, 3, 8, 8] x) => (float[1, 30] y) <float[192, 30] w = {{{numbers}}}> {{
            flat = Flatten(x)
            y = MatMul(flat, w)
        }}""",
    )
    results = samesight.run(model, photos, filter="opencv-linear", on="onnxruntime").by_image
    noisy = {key: own.probabilities * random.lognormal(0, 0.15, 30) for key, own in results.items()}
    rows = {f"{key}.png": {"probabilities": (own / own.sum()).tolist()} for key, own in noisy.items()}
    (tmp_path / "port.json").write_text(json.dumps(rows))
    assert samesight.check(model, photos, against=tmp_path / "port.json", max_loss=50).same


def test_without_causes_a_slight_fault_is_still_one(explain):
    verdict = explain(pad=(100, 100, 100), options={"causes": False})
    assert (verdict.status, verdict.causes) == ("different", ())


accepting = partial(with_accepted, weigh=judge)


@pytest.mark.parametrize(
    ("faults", "cause"), [({"slips": ["whole"]}, "box_rounding"), ({"pad": (0, 0, 0)}, "pad_value")]
)
def test_an_accepted_cause_is_taken_out_and_named(explain, faults, cause):
    verdict = explain(**faults)
    assert explain(**faults, options={"accept": [cause], "causes": False}).same
    assert f"Accepted ({cause})" in str(accepting(verdict, [cause]))
    other = accepting(verdict, ["box_scale"])
    assert (other.status, ids(other)) == ("different", [cause])


@pytest.mark.parametrize(
    ("faults", "left"), [({"pad": (100, 100, 100)}, ["pad_value"]), ({"picture": lambda x: x.rotate(20)}, [])]
)
def test_accepting_hides_no_other_fault(explain, faults, left):
    verdict = accepting(explain(slips=["whole"], **faults), ["box_rounding"])
    assert (verdict.status, ids(verdict)) == ("different", left)


def test_accepting_hides_no_fault_that_a_trial_only_comes_near(explain):
    def mottled(image):
        return Image.fromarray(
            (np.asarray(image) * np.linspace(0.8, 0.96, image.width)[:, None]).astype(np.uint8)
        )

    verdict = accepting(explain(slips=["whole"], picture=mottled), ["box_rounding"])
    assert (verdict.status, ids(verdict)) == ("different", [])
    assert "likely in the input code" in verdict.clues[-1]


def test_images_without_results_cannot_be_accepted(explain):
    verdict = accepting(explain(reads=lambda key: None if key % 4 else key), ["image_subset"])
    assert (verdict.status, ids(verdict)) == ("different", ["image_subset"])
