import re

import pytest

import samesight
from samesight.base.errors import SamesightError
from samesight.models.loading import load_model
from samesight.runners.choice import named_target
from samesight.testing.onnx_sketch import Sketch
from testkit.toy_images import write_images


@pytest.fixture
def model(tmp_path):
    sketch = Sketch((1, 3, 32, 32))
    features = sketch("Softsign", sketch.conv("x", 8))
    scores = sketch("Flatten", sketch("GlobalAveragePool", sketch.conv(features, 10)))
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


def test_it_has_fp32_only(model):
    with pytest.raises(SamesightError, match="the compiled runner does not make bf16 of this model"):
        named_target("compiled:bf16", None, None, load_model(model, None, None, {}).graph)
