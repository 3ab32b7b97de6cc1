import onnx
import pytest

import samesight
from samesight import repair
from testkit.seeded_onnx import SIDE, write_classifier
from testkit.toy_images import write_images


@pytest.fixture
def images(tmp_path, monkeypatch):
    monkeypatch.setenv("SAMESIGHT_CACHE", str(tmp_path / "cache"))
    return write_images(tmp_path, [(SIDE, SIDE)] * 8)


def test_tensorrt_is_repaired_and_builds_an_engine_for_each_plan(stand_in, images, tmp_path):
    model = write_classifier(tmp_path / "m.onnx", outlier=3000)
    found = repair(model, images, on="tensorrt:int8", out=tmp_path / "p.json")
    assert "narrow" in found.plan.kept
    assert samesight.check(model, images, on="tensorrt:int8", plan=tmp_path / "p.json").same
    assert not samesight.check(model, images, on="tensorrt:int8").same


def test_tensorrt_gets_a_file_that_stands_alone(stand_in, images, tmp_path):
    model = write_classifier(tmp_path / "m.onnx", outlier=3000)
    assert repair(model, images, on="tensorrt:int8", out=tmp_path / "small.onnx").exit_status == 0
    assert samesight.check(model, images, against=tmp_path / "small.onnx", on="tensorrt").same


@pytest.mark.manual
@pytest.mark.parametrize(("precision", "fault"), [("fp16", {"gain": 2**14}), ("int8", {"outlier": 3000})])
def test_tensorrt_itself_builds_the_typed_graph(images, tmp_path, precision, fault):
    model = write_classifier(tmp_path / "m.onnx", **fault)
    assert repair(model, images, on=f"onnxruntime:{precision}", out=tmp_path / "fixed.plan.json").plan.kept
    samesight.convert(model, out=tmp_path / "fixed.onnx", plan=tmp_path / "fixed.plan.json")
    onnx.checker.check_model(tmp_path / "fixed.onnx", full_check=True)
    samesight.convert(tmp_path / "fixed.onnx", out=tmp_path / "a.engine", device="cpu")
    samesight.convert(model, out=tmp_path / "b.engine", device="cpu", plan=tmp_path / "fixed.plan.json")
    assert (tmp_path / "a.engine").read_bytes()[1:4] == (tmp_path / "b.engine").read_bytes()[1:4] == b"trt"
