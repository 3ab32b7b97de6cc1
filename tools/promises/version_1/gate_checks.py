import pytest
from net import build

MODELS = ["boxes.onnx", "classes.onnx", "segmentation.onnx", "tensors.onnx", "net.py:build"]


@pytest.mark.parametrize("model", MODELS)
def test_a_file(samesight_check, model):
    samesight_check(model, "photos", on="torch" if ":" in model else "onnxruntime", size=16)


def test_an_object(samesight_check):
    samesight_check(build(), "photos", on="torch", size=16)


def test_a_port(samesight_check):
    samesight_check("classes.onnx", "photos", against="converted.onnx", on="onnxruntime", config="net.toml")
