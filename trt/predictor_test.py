"""The predictor on the CPU, on the stand-in GPU, and on a real one."""

import subprocess
import sys

import numpy as np
import onnx
import pytest
from PIL import Image

import samesight
from samesight import Classes, SamesightError
from testkit.toy_onnx import write_onnx
from trt import Node, Predictor, image_to_nchw, top_classes

IMAGE = [Node("data", (3, 16, 16))]
DOUBLING = "(float[{0}] x) => (float[{0}] y) {{ y = Add(x, x) }}"


@pytest.fixture(params=["cpu", "stand-in", pytest.param("gpu", marks=pytest.mark.gpu)])
def anywhere(request):
    """A device."""
    if request.param == "stand-in":
        request.getfixturevalue("stand_in")
    return "cpu" if request.param == "cpu" else "cuda:0"


def outputs_of(predictor, inputs):
    predictor.predict(inputs)
    return predictor.read_prediction_outputs()


def test_whole_short_flat_and_single_batches_agree(classifier, pixels, anywhere):
    with Predictor(*classifier, device=anywhere, batch_size=8, input_nodes=IMAGE) as predictor:
        [whole] = outputs_of(predictor, pixels)
        assert whole.shape == (8, 10)
        assert len({row.tobytes() for row in whole}) == 8
        for given, count in (
            (pixels[:3], 3),
            (pixels[:5].ravel().tolist(), 5),
            (pixels[0], 1),
            ({"data": pixels}, 8),
        ):
            np.testing.assert_allclose(outputs_of(predictor, given)[0], whole[:count], atol=1e-5)
        assert [(node.name, node.shape, node.dtype) for node in predictor.output_nodes] == [
            ("prob", (None, 10), "float32")
        ]


@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8", pytest.param("bf16", marks=pytest.mark.gpu)])
def test_each_precision_sees_what_the_cpu_does_in_fp32(classifier, pixels, precision, request):
    def seen(device, **options):
        with Predictor(*classifier, device=device, batch_size=8, input_nodes=IMAGE, **options) as predictor:
            return [Classes(row) for row in outputs_of(predictor, pixels)[0]]

    options = {"precision": precision, "calibration": [pixels] if precision == "int8" else None}
    reference, candidate = seen("cpu"), seen("cuda:0" if precision == "bf16" else "cpu", **options)
    samesight.assert_same(reference, candidate, precision=precision)
    assert np.array_equal(reference[0].probabilities, candidate[0].probabilities) == (precision == "fp32")


def test_a_uff_model_takes_its_own_order_unless_a_node_says_otherwise(tmp_path, pixels):
    from trt.fixtures.small import write_uff

    own, turned = (Predictor(write_uff(tmp_path), device="cpu", input_nodes=nodes) for nodes in (None, IMAGE))
    assert np.array_equal(
        outputs_of(own, pixels[0].transpose(1, 2, 0)), outputs_of(turned, pixels[0].ravel())
    )
    assert np.array_equal(outputs_of(own, pixels[:1]), outputs_of(turned, pixels[:1]))


@pytest.mark.parametrize(("fixed", "count"), [(1, 3), (4, 3), (4, 4), (2, 5)])
def test_a_fixed_batch_is_filled_up_or_run_in_parts(tmp_path, anywhere, fixed, count):
    path = write_onnx(tmp_path / "m.onnx", DOUBLING.format(f"{fixed}, 2"))
    values = np.arange(2.0 * count).reshape(-1, 2)
    assert np.array_equal(outputs_of(Predictor(path, device=anywhere, batch_size=5), values), [2 * values])


def test_sizes_vary_within_a_nodes_range(tmp_path, anywhere):
    path = write_onnx(tmp_path / "m.onnx", DOUBLING.format("N, H, W"))
    predictor = Predictor(
        path, device=anywhere, batch_size=2, input_nodes=[Node("x", min_shape=(2, 2), max_shape=(9, 9))]
    )
    for shape in [(1, 2, 9), (2, 9, 9), (2, 9, 9), (2, 9, 9), (1, 3, 2), (2, 9, 9)]:
        values = np.random.default_rng().random(shape, np.float32)
        assert np.array_equal(outputs_of(predictor, values), [2 * values])
    with pytest.raises(SamesightError, match=r"up to 2 of \[2, 2\] to \[9, 9\], and got \[1, 10, 2\]"):
        predictor.predict(np.zeros((1, 10, 2)))


