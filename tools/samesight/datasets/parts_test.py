import json
import pickle
import tracemalloc
from dataclasses import replace
from types import MappingProxyType
from xml.etree import ElementTree

import pytest
from PIL import Image

import samesight
from samesight.datasets import parts
from samesight.judge import judge
from samesight.tasks.detections.result import taken
from samesight.testing.scenes import detect
from testkit.toy_images import write_many
from testkit.toy_onnx import grid_detector, write_onnx


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "_MOST_IMAGES", 20)
    return grid_detector(tmp_path / "model.onnx")


@pytest.fixture
def photos(tmp_path):
    return write_many(tmp_path / "photos", 70)


@pytest.mark.parametrize(("shift", "status"), [(0, "same"), (2, "different")])
def test_results_on_the_disk_get_the_verdict_of_those_in_memory(tmp_path, model, photos, shift, status):
    port = grid_detector(tmp_path / "port.onnx", shift)
    verdict = samesight.check(model, photos, on="onnxruntime", against=port)
    whole = samesight.compare(*(samesight.run(each, photos, on="onnxruntime") for each in (model, port)))
    assert verdict.status == whole.status == status
    assert (verdict.reasons, verdict.loss.estimate) == (whole.reasons, whole.loss.estimate)
    assert dict(verdict.findings) == whole.findings
    assert [cause.id for cause in verdict.causes] == [cause.id for cause in whole.causes]
    reports = {kind: tmp_path / f"report.{kind}" for kind in ("json", "junit", "html")}
    samesight.write_reports(verdict, **reports)
    assert len(json.loads(reports["json"].read_text())["images"]) == 70
    assert ElementTree.parse(reports["junit"]).getroot().get("tests") == "71"
    assert pickle.loads(pickle.dumps(verdict)).counts == whole.counts


def test_a_fault_in_one_image_of_many_is_found(tmp_path, model, photos):
    samesight.run(model, photos, on="onnxruntime", out=tmp_path / "port.json")
    with Image.open(photos / "10.png") as image:
        image.rotate(180).save(photos / "10.png")
    verdict = samesight.check(model, photos, against=tmp_path / "port.json")
    assert verdict.status == "different"
    assert verdict.worst_first()[0] == 10


def test_an_unreadable_image_withholds_same(model, photos):
    (photos / "5.png").write_text("torn")
    verdict = samesight.check(model, photos, on="onnxruntime")
    assert (verdict.status, list(verdict.skipped)) == ("could not tell", [5])
    assert verdict.reasons == ["1 image could not be compared. The other 69 are the same."]


def test_images_in_which_nothing_was_found_have_no_say(model, photos):
    best = sorted(
        max(found.scores) for found in samesight.run(model, photos, on="onnxruntime").by_image.values()
    )
    assert samesight.check(model, photos, on="onnxruntime", min_score=best[-1]).same
    assert samesight.check(model, photos, on="onnxruntime", min_score=1).status == "could not tell"


@pytest.mark.parametrize("command", ["run", "check", "check --against"])
def test_memory_does_not_grow_with_the_results(tmp_path, monkeypatch, command):
    monkeypatch.setattr(parts, "_MOST_BYTES", 1)
    monkeypatch.setattr("samesight.tasks.store._MOST_HELD", 1)
    model = write_onnx(
        tmp_path / "echo.onnx", "(float[1, 3, 64, 64] x) => (float[1, 3, 64, 64] y) { y = Neg(x) }"
    )
    result_bytes = 3 * 64 * 64 * 4

    def peak(count):
        photos = write_many(tmp_path / str(count), count)
        tracemalloc.start()
        try:
            if command != "check":
                samesight.run(model, photos, on="onnxruntime", decoder="tensors", out=tmp_path / "out.json")
            if command != "run":
                port = {"on": "onnxruntime"} if command == "check" else {"against": tmp_path / "out.json"}
                verdict = samesight.check(model, photos, decoder="tensors", **port)
                assert verdict.same
                samesight.write_reports(verdict, json=tmp_path / "report.json", junit=tmp_path / "out.xml")
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    peak(2)
    assert peak(280) - peak(80) < 200 * result_bytes / 10


def test_a_class_that_is_in_two_images_of_many_is_not_lost_unseen():
    reference = detect(images=514)
    for key in (100, 101):
        reference.by_image[key].classes[0], reference.by_image[key].scores[0] = 9, 0.95
    port = {key: taken(found, found.classes != 9) for key, found in reference.by_image.items()}
    assert judge(reference, replace(reference, by_image=MappingProxyType(port))).faults
