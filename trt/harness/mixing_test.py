import numpy as np
import onnx
import pytest

import samesight
from samesight.commands.repair import repair
from samesight.onnx_tools.sensitivity import sensitivity_of
from samesight.testing.seeded_onnx import SIDE, write_classifier
from samesight.testing.toy_images import write_images
from samesight.testing.toy_onnx import write_onnx


@pytest.fixture
def images(tmp_path, monkeypatch):
    monkeypatch.setenv("SAMESIGHT_CACHE", str(tmp_path / "cache"))
    return write_images(tmp_path, [(SIDE, SIDE)] * 8)


def test_the_survey_gives_each_products_arithmetic_error_and_range(tmp_path):
    graph = """(float[1, 2] x) => (float[1, 1] y) <float[2, 2] w = {127, 0, 0, 127}> {
        a = MatMul(x, w) y = Gemm<transB = 1>(a, a)
    }"""
    path, batch = write_onnx(tmp_path / "m.onnx", graph), {"x": np.float32([[127, 0.25]])}
    first, second = sensitivity_of(path, "int8", [batch], 1)
    assert (first.name, first.arithmetic, first.ranges, second.arithmetic, second.lowers) == (
        "a",
        4,
        127,
        2,
        False,
    )
    assert first.error == pytest.approx(0.25**2 / (127**2 + 0.25**2))
    first, _ = sensitivity_of(path, "bf16", [{"x": np.float32([[257, 0]])}], 1)
    assert (first.largest, first.error) == pytest.approx((257 * 127, 1 / 257**2))


def test_tensorrt_is_repaired_and_builds_an_engine_for_each_plan(stand_in, images, tmp_path):
    model = write_classifier(tmp_path / "m.onnx", outlier=3000)
    found = repair(model, images, on="tensorrt:int8", out=tmp_path / "p.json")
    assert "narrow" in found.plan.kept
    assert samesight.check(model, images, on="tensorrt:int8", plan=tmp_path / "p.json").same
    assert not samesight.check(model, images, on="tensorrt:int8").same


@pytest.mark.manual
@pytest.mark.parametrize(("precision", "fault"), [("fp16", {"gain": 2**14}), ("int8", {"outlier": 3000})])
def test_tensorrt_itself_builds_the_typed_graph(images, tmp_path, precision, fault):
    model = write_classifier(tmp_path / "m.onnx", **fault)
    assert repair(model, images, on=f"onnxruntime:{precision}", out=tmp_path / "fixed.onnx").plan.kept
    onnx.checker.check_model(tmp_path / "fixed.onnx", full_check=True)
    samesight.convert(tmp_path / "fixed.onnx", out=tmp_path / "a.engine", device="cpu")
    samesight.convert(model, out=tmp_path / "b.engine", device="cpu", plan=tmp_path / "fixed.plan.json")
    assert (tmp_path / "a.engine").read_bytes()[1:4] == (tmp_path / "b.engine").read_bytes()[1:4] == b"trt"
