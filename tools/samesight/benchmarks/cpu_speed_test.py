import openvino
import pytest

from samesight.benchmarks.cpu_speed import measure
from samesight.testing.engine_checks import provide_bf16
from samesight.testing.onnx_sketch import Sketch
from testkit.toy_images import write_images


@pytest.mark.parametrize(
    ("precision", "hint", "method"), [("fp32", "f32", "direct"), ("bf16", "bf16", "direct in bf16")]
)
def test_both_sides_are_timed_and_the_result_is_checked(tmp_path, monkeypatch, precision, hint, method):
    if precision == "bf16":
        provide_bf16(monkeypatch)
    hints, compile_model = set(), openvino.Core.compile_model

    def noting(core, model, device, options):
        hints.add(options["INFERENCE_PRECISION_HINT"])
        return compile_model(core, model, device, options)

    monkeypatch.setattr(openvino.Core, "compile_model", noting)
    sketch = Sketch((1, 3, 32, 32))
    features = sketch.conv(sketch.conv(sketch.conv("x", 16), 64, (1, 1)), 64)
    scores = sketch("Flatten", sketch("GlobalAveragePool", features))
    model = sketch.save(tmp_path / "model.onnx", [sketch("Mul", scores, 20)])
    measured = measure(str(model), write_images(tmp_path), threads=1, turns=1, precision=precision)
    assert (measured.verdict, len(measured.ratios), hints) == ("same", 1, {hint})
    assert "winograd_4" in measured.profile and method in measured.profile
