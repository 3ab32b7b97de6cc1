"""Each fault is put into a small detector, by the tool that makes it where we have that tool."""

import ast
import logging
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from onnxruntime import quantization
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

import samesight
from samesight.base import hardware
from samesight.onnx_tools.files import constants_of
from samesight.reports.document import overview
from testkit.toy_images import blotches, write_images

SIDE, CELLS, WIDTH = 64, 16, 8
OPTIONS = {"device": "cpu", "threads": 1}
_TRUNK = """
    [stem] a = Conv<strides = [2, 2], pads = [1, 1, 1, 1]>(x, w0, b0)
    [relu0] b = Relu(a)
    [down] c = Conv<strides = [2, 2], pads = [1, 1, 1, 1]>(b, w1, b1)
    [relu1] d = Relu(c)
    [pool] e = AveragePool<kernel_shape = [8, 8], strides = [8, 8]>(d)
    [up] f = Resize<mode = "linear">(e, , twice)
    [scorer] g = Conv(f, w2, b2)
    [mover] h = Conv(f, w3, b3)
    [flat0] logits = Reshape(g, by_class)
    [flat1] moves = Reshape(h, by_edge)
    [sigmoid] scores = Sigmoid(logits)
    [place] boxes = Add(moves, anchors)
    [join] y = Concat<axis = 1>(boxes, scores)
"""
HEAD = ["flat0", "flat1", "sigmoid", "place", "join"]


def detector(path, *edits, opset=18, **gains):
    """YOLOv8's layout, with a box in each of 16 cells. edits: pairs of old and new text."""
    text, random = _TRUNK, np.random.default_rng(0)
    for old, new in edits:
        text = text.replace(old, new)
    ends = f"(float[1, 3, {SIDE}, {SIDE}] x) => (float[1, 7, {CELLS}] y)"
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : {opset}]> toy {ends} {{{text}}}')
    centres = np.indices((4, 4)).reshape(2, -1)[::-1] * 16 + 8
    constants = {
        "w0": random.normal(0, 0.4, (WIDTH, 3, 3, 3)),
        "b0": random.normal(0, 0.3, WIDTH),
        "w1": random.normal(0, 0.15, (WIDTH, WIDTH, 3, 3)),
        "b1": random.normal(0, 0.1, WIDTH),
        "w2": random.normal(0, 1.5, (3, WIDTH, 1, 1)),
        "b2": np.zeros(3),
        "w3": random.normal(0, 0.2, (4, WIDTH, 1, 1)),
        "b3": np.zeros(4),
        "anchors": np.concatenate([centres, np.full((2, CELLS), 12)])[None],
        "twice": [1, 1, 2, 2],
    }
    constants["w2"] -= constants["w2"].mean(1, keepdims=True)
    constants |= {"one": np.ones(WIDTH), "zero": np.zeros(WIDTH), "moved": np.full(WIDTH, 0.5), "half": 0.5}
    constants = {name: np.asarray(x * np.asarray(gains.get(name, 1)), "f") for name, x in constants.items()}
    constants |= {"by_class": np.array([1, 3, -1]), "by_edge": np.array([1, 4, -1]), "yes": np.array(True)}
    read = {name for node in model.graph.node for name in node.input}
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(x, n) for n, x in constants.items() if n in read
    )
    model.producer_name = "pytorch"
    onnx.save(model, path)
    return path


def with_a_loud_channel():
    # One channel that nothing reads takes up the whole range of its tensor.
    deaf = np.arange(WIDTH) > 0
    return detector("model.onnx", w0=np.where(deaf, 1, 300)[:, None, None, None], w1=deaf[:, None, None])


class Reader(quantization.CalibrationDataReader):
    def __init__(self, change):
        pixels = (np.asarray(blotches(SIDE, SIDE, seed), "f") / 255 for seed in range(100, 130))
        self.feeds = ({"x": change(each).transpose(2, 0, 1)[None]} for each in pixels)

    def get_next(self):
        return next(self.feeds, None)


