"""Networks as people have them: inputs, wiring, phases, weights and faults."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from samesight import SamesightError
from trt.caffe.importer import import_caffe
from trt.caffe.schema import Net
from trt.fixtures import small
from trt.fixtures.caffe_files import caffemodel
from trt.fixtures.imported import noise, operators, run, session, signature

INPUT = 'input: "data" input_dim: [1, 3, 4, 4]\n'
RELU = ' layer { name: "relu" type: "ReLU" bottom: "data" top: "y" }\n'
X, MATRIX = noise(2, 3, 4, 4), noise(2, 48)


def dense(name, extra=""):
    fields = "inner_product_param { num_output: 2 bias_term: false }"
    return f'layer {{ name: "{name}" type: "InnerProduct" bottom: "data" top: "{name}" {fields} {extra} }}\n'


@pytest.fixture
def load(tmp_path):
    def load(text, weights=None, **options):
        (tmp_path / "net.prototxt").write_bytes(text if isinstance(text, bytes) else text.encode())
        if weights is not None:
            (tmp_path / "net.caffemodel").write_bytes(
                weights if isinstance(weights, bytes) else caffemodel(weights)
            )
        return import_caffe(tmp_path / "net.prototxt", weights and tmp_path / "net.caffemodel", **options)

    return load


@pytest.mark.parametrize(
    "declaration",
    [
        INPUT,
        'input: "data" input_dim: 10 input_dim: 3 input_dim: 4 input_dim: 4',
        'input: "data" input_shape { dim: -1 dim: 3 dim: 4 dim: 4 }',
        'input: ["unused", "data"] input_shape { dim: 7 } input_shape { dim: [1, 3, 4, 4] }',
        'layer { type: "Input" top: "other" top: "data" input_param { shape: { dim: [1, 3, 4, 4] } } }',
        'layer { type: "DummyData" top: "data" dummy_data_param { num: 1 channels: 3 height: 4 width: 4 } }',
        'layer { type: "MemoryData" top: ["data", "label"] memory_data_param { channels: 3 height: 4 width: 4 } }',
        'layer { type: "Data" top: "data" top: "label" transform_param { crop_size: 4 } }',
        'layer { type: "ImageData" top: "data" image_data_param { new_height: 4 new_width: 4 } include { phase: 0 } }',
    ],
)
def test_ways_to_declare_an_input(load, declaration):
    assert signature(load(declaration + RELU)) == ({"data": ["batch", 3, 4, 4]}, {"y": ["batch", 3, 4, 4]})


@pytest.mark.parametrize("declaration", [INPUT, 'input: "data"', 'layer { type: "Python" top: "data" }'])
def test_a_given_shape_overrides_or_supplies(load, declaration):
    assert signature(load(declaration + RELU, input_shapes={"data": (5, 7)}))[0] == {"data": ["batch", 7]}


def test_training_parts_are_dropped(load):
    text = """
        state { stage: "deploy" level: 1 }
        layer { type: "Data" top: "data" top: "label" transform_param { crop_size: 9 } include { phase: TRAIN } }
        layer { type: "Data" top: "data" top: "label" transform_param { crop_size: 4 } include { phase: TEST } }
        layer { type: "Noise" bottom: "data" top: "data" exclude { phase: TEST } }
        layer { type: "Noise" bottom: "data" top: "data" include { not_stage: "deploy" } include { min_level: 2 } }
        layer { type: "TanH" bottom: "data" top: "y" include { stage: "deploy" max_level: 1 } }
        layer { type: "ReLU" bottom: "data" top: "hushed" }
        layer { type: "Silence" bottom: "hushed" }
        layer { type: "SoftmaxWithLoss" bottom: "y" bottom: "label" top: "loss" }
        layer { type: "Accuracy" bottom: "y" bottom: "label" top: "accuracy" }"""
    model = load(text)
    assert signature(model) == ({"data": ["batch", 3, 4, 4]}, {"y": ["batch", 3, 4, 4]})
    assert operators(model) == ["Tanh"]


def test_a_blob_is_its_last_value_and_a_layer_its_own(load):
    text = (
        INPUT
        + dense("fc")
        + 'layer { name: "rectify" type: "ReLU" bottom: "fc" top: "fc" }'
        + 'layer { name: "double" type: "Power" bottom: "fc" top: "fc" power_param { scale: 2 } }'
        + 'layer { name: "odd" type: "Proposal" bottom: "fc" top: "rois" proposal_param { anything: 1 } }'
    )
    results = run(load(text, {"fc": [MATRIX]}, outputs=["fc", "rectify", "double"]), X)
    rectified = np.maximum(X.reshape(2, -1) @ MATRIX.T, 0)
    np.testing.assert_allclose(list(results.values()), [2 * rectified, rectified, 2 * rectified], atol=1e-5)


def test_an_input_rewritten_in_place_comes_out_under_the_layers_name(load):
    assert list(run(load(INPUT + RELU.replace('"y"', '"data"')), X)) == ["relu"]


@pytest.mark.parametrize(
    ("outputs", "expected"), [(["scaled"], ["Conv"]), (["scaled", "conv"], ["Conv", "BatchNormalization"])]
)
def test_normalisation_folds_into_a_convolution_that_nothing_else_reads(load, outputs, expected):
    text = """
        layer { type: "Convolution" bottom: "data" top: "conv" convolution_param { num_output: 2 kernel_size: 1 } }
        layer { type: "BatchNorm" bottom: "conv" top: "normal" batch_norm_param { eps: 0 } }
        layer { type: "Scale" bottom: "normal" top: "scaled" scale_param { bias_term: true } }"""
    filters = noise(2, 3, 1, 1)
    weights = {"conv": [filters, [1, 2]], "normal": [[3, 4], [4, 16], [1]], "scaled": [[5, 6], [7, 8]]}
    model = load(INPUT + text, weights, outputs=outputs)
    convolved = X.transpose(0, 2, 3, 1) @ filters[:, :, 0, 0].T + [1, 2]
    expected_values = (convolved - [3, 4]) / [2, 4] * [5, 6] + [7, 8]
    assert operators(model) == expected
    np.testing.assert_allclose(run(model, X)["scaled"].transpose(0, 2, 3, 1), expected_values, atol=1e-5)


@pytest.mark.parametrize(
    "stored",
    [
        {"shape": {"dim": [2, 48]}, "double_data": MATRIX.ravel().tolist()},
        {"shape": {"dim": [2, 48]}, "raw_data_type": 2, "raw_data": MATRIX.astype("<f2").tobytes()},
        {"num": 1, "channels": 1, "height": 2, "width": 48, "data": MATRIX.ravel().tolist()},
    ],
    ids=["double", "half", "four axes"],
)
@pytest.mark.parametrize("form", ["layer", "layers", "first"])
def test_forms_of_weights(load, stored, form):
    layer = {"name": b"fc", "blobs": [stored]}
    net = Net(layers=[{"layer": layer}]) if form == "first" else Net(**{form: [layer]})
    result = run(load(INPUT + dense("fc"), net.SerializeToString()), X)["fc"]
    np.testing.assert_allclose(result, X.reshape(2, -1) @ MATRIX.T, atol=0.01)


def test_the_older_form_of_layer(load):
    text = """
        layers { name: "fc" type: INNER_PRODUCT bottom: "data" top: "fc" blobs_lr: 1 param: "w"
                 inner_product_param { num_output: 2 bias_term: false } }
        layers { name: "relu" type: 18 bottom: "fc" top: "fc" }
        layers { type: SOFTMAX_LOSS bottom: "fc" bottom: "label" }"""
    assert operators(load(INPUT + text, {"fc": [MATRIX]})) == ["Reshape", "Gemm", "Relu"]


def test_shared_and_inline_weights(load):
    inline = f"blobs {{ shape {{ dim: [2, 48] }} data: {MATRIX.ravel().tolist()} }}"
    text = INPUT + dense("a", 'param { name: "w" }') + dense("b", 'param { name: "w" }') + dense("c", inline)
    results = run(load(text, {"a": [MATRIX]}), X)
    np.testing.assert_allclose(list(results.values()), [X.reshape(2, -1) @ MATRIX.T] * 3, atol=1e-5)


def test_text_as_editors_save_it(load):
    text = "\ufeff# it's {\r\n" + INPUT.replace("\n", "\r\n") + RELU.replace("{", ": <").replace("}", ">;")
    assert operators(load(text.encode() + "# 卷积".encode("gbk"))) == ["Relu"]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (" \n", {}, "is empty"),
        ("version https://git-lfs.github.com/spec/v1", {}, "git lfs pull"),
        ("\n<!DOCTYPE html>", {}, "web page"),
        ((INPUT + RELU).encode("utf-16"), {}, "UTF-8"),
        ('net: "train.prototxt" base_lr: 0.1', {}, "a solver"),
        (INPUT + RELU[:-3], {}, "ends at line 2"),
        (INPUT + RELU + "}", {}, "line 3 has '}'"),
        ("a {" * 1000, {}, "nested over 32"),
        ("#" * (8 * 2**20 + 1), {}, "limit of 8 MB"),
        ("layer {}" * 20_001, {}, "20,000 layers"),
        (INPUT + RELU + "layers {}", {}, "mixes"),
        ('input: "data" input_dim: 3' + RELU, {}, "four for each"),
        (
            INPUT + RELU.replace("data", "dat"),
            {},
            "layer 'relu'.*no earlier blob named 'dat'.*nearest are 'data'",
        ),
        (
            INPUT + RELU.replace("}", "quantization_param { bw: 8 } }"),
            {},
            "quantization_param is not supported",
        ),
        (INPUT + RELU, {"outputs": ["rellu"]}, "nearest are 'relu'"),
        (INPUT + RELU, {"outputs": ["data"]}, "both an input and an output"),
        (INPUT + RELU, {"input_shapes": {"image": (1, 2)}}, "no input named 'image'.*'data'"),
        (INPUT + RELU, {"input_shapes": {"data": (1, 0)}}, "unknown sizes"),
        (INPUT + RELU, {"input_shapes": {"data": (1, 2.5)}}, "whole numbers"),
        (INPUT + RELU, {"input_shapes": {"data": (1, 10**5, 10**5)}}, "over the limit"),
        (INPUT + dense("fc"), {}, "layer 'fc'.*Give the .caffemodel"),
        (
            INPUT + dense("fc") + dense("fc").replace('top: "fc"', 'top: "b"'),
            {"weights": {"fc": [MATRIX]}},
            "same name",
        ),
    ],
    ids=lambda value: str(value)[:20],
)
def test_faults_are_explained(load, text, options, message):
    with pytest.raises(SamesightError, match=f"net.prototxt.*{message}"):
        load(text, **options)


def test_unsupported_layers_come_in_one_message(load):
    layers = (("Python", "a"), ("ROIPooling", "b"), ("Python", "c"))
    text = "".join(
        f'layer {{ name: "{name}" type: "{kind}" bottom: "data" top: "{name}" }}' for kind, name in layers
    )
    with pytest.raises(SamesightError, match=r"Python \('a', 'c'\); ROIPooling \('b'\)"):
        load(INPUT + dense("fc") + text)


def test_weights_that_do_not_fit_come_in_one_message(load):
    message = r"net.caffemodel do not fit: layer 'a' \(InnerProduct\) needs 2x48 and has 48x2; layer 'b' .* has none"
    with pytest.raises(SamesightError, match=message):
        load(INPUT + dense("a") + dense("b"), {"a": [MATRIX.T]})


def test_files_in_the_wrong_places(tmp_path):
    prototxt, weights = small.write_caffe(tmp_path)
    for pair in ((weights, prototxt), (prototxt, prototxt)):
        with pytest.raises(SamesightError, match=r"Give the \.prototxt as the graph"):
            import_caffe(*pair)
    with pytest.raises(SamesightError, match=r"cannot read .*absent"):
        import_caffe(prototxt, tmp_path / "absent")


@settings(max_examples=60)
@given(st.data())
def test_truncated_weights_are_refused(tmp_path_factory, data):
    prototxt, weights = small.write_caffe(tmp_path_factory.getbasetemp())
    content = weights.read_bytes()
    weights.write_bytes(content[: data.draw(st.integers(0, len(content) - 20))])
    with pytest.raises(SamesightError, match=r"small\.caffemodel"):
        import_caffe(prototxt, weights)


@settings(max_examples=300)
@given(st.integers(0, 1), st.integers(0, 2000), st.sampled_from(b'019-{}":# \n\xff'))
def test_a_damaged_file_is_refused_or_still_a_model(tmp_path_factory, which, place, byte):
    paths = small.write_caffe(tmp_path_factory.getbasetemp())
    content = bytearray(paths[which].read_bytes())
    content[place % len(content)] = byte
    paths[which].write_bytes(content)
    with suppress(SamesightError):
        session(import_caffe(*paths))
