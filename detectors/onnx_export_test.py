from dataclasses import replace

import onnx
import onnxruntime
import pytest
import torch

from detectors import export_onnx, postprocess, preprocess
from detectors.fixtures.seeded import SMALL, picture, seeded_model
from detectors.harness.exports import cached_export
from detectors.operators.onnx import OPSET
from detectors.testing import (
    assert_instances_allclose,
    has_dynamic_axes,
    skipIfUnsupportedMinOpsetVersion,
)
from samesight import SamesightError

AS_IT_IS = replace(SMALL, min_size=0)
BACKGROUND = "roi_heads.box_predictor.cls_score.bias"


@pytest.fixture(scope="module")
def model():
    return seeded_model()


@pytest.fixture(scope="module")
def path(model):
    return cached_export(model)[0]


def run(source, inputs):
    session = onnxruntime.InferenceSession(source, providers=["CPUExecutionProvider"])
    return session.run(None, {name: values.numpy() for name, values in inputs._asdict().items()})


def test_it_has_standard_operators_free_sizes_and_nothing_of_this_machine(path):
    proto = onnx.load(path)
    onnx.checker.check_model(proto, full_check=True)
    assert {node.domain for node in proto.graph.node} == {""}
    images = proto.graph.input[0].type.tensor_type.shape.dim
    assert [axis.dim_param or axis.dim_value for axis in images] == ["batch", "height", "width", 3]
    assert not has_dynamic_axes(proto), "the outputs have a fixed number of rows"
    assert b"site-packages" not in path.read_bytes()


# RoiAlign has had its half-pixel shift since opset 16.
@skipIfUnsupportedMinOpsetVersion(16, OPSET)
@pytest.mark.parametrize("sizes", [[(150, 100)], [(70, 260)], [(9, 5)], [(90, 40), (33, 120), (64, 64)]])
def test_onnx_runtime_sees_the_same_at_every_size(model, path, sizes):
    pictures = [picture(*size) for size in sizes]
    inputs = preprocess(pictures, AS_IT_IS)
    outputs, expected = run(path, inputs), model(*inputs)
    torch.testing.assert_close(torch.from_numpy(outputs[4]), expected.masks, atol=1e-3, rtol=0)
    for found, wanted in zip(
        *(postprocess(each[:4], inputs.sizes, pictures) for each in (outputs, expected)), strict=True
    ):
        assert len(wanted) > 0
        assert_instances_allclose(wanted, found, rtol=1e-4)


def test_an_image_with_no_detection_gives_zeros(model, path):
    proto, bias = onnx.load(path), model.state_dict()[BACKGROUND].numpy()
    [stored] = [each for each in proto.graph.initializer if each.raw_data == bias.tobytes()]
    stored.raw_data = (bias + (torch.arange(6) == 5).numpy() * bias.dtype.type(99)).tobytes()
    outputs = run(proto.SerializeToString(), preprocess(picture(150, 100), SMALL))
    assert outputs[4].shape == (1, 20, 28, 28)
    assert not any(values.any() for values in outputs)


def test_wrong_arguments_are_named(model, tmp_path):
    with pytest.raises(SamesightError, match="load_model"):
        export_onnx(SMALL, tmp_path / "m.onnx")
    with pytest.raises(SamesightError, match=tmp_path.name):
        export_onnx(model, tmp_path)
