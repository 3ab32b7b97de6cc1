import json

import numpy as np
import onnxruntime
import pytest
from PIL import Image

import samesight
from samesight.cli import main
from samesight.testing.onnx_sketch import Sketch
from testkit.toy_images import write_images
from testkit.toy_onnx import channel_classifier, write_onnx


@pytest.fixture
def model(tmp_path):
    return str(channel_classifier(tmp_path / "model.onnx"))


@pytest.fixture
def photos(tmp_path):
    folder = tmp_path / "my photos"
    folder.mkdir()
    write_images(folder)
    return folder


def test_flags_and_a_toml_file_say_the_same(tmp_path, model, photos):
    config = tmp_path / "model.toml"
    config.write_text('size = "16x8"\nresize = "crop"\nchannels = "bgr"\nmean = [0.1, 0.2, 0.3]\nstd = 2')
    flags = ["--size", "16x8", "--resize", "crop", "--channels", "bgr", "--mean", "0.1,0.2,0.3", "--std", "2"]
    seen = []
    for options in (flags, ["--config", str(config)], []):
        out = tmp_path / "out.json"
        assert main(["run", model, str(photos), "--on", "onnxruntime", "--out", str(out), *options]) == 0
        seen.append(samesight.load_results(out).by_image[1].probabilities.tolist())
    assert seen[0] == seen[1] != seen[2]


def test_one_bad_image_is_named_and_the_others_are_written(tmp_path, model, photos, capsys):
    (photos / "2.png").write_text("<html>Not found</html>")
    out = tmp_path / "out.json"
    assert main(["run", model, str(photos), "--out", str(out), "--quiet"]) == 2
    [complaint] = capsys.readouterr().err.splitlines()
    assert str(photos / "2.png") in complaint
    stored = samesight.load_results(out)
    assert (stored.by_image.keys(), stored.failures.keys()) == ({0, 1, 3}, {2})


def test_a_yolo_file_needs_no_flags_to_give_coco_results(tmp_path, photos):
    graph = """(float[1, 3, 64, 64] images) => (float[1, 1, 6] output0)
        <float[1, 1, 6] row = {16, 24, 48, 40, 0.75, 1}, float zero = {0}> {
        top = ReduceMax<keepdims = 0>(images)
        nothing = Mul(top, zero)
        output0 = Add(row, nothing)
    }"""
    model = write_onnx(tmp_path / "yolo.onnx", graph, names={0: "cat", 1: "dog"}, stride=32, task="detect")
    [image] = write_images(photos, [(128, 64)])
    results = samesight.run(model, image, on="onnxruntime", out=tmp_path / "out.json")
    assert results.labels == {0: "cat", 1: "dog"}
    assert json.loads((tmp_path / "out.json").read_text()) == [
        {"image_id": 0, "category_id": 1, "bbox": [32, 16, 64, 32], "score": 0.75}
    ]


def test_an_output_that_cannot_be_written_is_refused_before_the_model_is_loaded(tmp_path, photos):
    with pytest.raises(samesight.SamesightError, match="it is a folder"):
        samesight.run("absent.onnx", photos, out=tmp_path)


def test_an_int8_file_gives_what_plain_onnx_runtime_gives_even_where_that_saturates(tmp_path):
    sketch, zero = Sketch((1, 3, 8, 8)), np.uint8(0)
    codes = sketch("QuantizeLinear", sketch("Mul", "x", 9), 1 / 255, zero)
    weights = np.full((8, 3, 3, 3), 127, np.int8)
    sums = sketch("QLinearConv", codes, 1 / 255, zero, weights, 1 / 127, np.int8(0), 0.125, zero)
    model = sketch.save(tmp_path / "int8.onnx", [sketch("DequantizeLinear", sums, 0.125, zero)])
    Image.new("RGB", (8, 8), "white").save(tmp_path / "white.png")
    [result] = samesight.run(
        model, tmp_path / "white.png", on="onnxruntime", decoder="tensors"
    ).by_image.values()
    [plain] = onnxruntime.InferenceSession(model).run(None, {"x": np.ones((1, 3, 8, 8), np.float32)})
    np.testing.assert_array_equal(np.ravel(*result.arrays.values()), plain.ravel())
