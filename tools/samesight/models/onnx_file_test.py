import numpy as np
import onnx
import pytest
from PIL import Image

import samesight
from samesight.base.errors import SamesightError
from samesight.models.loading import load_model
from testkit.toy_onnx import channel_means, write_onnx

ORANGE = [1, 0.4, 0]


@pytest.fixture(params=["onnxruntime", "openvino"])
def on(request):
    return request.param


@pytest.fixture
def path(tmp_path):
    return tmp_path / "my model.onnx"


@pytest.fixture
def see(tmp_path, on):
    """Runs a model on two orange images, a wide and a tall one."""
    images = [tmp_path / "0.png", tmp_path / "1.png"]
    for image, size in zip(images, [(40, 20), (12, 30)], strict=True):
        Image.new("RGB", size, (255, 102, 0)).save(image)
    return lambda model, **settings: samesight.run(model, images, on=on, device="cpu", **settings)


def assert_means(results, expected):
    assert not results.failures
    for key in (0, 1):
        np.testing.assert_allclose(results.by_image[key].arrays["means"].ravel(), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("image", "axes", "expected"),
    [
        pytest.param("float[1, 3, 8, 16]", "2, 3", ORANGE, id="static"),
        pytest.param("float[N, 3, H, W]", "2, 3", ORANGE, id="dynamic"),
        pytest.param("float[N, C, H, W]", "2, 3", ORANGE, id="dynamic channels"),
        pytest.param("float[1, 3, 8, W]", "2, 3", ORANGE, id="fixed height"),
        pytest.param("float[1, H, 8, 3]", "1, 2", ORANGE, id="fixed width"),
        pytest.param("float[N, 8, 16, 3]", "1, 2", ORANGE, id="nhwc"),
        pytest.param("uint8[1, H, W, 3]", "1, 2", [255, 102, 0], id="uint8"),
        pytest.param("int8[1, 3, 8, 8]", "2, 3", [127, -26, -128], id="int8"),
        pytest.param("float[1, 1, 28, 28]", "2, 3", [136 / 255], id="gray"),
        pytest.param("float[1, 28, 28, 1]", "1, 2", [136 / 255], id="gray nhwc"),
        pytest.param("float16[1, 3, 8, 8]", "2, 3", ORANGE, id="fp16"),
        pytest.param("double[1, 3, 8, 8]", "2, 3", ORANGE, id="fp64"),
        pytest.param("float[4, 3, 8, 8]", "2, 3", ORANGE, id="fixed batch"),
        pytest.param("float[3, H, W]", "1, 2", ORANGE, id="no batch"),
    ],
)
def test_the_input_is_made_to_suit_the_file(see, path, image, axes, expected):
    assert_means(see(channel_means(path, image, axes), decoder="tensors"), expected)


@pytest.mark.parametrize(("mask", "areas"), [("N, H, W", [800, 360]), ("N, 64, 64", [4096, 4096])])
def test_a_pixel_mask_is_all_ones(see, path, mask, areas):
    graph = f"""(int64[{mask}] pixel_mask, float[N, 3, H, W] pixel_values) => (int64 area, float top) {{
        area = ReduceSum<keepdims = 0>(pixel_mask)
        top = ReduceMax<keepdims = 0>(pixel_values)
    }}"""
    results = see(write_onnx(path, graph))
    assert [results.by_image[key].arrays["area"] for key in (0, 1)] == areas


def with_external_weights(path):
    model = onnx.load(channel_means(path))
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.full((1, 3, 1, 1), 2, "f"), "gain"))
    model.graph.node[0].CopyFrom(onnx.helper.make_node("Mul", ["x", "gain"], ["real"]))
    onnx.save(model, path, save_as_external_data=True, location="weights.bin", size_threshold=0)
    return path


def test_weights_beside_the_file_are_found(see, path):
    assert_means(see(with_external_weights(path)), [2, 0.8, 0])


def test_weights_that_were_left_behind_are_named(see, path):
    with_external_weights(path).with_name("weights.bin").unlink()
    with pytest.raises(
        SamesightError, match=r"my model\.onnx keeps its weights in weights\.bin, which is not"
    ):
        see(path)


@pytest.mark.parametrize(
    ("nodes", "precision"),
    [
        ("y = Relu(x)", "fp32"),
        ("half = Cast<to = 10>(x) y = Cast<to = 1>(half)", "fp16"),
        ("q = QuantizeLinear(x, step, zero) y = DequantizeLinear(q, step, zero)", "int8"),
    ],
)
def test_results_carry_the_precision_that_the_file_is_stored_in(see, path, nodes, precision):
    head = "(float[1, 3, 4, 4] x) => (float[1, 3, 4, 4] y) <float step = {0.01}, uint8 zero = {0}>"
    assert see(write_onnx(path, f"{head} {{ {nodes} }}")).precision == precision


def test_a_file_that_is_fp16_throughout_says_so(see, path):
    graph = "(float16[1, 3, 4, 4] x) => (float16[1, 3, 4, 4] y) { y = Relu(x) }"
    assert see(write_onnx(path, graph)).precision == "fp16"