def quantised(change=lambda x: x, source="model.onnx", **options):
    logging.disable(logging.WARNING)
    quantization.quantize_static(source, "port.onnx", Reader(change), **options)
    logging.disable(logging.NOTSET)
    return "port.onnx"


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("photos").mkdir()
    write_images(Path("photos"), [(SIDE, SIDE)] * 15)
    detector("model.onnx")


def explained(port, model="model.onnx", **options):
    return samesight.explain(model, "photos", against=port, decoder="yolov8", **OPTIONS | options)


def only_cause(verdict, name):
    assert [(cause.id, cause.part, cause.complete) for cause in verdict.causes] == [
        (name, "network", True)
    ], str(verdict)
    assert verdict.exit_status == 1
    return verdict.causes[0]


def advised(text, option):
    return ast.literal_eval(text.partition(f"{option}=")[2].partition(")")[0])


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_boxes_and_scores_in_one_quantised_tensor(form):
    options = {
        "quant_format": quantization.QuantFormat[form],
        "activation_type": quantization.QuantType.QUInt8,
    }
    verdict = explained(quantised(**options))
    cause = only_cause(verdict, "shared_output_scale")
    assert (cause.details["node"], cause.details["tensor"], verdict.trail) == ("join", "y", None)
    mended = explained(quantised(nodes_to_exclude=advised(cause.text, "nodes_to_exclude"), **options))
    assert not mended.faults and mended.loss.estimate < 10, str(mended)


@pytest.mark.parametrize("change", [lambda x: 255 * x, lambda x: x / 4 + 0.3], ids=["wide", "narrow"])
def test_ranges_from_other_pixels(change):
    cause = only_cause(explained(quantised(change, nodes_to_exclude=HEAD)), "calibration_range")
    assert cause.details["tensor"] in ("x", *"abcdefgh") and "calibration_data_reader" in cause.text


