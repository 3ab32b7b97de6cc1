"""One use of each framework. bounds_test.py runs these at the frameworks' lowest releases."""

from pathlib import Path

import pytest

import samesight
from samesight.inputs.photographs import photographs
from testkit.toy_images import write_many


@pytest.mark.parametrize("runner", ["compiled", "mnn", "ncnn", "onnxruntime", "openvino"])
def test_a_module_is_converted_and_the_same(runner: str, tmp_path: Path) -> None:
    images = write_many(tmp_path / "images", 8)
    model = "samesight.testing.toy_models:Classifier"
    verdict = samesight.check(model, images, on=f"{runner}:fp32", device="cpu", size=32)
    assert verdict.same, verdict


def test_the_demo_finds_its_photographs() -> None:
    assert all(path.is_file() for path in photographs())