def test_an_output_keeps_its_name_whatever_lies_before_it(see, path):
    graph = """(float[1, 3, 4, 4] x) => (float[1, 3, 4, 4] b, float[1, 3, 4, 4] a, float[1, 3, 4, 4] c) {
        a = Neg(x)
        b = Identity(a)
        c = Identity(x)
    }"""
    arrays = see(write_onnx(path, graph)).by_image[0].arrays
    assert [(name, values[0, 0, 0, 0]) for name, values in arrays.items()] == [("b", -1), ("a", -1), ("c", 1)]


def test_an_output_that_is_no_tensor_is_refused(see, path):
    graph = "(float[1, 3, 4, 4] x) => (seq(float[1, 3, 4, 4]) y) { y = SequenceConstruct(x) }"
    with pytest.raises(SamesightError, match=r"my model\.onnx gives y, which is not a tensor"):
        see(write_onnx(path, graph))


def test_a_graph_that_does_not_fit_its_input_says_what_it_was_given(see, path):
    graph = "(float[1, 3, H, W] x) => (float[1, 48] y) <int64[2] flat = {1, 48}> { y = Reshape(x, flat) }"
    with pytest.raises(SamesightError, match=r"(?s)my model\.onnx .*\[1, 3, 20, 40\].*Check --size"):
        see(write_onnx(path, graph))
    assert len(see(path, size=4).by_image) == 2


def test_an_operator_that_the_runner_lacks_is_named(see, path):
    with pytest.raises(SamesightError, match=r"cannot build .*my model\.onnx.*Teleport"):
        see(write_onnx(path, "(float[1, 3, 4, 4] x) => (float[1, 3] y) { y = Teleport(x) }"))


@pytest.mark.parametrize(
    "damage",
    [
        pytest.param(lambda whole: b"", id="empty"),
        pytest.param(lambda whole: whole[: len(whole) // 2], id="cut short"),
        pytest.param(lambda whole: b"version https://git-lfs.github.com/spec/v1\n", id="pointer"),
    ],
)
def test_a_broken_file_is_named(path, damage):
    path.write_bytes(damage(channel_means(path).read_bytes()))
    with pytest.raises(SamesightError, match=r"cannot read .*my model\.onnx as ONNX.*export the model again"):
        load_model(path, None, None, {})


@pytest.mark.parametrize(
    ("inputs", "settings", "complaint"),
    [
        ("float[1, 784] x", {}, r"takes x \[1, 784\]. Export it with one image input"),
        ("float[1, 3, 8, 8] x, float[1, 2] scale", {}, r"scale \[1, 2\]. Say what scale gets with --inputs"),
        ("float[1, 4, 8, 8] x", {}, "an image has 1 or 3 channels"),
        ("float[1, 3, 8, 16] x", {"size": 8}, "takes 16x8 images, not 8x8"),
        ("float[1, 3, 8, 16] x", {"resize": "none"}, "takes 16x8 images, which --resize none does not give"),
        ("float[1, 1, 8, 8] x", {"channels": "bgr"}, "takes one channel"),
        (
            "uint8[1, 3, 8, 8] x",
            {"scale": 255},
            "takes whole numbers, and these settings would leave only 2 ",
        ),
    ],
)
def test_an_input_that_cannot_be_made_is_refused(path, inputs, settings, complaint):
    write_onnx(path, f"({inputs}) => (float y) {{ y = ReduceMax<keepdims = 0>(x) }}")
    with pytest.raises(SamesightError, match=complaint):
        load_model(path, None, None, settings)


def yolo(path, table, image="1, 3, H, W", **metadata):
    graph = f"(float[{image}] x) => (float[{table}] y) {{ y = Identity(x) }}"
    return load_model(write_onnx(path, graph, **metadata), None, None, {}).settings


@pytest.mark.parametrize(
    ("table", "metadata", "decoder"),
    [
        ("1, 6, 1260", {"task": "detect"}, "yolov8"),
        ("1, 300, 6", {"task": "detect"}, "yolo-end2end"),
        ("1, 300, 38", {"task": "segment", "args": {"nms": True}}, "yolo-end2end"),
        ("1, 300, 38", {"task": "segment", "end2end": True}, "yolo-end2end"),
        ("1, 56, 1260", {"task": "pose"}, "yolo-pose"),
        ("1, 3780, 7", {}, "yolov5"),
    ],
)
def test_names_size_and_layout_come_from_a_yolo_exports_metadata(path, table, metadata, decoder):
    settings = yolo(path, table, stride=32, names={0: "cat", 1: "café"}, imgsz=[192, 320], **metadata)
    assert (settings.decoder, settings.resize, str(settings.size)) == (decoder, "letterbox", "320x192")
    assert settings.labels == {0: "cat", 1: "café"}


def test_a_yolo_without_metadata_is_known_by_its_anchors(path):
    assert yolo(path, "1, 84, 8400", "1, 3, 640, 640").resize == "letterbox"
    assert yolo(path, "1, 84, 8401", "1, 3, 640, 640").resize == "stretch"


def test_metadata_is_never_run(path, tmp_path):
    with pytest.raises(SamesightError, match="has damaged metadata"):
        yolo(path, "1, 6, 84", stride=32, names=f"open({str(tmp_path / 'ran')!r}, 'w')")
    assert not (tmp_path / "ran").exists()
