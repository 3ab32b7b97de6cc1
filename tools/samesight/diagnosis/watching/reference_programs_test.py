"""A reference that is a program, beside a port whose tensors cannot be seen."""

import json
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
from PIL import Image, ImageOps

import samesight
from samesight.testing import letterbox_app
from samesight.testing.letterbox_app import SETTINGS, detect, with_models


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return with_models(tmp_path_factory.mktemp("program"))


def program(folder, model="model.onnx", shows="file", **faults):
    """shows: its "file", only its "tensors", or "nothing"."""
    path = folder / model
    session = onnxruntime.InferenceSession(path if shows == "file" else path.read_bytes())
    # A method that was bound before the hooks came is out of their reach.
    network = SimpleNamespace(run=session.run) if shows == "nothing" else session
    return lambda pil: list(detect(network, pil, **faults))


def recorded(folder, path, app):
    images = sorted((folder / "photos").iterdir())
    path.write_text(json.dumps([row | {"image_id": x.name} for x in images for row in app(Image.open(x))]))
    return path


def found(verdict):
    return verdict.status, sorted(cause.id for cause in verdict.causes), list(verdict.parts)


def bgr(values):
    return values[:, ::-1].copy()


def own_head(rows):
    return rows + np.sin(40 * rows[:, 1:2]) * np.eye(8)[0] / 20


@pytest.mark.parametrize(
    ("shows", "table", "double"),
    [("file", None, "model.onnx"), ("tensors", None, "the network of"), ("file", own_head, "model.onnx")],
)
def test_a_result_file_gets_its_cause(folder, tmp_path, shows, table, double):
    results = recorded(folder, tmp_path / "port.json", program(folder, table=table, tensor=bgr))
    verdict = samesight.check(program(folder, shows=shows, table=table), folder / "photos", against=results)
    assert found(verdict) == ("different", ["channel_order"], [])
    assert (verdict.causes[0].complete, verdict.causes[0].flags) == (True, ())
    assert any(note.startswith("Causes were sought with") and double in note for note in verdict.notes)


def test_what_both_programs_do_is_no_cause(folder):
    unusual = {"pad": (0, 0, 0), "share": 0}
    port = program(folder, shows="nothing", tensor=bgr, **unusual)
    verdict = samesight.check(program(folder, **unusual), folder / "photos", against=port)
    assert found(verdict) == ("different", ["channel_order"], [])


@pytest.mark.parametrize(
    ("port", "expected"), [("damaged.onnx", ("different", [], ["network"])), ("model.onnx", ("same", [], []))]
)
def test_a_model_is_judged_on_the_programs_tensors(folder, port, expected):
    verdict = samesight.check(program(folder), folder / "photos", against=folder / port, **SETTINGS)
    assert found(verdict) == expected


def test_what_was_assumed_for_a_model_does_not_hide_its_networks_fault(folder):
    verdict = samesight.check(
        program(folder, tensor=bgr), folder / "photos", against=folder / "damaged.onnx", decoder="yolov5"
    )
    assert found(verdict) == ("different", [], ["network"])


def test_without_causes_a_slight_fault_is_still_one(folder):
    port = program(folder, pad=(112,) * 3)
    verdict = samesight.check(program(folder), folder / "photos", against=port, causes=False)
    assert found(verdict) == ("different", [], [])


def test_a_cause_that_leaves_no_fault_has_no_other_beside_it(folder):
    def port(pil):
        return [row | {"score": 100 * row["score"]} for row in reference(pil)]

    reference = program(folder)
    verdict = samesight.check(reference, folder / "photos", against=port)
    assert found(verdict) == ("different", ["score_transform"], [])


def test_the_reference_may_be_the_quantised_side(folder, monkeypatch):
    monkeypatch.setattr(letterbox_app, "STEP", 1 / 60)
    reference = program(folder, letterbox_app.yolo(folder / "coarse.onnx", quantised=True))
    assert samesight.check(reference, folder / "photos", against=program(folder), max_loss=50).same


def test_a_model_is_told_the_programs_own_settings(folder):
    reference = program(folder, pad=(9, 200, 70))
    verdict = samesight.check(reference, folder / "photos", against=folder / "model.onnx", **SETTINGS)
    assert [cause.flags for cause in verdict.causes] == [("--against-set", "pad_value=9,200,70")]


def squeezed(image):
    return ImageOps.fit(image.resize((max(image.size),) * 2), image.size)


@pytest.mark.parametrize(("fault", "words"), [({"tensor": bgr}, "gray"), ({"picture": squeezed}, "square")])
def test_plainer_images_show_the_part_where_neither_side_can_be_seen(folder, fault, words):
    reference, port = (program(folder, shows="nothing", **own) for own in ({}, fault))
    verdict = samesight.check(reference, folder / "photos", against=port)
    assert found(verdict) == ("different", [], ["input"])
    assert f"agrees on {words} images" in verdict.parts["input"]


def test_noise_that_no_search_could_test_is_not_the_same_until_the_precision_is_given(folder):
    def rounded(rows):
        return rows + np.random.default_rng(0).normal(0, 0.03, rows.shape) * [0, 0, 0, 0, 1, 1, 1, 1]

    def status(shows, **options):
        reference, port = program(folder, shows=shows), program(folder, shows="nothing", table=rounded)
        return samesight.check(reference, folder / "photos", against=port, max_loss=50, **options).status

    assert [status("nothing"), status("nothing", precision="int8"), status("file")] == [
        "could not tell",
        "same",
        "same",
    ]
