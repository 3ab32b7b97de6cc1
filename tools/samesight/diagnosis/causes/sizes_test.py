import pytest

import samesight
from samesight.cli import main
from testkit.toy_images import write_images
from testkit.toy_onnx import write_onnx

# What it gives depends on how many pixels it gets.
_GRAPH = """(float[1, 3, {size}] x) => (float[1, 3] logits) <int64[2] axes = {{2, 3}}, float gain = {{{gain}}}> {{
    sums = ReduceSum<keepdims = 0>(x, axes)
    logits = Mul(sums, gain)
}}"""


@pytest.fixture
def explained(tmp_path):
    images = write_images(tmp_path, [(96, 56), (50, 83), (121, 77), (90, 60), (64, 100), (80, 48)])
    model = write_onnx(tmp_path / "model.onnx", _GRAPH.format(size="H, W", gain=0.02))

    def explain(size, gain=0.02, **changes):
        port = write_onnx(tmp_path / "port.onnx", _GRAPH.format(size=size, gain=gain))
        verdict = samesight.explain(
            model, images, against=port, against_set=changes, size=24, resize="short-side"
        )
        words = [model, *images, "--against", port, "--size", 24, "--resize", "short-side"]
        return verdict, ["check", *map(str, words)]

    return explain


def test_an_export_at_a_fixed_square(explained):
    verdict, command = explained("16, 16")
    [cause] = verdict.causes
    assert (cause.id, cause.part, cause.complete) == ("input_size", "input", True)
    assert "takes 16x16 only" in cause.text and main([*command, *cause.flags]) == 0


def test_a_fixed_size_is_not_the_cause_of_another_fault(explained):
    assert "input_size" not in [cause.id for cause in explained("16, 16", gain=-0.02)[0].causes]


def test_images_that_are_not_resized(explained):
    [cause] = explained("H, W", resize="none")[0].causes
    assert (cause.part, cause.flags) == ("input", ("--against-set", "resize=short-side"))
    assert "are not resized" in cause.text
