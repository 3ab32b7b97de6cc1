import json

import numpy as np
import onnx
import pytest
from PIL import Image

import samesight
from samesight.plugin.testing import main
from testkit.toy_images import write_images
from testkit.toy_onnx import channel_classifier, write_onnx
from trt.fixtures import small
from trt.fixtures.stand_in_tensorrt import engine_of


@pytest.fixture
def images(tmp_path):
    return write_images(tmp_path)


def test_each_format_runs_and_converts_with_its_settings(classifier, images, tmp_path):
    model, weights = (
        [str(classifier[0]), *map(str, images)],
        ["--weights", str(classifier[1])] if classifier[1] else [],
    )
    settings = ["--mean", "0.5", "--std", "0.25", "--channels", "bgr"]
    assert (
        main(["run", *model, *weights, *settings, "--on", "onnxruntime", "--out", str(tmp_path / "own.json")])
        == 0
    )
    assert main(["convert", model[0], *weights, *settings, "--out", str(tmp_path / "port.onnx")]) == 0
    samesight.assert_same(
        tmp_path / "own.json", samesight.run(tmp_path / "port.onnx", images, on="onnxruntime")
    )


def test_a_caffe_model_can_be_the_port(images, tmp_path, capsys):
    graph, weights = small.write_caffe(tmp_path)
    samesight.convert(graph, weights=weights, out=tmp_path / "m.onnx")
    command = ["check", str(tmp_path / "m.onnx"), *map(str, images), "--against", str(graph)]
    assert main(command) == 2
    assert "--against-set weights=" in capsys.readouterr().err
    assert main([*command, "--against-set", f"weights={weights}"]) == 0


def test_a_caffe_model_takes_a_mean_file_and_says_how_such_models_are_fed(images, tmp_path):
    graph, weights = small.write_caffe(tmp_path)
    mean = np.zeros((3, 20, 20), np.float32)
    mean[:, 2:18, 2:18] = np.reshape([100, 110, 120], (3, 1, 1))
    np.save(tmp_path / "mean.npy", mean)
    by_file = samesight.run(graph, images, weights=weights, mean_file=tmp_path / "mean.npy", std=99)
    samesight.assert_same(
        by_file, samesight.run(graph, images, weights=weights, scale=1, mean="100,110,120", std=99)
    )
    assert "--scale" not in " ".join(by_file.notes)
    assert "--channels bgr" in samesight.run(graph, images, weights=weights).notes[0]
    np.save(tmp_path / "mean.npy", mean[:, :9])
    with pytest.raises(samesight.SamesightError, match=r"mean\.npy is \[3, 9, 20\]"):
        samesight.run(graph, images, weights=weights, mean_file=tmp_path / "mean.npy")


def test_a_convolutional_caffe_model_takes_another_size(images, tmp_path):
    (tmp_path / "net.prototxt").write_text(
        'input: "x" input_shape { dim: [1, 3, 4, 4] } layer { name: "y" type: "ReLU" bottom: "x" top: "y" }'
    )
    results = samesight.run(tmp_path / "net.prototxt", images[0], size="7x5", decoder="tensors")
    assert [result.arrays["y"].shape for result in results.by_image.values()] == [(1, 3, 5, 7)]


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_the_runner_and_a_converted_engine_see_the_same(
    either_stand_in, classifier, images, tmp_path, precision
):
    graph, options = classifier[0], {"weights": classifier[1], "mean": 0.5, "labels": list("abcdefghij")}
    verdict = samesight.check(graph, images, on=f"tensorrt:{precision}", **options)
    assert verdict.same, str(verdict)
    samesight.convert(graph, images, out=tmp_path / "m.engine", precision=precision, **options)
    results = samesight.run(tmp_path / "m.engine", images)
    assert (results.runner, results.precision, results.labels[9]) == ("tensorrt", precision, "j")
    samesight.assert_same(verdict.candidate, results, precision="fp32")


def test_one_engine_serves_a_range_of_sizes(stand_in, tmp_path):
    images = write_images(tmp_path, [(300, 200), (200, 300), (500, 70), (900, 600)])
    assert samesight.check(channel_classifier(tmp_path / "m.onnx"), images, on="tensorrt").same
    assert [[shape[2] for shape in build._ranges["x"]] for build in stand_in.builds] == [
        [64, 384, 512],
        [256, 992, 1344],
    ]


def test_an_engine_with_efficient_nms_and_ultralytics_header(stand_in, tmp_path):
    graph = """(float[1, 3, 64, 64] x) => (int32[1, 1] num, float[1, 2, 4] b, float[1, 2] s, int32[1, 2] c) {
        num = Constant<value = int32[1, 1] {1}>()
        b = Constant<value = float[1, 2, 4] {8, 20, 40, 36, 1, 1, 9, 9}>()
        s = Constant<value = float[1, 2] {0.75, 0.9}>()
        c = Constant<value = int32[1, 2] {1, 0}>()
    }"""
    header = json.dumps(
        {"names": {"0": "a", "1": "b"}, "stride": 32, "imgsz": [64, 64], "args": {"half": True}}
    ).encode()
    engine = engine_of(onnx.load(write_onnx(tmp_path / "m.onnx", graph)))
    Image.new("RGB", (128, 64)).save(tmp_path / "wide.png")
    for content, box in (
        (engine, [16, 20, 80, 36]),
        (len(header).to_bytes(4, "little") + header + engine, [16, 8, 80, 40]),
    ):
        (tmp_path / "m.engine").write_bytes(content)
        letterbox = {} if content is engine else {"resize": "letterbox"}
        results = samesight.run(tmp_path / "m.engine", tmp_path / "wide.png", **letterbox)
        assert (results.by_image["wide"].boxes.tolist(), results.precision) == ([box], "fp16")
    assert results.labels == {0: "a", 1: "b"}


def test_caffes_detection_output_is_decoded(tmp_path):
    table = "0, 3, 0.75, 0.25, 0.5, 0.75, 1, -1, 0, 0, 0, 0, 0, 0"
    kind = "float[1, 1, 2, 7]"
    graph = f"(float[1, 3, 8, 8] x) => ({kind} y) {{ y = Constant<value = {kind} {{{table}}}>() }}"
    Image.new("RGB", (128, 64)).save(tmp_path / "wide.png")
    found = samesight.run(
        write_onnx(tmp_path / "m.onnx", graph), tmp_path / "wide.png", on="onnxruntime", decoder="caffe-ssd"
    )
    assert (found.by_image["wide"].boxes.tolist(), found.by_image["wide"].classes.tolist()) == (
        [[32, 32, 96, 64]],
        [3],
    )


def test_the_cpu_never_stands_in_for_tensorrt(classifier, images, capsys):
    assert main(["run", str(classifier[0]), str(images[0]), "--on", "tensorrt", "--device", "cpu"]) == 2
    assert "--on onnxruntime runs the same graph" in capsys.readouterr().err
