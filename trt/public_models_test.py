"""Real models through the predictor and the command, and as real engines."""

import numpy as np
import pytest
import segno

import samesight
from trt import Node, Predictor, image_to_nchw, top_classes
from trt.fixtures import resnet50

MEAN, SCALE = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
DEVICES = ["cpu", pytest.param("cuda:0", marks=pytest.mark.gpu)]


@pytest.fixture(scope="module", params=["onnx", "caffe", "uff"])
def resnet(request, resnet_dir, tmp_path_factory):
    written = getattr(resnet50, f"write_{request.param}")(resnet_dir, tmp_path_factory.mktemp("resnet"))
    return written if request.param == "caffe" else (written, None)


@pytest.mark.parametrize("where", DEVICES)
@pytest.mark.parametrize("batch_size", [1, 8])
def test_resnet_sees_the_platypus(resnet, public_data, where, batch_size):
    image = image_to_nchw(public_data / "data/images/platypus.jpg", 224, 224, MEAN, SCALE)
    with Predictor(
        *resnet, device=where, batch_size=batch_size, input_nodes=[Node("data", (3, 224, 224))]
    ) as predictor:
        predictor.predict(np.tile(image.ravel(), batch_size))
        found = top_classes(
            predictor.read_prediction_outputs(), public_data / "data/labels/ilsvrc12_synset_words.txt"
        )
    assert len(found) == batch_size
    assert all(
        best.index == 103 and "platypus" in best.label and best.probability >= 0.98 for best, *_ in found
    )


@pytest.mark.parametrize(
    ("model", "options"),
    [
        (
            "caffe/mnist/mnist.prototxt",
            {"weights": "caffe/mnist/mnist.caffemodel", "mean_file": "caffe/mnist/mnist_mean.binaryproto"},
        ),
        ("uff/keras_cnn.uff", {"mean": 1, "std": -1}),
    ],
)
def test_the_command_reads_digits(public_data, model, options):
    data = public_data / "data"
    options = {key: data / value if isinstance(value, str) else value for key, value in options.items()}
    results = samesight.run(data / model, data / "uff/digits", on="onnxruntime", **options)
    assert [str(result.top(1)[0][0]) for result in results.by_image.values()] == [
        key[0] for key in results.by_image
    ]


@pytest.mark.parametrize("precision", ["fp16", "int8"])
def test_a_real_ssd_builds(public_data, tmp_path, precision):
    model = public_data / "data/caffe/wechat_qrcode/detect.prototxt"
    options = {"weights": model.with_suffix(".caffemodel"), "precision": precision, "device": "cpu"}
    samesight.convert(model, public_data / "data/images/jpeg", out=tmp_path / "m.engine", **options)
    assert (tmp_path / "m.engine").read_bytes().startswith(b"vtrt")


def test_the_command_finds_a_qr_code(public_data, tmp_path):
    segno.make("hello", micro=False).save(tmp_path / "code.png", scale=8, border=13)
    model = public_data / "data/caffe/wechat_qrcode/detect.prototxt"
    found = samesight.run(
        model, tmp_path / "code.png", weights=model.with_suffix(".caffemodel"), on="onnxruntime"
    )
    np.testing.assert_allclose(found.by_image["code"].boxes[0], [104, 104, 272, 272], atol=4)