def test_a_runner_that_was_calibrated_on_dark_images():
    blotches(SIDE, SIDE).point(lambda level: level // 6).save("dark.png")
    [cause] = explained(None, on="onnxruntime:int8", calibration="dark.png", layers=False).causes
    assert (cause.id, cause.details["tensor"], "--calibration" in cause.text) == (
        "calibration_range",
        "x",
        True,
    )


def test_both_faults_of_quantising_are_named():
    verdict = explained(quantised(lambda x: 100 * x))
    assert [cause.id for cause in verdict.causes] == ["shared_output_scale", "calibration_range"], str(
        verdict
    )


def test_a_shared_scale_is_shown_alone_where_another_layer_ruins_the_results_too():
    [cause] = explained(quantised(source=with_a_loud_channel(), per_channel=True), max_loss=5).causes
    assert (cause.id, cause.complete) == ("shared_output_scale", False)


def test_a_sound_quantised_port_has_no_cause_even_over_its_budget():
    verdict = explained(quantised(nodes_to_exclude=HEAD), max_loss=0)
    assert (verdict.faults, verdict.causes) == ([], ())


def test_a_wrong_input_is_not_laid_on_the_ranges():
    verdict = explained(quantised(nodes_to_exclude=HEAD), against_set={"scale": 1})
    assert [cause.part for cause in verdict.causes] == ["input"]


def test_layers_are_ranked_by_their_loss():
    verdict = explained(quantised(source=with_a_loud_channel(), nodes_to_exclude=HEAD, per_channel=True))
    ranking = verdict.trail.ranking
    assert not verdict.causes and "No known cause but quantisation itself" in str(verdict)
    assert ranking.costs[0].names == ["stem"] and ranking.costs[0].loss > 5 * ranking.costs[1].loss
    assert ranking.losses[1] < 10 < ranking.losses[0]
    assert "stem (Conv) loses" in str(verdict) and "stem" in advised(ranking.advice, "nodes_to_exclude")
    assert overview(verdict)["layers"]["ranking"]["costs"][0]["names"] == ["stem"]


def with_even_weights():
    """Each is near its channel's largest, so that neighbouring products add up to more than 16 bits hold."""
    model = onnx.load("model.onnx")
    for tensor in model.graph.initializer:
        if tensor.name == "w0":
            even = np.sign(onnx.numpy_helper.to_array(tensor)) * np.float32(0.35)
            tensor.CopyFrom(onnx.numpy_helper.from_array(even, tensor.name))
    onnx.save(model, "model.onnx")


needs_saturation = pytest.mark.skipif(hardware.int8_weight_bits() == 8, reason="no sum saturates here")


@needs_saturation
@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_weights_that_saturate_without_vnni(form):
    with_even_weights()
    options = {
        "quant_format": quantization.QuantFormat[form],
        "activation_type": quantization.QuantType.QUInt8,
        "nodes_to_exclude": HEAD,
        "per_channel": True,
    }
    verdict = explained(quantised(**options))
    [cause] = verdict.causes
    assert (cause.id, cause.part, cause.details["node"]) == ("int8_saturation", "network", "stem")
    mended = explained(quantised(reduce_range=advised(cause.text, "reduce_range"), **options), layers=False)
    assert verdict.faults and not (mended.faults or mended.causes), str(mended)


@needs_saturation
def test_the_file_of_a_gpu_saturates_on_openvino_and_the_default_does_not():
    with_even_weights()
    for device, causes in (("cuda", ["int8_saturation"]), (None, [])):
        samesight.convert("model.onnx", "photos", out="port.onnx", precision="int8", device=device)
        verdict = explained("port.onnx", on="openvino", max_loss=20)
        assert ([cause.id for cause in verdict.causes], bool(verdict.faults)) == (causes, bool(causes))


@pytest.mark.parametrize(("bits", "device", "largest"), [(7, None, 63), (7, "cuda", 127), (8, None, 127)])
def test_convert_writes_weights_that_this_processor_can_multiply(monkeypatch, bits, device, largest):
    monkeypatch.setattr(hardware, "int8_weight_bits", lambda: bits)
    notes = samesight.convert("model.onnx", "photos", out="port.onnx", precision="int8", device=device)
    constants = constants_of(model := onnx.load("port.onnx"))
    [scales] = [constants[node.input[1]] for node in model.graph.node if node.input[0] == "w1"]
    assert np.abs(constants["w1"]).max((1, 2, 3)) / scales == pytest.approx(largest)
    assert any("VNNI" in note for note in notes) == (device is None)


def test_an_overflow_in_a_converted_file_and_on_a_runner():
    # On a CPU, only such operators as these hold their values in fp16.
    apart = "[split] p, q = Split<axis = 1, num_outputs = 2>(r)\n[both] b = Concat<axis = 1>(p, q)"
    edit = ("b = Relu(a)", f"r = Relu(a)\n{apart}")
    detector("model.onnx", edit, w0=5e4, b0=5e4, w1=1 / 500, b1=100, w2=1 / 100, w3=1 / 100)
    onnx.save(convert_float_to_float16(onnx.load("model.onnx"), keep_io_types=True), "port.onnx")
    cause = only_cause(explained("port.onnx"), "fp16_overflow")
    assert (cause.details["node"], cause.details["largest"] > 65_504) == ("stem", True)
    blocked = advised(cause.text, "node_block_list")
    mended = OnnxModel(onnx.load("model.onnx"))
    mended.convert_float_to_float16(use_symbolic_shape_infer=False, node_block_list=blocked)
    mended.save_model_to_file("port.onnx")
    assert not explained("port.onnx").faults
    assert "samesight repair" in only_cause(explained(None, on="onnxruntime:fp16"), "fp16_overflow").text


@pytest.mark.parametrize(
    ("opset", "norm"),
    [(18, "n, m, v = BatchNormalization<training_mode = 1>"), (13, "n, m, v, sm, sv = BatchNormalization")],
)
def test_a_norm_in_training_mode_and_not_the_convolution_before_it(opset, norm):
    """Its mean has moved, as in an export's forward pass. Its scale is its variance, and so changes at each run."""
    edit = ("[relu1] d = Relu(c)", f"[norm] {norm}(c, one, zero, moved, one)\n[relu1] d = Relu(n)")
    verdict = explained(detector("port.onnx", edit, opset=opset))
    assert only_cause(verdict, "training_mode").details["nodes"] == ["norm"]
    assert verdict.trail is None or verdict.trail.first.name == "norm"


@pytest.mark.parametrize("mode", ["half, yes", "half"])
def test_dropout_in_training_mode_though_the_runtime_leaves_it_out(mode):
    verdict = explained(detector("port.onnx", ("[up] f =", f"[drop] f = Dropout(u, {mode})\n[up] u =")))
    if "yes" in mode:
        assert only_cause(verdict, "training_mode").details["node"] == "drop"
    else:
        assert verdict.same


def test_dropout_in_training_mode_against_a_function():
    session = onnxruntime.InferenceSession(detector("model.onnx", anchors=0))

    def reference(image):
        return session.run(None, {"x": np.asarray(image, "f").transpose(2, 0, 1)[None] / 255})[0]

    port = detector("port.onnx", ("[up] f =", "[drop] f = Dropout(u, half, yes)\n[up] u ="), anchors=0)
    verdict = samesight.check(
        reference, "photos", against=port, against_set={"decoder": "tensors"}, **OPTIONS
    )
    only_cause(verdict, "training_mode")


def test_a_search_that_lacks_a_package_withholds_same_and_says_so(monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx_ir", None)
    hidden = explained(detector("port.onnx", ("[up] f =", "[drop] f = Dropout(u, half, yes)\n[up] u =")))
    assert hidden.exit_status == 2 and "cannot import onnx_ir" in hidden.reasons[0], str(hidden)
    different = explained(detector("port.onnx", ('"linear"', '"nearest"')), layers=False)
    assert different.exit_status == 1 and "Some causes were not tried: cannot import onnx_ir" in str(
        different
    )
    assert explained(detector("port.onnx")).same


def test_dropout_that_cannot_be_tried_withholds_same(monkeypatch):
    monkeypatch.setattr("samesight.diagnosis.causes.network.onnx_editor.OnnxEditor.saved", lambda *_: 1 / 0)
    verdict = explained(detector("port.onnx", ("[up] f =", "[drop] f = Dropout(u, half, yes)\n[up] u =")))
    assert verdict.exit_status == 2 and "drop (Dropout) is in training mode" in verdict.reasons[0]


@pytest.mark.parametrize(
    ("edit", "node", "found", "advice"),
    [
        (
            ('"linear"', '"linear", coordinate_transformation_mode = "asymmetric"'),
            "up",
            ("coordinate_transformation_mode", "asymmetric", "half_pixel"),
            "interpolate(align_corners=False)",
        ),
        (('"linear"', '"nearest"'), "up", ("mode", "nearest", "linear"), "Set that in the file"),
        (("[1, 1, 1, 1]>(b,", "[0, 0, 2, 2]>(b,"), "down", ("pads", (0, 0, 2, 2), (1, 1, 1, 1)), ""),
    ],
)
def test_an_attribute_is_named_with_both_values(edit, node, found, advice):
    verdict = explained(detector("port.onnx", edit))
    cause = only_cause(verdict, "operator_attribute")
    [own] = cause.details["attributes"]
    assert ((own["attribute"], own["port"], own["reference"]), own["nodes"]) == (found, [node])
    assert advice in cause.text and verdict.trail.first.name == node


def test_a_resize_that_rounds_otherwise():
    detector("model.onnx", ('"linear"', '"nearest", nearest_mode = "floor"'))
    cause = only_cause(explained(detector("port.onnx", ('"linear"', '"nearest"'))), "operator_attribute")
    assert "up (Resize) has nearest_mode=round_prefer_floor where the reference needs floor." in cause.text


def test_an_attribute_that_differs_and_does_no_harm_is_not_named():
    harmless = ("strides = [8, 8]", "strides = [8, 8], count_include_pad = 1")
    verdict = explained(detector("port.onnx", harmless, w1=1.5))
    assert "operator_attribute" not in [cause.id for cause in verdict.causes]
    assert verdict.trail.first.name == "down"
    verdict = explained(detector("port.onnx", harmless, ('"linear"', '"nearest"')))
    assert only_cause(verdict, "operator_attribute").details["nodes"] == ["up"]
