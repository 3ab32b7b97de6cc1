from samesight.benchmarks.cpu_speed import measure
from samesight.testing.onnx_sketch import Sketch
from testkit.toy_images import write_images


def test_both_sides_are_timed_and_the_result_is_checked(tmp_path):
    sketch = Sketch((1, 3, 32, 32))
    scores = sketch("Flatten", sketch("GlobalAveragePool", sketch.conv(sketch.conv("x", 16), 16)))
    model = sketch.save(tmp_path / "model.onnx", [sketch("Mul", scores, 20)])
    measured = measure(str(model), write_images(tmp_path), threads=1, turns=1)
    assert (measured.verdict, len(measured.ratios)) == ("same", 1)
    assert "winograd_4" in measured.profile
