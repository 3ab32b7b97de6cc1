import re
import sys

import numpy as np
import pytest

import samesight
from samesight.base import hardware
from samesight.base.errors import SamesightError
from samesight.models.loading import load_model
from samesight.runners.choice import fastest_target, named_target
from samesight.runners.cpu_engine import CpuEngine
from samesight.testing.engine_checks import provide_bf16
from samesight.testing.onnx_sketch import Sketch
from testkit.toy_images import write_images


@pytest.fixture
def model(tmp_path):
    sketch = Sketch((1, 3, 32, 32))
    features = sketch("Softsign", sketch.conv("x", 8))
    scores = sketch("Flatten", sketch("GlobalAveragePool", sketch.conv(features, 10, strides=[2, 2])))
    return sketch.save(tmp_path / "model.onnx", [sketch("Mul", scores, 20)])


def test_an_onnx_file_sees_what_it_does_on_onnx_runtime(model, tmp_path):
    verdict = samesight.check(model, write_images(tmp_path), on="compiled")
    assert verdict.same, str(verdict)
    assert (verdict.reference.runner, verdict.candidate.runner) == ("onnxruntime", "compiled")


def test_bench_names_the_operators_that_have_no_kernel(model, tmp_path):
    benchmark = samesight.bench(model, write_images(tmp_path), on="compiled", runs=1)
    share = re.search(
        r"compiled:fp32 leaves these to ONNX Runtime, .*: Softsign \(([\d.]+)%\)\.", str(benchmark)
    )
    assert 0 < float(share[1]) < 100


@pytest.mark.parametrize("is_native", [False, True])
def test_in_bf16_it_is_the_same_within_that_rounding_and_needs_no_torch(
    model, tmp_path, monkeypatch, is_native
):
    provide_bf16(monkeypatch) if is_native else monkeypatch.setattr(hardware, "cpu_flags", set)
    assert CpuEngine.check("cpu", "bf16") == is_native
    monkeypatch.setitem(sys.modules, "torch", None)
    images = write_images(tmp_path)
    verdict = samesight.check(model, images, on="compiled:bf16")
    assert (verdict.same, verdict.precision) == (True, "bf16"), str(verdict)
    exact, rounded = (side.by_image[0].probabilities for side in (verdict.reference, verdict.candidate))
    assert 1e-5 < np.abs(exact - rounded).max() < 0.05
    runner = CpuEngine(load_model(model, None, None, {}).graph, named_target("compiled:bf16", "cpu", 1), ())
    assert ("not its speed" in "".join(runner.notes())) != is_native


def test_its_bf16_is_no_default_for_a_file_and_it_has_no_fp16(model, monkeypatch):
    provide_bf16(monkeypatch)
    monkeypatch.setitem(sys.modules, "openvino", None)
    graph = load_model(model, None, None, {}).graph
    assert str(fastest_target(graph, "cpu", None)) == "onnxruntime:fp32"
    with pytest.raises(SamesightError, match="the compiled runner does not make fp16 of this model"):
        named_target("compiled:fp16", None, None, graph)
