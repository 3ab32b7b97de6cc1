"""Real Caffe files, against their recorded results."""

import numpy as np
import pytest
import segno
from PIL import Image

from samesight import SamesightError
from trt.caffe.importer import import_caffe
from trt.caffe.mean import read_mean
from trt.fixtures.imported import run, signature


@pytest.fixture
def caffe(public_data):
    return public_data / "data/caffe"


def load(folder, stem, weights_stem=None, **options):
    weights = folder / f"{weights_stem or stem}.caffemodel"
    return import_caffe(folder / f"{stem}.prototxt", weights if weights.exists() else None, **options)


def digits(folder):
    paths = sorted(folder.glob("*.pgm"))
    pixels = np.stack([np.asarray(Image.open(path), np.float32)[None] for path in paths])
    return pixels, [int(path.name[0]) for path in paths]


def ramp(*shape):
    return (7 * np.arange(np.prod(shape)) % 256).reshape(shape)


@pytest.mark.parametrize("uses_mean_file", [False, True])
def test_mnist(caffe, uses_mean_file):
    model = load(caffe / "mnist", "mnist")
    mean = read_mean(caffe / "mnist/mnist_mean.binaryproto") if uses_mean_file else 222
    for folder, least in ((caffe / "mnist", 0.997), (caffe.parent / "uff/digits", 0)):
        pixels, labels = digits(folder)
        scores = run(model, pixels - mean)["prob"]
        assert scores.argmax(1).tolist() == labels
        assert scores.max(1).min() > least


def test_mnist_gives_what_tensorrt_gave(caffe):
    mean = read_mean(caffe / "mnist/mnist_mean.binaryproto")
    assert (mean.shape, mean.dtype, mean.mean()) == ((1, 28, 28), np.float32, pytest.approx(221.68, abs=0.01))
    scores = run(load(caffe / "mnist", "mnist"), digits(caffe / "mnist")[0][:1] - mean)["prob"]
    np.testing.assert_allclose(scores[0], np.loadtxt(caffe / "mnist/mnist.gold")[0], rtol=1e-5)


def test_lenet_in_the_older_form(caffe):
    model = load(caffe / "lenet_v1", "lenet", "lenet_iter_10000")
    assert signature(model) == ({"data": ["batch", 1, 28, 28]}, {"prob": ["batch", 10]})
    for folder in (caffe / "mnist", caffe.parent / "uff/digits"):
        pixels, labels = digits(folder)
        scores = run(model, (255 - pixels) / 256)["prob"]
        assert scores.argmax(1).tolist() == labels
        assert scores.max(1).min() > 0.86


def test_mtcnn(caffe):
    photo = Image.open(caffe.parent / "images/jpeg/hopper.jpg").convert("RGB")
    face = np.asarray(photo.crop((40, 28, 88, 76)).resize((12, 12), Image.Resampling.BOX)).transpose(2, 1, 0)
    results = run(load(caffe / "mtcnn", "det1"), (np.stack([face, ramp(3, 12, 12)]) - 127.5) / 128)
    assert results["prob1"][0, 1, 0, 0] > 0.999
    np.testing.assert_allclose(results["prob1"][1].ravel(), [0.9999993, 6.922e-7], rtol=1e-3)
    np.testing.assert_allclose(
        results["conv4-2"][1].ravel(), [0.336190, 0.154528, -0.116504, 0.319456], atol=1e-5
    )


def test_mtcnn_at_another_size(caffe):
    model = load(caffe / "mtcnn", "det1", input_shapes={"data": (1, 3, 49, 64)})
    assert run(model, np.zeros((1, 3, 49, 64)))["prob1"].shape == (1, 2, 20, 27)


def test_ssd_finds_a_qr_code(caffe):
    modules = np.array(segno.make("hello", micro=False).matrix)
    images = np.ones((2, 1, 384, 384))
    images[1, 0, 96:264, 116:284] = 1 - np.kron(modules, np.ones((8, 8)))
    rows = run(load(caffe / "wechat_qrcode", "detect"), images)["detection_output"]
    assert rows.shape == (2, 1, 100, 7)
    np.testing.assert_allclose(rows[1, 0, 0], [1, 1, 1, 0.304, 0.248, 0.738, 0.681], atol=0.01)
    assert (rows[0, 0] == [-1, 0, 0, 0, 0, 0, 0]).all()
    assert (rows[1, 0, 1:] == [-1, 0, 0, 0, 0, 0, 0]).all()


def test_super_resolution(caffe):
    result = run(load(caffe / "wechat_qrcode", "sr"), ramp(1, 1, 224, 224) / 255)["fc"]
    assert (result.shape, result.mean()) == ((1, 1, 447, 447), pytest.approx(0.493944, abs=1e-5))
    np.testing.assert_allclose(
        result[0, 0, 100, 100:104], [0.517219, 0.589297, 0.631580, 0.665506], atol=1e-5
    )


def test_resnet_50_asks_for_its_weights(caffe):
    with pytest.raises(
        SamesightError, match=r"ResNet-50-deploy.prototxt: layer 'conv1'.*Give the .caffemodel"
    ):
        load(caffe / "resnet50", "ResNet-50-deploy")


@pytest.mark.parametrize(
    "name",
    [
        *("batch_norm", "concat", "convolution", "deconvolution", "dropout", "inner_product", "lrn_channels"),
        *("mvn", "pooling_max", "relu", "softmax"),
    ],
)
def test_single_layers(caffe, name):
    folder = caffe / "layers"
    x = np.load(folder / ("layer_deconvolution.input.npy" if name == "deconvolution" else "blob.npy"))
    expected = x if name in ("concat", "dropout") else np.load(folder / f"layer_{name}.npy")
    np.testing.assert_allclose(
        run(load(folder, f"layer_{name}"), x)["output"], expected, atol=1e-5, rtol=1e-5
    )


def test_reshape_and_slice(caffe):
    model = load(caffe / "layers", "reshape_and_slice_routines", input_shapes={"input": (6, 12)})
    np.testing.assert_array_equal(run(model, ramp(6, 12))["output"], ramp(6, 12))
    with pytest.raises(SamesightError, match="input 'input': no shape is declared"):
        load(caffe / "layers", "reshape_and_slice_routines")