def test_several_inputs_and_any_tensor_as_an_output(tmp_path, anywhere):
    graph = "(float[N, 2] a, int32[N, 2] b) => (float[N, 2] total) { real = Cast<to = 1>(b) total = Add(a, real) }"
    path = write_onnx(tmp_path / "m.onnx", graph)
    predictor = Predictor(path, device=anywhere, output_nodes=["real", "total"])
    assert np.array_equal(outputs_of(predictor, {"b": [1, 2], "a": [10, 20]}), [[[1, 2]], [[11, 22]]])
    for wrong, message in [
        (np.zeros(2), "Give a dict"),
        ({"a": [1, 2]}, "b is missing"),
        ({"a": [1, 2], "b": [1.5, 2]}, "values would change"),
        ({"a": [1, 2, 3], "b": [1, 2]}, r"takes up to 1 of \[2\], and got \[3\]"),
        ({"a": np.zeros((2, 2)), "b": [1, 2]}, "batch_size"),
    ]:
        with pytest.raises(SamesightError, match=message):
            predictor.predict(wrong)


def test_outputs_are_the_callers_and_use_after_close_is_an_error(tmp_path, anywhere):
    with Predictor(
        str(write_onnx(tmp_path / "m.onnx", DOUBLING.format("N, 1"))), device=anywhere
    ) as predictor:
        with pytest.raises(SamesightError, match="Call predict first"):
            predictor.read_prediction_outputs()
        first, _ = outputs_of(predictor, [1]), outputs_of(predictor, [2])
    predictor.close()
    assert first[0].tolist() == [[2]]
    for use in (lambda: predictor.predict([1]), predictor.read_prediction_outputs, predictor.__enter__):
        with pytest.raises(SamesightError, match=r"m\.onnx is closed"):
            use()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"input_nodes": ["date"]}, r"date.*\bdata\b"),
        ({"output_nodes": [Node("probs")]}, r"probs.*\bprob\b"),
        ({"input_nodes": [Node("data", dtype="int32")]}, "is float32 in the model"),
        ({"precision": "int8"}, "calibrated on images"),
        ({"precision": "fp8"}, "unknown precision"),
        ({"precision": "bf16"}, "no bf16 on the CPU"),
        ({"batch_size": 0}, "batch_size is 0"),
        ({"device": "tpu"}, "unknown device"),
        ({"device": "cuda:99"}, "cuda:99 is missing.*device='cpu'"),
    ],
)
def test_bad_arguments_are_named(classifier, options, message):
    with pytest.raises(SamesightError, match=message):
        Predictor(*classifier, **{"device": "cpu"} | options)


def test_bad_files_are_named(classifier, tmp_path):
    graph, weights = classifier
    cut = weights or graph
    cut.write_bytes(cut.read_bytes()[:-99])
    for files, named in (((graph, weights), cut), ((tmp_path / "absent.onnx",), tmp_path / "absent.onnx")):
        with pytest.raises(SamesightError, match=named.name):
            Predictor(*files, device="cpu")


def test_weights_beside_an_onnx_file_are_read(tmp_path):
    path = write_onnx(tmp_path / "m.onnx", "(float[N, 2] x) => (float[N, 2] y) { y = Add(x, w) }")
    model = onnx.load(path)
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32([1, 2]), "w"))
    onnx.save(model, path, save_as_external_data=True, size_threshold=0)
    assert outputs_of(Predictor(path, device="cpu"), [5, 5])[0].tolist() == [[6, 7]]


def test_an_image_becomes_nchw(tmp_path):
    image = Image.new("RGB", (9, 5), (10, 20, 30))
    image.save(tmp_path / "i.png")
    for source in (image, tmp_path / "i.png", np.asarray(image)):
        values = image_to_nchw(source, 2, 4, mean=(0, 4, 6), scale=2)
        assert (values.shape, values.dtype, values[0, :, 1, 3].tolist()) == (
            (1, 3, 2, 4),
            "float32",
            [5, 8, 12],
        )
    assert image_to_nchw(image, 1, 1, channels="bgr").ravel().tolist() == [30, 20, 10]
    with pytest.raises(SamesightError, match="scale other than 0"):
        image_to_nchw(image, 1, 1, scale=0)


def test_top_classes_of_probabilities_or_logits(tmp_path):
    (tmp_path / "names.txt").write_text("cat\ndog\n")
    probabilities = np.array([[0.125, 0.625, 0.25], [0.5, 0.25, 0.25]])
    for output in ([probabilities], probabilities[..., None, None], np.log(probabilities) + 3):
        first, second = top_classes(output, tmp_path / "names.txt", k=2)
        assert first == [(1, "dog", pytest.approx(0.625)), (2, "2", pytest.approx(0.25))]
        assert [each.label for each in second] == ["cat", "dog"]


def test_it_runs_without_torch(classifier):
    files = [str(path) for path in classifier if path]
    program = "import sys, trt; trt.Predictor(*sys.argv[1:], device='cpu'); print('torch' in sys.modules)"
    environment = {"PYTHONPATH": ":".join(sys.path)}
    assert subprocess.check_output([sys.executable, "-c", program, *files], env=environment) == b"False\n"
