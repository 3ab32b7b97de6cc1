"""Published detectors and their published ports, with no flags but for what a file does not state."""

import numpy as np
import pytest

import samesight
from edgetpu.models.metadata import read_flatbuffer
from samesight.decoders.priors import published_priors
from samesight.inputs.settings import Size

YOLOX = {"channels": "bgr", "scale": 1, "pad_position": "top-left"}
ULTRAFACE = "ultraface-rfb/version-RFB-320.onnx"
RAW = "ultraface-rfb/version-RFB-320_without_postprocessing"


@pytest.fixture
def zoo(public_data):
    return public_data / "zoo"


@pytest.fixture
def photos(zoo):
    return sorted((zoo / "photos").iterdir())[::4]


@pytest.mark.thinned(4)
@pytest.mark.parametrize(
    ("model", "port", "settings"),
    [
        (ULTRAFACE, f"{RAW}.onnx", {}),
        (f"{RAW}.onnx", ULTRAFACE, {}),
        (ULTRAFACE, f"{RAW}.tflite", {}),
        (ULTRAFACE, "ultraface-rfb/RFB-320.param", {}),
        (ULTRAFACE, "ultraface-rfb/RFB-320.mnn", {}),
        ("yolox-nano/yolox_nano.onnx", "yolox-nano/yolox_nano_float16_quantize.tflite", YOLOX),
        ("yunet/yunet_n_dynamic.onnx", None, {"on": "openvino:fp32"}),
        ("nanodet-m/nanodet_m_320.onnx", None, {"on": "openvino:fp32"}),
    ],
)
def test_a_sound_port_is_the_same_wherever_it_ends(zoo, photos, model, port, settings):
    verdict = samesight.check(zoo / model, photos, against=port and zoo / port, **settings)
    assert verdict.same, verdict
    assert verdict.unit == "detection"
    assert 10 <= sum(verdict.counts.values()) <= 150


@pytest.mark.manual
@pytest.mark.parametrize(("model", "channels"), [(ULTRAFACE, "bgr"), ("yunet/yunet_n_dynamic.onnx", "rgb")])
def test_the_other_channel_order_is_different(zoo, photos, model, channels):
    verdict = samesight.check(zoo / model, photos, against=zoo / model, against_set={"channels": channels})
    assert [cause.id for cause in verdict.causes] == ["channel_order"], verdict


def test_yolox_without_flags_could_not_tell_and_gets_them(zoo, photos):
    verdict = samesight.check(zoo / "yolox-nano/yolox_nano.onnx", photos[:4], on="onnxruntime")
    assert verdict.exit_status == 2
    assert "It sees things with --channels bgr --scale 1 --pad-position top-left" in str(verdict)


def test_tensorflow_s_priors_are_those_inside_a_published_ssd(public_data):
    model = read_flatbuffer(str(public_data / "data/coral/coco_ssd_mobilenet_v1_1.0_quant_2018_06_29.tflite"))
    graph = model.Subgraphs(0)
    anchors = graph.Tensors(graph.Operators(graph.OperatorsLength() - 1).Inputs(2))
    codes, steps = model.Buffers(anchors.Buffer()).DataAsNumpy(), anchors.Quantization()
    stored = (codes.astype(float) - steps.ZeroPoint(0)) * steps.Scale(0)
    ours = published_priors(Size(300, 300), 1917).boxes[:, [1, 0, 3, 2]]
    np.testing.assert_allclose(ours.ravel(), stored, atol=steps.Scale(0))
